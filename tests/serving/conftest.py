from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import httpx
import pytest
from browser_fixtures import browser, page  # noqa: F401
from helpers import create_flag_rows

from lpn_tf.serving import server


@contextmanager
def run_server(model):
    """Run `serve` on a thread, and yield its `Server`."""
    ready = Future()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(server.serve, model, port=0, ready=ready.set_result)
        (first,), _ = wait([ready, serving], return_when=FIRST_COMPLETED)
        try:
            yield first.result()
        finally:
            first.result().stop()


@pytest.fixture(scope="session")
def start_server():
    return run_server


@pytest.fixture(scope="session")
def version_directory(transformer_model, tmp_path_factory):
    """Version 10 of the model `flags`, zero-padded, beside an older one that cannot be loaded."""
    directory = transformer_model.export(tmp_path_factory.mktemp("served") / "flags")
    directory.with_name("9").mkdir()
    return directory.rename(directory.with_name("0010"))


@pytest.fixture(scope="session")
def server_url(version_directory):
    with run_server(version_directory.parent) as http_server:
        yield http_server.url


@pytest.fixture(scope="session")
def http(server_url):
    with httpx.Client(base_url=server_url, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def records():
    return create_flag_rows(40, seed=4)


@pytest.fixture(scope="session")
def expected_outputs(transformer_model, records):
    return transformer_model.generate(records, n_best=3)
