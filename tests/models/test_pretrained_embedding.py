"""`word_vectors`, with a made-up encoder whose words form two clusters."""

import shutil
from itertools import product

import keras
import numpy as np
import pytest
from helpers import SMALL_SETTINGS
from safetensors.numpy import save_file

import lpn_tf
from lpn_tf import LpnError
from lpn_tf.data.word_vectors import WORD_VECTOR_DIM, read_word_vectors, read_words
from lpn_tf.models import CodeGenerator

WORDS = ["".join(letters) for letters in product("bcdfghjkmn", "aeiou", "rst")]
ROWS = [
    {"request": f"now {word}", "code": ("start()", "stop()")[index % 2]}
    for index, word in enumerate(WORDS)
]
TRAINING_ROWS, UNSEEN_ROWS = ROWS[:120], ROWS[120:]
SETTINGS = SMALL_SETTINGS | {"steps": 80, "optimizer": "adam", "lexical": 0, "train_on_dev": True}
VECTORS_PATH = "network/pretrained/vectors"


def write_encoder(directory):
    tokens = ["[PAD]", "##s", *WORDS, WORDS[0].upper(), "?"]
    vectors = np.random.default_rng(0).normal(size=(len(tokens), 16))
    vectors[1::2] += 3
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n")
    save_file({"embeddings.word_embeddings.weight": vectors}, directory / "model.safetensors")
    return str(directory)


class InterruptCallback(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch == 3:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A run that is interrupted, and that resumes after its encoder is deleted."""
    source, run = write_encoder(tmp_path_factory.mktemp("encoder")), tmp_path_factory.mktemp("run")
    settings = SETTINGS | {"word_vectors": source, "checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        lpn_tf.train(
            TRAINING_ROWS, run, settings=settings, callbacks=[InterruptCallback()], quiet=True
        )
    shutil.rmtree(source)
    return lpn_tf.train(TRAINING_ROWS, run, settings=settings, quiet=True)


def test_only_whole_words_are_read_and_their_vectors_have_unit_variance(tmp_path):
    source = write_encoder(tmp_path)
    assert read_words(source) == {x: row for row, x in enumerate(WORDS, 2)} | {"?": len(WORDS) + 3}
    vectors = read_word_vectors(source)
    assert vectors.shape == (len(WORDS) + 1, WORD_VECTOR_DIM)
    assert np.mean(vectors**2, 1) == pytest.approx(1, abs=1e-4)


def test_a_word_that_training_lacks_is_read_by_its_vector(model):
    outputs = model.generate([{"request": row["request"]} for row in UNSEEN_ROWS])
    assert [output.code for output in outputs] == [row["code"] for row in UNSEEN_ROWS]


def test_a_keras_file_and_fine_tuning_keep_the_vectors(model, tmp_path):
    expected = model.generator.get_named_weights()[VECTORS_PATH]
    model.generator.save(tmp_path / "model.keras")
    settings = {"steps": 1, "optimizer": "sgd", "lexical": 0, "train_on_dev": True}
    tuned = lpn_tf.train(
        ROWS, tmp_path / "run", base=model.directory, settings=settings, quiet=True
    )
    for generator in (keras.saving.load_model(tmp_path / "model.keras"), tuned.generator):
        assert np.array_equal(generator.get_named_weights()[VECTORS_PATH], expected)


def test_a_named_config_inherits_the_vectors_of_the_base_model(model, tmp_path):
    settings = SETTINGS | {"steps": 1, "optimizer": "sgd"}
    tuned = lpn_tf.train(
        ROWS, tmp_path, config="lpn-plus", base=model.directory, settings=settings, quiet=True
    )
    assert tuned.config.word_vectors == model.config.word_vectors != ""


def test_from_examples_reads_the_vectors(tmp_path):
    source = write_encoder(tmp_path)
    generator = CodeGenerator.from_examples(ROWS, settings=SETTINGS | {"word_vectors": source})
    assert np.array_equal(generator.get_named_weights()[VECTORS_PATH], read_word_vectors(source))


def test_an_unusable_source_is_named(tmp_path, monkeypatch):
    def fail_download(*_):
        raise OSError("offline")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(LpnError, match="'owner/encoder' is not a directory"):
        read_words("owner/encoder")
    with pytest.raises(LpnError, match=r"has no vocab\.txt"):
        read_words(str(tmp_path))
    source = write_encoder(tmp_path)
    save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(LpnError, match="no word_embeddings"):
        read_word_vectors(source)
    with pytest.raises(LpnError, match="only the transformer"):
        CodeGenerator.from_examples(ROWS, "lpn", {"word_vectors": source})
