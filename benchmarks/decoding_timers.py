"""Timing a function that decodes records, and loading an export as such a function."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

from lpn_tf.core.schema import Values

type Decode = Callable[[Sequence[int]], object]
"""Decodes the records at the given indices."""

_REQUEST_SIZE = 256


def measure_latency(decode: Decode, record_count: int) -> float:
    """Return the median milliseconds for one record."""
    seconds = []
    for index in range(record_count):
        start_time = time.perf_counter()
        decode([index])
        seconds.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(seconds)


def measure_throughput(decode: Decode, record_count: int) -> float:
    """Return the records per second, in unsorted requests of `_REQUEST_SIZE`."""
    start_time = time.perf_counter()
    for indices in batched(range(record_count), _REQUEST_SIZE, strict=False):
        decode(indices)
    return record_count / (time.perf_counter() - start_time)


def load_signature(export_directory: Path, names: Sequence[str], records: list[Values]) -> Decode:
    """Load an export into a Session, as TF Serving does."""
    import tensorflow as tf

    session = tf.compat.v1.Session(graph=tf.Graph())
    meta_graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(export_directory))
    signature = meta_graph.signature_def["serving_default"]
    inputs = [signature.inputs[name].name for name in names]
    outputs = [tensor.name for tensor in signature.outputs.values()]

    def decode(indices: Sequence[int]) -> object:
        columns = zip(*(records[index] for index in indices), strict=True)
        return session.run(outputs, dict(zip(inputs, columns, strict=True)))

    return decode
