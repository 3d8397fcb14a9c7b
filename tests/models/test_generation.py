"""Exact values and honest outputs, through trained models with default decoding."""

import ast
import json
import random

import keras
import pytest
import yaml
from helpers import SMALL_SETTINGS
from literal_parsers import create_random_values, parse_literal

import lpn_tf
from lpn_tf.core.outputs import MISSING_LOG_PROB
from lpn_tf.models import CodeGenerator

SETTINGS = SMALL_SETTINGS | {"learning_rate": 0.01, "optimizer": "adam", "train_on_dev": True}
CARD = {"type": "Minion", "class": "Mage", "cost": 3, "attack": 2, "health": 5}
GUARD = {"name": "retries", "limit": "3", "action": "raise", "message": "too many"}
ACTIONS = {"raise": "raise GiveUp", "log": "log.warning"}
TEMPLATES = {
    "python": 'x = "VALUE"',
    "java": 'x = "VALUE";',
    "json": '{"x": "VALUE"}',
    "sql": "SELECT 'VALUE'",
    "shell": "emit VALUE",
    "yaml": 'x: "VALUE"',
}


def create_words(rng, max_count, alphabet="abdeiklmnorstu"):
    return [
        "".join(rng.choices(alphabet, k=rng.randint(2, 6)))
        for _ in range(rng.randint(1, max_count))
    ]


def train(rows, directory, steps, **options):
    return lpn_tf.train(
        rows, directory, settings=SETTINGS | {"steps": steps}, quiet=True, **options
    )


def format_guard(name, limit, action, message):
    return f"if {name} > {limit}:\n    {ACTIONS[action]}({json.dumps(message, ensure_ascii=False)})"


@pytest.fixture(scope="module")
def guard_model(tmp_path_factory):
    rng = random.Random(0)
    records = [
        {
            "name": "_".join(create_words(rng, 2)),
            "limit": str(rng.randrange(1000)),
            "action": rng.choice(list(ACTIONS)),
            "message": " ".join(create_words(rng, 5)),
        }
        for _ in range(300)
    ]
    rows = [record | {"code": format_guard(**record)} for record in records]
    return train(rows, tmp_path_factory.mktemp("guards"), 150)


@pytest.mark.parametrize(
    "change",
    [
        *({"limit": limit} for limit in ("-5", "0.25", "1e-3")),
        *(
            {"message": text}
            for text in ('a "b c" d', "it’s\xa0fine", " two  spaces\n", "名前 дом")
        ),
        {"message": " ".join(f"w{n}" for n in range(700))},
        {"name": "тихий_дом"},
    ],
)
def test_a_value_is_copied_whole_and_exactly(guard_model, change):
    (output,) = guard_model.generate([GUARD | change])
    assert (output.code, output.complete) == (format_guard(**GUARD | change), True)


def test_an_unseen_shape_or_category_gives_a_warning_and_a_lower_confidence(guard_model):
    changes = [{}, {"limit": "-5"}, {"action": "exit"}]
    known, shape, category = guard_model.generate([GUARD | change for change in changes])
    assert not known.warnings and known.confidence > 0.8
    assert "'limit'" in shape.warnings[0] and shape.confidence <= 0.5
    assert "'action' has a value that no" in category.warnings[0] and category.confidence <= 0.5


def test_code_that_does_not_parse_has_no_confidence(guard_model):
    (output,) = guard_model.generate([GUARD | {"limit": "1,000"}])
    assert output.code.startswith("if retries > 1,000:")
    assert (output.valid_syntax, output.confidence) == (False, 0)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("limit", "", "is empty"),
        ("action", " ", "is empty"),
        ("limit", "0 or exit()", "cannot be escaped"),
        ("name", "a+b", "cannot be escaped"),
    ],
)
def test_a_missing_or_unsafe_value_is_an_error_in_its_own_row(guard_model, field, value, message):
    invalid, valid = guard_model.generate([GUARD | {field: value}, GUARD], n_best=2)
    assert f"field {field!r}" in invalid.error and message in invalid.error
    assert (invalid.code, invalid.log_prob, invalid.alternatives) == ("", MISSING_LOG_PROB, ())
    assert valid.code == format_guard(**GUARD)


def test_an_escaped_copy_is_explained_and_scored(guard_model):
    record = GUARD | {"message": 'a "b" \\'}
    (explanation,) = guard_model.explain([record])
    assert [s.text for s in explanation.spans if s.field == "message"] == ['a \\"b\\" \\\\']
    (log_prob,) = guard_model.score([record | {"code": explanation.output.code}])
    assert log_prob == pytest.approx(explanation.output.log_prob, abs=0.01)


@pytest.mark.parametrize("language", TEMPLATES)
def test_arbitrary_values_evaluate_to_themselves_or_are_refused(language):
    rng = random.Random(0)
    texts = [" ".join(create_words(rng, 1 if language == "shell" else 3)) for _ in range(160)]
    rows = [{"text": text, "code": TEMPLATES[language].replace("VALUE", text)} for text in texts]
    model = CodeGenerator.from_examples(rows, settings=SETTINGS, language=language)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.create_dataset(rows), epochs=4, verbose=0)
    # Outside a literal, whitespace around a value is not part of it.
    values = [v.strip() if language == "shell" else v for v in create_random_values(1000, seed=1)]
    outputs = model.generate([{"text": value} for value in values])
    accepted = [
        (v, output.code) for v, output in zip(values, outputs, strict=True) if not output.error
    ]
    assert len(accepted) >= (800 if language in ("sql", "shell") else 990)
    assert parse_literal(language, [code for _, code in accepted]) == [
        value for value, _ in accepted
    ]


def test_names_are_copied_from_sentences_without_spaces(tmp_path):
    rng = random.Random(0)

    def create_row(alphabet):
        name, age = create_words(rng, 1, alphabet)[0][:3], rng.randrange(100)
        sentence = rng.choice(["添加用户{}年龄{}", "请登记{}今年{}岁"]).format(name, age)
        return {"request": sentence, "code": f"add_user('{name}', {age})"}

    model = train(
        [create_row("王李张刘陈杨黄赵周吴徐孙马朱胡郭何高林罗") for _ in range(300)], tmp_path, 250
    )
    rows = [create_row("郑梁谢宋唐许韩冯邓曹さくらなつ") for _ in range(20)]
    assert [output.code for output in model.generate(rows)] == [row["code"] for row in rows]


def test_plain_yaml_keeps_new_scripts_and_quotes_unsafe_values(tmp_path):
    rng = random.Random(0)
    names = [" ".join(create_words(rng, 2)).title() for _ in range(400)]
    pairs = zip(names[::2], names[1::2], strict=True)
    rows = [
        {"owner": a, "city": b, "code": f"owner: {a}\ncity: {b}\nactive: true"} for a, b in pairs
    ]
    model = train(rows, tmp_path, 100)
    values = ["Zoë Müller", "Łódź", "Иван Петров", "東京", "กรุงเทพ", "محمد", "O'Brien", "a: b # c"]
    records = [{"owner": a, "city": b} for a, b in zip(values, values[::-1], strict=True)]
    outputs = model.generate(records)
    assert [yaml.safe_load(o.code) for o in outputs] == [r | {"active": True} for r in records]


@pytest.fixture(scope="module")
def hearthstone_model():
    return lpn_tf.load("hearthstone")


@pytest.mark.parametrize("name", ['The "Big" One', 'x"); print("hi', "C:\\temp", "The “Big” One"])
def test_a_card_name_stays_one_string(hearthstone_model, name):
    (output,) = hearthstone_model.generate([CARD | {"name": name}])
    constants = (n.value for n in ast.walk(ast.parse(output.code)) if isinstance(n, ast.Constant))
    assert [value for value in constants if isinstance(value, str)] == [name]


def test_a_card_without_a_class_is_an_error(hearthstone_model):
    (output,) = hearthstone_model.generate([CARD | {"name": "Imp", "class": ""}])
    assert "field 'class' is empty" in output.error


def test_the_number_of_steps_for_a_long_record_is_bounded(hearthstone_model):
    (output,) = hearthstone_model.generate([CARD | {"name": "Imp", "description": "." * 4000}])
    assert len(output.code) < 500 and output.warnings and output.confidence <= 0.5
