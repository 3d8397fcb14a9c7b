"""Runs an export as TF Serving does, in a Session, with nothing from this project.

Usage: serving_contract.py VERSION_DIRECTORY < batches.json
Each batch maps every input's name to a list of strings, in which a lone surrogate is a raw byte.
"""

import json
import sys

import tensorflow as tf


def decode_bytes(value):
    return value.decode() if isinstance(value, bytes) else value


with tf.compat.v1.Session(graph=tf.Graph()) as session:
    meta = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1])
    signature = meta.signature_def["serving_default"]
    fetches = {name: tensor.name for name, tensor in signature.outputs.items()}
    responses = []
    for batch in json.load(sys.stdin):
        feed = {
            tensor.name: [value.encode(errors="surrogateescape") for value in batch[name]]
            for name, tensor in signature.inputs.items()
        }
        outputs = session.run(fetches, feed)
        responses.append({name: list(map(decode_bytes, v.tolist())) for name, v in outputs.items()})

assert not any(name.startswith("lpn_") for name in sys.modules)
json.dump(responses, sys.stdout, allow_nan=False)
