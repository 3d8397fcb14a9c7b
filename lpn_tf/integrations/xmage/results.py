"""What `CardWriter` returns for a card."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card


class Status(StrEnum):
    """What is known of an ability's code. None of these means that it is correct."""

    TEXT_MATCH = "text match"
    OWN_TEXT = "own text"
    UNCHECKED = "unchecked"
    TODO = "TODO"


class AbilityResult(NamedTuple):
    """An ability's rules text and masked statements. Those of a TODO are a commented-out draft."""

    text: str
    block: Sequence[str]
    status: Status
    message: str = ""


@dataclass(frozen=True)
class CardResult:
    """A card's Java file and the status of each ability, or the `error` for which it has none."""

    card: Card
    source: str = ""
    abilities: Sequence[AbilityResult] = ()
    is_compiled: bool = False
    error: str = ""

    def format_summary(self) -> str:
        """Return a line for the card and a line for each ability."""
        if self.error:
            lines = [f"{self.card.name}: {self.error}"]
        else:
            state = "compiles" if self.is_compiled else "not compiled"
            lines = [f"{self.card.name}: {self.card.path} ({state})"]
            for text, _, status, message in self.abilities:
                lines.append(f"  {status:10}  {text}" + (f" [{message}]" if message else ""))
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `lpn-tf xmage --json` prints."""
        abilities = [
            {
                "text": text,
                "code": java.unmask("\n".join(block)),
                "status": status,
                "message": message,
            }
            for text, block, status, message in self.abilities
        ]
        return {
            "name": self.card.name,
            "path": str(self.card.path),
            "code": self.source,
            "compiled": self.is_compiled,
            "abilities": abilities,
            "error": self.error,
        }
