"""Each builder, on synthetic files."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow_datasets as tfds

import lpn_tfds
from lpn_tf.data.datasets import OVERNIGHT_DOMAINS, SCHEMAS, compute_fingerprint, load_dataset
from lpn_tf.data.sources import read_records
from lpn_tfds.django_code import django_code_dataset_builder


@pytest.mark.parametrize("name", sorted(set(SCHEMAS) - {"sample", "xmage_cards"}))
def test_published_datasets_are_pinned_and_credited(name, data_dir):
    builder = tfds.builder(name)
    assert builder.url_infos
    for url, info in builder.url_infos.items():
        assert re.search("/[0-9a-f]{40}/", url)
        assert url.endswith(Path(info.filename).name)
        assert re.fullmatch("[0-9a-f]{64}", info.checksum)
    assert builder.info.citation.startswith("@inproceedings")
    assert "licence" in builder.info.description


def test_hearthstone_keeps_upstream_spelling(upstream, card_line):
    files = {}
    for split in ("train", "dev", "test"):
        card = f"Imp of {split}|1|2|3|-1|Minion|Mage|NIL|Rare| <b>Taunt</b> "
        files[f"hearthstone/{split}_hs.in"] = [card_line(card)]
        files[f"hearthstone/{split}_hs.out"] = ["class Imp:§§    pass§"]
    upstream.publish("hearthstone_cards", files)

    (row,) = tfds.as_numpy(tfds.load("hearthstone_cards", split="validation"))

    assert row == {
        "index": 0,
        "name": b"Imp of dev",
        "attack": b"1",
        "health": b"2",
        "cost": b"3",
        "durability": b"-1",
        "type": b"Minion",
        "class": b"Mage",
        "race": b"NIL",
        "rarity": b"Rare",
        "description": b"<b>Taunt</b>",
        "code": b"class Imp:\n\n    pass",
    }


def test_django_is_split_by_line_and_keeps_both_spacings(upstream, monkeypatch):
    monkeypatch.setattr(django_code_dataset_builder, "TRAIN_END", 3)
    monkeypatch.setattr(django_code_dataset_builder, "VALIDATION_END", 5)
    upstream.publish(
        "django_code",
        {
            "django/all.anno": [f"  call f with {n}." for n in range(6)],
            "django/all.code": [f"   f ( {n} )" for n in range(6)],
        },
    )

    splits = load_dataset("django_code").splits

    assert [code for _, code in splits["train"]] == ["f(0)", "f(1)", "f(2)"]
    assert [code for _, code in splits["dev"]] == ["f(3)", "f(4)"]
    assert splits["test"] == [(("call f with 5.",), "f(5)")]
    (row,) = tfds.as_numpy(tfds.load("django_code", split="test"))
    assert row["tokenized_code"] == b"f ( 5 )"
    assert list(read_records([row], SCHEMAS["django_code"])) == [("call f with 5.",)]


def test_overnight_joins_its_domains(upstream):
    upstream.publish(
        "overnight",
        {
            f"overnight/{domain}_{split}.tsv": [f"{split}  {n} \t( {n} )" for n in range(size)]
            for domain in OVERNIGHT_DOMAINS
            for split, size in (("train", 13), ("test", 2))
        },
    )

    calendar = load_dataset("overnight/calendar").splits
    assert len(upstream.requests) == 2
    assert calendar["dev"] == [(("train  9", "calendar"), "( 9 )")]

    all_domains = load_dataset("overnight").splits
    assert tuple(values[1] for values, _ in all_domains["dev"]) == OVERNIGHT_DOMAINS
    for split, examples in all_domains.items():
        assert [e for e in examples if e.values[1] == "calendar"] == calendar[split]


def test_sample_is_fixed_and_needs_copying(upstream):
    splits = load_dataset("sample").splits

    assert [len(examples) for examples in splits.values()] == [600, 60, 60]
    assert compute_fingerprint(splits["test"]) == 2843261136
    examples = [example for split in splits.values() for example in split]
    assert len({values[0] for values, _ in examples}) == len(examples)
    for values, code in examples:
        card = dict(zip(SCHEMAS["sample"].names, values, strict=True))
        assert ast.parse(code).body[0].name == card["name"].replace(" ", "")
        assert f'"{card["name"]}", {card["cost"]}, {card["faction"].upper()}' in code
        assert re.findall(r"\d", code.partition("def ")[2]) == re.findall(r"\d", values[-1])


def test_the_tfds_command_builds_a_directory(data_dir):
    directory = Path(lpn_tfds.__file__).with_name("sample")
    command = [Path(sys.executable).with_name("tfds"), "build", directory]
    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert tfds.builder("sample").info.splits["validation"].num_examples == 60
