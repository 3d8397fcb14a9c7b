"""A stored model's generation graph, with constant weights, cached between processes.

Building the network and tracing its graph take as long as importing TensorFlow. A cached graph
needs neither. The cache belongs to the user, and no graph is ever read from a model's directory.
"""

import hashlib
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.framework.graph_pb2 import GraphDef

from lpn_tf import runtime
from lpn_tf.batch_inference import generate_in_batches
from lpn_tf.core import storage
from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import Language, Values
from lpn_tf.data import tape

_MAX_CACHED_GRAPHS = 16
_OUTPUT_NAMES = ("code", "log_prob", "confidence", "complete", "warnings", "error")


class FrozenGraph:
    """Generates code with the model that is in `directory` now. It is thread-safe."""

    def __init__(self, directory: Path, language: Language) -> None:
        self._language, graph_def = language, _load_graph_def(directory)
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(graph_def, name="")
        # -1 runs ops on the calling thread.
        config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1, device_count={"GPU": 0})
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.experimental.executor_type = runtime.EXECUTOR_TYPE
        session = tf.compat.v1.Session(graph=graph, config=config)
        self._run = session.make_callable(
            [f"{name}:0" for name in _OUTPUT_NAMES], ["values:0", "beam_size:0", "n_best:0"]
        )

    def generate(
        self, records: Sequence[Values], beam_size: int, n_best: int
    ) -> list[list[Output]]:
        """Return from 1 to `n_best` outputs for each record, best first."""

        def run_graph(values: np.ndarray) -> dict[str, np.ndarray]:
            return dict(zip(_OUTPUT_NAMES, self._run(values, beam_size, n_best), strict=True))

        return generate_in_batches(run_graph, records, max(beam_size, n_best), self._language)


def _load_graph_def(directory: Path) -> GraphDef:
    """Return the cached graph, or trace and cache it. The cache may be missing or read-only."""
    functions = *tape.EXTENTS.values(), *tape.STYLES.values()
    if any(function.__module__ != tape.__name__ for function in functions):
        return _trace_graph(directory)  # The key cannot cover the code of a custom predictor.
    path = platformdirs.user_cache_path("lpn-tf") / f"{_compute_cache_key(directory)}.pb"
    with suppress(OSError, DecodeError):
        graph_def = GraphDef.FromString(path.read_bytes())
        if graph_def.HasField("versions"):  # It is serialized last.
            return graph_def
    graph_def = _trace_graph(directory)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Other processes may be writing the same entry.
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".pb", delete=False) as file:
            file.write(graph_def.SerializeToString())
        Path(file.name).replace(path)
        paths = sorted(path.parent.glob("*.pb"), key=lambda path: path.stat().st_mtime)
        for old_path in paths[:-_MAX_CACHED_GRAPHS]:
            old_path.unlink()
    return graph_def


def _compute_cache_key(directory: Path) -> str:
    """Return a hash of all that the graph depends on: the model, our source, and the libraries."""
    digest = hashlib.sha256(f"{tf.__version__} {version('keras')}".encode())
    model_paths = (directory / name for name in (storage.MODEL_CONFIG_FILE, storage.WEIGHTS_FILE))
    for path in (*model_paths, *sorted(Path(__file__).parents[1].rglob("*.py"))):
        with storage.wrap_read_errors(path):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _trace_graph(directory: Path) -> GraphDef:
    from lpn_tf.models import CodeGenerator
    from lpn_tf.models.generation import GenerationGraph

    model = CodeGenerator.from_preset(directory)
    graph = GenerationGraph(model, is_frozen=True)

    def generate(values: tf.Tensor, beam_size: tf.Tensor, n_best: tf.Tensor) -> list[tf.Tensor]:
        outputs = graph.generate_inline(values, beam_size, n_best)
        return [tf.identity(outputs[name], name) for name in _OUTPUT_NAMES]

    signature = tf.TensorSpec([None, len(model.schema.fields)], tf.string)
    function = tf.function(
        generate, [signature, *[tf.TensorSpec([], tf.int32)] * 2], autograph=False
    )
    return function.get_concrete_function().graph.as_graph_def()
