"""Trains on 400 rows of each of two made-up tasks, and tests on values that were never seen."""

import csv
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

import lpn_tf

LETTERS = {
    "training": ["bdgklmnprst aeiou"],
    "unseen": ["cfhjqvwxz aeiouy"],
    "other scripts": [
        "bçdñlmršž áéíöüø",
        "бвгдклмнпрст аеиоу",
        "βγδκλμνπρτ αεηιο",
        "名前日本語 山川田中",
    ],
}


class ValueSampler:
    """Names and numbers. Those of training share none with those of a test."""

    def __init__(self, kind: str) -> None:
        self.rng, self._kind = random.Random(kind), kind

    def sample_words(self, max_count: int) -> list[str]:
        first, second = self.rng.choice(LETTERS[self._kind]).split()
        choice, count = self.rng.choice, self.rng.randint
        return [
            "".join(choice(first) + choice(second) for _ in range(count(1, 4)))
            for _ in range(count(1, max_count))
        ]

    def sample_number(self) -> int:
        return 2 * self.rng.randrange(10 ** self.rng.randint(1, 4)) + (self._kind != "training")


def create_column_row(values: ValueSampler) -> dict[str, object]:
    """A description of a database column, and its SQL."""
    table, name, size = values.sample_words(2), values.sample_words(3), values.sample_number()
    text = " ".join(values.sample_words(3)).title()
    kinds = [
        (f"text of up to {size} characters", f"VARCHAR({size})"),
        ("a whole number", "INTEGER"),
    ]
    kind, sql = values.rng.choice([*kinds, ("a date", "DATE")])
    rules = [
        ("required", "NOT NULL"),
        ("no repeats", "UNIQUE"),
        (f'starts as "{text}"', f"DEFAULT '{text}'"),
    ]
    rules = values.rng.sample(rules, values.rng.randint(0, 3))
    definition = " ".join(["_".join(name), sql, *(rule for _, rule in rules)])
    return {
        "Table": " ".join(table),
        "Column": " ".join(name).capitalize(),
        "Description": ", ".join([kind, *(words for words, _ in rules)]),
        "code": f"ALTER TABLE {'_'.join(table)}\n  ADD COLUMN {definition};",
    }


def create_flag_row(values: ValueSampler) -> dict[str, object]:
    """A feature flag, and its JSON."""
    name, owner, limit = (
        values.sample_words(3),
        " ".join(values.sample_words(2)).title(),
        values.sample_number(),
    )
    state = values.rng.choice(["on", "off"])
    data = {"key": "-".join(name), "owner": owner, "enabled": state == "on"}
    note = values.rng.choice(["", f"only the first {limit} users", f"expires after {limit} days"])
    if note:
        data["max_users" if "users" in note else "days"] = limit
    code = json.dumps(data, indent=2, ensure_ascii=False)
    return {"name": " ".join(name), "owner": owner, "state": state, "note": note, "code": code}


def write_rows(path: Path, task: Callable[[ValueSampler], dict], kind: str, count: int) -> Path:
    values = ValueSampler(kind)
    rows = [task(values) for _ in range(count)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


@click.command(help=__doc__)
@click.option("--minutes", default=2.0)
def main(minutes: float) -> None:
    for task in (create_column_row, create_flag_row):
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            rows = write_rows(directory / "rows.csv", task, "training", 400)
            model = lpn_tf.train(rows, directory / "run", minutes=minutes)
            for kind in ("unseen", "other scripts"):
                result = model.evaluate(write_rows(directory / "test.csv", task, kind, 300))
                pairs = zip(result.examples, result.outputs, strict=True)
                errors = [(e.code, o.code) for e, o in pairs if e.code != o.code]
                exact = 100 - 100 * len(errors) / len(result.outputs)
                report = {
                    "task": task.__name__,
                    "values": kind,
                    "exact": exact,
                    "errors": errors[:3],
                }
                print(json.dumps(report, ensure_ascii=False))


if __name__ == "__main__":
    main()
