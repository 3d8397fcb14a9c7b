"""The named configs, and files of settings."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

from lpn_tf.core.config import Config
from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import format_unknown_name

_LPN_CONFIG = Config(
    system="recurrent",
    symbols="bytes",
    predictors=("field:exact", "token:exact"),
    compression=0.8,
    min_symbols=0,
    unit_length=50,
    unit_count=5,
    unit_probability=0.0,
    boilerplate=1.0,
    keywords=False,
    word_count=1,
    width=300,
    hidden=200,
    dropout=0.3,
    word_dropout=0.0,
    input_dropout=0.0,
    swap=0.0,
    blanks=0.0,
    retype=0.0,
    optimizer="adam",
    learning_rate=2e-3,
    weight_decay=0.0,
    average=0.05,
    batch_size=20,
    beam=10,
    prefer_valid=False,
)
_ATTENTION_CONFIG = replace(_LPN_CONFIG, copy=False, compression=0.0)
_ATTENTION_COPY_CONFIG = replace(
    _LPN_CONFIG,
    system="attention-copy",
    symbols="words",
    predictors=("token:exact",),
    compression=1.0,
    unit_count=1,
    max_units=12,
    width=200,
    input_dropout=0.1,
    weight_decay=0.15,
    learning_rate=6e-3,
    decay=False,
    average=0.3,
    beam=1,
    length_reward=0.0,
)

PRESETS = {
    "lpn-plus": Config(),
    "lpn": _LPN_CONFIG,
    "attention": _ATTENTION_CONFIG,
    # It is so uncertain of names that a wider beam ranks a truncated output first.
    "sequence": replace(_ATTENTION_CONFIG, c2w=False, attention=False, beam=1, length_reward=0.0),
    "history-gates": replace(_ATTENTION_COPY_CONFIG, history="f6"),
    "attention-copy": _ATTENTION_COPY_CONFIG,
    "retrieval": Config(system="retrieval"),
    "phrase": Config(system="phrase"),
    "hierarchical": Config(system="hierarchical"),
}


def load_config(source: str | Path | Config) -> Config:
    """Return a preset by name, or read a file of settings whose `base` key may name a preset."""
    if isinstance(source, Config):
        return source
    if str(source) in PRESETS:
        return PRESETS[str(source)]
    if not Path(source).is_file():
        raise LpnError(format_unknown_name("config", str(source), PRESETS))
    parse = json.loads if Path(source).suffix == ".json" else tomllib.loads
    try:
        settings = dict(parse(Path(source).read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise LpnError(f"{source} is not a TOML or JSON file of settings: {error}") from error
    base = str(settings.pop("base", "lpn-plus"))
    if base not in PRESETS:
        raise LpnError(f"{source}: {format_unknown_name('base', base, PRESETS)}")
    return PRESETS[base].override(settings)
