"""Admitting requests, and running their batches on worker threads.

TensorFlow cannot interrupt a running search. So a request is split into small batches, which are
submitted one for each worker at a time: concurrent requests alternate, and a cancelled one submits
no more. Small requests have their own thread pool, and never queue behind a large request's batch.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import anyio
from starlette.exceptions import HTTPException

from lpn_tf import runtime
from lpn_tf.batch_inference import group_by_size
from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Explanation
from lpn_tf.core.schema import MAX_RECORD_BYTES, Values
from lpn_tf.serving.protocol import Prediction

if TYPE_CHECKING:
    from lpn_tf.serving.servable import Servable

MAX_PENDING_REQUESTS = 128
MAX_PENDING_LARGE_REQUESTS = 32
MAX_SMALL_REQUEST_RECORDS, MAX_SMALL_REQUEST_BYTES = 8, 1_024
SHUTDOWN_GRACE_SECONDS = 2

_MAX_BATCH_COST = 5 * MAX_RECORD_BYTES
"""The bound on a batch's record count × beam size × longest record in bytes."""
_MIN_RECORD_COST = 64
"""A shorter record counts as this many bytes, since its output may still be long."""


class Scheduler:
    """Shares one servable among concurrent requests. Call its methods on the event loop."""

    def __init__(self, servable: Servable) -> None:
        self.servable = servable
        self._worker_count = min(runtime.get_cpu_count(), 8)
        self._small_request_pool = ThreadPoolExecutor(self._worker_count)
        self._large_request_pool = ThreadPoolExecutor(self._worker_count)
        self._explanation_pool = ThreadPoolExecutor(1)
        self._cancel_scopes: set[anyio.CancelScope] = set()
        self._large_request_count = 0

    @contextmanager
    def admit_request(self) -> Iterator[anyio.CancelScope]:
        """Count a request as pending, and yield the scope that cancels it.

        Raises:
            HTTPException: 503, if the queue is full or the request is cancelled.
        """
        _validate_queue_length(len(self._cancel_scopes), MAX_PENDING_REQUESTS, "requests")
        with anyio.CancelScope() as scope:
            self._cancel_scopes.add(scope)
            try:
                yield scope
            finally:
                self._cancel_scopes.remove(scope)
        if scope.cancelled_caught:
            # The other cause of cancellation is a disconnect, after which nothing is sent.
            raise HTTPException(503, "the server is shutting down")

    def begin_shutdown(self) -> None:
        """Cancel the requests that are still pending after `SHUTDOWN_GRACE_SECONDS`."""
        for scope in self._cancel_scopes:
            scope.deadline = anyio.current_time() + SHUTDOWN_GRACE_SECONDS

    async def predict(self, records: Sequence[Values], signature: str) -> list[Prediction]:
        """Return a prediction for each record, in order."""
        sizes = [sum(len(value.encode()) for value in record) for record in records]
        predictions: dict[int, Prediction] = {}
        batches = split_into_batches(sizes, self.servable.beam)

        async def run_batches(pool: Executor) -> None:
            for indices in batches:
                batch = [records[index] for index in indices]
                results = await _run_in_pool(pool, self.servable.predict, batch, signature)
                predictions.update(zip(indices, results, strict=True))

        # After one task fails, closing the generator stops the others.
        with self._select_pool(sizes) as pool, closing(batches):
            await asyncio.gather(*(run_batches(pool) for _ in range(self._worker_count)))
        return [predictions[index] for index in range(len(records))]

    async def explain(
        self, records: Sequence[Values], signature: str
    ) -> AsyncIterator[Explanation]:
        """Yield each record's output with its provenance, and for `n_best` its alternatives."""
        predictions = await self.predict(records, signature)
        for values, prediction in zip(records, predictions, strict=True):
            yield await _run_in_pool(
                self._explanation_pool, self.servable.explain, values, prediction
            )

    @contextmanager
    def _select_pool(self, sizes: Sequence[int]) -> Iterator[Executor]:
        """Yield the thread pool for a request whose records have `sizes` bytes."""
        if len(sizes) <= MAX_SMALL_REQUEST_RECORDS and sum(sizes) <= MAX_SMALL_REQUEST_BYTES:
            yield self._small_request_pool
            return
        _validate_queue_length(
            self._large_request_count, MAX_PENDING_LARGE_REQUESTS, "large requests"
        )
        self._large_request_count += 1
        try:
            yield self._large_request_pool
        finally:
            self._large_request_count -= 1


def split_into_batches(sizes: Sequence[int], beam: int) -> Generator[list[int]]:
    """Yield the record indices of each batch, longest first, within `_MAX_BATCH_COST`."""
    return group_by_size(
        sizes, lambda size: _MAX_BATCH_COST // (beam * max(size, _MIN_RECORD_COST))
    )


async def _run_in_pool[T](pool: Executor, function: Callable[..., T], *arguments: object) -> T:
    """Await a call in `pool`. Cancellation drops a queued call; a running one keeps its worker."""
    try:
        return await asyncio.wrap_future(pool.submit(function, *arguments))
    except LpnError as error:
        raise HTTPException(500, str(error)) from error


def _validate_queue_length(pending_count: int, limit: int, kind: str) -> None:
    if pending_count >= limit:
        message = f"the server is at its limit of {limit} pending {kind}; retry later"
        raise HTTPException(503, message, {"Retry-After": "1"})
