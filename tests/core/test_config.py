from dataclasses import fields
from pathlib import Path

import pytest
from helpers import create_flag_examples

from lpn_tf import Config, LpnError
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.presets import load_config
from lpn_tf.core.schema import MAX_CODE_BYTES, MAX_RECORD_BYTES, Field, Schema

SCHEMA = Schema((Field("card_name"), Field("cost", "singular")), ignored=("id",))


def test_lpn_has_the_sizes_of_the_paper():
    config = resolve_defaults(load_config("lpn"), create_flag_examples(9, seed=0))
    assert (config.width, config.hidden, config.embedding, config.batch_size) == (300, 200, 100, 20)


def test_settings_are_parsed_from_strings():
    config = Config().override({"copy": "False", "width": "64", "predictors": "span:exact"})
    assert (config.copy, config.width, config.predictors) == (False, 64, ("span:exact",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"widht": 3}, "did you mean 'width'"),
        ({"width": "1.5"}, "an integer"),
        ({"dropout": "nan"}, "from 0 to 0.95"),
        ({"copy": "maybe"}, "true or false"),
        ({"optimizer": "adm"}, "did you mean 'adam'"),
    ],
)
def test_invalid_settings_are_rejected_by_override_and_the_constructor(settings, message):
    with pytest.raises(LpnError, match=message):
        Config().override(settings)
    if settings.keys() <= vars(Config()).keys():
        with pytest.raises(LpnError, match=message):
            Config(**settings)


def test_a_file_builds_on_a_preset(tmp_path):
    (tmp_path / "a.toml").write_text('base = "lpn"\nc2w = false\n')
    assert load_config(tmp_path / "a.toml") == load_config("lpn").override({"c2w": False})


def test_every_setting_is_documented():
    text = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [field.name for field in fields(Config) if f"`{field.name}`" not in text] == []


def test_field_names_and_numbers_are_normalized():
    assert SCHEMA.values({"Card Name": "Imp", "COST": 3.0, "ID": 7, "code": "x"}) == ("Imp", "3")
    assert SCHEMA.values({"cost": None}) == ("", "")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"cots": 1}, "did you mean 'cost'"),
        ({"cost": 1, "Cost": 2}, "twice"),
        ({"cost": "é" * MAX_RECORD_BYTES}, "row 3: field 'cost' .* over the limit"),
        ({"code": "x" * (MAX_CODE_BYTES + 1)}, "row 3: 'code' is over the limit"),
        ({"cost": 1}, "no 'code'"),
    ],
)
def test_invalid_records_are_rejected(record, message):
    with pytest.raises(LpnError, match=message):
        SCHEMA.example(record, "row 3")
