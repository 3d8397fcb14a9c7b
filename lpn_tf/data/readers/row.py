"""The row type that all readers yield."""

from collections.abc import Container, Mapping
from os import PathLike
from typing import Any, NamedTuple

from lpn_tf.core.errors import LpnError

FilePath = str | PathLike[str]


class Row(NamedTuple):
    """One input row.

    Attributes:
        label: The source and the unit of `number`, such as "rows.csv, line" or "record".
        number: The 1-based line, row or item at which the row starts.
        record: The values by column name. It is empty for a row of empty cells.
        error: Why the row could not be split into columns, or "".
    """

    label: str
    number: int
    record: Mapping[str, Any]
    error: str = ""

    @property
    def location(self) -> str:
        """The prefix of error messages, such as "rows.csv, line 12"."""
        return f"{self.label} {self.number}"

    def get_record(self) -> Mapping[str, Any]:
        """Return `record`, or raise `error` if there is one."""
        if self.error:
            raise LpnError(f"{self.location}: {self.error}")
        return self.record

    def drop_columns(self, columns: Container[str]) -> Row:
        """Return a copy without `columns`."""
        return self._replace(record={k: v for k, v in self.record.items() if k not in columns})
