"""Magic's two sources of training code."""

import subprocess

import pytest
import tensorflow_datasets as tfds

from lpn_tf.core.errors import LpnError
from lpn_tf.data.datasets import load_dataset
from lpn_tfds.mtg_cards import mage
from lpn_tfds.mtg_cards import mtg_cards_dataset_builder as mtg

OX = 'class BogOx {\nsuper(ownerId, 7, "Bog-Ox", X);\n}'
CLASSES = {
    "first/BogOx.java": OX.replace("7", "3"),
    "second/BogOx.java": f"/* Notice\r\n */\r\npackage a;\r\nimport b;\r\n\r\n  {OX}",
    "first/Fen.java": "class Fen extends second.Fen {}",
    "second/Fen.java": "class Fen extends BasicLand {\nint mana;\n}",
    "tokens/deeper/Fen.java": "class Fen extends NotACardAtAllButLongerThanTheOthers {}",
}


def run_git(directory, *args):
    command = ["git", "-C", directory, "-c", "user.name=A", "-c", "user.email=a@example.com", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def train_code_path(upstream, card_line, monkeypatch):
    """Publish the files, and return the path of the training code."""
    cards = [
        card_line("Bog Ox|3|2|{1}{B}|NIL|Creature - Ox|Second|7|C|Fear"),
        card_line("Fen|NIL|NIL|NIL|NIL|Land|Second|8|L|NIL"),
    ]
    files = {f"magic/{split}_magic.in": cards for split in ("train", "dev", "test")}
    files |= {f"magic/{split}_magic.out": ["a§b§", "c§"] for split in ("dev", "test")}
    upstream.publish("mtg_cards", files)
    path = upstream.directory / mtg.TRAIN_CODE
    path.write_text("ox§{}§\nfen§\n", encoding="utf-8")
    monkeypatch.setattr(mtg, "TRAIN_CODE_BLOB", run_git(upstream.directory, "hash-object", path))
    return path


@pytest.fixture
def clone(upstream, monkeypatch):
    """A repository whose HEAD is later than the pinned commit."""
    directory = upstream.directory / "mage"
    for name, source in CLASSES.items():
        path = directory / mage.SETS / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.encode())
    run_git(directory, "init")
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", "Add cards")
    monkeypatch.setattr(mage, "COMMIT", run_git(directory, "rev-parse", "HEAD"))
    run_git(directory, "rm", "-r", mage.SETS)
    run_git(directory, "commit", "-m", "Remove cards")
    return directory


def test_the_published_code_is_downloaded(train_code_path):
    corpus = load_dataset("mtg_cards")

    values, code = corpus.splits["train"][0]
    card = dict(zip(corpus.schema.names, values, strict=True))
    assert (card["power"], card["toughness"], card["number"], code) == ("2", "3", "7", "ox\n{}")
    assert "published" in corpus.notes[0]


def test_the_published_file_comes_before_a_clone(train_code_path, clone, upstream):
    load_dataset("mtg_cards", upstream.directory)
    assert tfds.builder("mtg_cards").info.metadata["train_code_source"] == "published"


def test_the_blob_id_is_checked(train_code_path, upstream):
    train_code_path.write_text("ox\nfen\n")
    with pytest.raises(LpnError, match=r"download of \S+train_magic.out is damaged"):
        load_dataset("mtg_cards")
    with pytest.raises(LpnError, match=r"^\S+upstream/magic/train_magic.out is damaged"):
        load_dataset("mtg_cards", upstream.directory)


def test_a_failed_download_offers_both_sources(train_code_path):
    train_code_path.unlink()
    with pytest.raises(LpnError, match=r"at \S+train_magic.out, or a clone .* at \S+manual/mage$"):
        load_dataset("mtg_cards")


@pytest.mark.parametrize("bare", [False, True])
def test_the_code_is_rebuilt_from_a_clone(
    train_code_path, clone, upstream, monkeypatch, tmp_path, bare
):
    train_code_path.unlink()
    if bare:
        run_git(tmp_path, "clone", "--bare", clone, "bare")
        clone.rename(tmp_path / "elsewhere")
        monkeypatch.setenv("LPN_TF_MAGE_DIR", str(tmp_path / "bare"))

    corpus = load_dataset("mtg_cards", upstream.directory)

    assert [code for _, code in corpus.splits["train"]] == [OX, CLASSES["second/Fen.java"]]
    assert [code for _, code in corpus.splits["test"]] == ["a\nb", "c"]
    assert "rebuilt" in corpus.notes[0]
    assert tfds.builder("mtg_cards").info.metadata["train_code_source"] == "rebuilt"
    assert not upstream.requests


def test_a_wrong_clone_is_refused(clone, tmp_path):
    with pytest.raises(LpnError, match="no class for the card 'Elk'"):
        mage.rebuild_code(clone, [{"name": "Elk", "number": "1"}])
    with pytest.raises(LpnError, match="is not a clone of magefree/mage"):
        mage.rebuild_code(tmp_path / "absent", [])


def test_comments_are_removed_and_strings_are_kept():
    source = """
        /** A "card". */
        f("Fire // Ice",  '"', "/* \\" */");   // it's split
        // whole line
        important();
    """
    assert mage.strip_java(source) == """f("Fire // Ice", '"', "/* \\" */"); \nimportant();"""


def test_missing_git_is_not_reported_as_a_wrong_clone(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LpnError, match=r"^reading .* needs git, which is not installed$"):
        mage.rebuild_code(tmp_path, [])
