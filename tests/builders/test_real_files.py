"""Checks on the published files, which run when LPN_TF_MANUAL_DIR is set."""

import ast
import contextlib
import io
import itertools
import os
import re
import tokenize
from pathlib import Path

import pytest

from lpn_tf.data.datasets import load_dataset
from lpn_tfds import cards
from lpn_tfds.django_code.spacing import normalize_spacing
from lpn_tfds.mtg_cards import mage
from lpn_tfds.mtg_cards.mtg_cards_dataset_builder import COLUMNS

MANUAL_DIRECTORY = Path(os.environ.get("LPN_TF_MANUAL_DIR", ""))
CLONE = Path(os.environ.get("LPN_TF_MAGE_DIR") or MANUAL_DIRECTORY / "mage")


def skip_unless_present(directory):
    present = os.environ.get("LPN_TF_MANUAL_DIR") and (MANUAL_DIRECTORY / directory).is_dir()
    return pytest.mark.skipif(not present, reason=f"LPN_TF_MANUAL_DIR has no {directory} directory")


def read_lines(*files):
    return [
        line for file in files for line in (MANUAL_DIRECTORY / file).read_text("utf-8").splitlines()
    ]


def tokenize_line(line):
    strings = []
    with contextlib.suppress(tokenize.TokenError):
        for token in tokenize.generate_tokens(io.StringIO(line).readline):
            strings.append(token.string)
    return [token for token in strings if token.strip()]


def dump_fragment_ast(fragment):
    prefixes = ("", "if a: pass\n", "try: pass\n")
    suffixes = ("", "pass", "pass\nfinally: pass", "\ndef f(): pass")
    for prefix, suffix in itertools.product(prefixes, suffixes):
        with contextlib.suppress(SyntaxError):
            return ast.dump(ast.parse(prefix + fragment + suffix))
    raise AssertionError(f"cannot complete {fragment!r}")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        pytest.param("hearthstone_cards", [533, 66, 66], marks=skip_unless_present("hearthstone")),
        pytest.param("geoquery", [540, 60, 280], marks=skip_unless_present("geoquery")),
        pytest.param("overnight/calendar", [603, 66, 168], marks=skip_unless_present("overnight")),
    ],
)
def test_split_sizes(name, sizes, data_dir):
    assert [len(split) for split in load_dataset(name).splits.values()] == sizes


@skip_unless_present("django")
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_django_spacing_changes_no_token_and_no_tree():
    published = [line.strip() for line in read_lines("django/all.code")]
    assert len(published) == 18_805
    for line in set(published):
        code = normalize_spacing(line)
        assert tokenize_line(code) == tokenize_line(line)
        assert dump_fragment_ast(code) == dump_fragment_ast(line)


@skip_unless_present("magic")
def test_magic_power_is_the_power_in_the_code():
    records = cards.parse_cards(read_lines("magic/dev_magic.in"), COLUMNS)
    matches = [
        power[1] == card["power"]
        for card, code in zip(records, read_lines("magic/dev_magic.out"), strict=True)
        if card["power"] != card["toughness"]
        and (power := re.search(r"this\.power = new MageInt\((\d+)", code))
    ]
    assert matches == [True] * 149


@skip_unless_present("magic")
@pytest.mark.skipif(not CLONE.is_dir(), reason="there is no clone of magefree/mage")
def test_rebuilt_magic_code_matches_the_published_code():
    files = [f"magic/{split}_magic" for split in ("dev", "test", "train")]
    rebuilt = mage.rebuild_code(
        CLONE, cards.parse_cards(read_lines(*(f"{f}.in" for f in files)), COLUMNS)
    )
    published = cards.parse_code(read_lines(*(f"{f}.out" for f in files[:2])))

    matches = [actual == expected for actual, expected in zip(rebuilt, published, strict=False)]
    assert (sum(matches[:664]), sum(matches[664:]), len(rebuilt[1328:])) == (652, 657, 11_969)
