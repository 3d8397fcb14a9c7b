from dataclasses import replace

import pytest
from helpers import build_test_vocabulary

from lpn_tf.core.schema import Example, Field, Schema
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.preprocessing.profile_builder import infer_syntax, merge_profiles

NAMES = ("label", "size", "kind", "condition", "row_id", "note")
SCHEMA = Schema(tuple(map(Field, NAMES)), "python")


def create_example(n):
    label, condition = f'say "{"abc"[n % 3] * (n % 7 + 2)}" {n}', f"x == 'k{n}'"
    values = (
        label,
        str(n + 100),
        ("small", "large")[n % 2],
        condition,
        f"q{n * 7919}",
        "zz"[: n % 2 * 2],
    )
    escaped = label.replace('"', '\\"')
    return Example(
        values, f'if {condition}:\n    {("tiny", "huge")[n % 2]}("{escaped}", {n + 100})'
    )


@pytest.fixture(scope="module")
def vocabulary():
    return build_test_vocabulary("lpn-plus", SCHEMA, list(map(create_example, range(100))))[1]


def test_profiles_describe_how_the_code_uses_each_field(vocabulary):
    def select(attribute):
        pairs = zip(NAMES, vocabulary.field_profiles, strict=True)
        return {name: value for name, profile in pairs if (value := getattr(profile, attribute))}

    assert select("is_required").keys() == {"label", "size", "kind", "condition"}
    assert select("required_predictor") == dict.fromkeys(
        ("label", "size", "condition"), "field:exact"
    )
    assert select("is_atomic").keys() == {"label", "size", "condition"}
    assert select("verbatim_characters") == {"condition": "'"}
    assert select("categories") == {"kind": ("large", "small"), "note": ("zz",)}


def test_an_escaped_value_is_aligned_as_one_copy(vocabulary):
    example = create_example(5)
    (features,) = Preprocessor(SCHEMA, vocabulary).encode([example])
    assert b"".join(features.symbols).decode() == example.code
    copies = [
        features.symbols[s : s + n + 1] for s, n, *_, stop_rule in features.copies if stop_rule
    ]
    assert rb"say \"ccccccc\" 5" in map(b"".join, copies)


def test_fine_tuning_keeps_what_either_training_set_showed(vocabulary):
    base = vocabulary.field_profiles[2]
    new = replace(base, shape="0a", categories=("size1",), is_required=False)
    merged = merge_profiles(new, base)
    assert (merged.shape, merged.is_required) == ("0a", False)
    assert merged.categories == ("large", "size1", "small")


@pytest.mark.parametrize(
    ("code", "expected"),
    [('f "a"', "unknown-escapes"), ('f "\\""', "backslash-escapes"), ("5' (", "no-literals")],
)
def test_the_syntax_of_text_follows_from_its_literals(code, expected):
    assert infer_syntax([code], "text") == (expected, expected != "no-literals")
