"""Running a graph on many records from Python: batches by length, on a thread for each core."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lpn_tf import runtime
from lpn_tf.core.constants import MAX_BATCH_HYPOTHESES, MAX_BATCH_HYPOTHESIS_BYTES
from lpn_tf.core.outputs import MISSING_LOG_PROB, Output
from lpn_tf.core.schema import Language, Values

_MIN_BATCH_SIZE = 8


def generate_in_batches(
    run_graph: Callable[[np.ndarray], Mapping[str, np.ndarray]],
    records: Sequence[Values],
    beam_size: int,
    language: Language,
) -> list[list[Output]]:
    """Return each record's outputs. `run_graph` applies a `GenerationGraph` to [batch, fields]."""

    def run_batch(indices: list[int]) -> list[list[Output]]:
        return _convert_outputs(
            run_graph(np.array([records[i] for i in indices], object)), language
        )

    # There are enough batches to occupy every CPU. The graph applies the same limits, but Ctrl-C
    # cannot interrupt a call of the graph.
    records_per_cpu = -(-len(records) // runtime.get_cpu_count())
    max_count = min(MAX_BATCH_HYPOTHESES // beam_size, max(records_per_cpu, _MIN_BATCH_SIZE))
    batches = group_by_size(
        [sum(len(value.encode()) for value in record) for record in records],
        lambda size: min(max_count, MAX_BATCH_HYPOTHESIS_BYTES // (beam_size * (size + 1))),
    )
    return map_batches(run_batch, list(batches))


def _convert_outputs(columns: Mapping[str, np.ndarray], language: Language) -> list[list[Output]]:
    """Convert the results of `GenerationGraph` to the outputs of each record."""
    names = ("error", "warnings", "code", "log_prob", "confidence", "complete")
    results = []
    for error, warnings, *candidates in zip(
        *(columns[name].tolist() for name in names), strict=True
    ):
        messages = tuple(warnings.decode().splitlines())
        outputs = [
            Output(
                code.decode(), log_prob, confidence, is_complete, warnings=messages
            ).with_syntax_check(language)
            for code, log_prob, confidence, is_complete in zip(*candidates, strict=True)
            if log_prob > MISSING_LOG_PROB
        ]
        results.append(outputs or [Output.from_error(error.decode())])
    return results


def group_by_size(
    sizes: Sequence[int], get_batch_size: Callable[[int], int]
) -> Generator[list[int]]:
    """Yield batches of indices, largest first. `get_batch_size` receives a batch's largest size."""
    order, start = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True), 0
    while start < len(order):
        end = start + max(get_batch_size(sizes[order[start]]), 1)
        yield order[start:end]
        start = end


def map_batches[T](run_batch: Callable[[list[int]], list[T]], batches: list[list[int]]) -> list[T]:
    """Run each batch of indices in a thread pool, and return the results in order of index."""
    pool = ThreadPoolExecutor(min(runtime.get_cpu_count(), 8))
    try:
        outputs = map(run_batch, batches) if len(batches) == 1 else pool.map(run_batch, batches)
        results = {
            i: x
            for batch, xs in zip(batches, outputs, strict=True)
            for i, x in zip(batch, xs, strict=True)
        }
    finally:
        pool.shutdown(cancel_futures=True)
    return [results[index] for index in range(len(results))]
