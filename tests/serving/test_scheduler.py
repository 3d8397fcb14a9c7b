"""Scheduling through a real HTTP server, with a stub model that blocks until it is released."""

import json
import threading
import time
from http.client import HTTPConnection

import httpx
import pytest

from lpn_tf.core.schema import MAX_RECORD_BYTES, Field, Schema
from lpn_tf.serving import scheduler, server

TIMEOUT_SECONDS = 60
WORKER_COUNT = 2
SMALL_REQUEST = ["small"]
BLOCKING_SMALL_REQUEST = ["block"]
BLOCKING_LARGE_REQUEST = ["block".ljust(MAX_RECORD_BYTES)] * 10


class StubServable:
    name, version, beam, schema = "stub", 1, 5, Schema((Field("text"),))

    def __init__(self):
        self.release = threading.Event()
        self.blocked_batches = []

    def predict(self, records, signature):
        if records[0][0].startswith("block"):
            self.blocked_batches.append(records)
            assert self.release.wait(TIMEOUT_SECONDS)
        return [{"code": text} for (text,) in records]


@pytest.fixture
def stub_server(start_server, monkeypatch):
    monkeypatch.setattr(scheduler.runtime, "get_cpu_count", lambda: WORKER_COUNT)
    monkeypatch.setattr(server, "load_servable", lambda _: StubServable())
    with start_server("stub") as http_server:
        yield http_server
        http_server.servable.release.set()


def send_request(http_server, instances):
    """Send a request without waiting for the response, and return its connection."""
    url = httpx.URL(http_server.url)
    connection = HTTPConnection(url.host, url.port, timeout=TIMEOUT_SECONDS)
    connection.request("POST", "/v1/models/stub:predict", json.dumps({"instances": instances}))
    return connection


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def occupy_workers(http_server, instances):
    """Block every worker of one pool, and return the requests' connections."""
    connections = [send_request(http_server, instances) for _ in range(WORKER_COUNT)]
    wait_until(lambda: len(http_server.servable.blocked_batches) == WORKER_COUNT)
    wait_until(lambda: len(http_server._scheduler._cancel_scopes) == WORKER_COUNT)
    return connections


def test_one_large_request_uses_every_worker(stub_server):
    connection = send_request(stub_server, BLOCKING_LARGE_REQUEST)
    wait_until(lambda: len(stub_server.servable.blocked_batches) == WORKER_COUNT)
    stub_server.servable.release.set()
    assert connection.getresponse().status == 200


def test_small_request_does_not_queue_behind_large_ones(stub_server):
    connections = occupy_workers(stub_server, BLOCKING_LARGE_REQUEST)
    assert send_request(stub_server, SMALL_REQUEST).getresponse().status == 200
    stub_server.servable.release.set()
    for connection in connections:
        predictions = json.load(connection.getresponse())["predictions"]
        assert [prediction["code"] for prediction in predictions] == BLOCKING_LARGE_REQUEST


def test_disconnect_cancels_queued_and_remaining_batches(stub_server):
    connections = occupy_workers(stub_server, BLOCKING_LARGE_REQUEST)
    connections.append(send_request(stub_server, BLOCKING_LARGE_REQUEST))
    wait_until(lambda: stub_server._scheduler._large_request_count == WORKER_COUNT + 1)
    for connection in connections:
        connection.close()
    wait_until(lambda: not stub_server.server_state.tasks)
    stub_server.servable.release.set()
    # The pool is first in, first out, so this request runs after any batch that is still queued.
    assert send_request(stub_server, ["large"] * 100).getresponse().status == 200
    assert len(stub_server.servable.blocked_batches) == WORKER_COUNT


@pytest.mark.parametrize(
    ("limit_name", "instances", "small_request_status"),
    [
        ("MAX_PENDING_REQUESTS", BLOCKING_SMALL_REQUEST, 503),
        ("MAX_PENDING_LARGE_REQUESTS", BLOCKING_LARGE_REQUEST, 200),
    ],
    ids=["all", "large"],
)
def test_full_queue_gets_503_until_it_drains(
    stub_server, monkeypatch, limit_name, instances, small_request_status
):
    monkeypatch.setattr(scheduler, limit_name, WORKER_COUNT)
    connections = occupy_workers(stub_server, instances)
    response = send_request(stub_server, instances).getresponse()
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    assert f"limit of {WORKER_COUNT} pending" in json.load(response)["error"]
    assert send_request(stub_server, SMALL_REQUEST).getresponse().status == small_request_status
    stub_server.servable.release.set()
    assert [connection.getresponse().status for connection in connections] == [200, 200]
    assert send_request(stub_server, instances).getresponse().status == 200


def test_shutdown_cancels_requests_after_the_grace_period(stub_server, monkeypatch):
    monkeypatch.setattr(scheduler, "SHUTDOWN_GRACE_SECONDS", 0)
    connections = occupy_workers(stub_server, BLOCKING_LARGE_REQUEST)
    stub_server.stop()
    for connection in connections:
        response = connection.getresponse()
        assert response.status == 503 and "shutting down" in json.load(response)["error"]


def test_batches_cover_every_record_and_shrink_with_length_and_beam():
    sizes = [10] * 70 + [MAX_RECORD_BYTES, 2_000, 2_000]
    batches = list(scheduler.split_into_batches(sizes, beam=5))
    assert batches == [[70], [71, 72], list(range(64)), list(range(64, 70))]
    assert list(scheduler.split_into_batches([10, 10], beam=1_000)) == [[0], [1]]
