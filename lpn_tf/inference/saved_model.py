"""Writing a model's generation graph as a SavedModel with string inputs and outputs."""

import keyword
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from lpn_tf.inference.export_layout import DEFAULT_SIGNATURE, N_BEST_SIGNATURE
from lpn_tf.models import CodeGenerator
from lpn_tf.models.generation import GenerationGraph


def write_saved_model(model: CodeGenerator, path: Path, beam_size: int) -> None:
    """Write the signatures `serving_default` and `n_best`, with one input for each field."""
    schema = model.schema
    inputs = {_get_parameter_name(name, index): name for index, name in enumerate(schema.names)}
    specs = [tf.TensorSpec([None], tf.string, parameter) for parameter in inputs]

    # Both signatures call one function, so that the graph is traced and stored once.
    @tf.function(
        input_signature=[
            tf.TensorSpec([None, len(inputs)], tf.string),
            tf.TensorSpec([], tf.int32),
        ],
        autograph=False,
    )
    def generate(values: tf.Tensor, n_best: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = GenerationGraph(model, is_frozen=True)(values, beam_size, n_best)
        return outputs | {"language": tf.fill(tf.shape(values)[:1], schema.language)}

    def generate_best(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = generate(tf.stack(columns, axis=1), 1)
        return {name: x[:, 0] if x.shape.rank == 2 else x for name, x in outputs.items()}

    def generate_n_best(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
        return generate(tf.stack(columns, axis=1), beam_size)

    signatures = {
        DEFAULT_SIGNATURE: tf.function(generate_best, specs, autograph=False),
        N_BEST_SIGNATURE: tf.function(generate_n_best, specs, autograph=False),
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(tf.Module(), str(path), signatures, options)
    if tuple(inputs) != schema.names:
        _rename_inputs(path, signatures, inputs)


def _get_parameter_name(field_name: str, index: int) -> str:
    """Return a name for a field that both Python and TensorFlow accept, unlike `class`."""
    is_valid = re.fullmatch("[a-z][a-z0-9_]*", field_name) and not keyword.iskeyword(field_name)
    return field_name if is_valid and field_name != "self" else f"input__{index}"


def _rename_inputs(path: Path, signatures: Iterable[str], field_names: Mapping[str, str]) -> None:
    """Restore the inputs' `field_names`, for a server and for `tf.saved_model.load`."""
    saved_model = SavedModel.FromString((path / "saved_model.pb").read_bytes())
    meta_graph = saved_model.meta_graphs[0]
    for name in signatures:
        inputs = meta_graph.signature_def[name].inputs
        for parameter in field_names.keys() - field_names.values():
            inputs[field_names[parameter]].CopyFrom(inputs[parameter])
            del inputs[parameter]
    for node in meta_graph.object_graph_def.nodes:
        if node.HasField("bare_concrete_function"):
            keywords = node.bare_concrete_function.argument_keywords
            keywords[:] = [field_names.get(parameter, parameter) for parameter in keywords]
    (path / "saved_model.pb").write_bytes(saved_model.SerializeToString())
    (path / "fingerprint.pb").unlink(missing_ok=True)  # It is optional, and now out of date.
