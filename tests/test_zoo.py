import json
import os
import re
import shutil
from functools import cache
from pathlib import Path

import pytest

import lpn_tf
from lpn_tf import LpnError, zoo
from lpn_tf.core import storage
from lpn_tf.serving import server
from lpn_tfds.cards import add_code, parse_cards, parse_code
from lpn_tfds.mtg_cards.mtg_cards_dataset_builder import COLUMNS

CARDS = {model["name"]: model for model in zoo.models()}
load = cache(lpn_tf.load)


def read_examples(name):
    return list(
        map(
            json.loads,
            (zoo.list_model_directories()[name] / zoo.EXAMPLES).read_bytes().splitlines(),
        )
    )


@pytest.mark.parametrize("name", CARDS)
def test_a_model_gives_its_recorded_outputs(name):
    rows = read_examples(name)
    assert len(rows) >= 3
    assert [output.code for output in load(name).generate(rows)] == [row["code"] for row in rows]


@pytest.mark.parametrize("name", CARDS)
def test_a_card_shows_a_recorded_output_and_the_measured_scores(name):
    page = (zoo.list_model_directories()[name] / "README.md").read_text(encoding="utf-8")
    assert any(f"\n{row['code']}\n```" in page for row in read_examples(name))
    assert CARDS[name]["command"] in page
    for split, part in CARDS[name]["splits"].items():
        assert f"| {split} | {part['examples']:,} | {part['scores']['exact_match']:.1f} (" in page


@pytest.mark.skipif(not os.environ.get("LPN_TF_MANUAL_DIR"), reason="needs the real datasets")
@pytest.mark.parametrize(
    ("name", "split"),
    [
        *(("hearthstone", "dev"), ("hearthstone", "test"), ("django", "test")),
        *(("geoquery", "test"), ("overnight", "test, calendar"), ("mtg", "dev, first 60")),
    ],
)
def test_the_recorded_scores_are_reproduced(name, split):
    model, (split_name, _, subset) = load(name), split.partition(", ")
    if name == "mtg":
        # Building `mtg_cards` needs its training code, which a manual directory may lack.
        stem = Path(os.environ["LPN_TF_MANUAL_DIR"], "magic", "dev_magic")
        lines = (stem.with_suffix(s).read_text("utf-8").split("\n")[:60] for s in (".in", ".out"))
        evaluation = model.evaluate(
            add_code(parse_cards(next(lines), COLUMNS), parse_code(next(lines)))
        )
    else:
        evaluation = model.evaluate(
            "/".join(filter(None, (CARDS[name]["dataset"], subset))), split_name
        )
    recorded = CARDS[name]["splits"][split]["scores"]
    for metric in ("exact_match", "sentence_bleu"):
        assert evaluation.scores[metric] == pytest.approx(recorded[metric], abs=0.3)


def test_the_zoo_is_small_and_holds_only_models():
    assert sum(card["bytes"] for card in CARDS.values()) < 50e6
    for directory in zoo.list_model_directories().values():
        model_config = storage.read_json(directory / storage.MODEL_CONFIG_FILE)
        assert model_config.keys() == {"format", "config", "schema", "vocabulary"}


def test_django_has_ordinary_spacing():
    assert not any(re.search(r" [.(] | [),]", row["code"]) for row in read_examples("django"))


def test_models_lists_each_with_its_scores(run_cli):
    _, *lines = run_cli("models").out.splitlines()
    assert [line.split()[0] for line in lines] == list(CARDS)
    assert f"{CARDS['django']['splits']['test']['scores']['exact_match']:.1f}" in lines[0]
    assert list(map(json.loads, run_cli("models", "--json").out.splitlines())) == zoo.models()


def test_a_run_of_the_same_name_wins_but_another_directory_does_not(
    transformer_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(transformer_model.directory, "hearthstone")
    Path("django").mkdir()
    assert lpn_tf.load("hearthstone").schema == transformer_model.schema
    assert lpn_tf.load("Django").directory == zoo.list_model_directories()["django"]
    for path in ("./django", Path("django"), "djngo"):
        with pytest.raises(LpnError, match=r"a model of the zoo: django"):
            lpn_tf.load(path)
    Path("hearthstone", storage.MODEL_CONFIG_FILE).unlink()
    with pytest.raises(LpnError, match="missing"):
        lpn_tf.load("hearthstone")


def test_a_model_is_exported_and_served_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("django").mkdir()
    servable, rows = server.load_servable("django"), read_examples("django")
    answers = servable.predict(list(map(servable.schema.values, rows)))
    assert servable.name == "django"
    assert [answer["code"] for answer in answers] == [row["code"] for row in rows]
