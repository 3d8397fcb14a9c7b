"""The result types of the Python API."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from lpn_tf.core.schema import Language
from lpn_tf.core.syntax import check_syntax

MISSING_LOG_PROB = -1e9
"""The `log_prob` of an output that does not exist. JSON has no infinity."""
WRITE, HISTORY = "write", "history"
UNCERTAIN = 0.8
"""A span is marked if the model gave it less than this probability."""


@dataclass(frozen=True)
class CheckResult:
    """The result of a check: its verdict, its message, and the number of candidates tried."""

    passed: bool
    message: str = ""
    attempts: int = 1


@dataclass(frozen=True)
class Output:
    """Generated code for one record.

    Attributes:
        code: The text, or "" if `error` is set.
        log_prob: log P(code | record). A baseline gives its own score instead.
        confidence: The probability that all of `code` is correct, or None for a baseline.
        complete: False if decoding stopped at the length limit or in a repetition loop.
        alternatives: The next best outputs, if `n_best` is above 1.
        valid_syntax: Whether `code` parses, or None if its language has no parser.
        warnings: Reasons to review the output, such as a value unlike any in training.
        error: Why the record has no code, or "".
        check: The result of the check, if one was given.
    """

    code: str
    log_prob: float
    confidence: float | None = None
    complete: bool = True
    alternatives: tuple[Output, ...] = ()
    valid_syntax: bool | None = None
    warnings: tuple[str, ...] = ()
    error: str = ""
    check: CheckResult | None = None

    @classmethod
    def from_error(cls, error: str) -> Output:
        """Return the output of a record that was rejected with the message `error`."""
        return cls("", MISSING_LOG_PROB, 0.0, complete=False, error=error)

    def with_syntax_check(self, language: Language) -> Output:
        """Return a copy with `valid_syntax` set. Code that does not parse has confidence 0."""
        output = replace(self, valid_syntax=check_syntax(self.code, language))
        if output.valid_syntax is not False or self.error:
            return output
        return replace(
            output,
            confidence=self.confidence and 0.0,
            warnings=(*self.warnings, f"the code is not valid {language} syntax"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `generate --json` prints."""
        data = asdict(replace(self, alternatives=())) | {"warnings": list(self.warnings)}
        data["alternatives"] = [output.to_dict() for output in self.alternatives]
        return {k: v for k, v in data.items() if v or k not in ("alternatives", "check")}


@dataclass(frozen=True)
class Span:
    """A substring of the code that has one source.

    Attributes:
        text: The code.
        field: The field that it was copied from, or None if it was written or recalled.
        predictor: A copy predictor such as "field:pascal", or "write" or "history".
        share: The posterior probability that it came from that field, or was not copied.
        probability: The probability that the model gave it, after the code before it.
    """

    text: str
    field: str | None
    predictor: str
    share: float
    probability: float

    @property
    def uncertain(self) -> bool:
        """Whether `probability` is below `UNCERTAIN`."""
        return self.probability < UNCERTAIN

    @property
    def origin(self) -> str:
        """The field and predictor, as a label."""
        if self.field:
            return f"{self.field} ({self.predictor})"
        return "written" if self.predictor == WRITE else self.predictor

    @property
    def notable(self) -> bool:
        """Whether the span is copied, recalled or uncertain."""
        return self.predictor != WRITE or self.uncertain


@dataclass(frozen=True)
class Explanation:
    """The provenance of an output, and the attention weights that produced it.

    Attributes:
        record: The record, by field.
        output: The code.
        spans: The code, split by source.
        tokens: The field and text of each of the record's tokens.
        symbols: The code, split into the network's symbols.
        attention: For each symbol, the weight of each token.
    """

    record: dict[str, str]
    output: Output
    spans: tuple[Span, ...]
    tokens: tuple[tuple[str, str], ...]
    symbols: tuple[str, ...]
    attention: list[list[float]]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `explain --json` prints."""
        spans = [asdict(span) | {"uncertain": span.uncertain} for span in self.spans]
        rest = {name: getattr(self, name) for name in ("record", "tokens", "symbols", "attention")}
        return self.output.to_dict() | {"spans": spans} | rest
