"""One version of an export, loaded into a Session as TF Serving loads it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Explanation
from lpn_tf.core.schema import Values
from lpn_tf.inference.export_layout import DEFAULT_SIGNATURE, N_BEST_SIGNATURE, SIGNATURES
from lpn_tf.inference.model import Model
from lpn_tf.serving.protocol import (
    OPTIONAL_OUTPUTS,
    REQUIRED_OUTPUTS,
    Prediction,
    add_syntax_check,
    parse_prediction,
)
from lpn_tf.serving.safety import extract_safe_subgraph

_INIT_OP_SIGNATURE = "__saved_model_init_op"


class Servable:
    """A SavedModel that `export` wrote. Several threads may call `predict` at once.

    Attributes:
        name: The model's name in URLs.
        version: The version number.
        schema: The model's fields.
        beam: The beam size that the export fixed.
    """

    def __init__(self, directory: Path, source_model: Model, name: str, version: int) -> None:
        """Load `directory`. The network of `source_model` is built on the first `explain`."""
        self.name, self.version, self.schema = name, version, source_model.schema
        self._source_model = source_model
        with _wrap_tensorflow_errors(f"cannot load {directory}"):
            self._load_session(directory)
            # These calls warm up both signatures.
            records = [("1",) * len(self.schema.names)]
            self._run_signature(DEFAULT_SIGNATURE, records)
            self.beam = len(self._run_signature(N_BEST_SIGNATURE, records)[0]["code"])

    @property
    def signatures(self) -> dict[str, Any]:
        """The signatures, in the JSON format of TF Serving's metadata."""
        return {
            name: MessageToDict(signature, preserving_proto_field_name=True)
            for name, signature in self._signatures.items()
        }

    def predict(
        self, records: Sequence[Values], signature: str = DEFAULT_SIGNATURE
    ) -> list[Prediction]:
        """Run `records` as one batch on the calling thread, and check the outputs' syntax."""
        with _wrap_tensorflow_errors("inference failed"):
            predictions = self._run_signature(signature, records)
        defaults = {"warnings": "", "language": self.schema.language}
        return [add_syntax_check(defaults | prediction) for prediction in predictions]

    def explain(self, values: Values, prediction: Prediction) -> Explanation:
        """Return the provenance of each span of the best candidate. Not thread-safe."""
        output = parse_prediction(prediction, self.beam)
        if output.error:
            record = dict(zip(self.schema.names, values, strict=True))
            return Explanation(record, output, (), (), (), [])
        with _wrap_tensorflow_errors("cannot explain the output"):
            return self._source_model.explainer(values, output)

    def _load_session(self, directory: Path) -> None:
        # TensorFlow's loaders would read the file a second time, and import the whole graph.
        saved_model = SavedModel.FromString((directory / "saved_model.pb").read_bytes())
        (meta_graph,) = saved_model.meta_graphs
        self._signatures = {name: meta_graph.signature_def[name] for name in SIGNATURES}
        init_ops = [t.name for t in meta_graph.signature_def[_INIT_OP_SIGNATURE].outputs.values()]
        targets = list(init_ops)
        for name, signature in self._signatures.items():
            inputs, outputs = signature.inputs, signature.outputs
            if {*inputs} != {*self.schema.names} or not {*outputs} >= {*REQUIRED_OUTPUTS}:
                raise LpnError(f"signature {name!r} is not one that `lpn-tf export` writes")
            targets += (tensor.name for tensor in (*inputs.values(), *outputs.values()))
        saver = meta_graph.saver_def
        subgraph = extract_safe_subgraph(meta_graph.graph_def, targets, saver.restore_op_name)
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(subgraph, name="")
        # -1 runs ops on the calling thread. In TensorFlow's shared pool, a short search would
        # queue behind long ones, each of which holds a thread until it ends.
        config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
        self._session = tf.compat.v1.Session(graph=graph, config=config)
        checkpoint_prefix = str(directory / "variables" / "variables")
        self._session.run(saver.restore_op_name, {saver.filename_tensor_name: checkpoint_prefix})
        self._session.run(init_ops)

    def _run_signature(self, name: str, records: Sequence[Values]) -> list[Prediction]:
        signature = self._signatures[name]
        input_names = (signature.inputs[field].name for field in self.schema.names)
        feeds = dict(zip(input_names, np.array(records, object).T, strict=True))
        keys = [key for key in (*REQUIRED_OUTPUTS, *OPTIONAL_OUTPUTS) if key in signature.outputs]
        arrays = self._session.run([signature.outputs[key].name for key in keys], feeds)
        decode = np.frompyfunc(bytes.decode, 1, 1)
        columns = ((decode(array) if array.dtype == object else array).tolist() for array in arrays)
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


@contextmanager
def _wrap_tensorflow_errors(prefix: str) -> Iterator[None]:
    """Convert an error from a damaged graph or a failed allocation to a one-line `LpnError`."""
    try:
        yield
    except (
        LpnError,
        tf.errors.OpError,
        DecodeError,
        LookupError,
        MemoryError,
        TypeError,
        ValueError,
    ) as error:
        lines = str(getattr(error, "message", error)).splitlines()
        # An OpError has a stack trace first, and its cause last.
        causes = [line for line in lines if line[:1].strip() and not line.startswith("Node:")]
        raise LpnError(f"{prefix}: {(causes or [type(error).__name__])[-1][:200]}") from error
