import pytest
from helpers import create_single_field_task

from lpn_tf.core.schema import Example, Field, Schema
from lpn_tf.preprocessing.record_augmentation import (
    apply_field_dropout,
    perturb_case_and_punctuation,
)


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        ("rivers in oregon ?", "river(oregon)", {"Rivers in oregon"}),
        ("if x is true,", "if x:", {"If x is true"}),
        ("Draw a card", "Draw(1)", {"draw a card.", "draw a card?"}),
        # The end is copied, so a mark there belongs to the value.
        ("say hello there!", 'print("hello there!")', {"Say hello there!"}),
        ("say hello there", 'print("hello there")', {"Say hello there"}),
        # The whole value is copied, in some style.
        ("Ember Drake!", "class EmberDrake:", {"Ember Drake!"}),
        ("taunt", "guard()", {"taunt"}),
        ("", "pass", {""}),
    ],
)
def test_the_initial_case_and_final_mark_are_toggled(text, code, expected):
    schema, examples = create_single_field_task([(text, code)] * 20)
    assert set(perturb_case_and_punctuation(examples, schema, 1.0, seed=0)) == {
        Example((x,), code) for x in expected
    }


def test_a_rare_first_word_is_a_value_and_keeps_its_case():
    schema, examples = create_single_field_task(
        (f"count{n} is zero.", f"count{n} = 0") for n in range(20)
    )
    texts = [
        example.values[0] for example in perturb_case_and_punctuation(examples, schema, 1.0, seed=0)
    ]
    assert texts == [f"count{n} is zero" for n in range(20)]


def test_a_fraction_of_the_text_fields_changes_by_the_seed():
    schema = Schema((Field("kind", "singular"), Field("note")))
    examples = [Example(("big cat.", "it roars."), "lion")] * 1000
    changed = perturb_case_and_punctuation(examples, schema, 0.1, seed=0)
    assert {example.values[0] for example in changed} == {"big cat."}
    assert 70 < sum(example.values[1].startswith("It") for example in changed) < 130
    assert 70 < sum(example.values[1].endswith("s") for example in changed) < 130
    assert (
        changed
        == perturb_case_and_punctuation(examples, schema, 0.1, seed=0)
        != perturb_case_and_punctuation(examples, schema, 0.1, 1)
    )
    assert perturb_case_and_punctuation(examples, schema, 0, seed=0) == examples


FIELD_DROPOUT_SCHEMA = Schema(
    (
        Field("note"),
        Field("id", "singular"),
        Field("default", "singular", ((r"^NIL$", ""),)),
        Field("kind", "singular"),
        Field("size", "singular"),
    )
)
FIELD_DROPOUT_EXAMPLES = [
    Example(("same", str(n), ("NIL", "0")[n % 2], "abc"[n % 3], str(n % 5)), f"row({n})")
    for n in range(200)
]


def test_only_categorical_fields_that_are_never_empty_are_dropped():
    copies = apply_field_dropout(FIELD_DROPOUT_EXAMPLES, FIELD_DROPOUT_SCHEMA, 0.25, seed=0)
    assert len(copies) == 50
    dropped = set()
    for values, code in copies:
        original = FIELD_DROPOUT_EXAMPLES[int(values[1])]
        assert code == original.code
        assert all(new in ("", old) for new, old in zip(values, original.values, strict=True))
        pairs = zip(FIELD_DROPOUT_SCHEMA.names, values, strict=True)
        dropped.add(tuple(name for name, value in pairs if not value))
    assert dropped == {("kind",), ("size",), ("kind", "size")}
    assert copies == apply_field_dropout(FIELD_DROPOUT_EXAMPLES, FIELD_DROPOUT_SCHEMA, 0.25, seed=0)


@pytest.mark.parametrize(("count", "fraction"), [(20, 0.25), (200, 0)])
def test_field_dropout_needs_a_categorical_field_and_a_fraction(count, fraction):
    examples = FIELD_DROPOUT_EXAMPLES[:count]
    assert apply_field_dropout(examples, FIELD_DROPOUT_SCHEMA, fraction, seed=0) == []
