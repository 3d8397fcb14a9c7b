"""Settings. A system is a config, and an ablation is a change to one."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any, Literal

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import format_unknown_name

MAX_BEAM = 1000
RERANKING_SETTINGS = ("reverse", "lexical")

# The annotations are inclusive bounds.
Dimension = Annotated[int, 1, 8192]
PositiveInt = Annotated[int, 1, math.inf]
NonNegativeInt = Annotated[int, 0, math.inf]
Fraction = Annotated[float, 0, 1]
DropoutRate = Annotated[float, 0, 0.95]
NonNegativeFloat = Annotated[float, 0, 1e6]


@dataclass(frozen=True)
class Config:
    """The settings of a model, validated on construction. `None` is derived from the data.

    docs/configuration.md describes each setting.
    """

    system: Literal[
        "transformer", "recurrent", "attention-copy", "retrieval", "phrase", "hierarchical"
    ] = "transformer"

    # Symbols
    symbols: Literal["pieces", "words", "bytes"] = "pieces"
    predictors: tuple[str, ...] = (
        "field:exact",
        "quotation:exact",
        "identifier:exact",
        "token:exact",
        "span:exact",
        "field:lower",
        "field:upper",
        "field:title",
        "field:pascal",
        "field:snake",
        "field:constant",
        "field:camel",
        "field:kebab",
        "span:pascal",
        "span:snake",
        "span:constant",
    )
    copy: bool = True
    compression: Fraction = 1.0
    min_symbols: NonNegativeInt | None = None
    unit_length: Annotated[int, 2, 200] = 2
    unit_count: PositiveInt | None = None
    unit_probability: Fraction | None = None
    max_units: Annotated[int, 0, 20_000] = 1500
    boilerplate: Fraction = 0.5
    keywords: bool | None = None
    word_count: PositiveInt | None = None

    # Network
    width: Dimension | None = None
    encoder_layers: Annotated[int, 1, 24] = 2
    decoder_layers: Annotated[int, 1, 24] = 3
    heads: Annotated[int, 1, 32] = 4
    hidden: Dimension | None = None
    embedding: Dimension = 100
    word_vectors: str | None = None
    c2w: bool = True
    attention: bool = True
    first_context: bool = True
    history: Literal["none", "f1", "f2", "f3", "f4", "f5", "f6"] = "none"
    reverse: Annotated[float, 0, 10] | None = None
    lexical: Annotated[float, 0, 10] | None = None

    # Regularization
    dropout: DropoutRate | None = None
    word_dropout: DropoutRate = 0.1
    input_dropout: DropoutRate | None = None
    swap: Fraction = 0.3
    blanks: Fraction = 0.04
    retype: Fraction = 0.1
    weight_decay: NonNegativeFloat | None = None

    # Training
    optimizer: Literal["muon", "adam", "adadelta", "sgd"] = "muon"
    learning_rate: NonNegativeFloat | None = None
    decay: bool = True
    average: Annotated[float, 0, 0.95] | None = None
    batch_size: Dimension | None = None
    shards: Annotated[int, 1, 256] = 2
    minutes: NonNegativeFloat | None = None
    steps: PositiveInt | None = None
    train_on_dev: bool = False
    evaluations: PositiveInt = 8
    patience: NonNegativeInt = 5
    checkpoint_seconds: NonNegativeFloat = 30.0
    seed: Annotated[int, 0, 2**31 - 1] = 0

    # Decoding
    beam: Annotated[int, 1, MAX_BEAM] = 5
    length_reward: Annotated[float, 0, 10] | None = None
    prefer_valid: bool = True

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _validate_setting(field.name, getattr(self, field.name), field.type)
            object.__setattr__(self, field.name, value)

    @property
    def time_limit(self) -> float:
        """`minutes`, or infinity."""
        return math.inf if self.minutes is None else self.minutes

    @property
    def reranking_weights(self) -> tuple[float, float]:
        """The weights of the two reverse models, as `RERANKING_SETTINGS` names them."""
        return self.reverse or 0.0, self.lexical or 0.0

    def override(self, settings: Mapping[str, Any]) -> Config:
        """Return a copy with `settings` applied. A value may be spelled as on the command line."""
        names = [field.name for field in dataclasses.fields(self)]
        for key in settings.keys() - names:
            raise LpnError(format_unknown_name("setting", key, names))
        return dataclasses.replace(self, **settings)


def validate_count(name: str, value: Any) -> int:
    """Return the argument `name` as an int, or raise if it is not from 1 to `MAX_BEAM`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not 1 <= int(value) <= MAX_BEAM
    ):
        raise LpnError(f"{name} must be an integer from 1 to {MAX_BEAM:,}, not {value!r}")
    return int(value)


def _validate_setting(key: str, value: Any, annotation: Any) -> Any:
    """Return `value`, which may be spelled as on the command line, as the annotated type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Union:
        return None if value in (None, "auto") else _validate_setting(key, value, arguments[0])
    if origin is Literal:
        if value not in arguments:
            raise LpnError(format_unknown_name(key, str(value), arguments))
        return value
    if origin is tuple:
        names = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(dict.fromkeys(str(name).strip() for name in names if name))
    if annotation is str:
        return str(value or "")
    if annotation is bool:
        if str(value).lower() not in ("true", "false"):
            raise LpnError(f"{key} must be true or false, not {value!r}")
        return str(value).lower() == "true"
    number_type, minimum, maximum = arguments
    try:
        number = number_type(str(value))
    except ValueError:
        number = math.nan
    if not minimum <= number <= maximum:
        kind = "an integer" if number_type is int else "a number"
        bounds = (
            f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        )
        raise LpnError(f"{key} must be {kind} {bounds}, not {value!r}")
    return number
