"""Finding files, building, reading back, and the errors when that fails."""

import subprocess
import sys
from http.server import SimpleHTTPRequestHandler

import pytest
import requests
import tensorflow_datasets as tfds

from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.data.datasets import load_dataset
from lpn_tf.data.sources import load_corpus, read_records

TRAIN = "geoquery/geo880_train600.tsv"
TEST = "geoquery/geo880_test280.tsv"


@pytest.fixture(autouse=True)
def publish_questions(upstream):
    lines = [f"où est {n} ?\t_at ( {n} )" for n in range(25)]
    upstream.publish("geoquery", {TRAIN: lines, TEST: lines[:3]})


def get_load_error(*args):
    with pytest.raises(LpnError) as caught:
        load_dataset(*args)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_download_keeps_file_order_and_happens_once(upstream):
    corpus = load_dataset("geoquery")

    examples = [((f"où est {n} ?",), f"_at ( {n} )") for n in range(25)]
    assert corpus.splits == {
        "train": examples[:9] + examples[10:19] + examples[20:],
        "dev": [examples[9], examples[19]],
        "test": examples[:3],
    }
    assert load_dataset("geoquery") == corpus
    assert upstream.requests == [f"/{TRAIN}", f"/{TEST}"]


def test_a_manual_directory_replaces_the_download(upstream, monkeypatch, tmp_path):
    monkeypatch.setenv("LPN_TF_MANUAL_DIR", str(tmp_path))
    assert len(load_dataset("geoquery", upstream.directory).splits["test"]) == 3
    assert not upstream.requests


def test_the_environment_names_the_manual_directory(upstream, monkeypatch):
    monkeypatch.setenv("LPN_TF_MANUAL_DIR", str(upstream.directory))
    assert len(load_dataset("geoquery").splits["test"]) == 3
    assert not upstream.requests


def test_an_unavailable_host_is_retried_three_times(upstream, monkeypatch):
    def send_unavailable(handler):
        handler.send_response(503)
        handler.end_headers()

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", send_unavailable)
    assert get_load_error("geoquery").startswith(f"cannot download {upstream.url}/{TRAIN}")
    assert upstream.requests == [f"/{TRAIN}"] * 4


def test_a_missing_file_is_named_and_can_be_supplied(upstream, data_dir):
    data = (upstream.directory / TEST).read_bytes()
    (upstream.directory / TEST).unlink()
    path = data_dir / "downloads/manual" / TEST

    assert (
        get_load_error("geoquery")
        == f"cannot download {upstream.url}/{TEST}; put that file at {path}"
    )

    path.parent.mkdir(parents=True)
    path.write_bytes(data)
    assert len(load_dataset("geoquery").splits["test"]) == 3


def test_being_offline_names_the_file(monkeypatch, tmp_path):
    def raise_connection_error(*args, **kwargs):
        raise requests.ConnectionError("no route\nto host")

    monkeypatch.setattr(requests.Session, "get", raise_connection_error)
    assert get_load_error("geoquery", tmp_path).endswith(f"put that file at {tmp_path / TRAIN}")


def test_damaged_sources_are_refused(upstream):
    (upstream.directory / TEST).write_text("<html>Sign in</html>")
    assert get_load_error("geoquery").startswith(
        f"the download of {upstream.url}/{TEST} is damaged"
    )
    assert get_load_error("geoquery", upstream.directory).startswith(
        f"{upstream.directory / TEST} is damaged"
    )


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*-train.tfrecord*", lambda data: data[: len(data) // 2]),
        ("*-train.tfrecord*", lambda data: data.replace(b"( 7 )", b"( 8 )")),
        ("dataset_info.json", lambda data: data[:50]),
        ("metadata.json", lambda data: b""),
    ],
)
def test_a_damaged_build_is_refused(data_dir, pattern, damage):
    load_dataset("geoquery")
    (path,) = data_dir.glob(f"geoquery/*/{pattern}")
    path.write_bytes(damage(path.read_bytes()))

    message = get_load_error("geoquery")
    assert message.startswith(str(data_dir / "geoquery"))
    assert "damaged" in message


def test_invalid_names_and_directories(data_dir, tmp_path):
    assert "did you mean 'hearthstone_cards'?" in get_load_error("hearthstone")
    assert "did you mean 'overnight/calendar'?" in get_load_error("overnight/calender")
    assert (
        get_load_error("geoquery", tmp_path / "typo")
        == f"manual_dir {tmp_path / 'typo'} is not a directory"
    )
    data_dir.write_text("a file, where the directory should be")
    assert "TFDS_DATA_DIR" in get_load_error("geoquery")


def test_building_is_silent_and_reading_needs_no_tensorflow(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = (
        "import sys; from lpn_tf.data.datasets import load_dataset; load_dataset('sample');"
        "print('tensorflow' in sys.modules)"
    )
    build, read = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        for _ in range(2)
    )
    assert (build.stdout, build.stderr) == ("True\n", "")
    assert (read.stdout, read.stderr) == ("False\n", "")


def test_a_build_starts_tensorflow_with_our_settings(monkeypatch):
    started = []
    monkeypatch.setattr("lpn_tf.runtime.start_tensorflow", lambda: started.append(True))
    load_dataset("sample")
    assert started == [True]


def test_a_partial_build_loads_with_a_warning():
    config = tfds.download.DownloadConfig(max_examples_per_split=5)
    tfds.builder("geoquery").download_and_prepare(download_config=config)
    with pytest.warns(LpnWarning, match="partial build, with at most 5 examples"):
        corpus = load_dataset("geoquery")
    assert [len(examples) for examples in corpus.splits.values()] == [5, 2, 3]
    assert "partial build" in corpus.notes[-1]


def test_tfds_datasets_get_the_schema_of_their_builder():
    expected = load_dataset("geoquery")
    examples = expected.splits["train"]
    for options in ({}, {"batch_size": 4}, {"as_supervised": True, "batch_size": 4}):
        dataset = tfds.load("geoquery", split="train", **options)
        corpus = load_corpus(dataset, dev_fraction=0)
        assert corpus.schema == expected.schema
        assert sorted(corpus.splits["train"]) == sorted(examples)
        assert "as_supervised" in options or corpus.splits["train"] == examples
        assert sorted(read_records(dataset, corpus.schema)) == sorted(e.values for e in examples)


def test_other_rows_with_the_same_columns_get_an_inferred_schema():
    corpus = load_corpus([{"index": 0, "utterance": "Add A", "code": "add a"}])
    assert corpus.schema.names == ("index", "utterance")
