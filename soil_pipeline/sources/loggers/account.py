"""The account that is kept of a file while it is read."""

from dataclasses import dataclass, field
from typing import SupportsInt


@dataclass
class Account:
    """What became of a file's rows and values."""

    format: str = "table"
    rows_read: int = 0
    left_out: dict[str, int] = field(default_factory=dict)  # Rows, by reason.
    masked: dict[str, int] = field(default_factory=dict)  # Values, by channel and reason, such as `t_soil stuck`.
    notes: list[str] = field(default_factory=list)  # Every assumption.
    doubts: list[str] = field(default_factory=list)  # What the user must hear. Every result repeats these.
    # What bears on the other files of its sites:
    reanalysis: bool = False
    shared: bool = False  # Whether its probes stand in for those of several sites.
    off_depth_cm: float = 0.0  # How far below the wanted depth its probes lie.
    treatments: dict[str, str] = field(default_factory=dict)  # That it names for each site.
    by_labels: bool = False  # Whether any row of the site table may bear on where its rows go.

    def leave_out(self, reason: str, rows: SupportsInt) -> None:
        if rows:
            self.left_out[reason] = self.left_out.get(reason, 0) + int(rows)

    def mask(self, reason: str, values: SupportsInt) -> None:
        if values:
            self.masked[reason] = self.masked.get(reason, 0) + int(values)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def doubt(self, text: str) -> None:
        if text not in self.doubts:
            self.doubts.append(text)

    @property
    def counts(self) -> str:
        return (
            f"{self.rows_read:,} rows read, {sum(self.left_out.values()):,} left out{_why(self.left_out)}, "
            f"{sum(self.masked.values()):,} values masked{_why(self.masked)}."
        )


def _why(counts: dict[str, int]) -> str:
    return f" ({reasons(counts)})" if counts else ""


def reasons(counts: dict[str, int]) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
