"""Synthetic upstream files, a loopback server for them, and a temporary TFDS directory."""

import functools
import hashlib
import http.server
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download.checksums import UrlInfo

import lpn_tfds  # noqa: F401


@dataclass
class Upstream:
    """A mock of the datasets' hosts. `directory` has the layout of a manual directory."""

    directory: Path
    url: str
    requests: list[str]
    monkeypatch: pytest.MonkeyPatch

    def publish(self, dataset: str, files: dict[str, list[str]]) -> None:
        """Write files, and pin the dataset to them instead of its `checksums.tsv`."""
        infos = {}
        for name, lines in files.items():
            data = "".join(f"{line}\n" for line in lines).encode()
            (self.directory / name).parent.mkdir(exist_ok=True)
            (self.directory / name).write_bytes(data)
            digest = hashlib.sha256(data).hexdigest()
            infos[f"{self.url}/{name}"] = UrlInfo(tfds.core.utils.Size(len(data)), digest, name)
        self.monkeypatch.setattr(tfds.builder_cls(dataset), "url_infos", infos)


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    directory = tmp_path / "tfds"
    monkeypatch.setenv("TFDS_DATA_DIR", str(directory))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(directory))
    return directory


@pytest.fixture
def upstream(tmp_path, monkeypatch, data_dir):
    monkeypatch.delenv("LPN_TF_MANUAL_DIR", raising=False)
    monkeypatch.delenv("LPN_TF_MAGE_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    directory = tmp_path / "upstream"
    directory.mkdir()
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Upstream(directory, f"http://127.0.0.1:{server.server_port}", requests, monkeypatch)
        server.shutdown()


@pytest.fixture
def card_line():
    """A function that formats a line of a card file from ten values separated by `|`."""
    markers = ("NAME", "ATK", "DEF", "COST", "DUR", "TYPE", "PLAYER_CLS", "RACE", "RARITY")
    return lambda values: ("".join(f"{{}} {marker}_END " for marker in markers) + "{}").format(
        *values.split("|")
    )
