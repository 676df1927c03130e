"""One table while it is read: what its columns are for, and their cells."""

from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np
import pandas as pd

from soil_pipeline.channels import INPUT, own_channel
from soil_pipeline.config.inbox import ColumnRule
from soil_pipeline.errors import SoilError
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.header import Column, Header
from soil_pipeline.sources.loggers.labels import labels
from soil_pipeline.sources.loggers.request import Request, folded, quoted
from soil_pipeline.sources.loggers.roles import DAY_ROLES, role_by_cells, zone_in
from soil_pipeline.tables.numerals import numbers
from soil_pipeline.tables.sheets import Sheet
from soil_pipeline.tables.text import Kinds

_NAMED_ROLES = {"time_column": "stamp", "port_column": "collar", "plot_column": "plot", "treatment_column": "treatment"}


class Table:
    def __init__(self, sheet: Sheet, header: Header, request: Request, account: Account) -> None:
        self.sheet, self.header, self.request, self.account = sheet, header, request, account
        self.format, self.path = header.format, request.path
        rules = {name: ColumnRule(own_channel(INPUT, name)) for name in request.settings.inputs} | request.rule.columns
        self.rules = {found.at: rule for name, rule in rules.items() if (found := self.named(name))}
        self.roles = self._roles()
        self.used: set[int] = set()
        self._cells: dict[int, pd.Series] = {}

    def named(self, name: str | None) -> Column | None:
        wanted = folded(name or "").strip()
        return next((column for column in self.header.columns if folded(column.name) == wanted), None)

    def _roles(self) -> dict[str, list[Column]]:
        """The columns in each role. A time that states its zone comes before one that does not."""
        told = {role: self.named(getattr(self.request.rule, key)) for key, role in _NAMED_ROLES.items()}
        roles: dict[str, list[Column]] = {}
        for column in sorted(self.header.columns, key=lambda column: not zone_in(column.name)):
            if column.at not in self.rules and column not in told.values():
                roles.setdefault(role_by_cells(column.meaning, column.cells) or "", []).append(column)
        return roles | {role: [column] for role, column in told.items() if column}

    def column(self, role: str) -> Column | None:
        return next(iter(self.roles.get(role, [])), None)

    @property
    def is_timed(self) -> bool:
        return any(role in self.roles for role in DAY_ROLES)

    def load(self, kinds: Kinds) -> pd.Index:
        """Reads these columns in one pass, and gives the numbers of the rows that hold readings.

        Those are not the empty ones, nor the headers of downloads that were joined end to end.
        """
        body = self.sheet.body(self.header.rows, sorted(kinds), kinds)
        self._cells = dict(body.items())
        if self.sheet.cut_short and len(body):
            body = body.iloc[:-1]
            self.account.leave_out("cut short", 1)
        timed = next(column for column in self.header.columns if kinds.get(column.at) == "time")
        if len(starts := np.flatnonzero(body[timed.at] == timed.written)):
            self._refuse_other_header(body.iloc[starts])
            above = len(self.header.above) if self.format.standard_time else 0  # An instrument's own lines.
            repeated = (starts[:, None] + np.arange(-above, 1 + len(timed.under))).clip(0, len(body) - 1)
            body = body.drop(body.index[repeated.ravel()])
        return (body.dropna(how="all") if body[timed.at].hasnans else body).index

    def _refuse_other_header(self, headers: pd.DataFrame) -> None:
        for column in self.header.columns:
            if column.at in headers and (other := headers[column.at].astype("str") != column.written).any():
                raise SoilError(
                    f"{self.path}, row {other.idxmax()} starts a table with other columns than the first. "
                    "Put each table in a file of its own."
                )

    def preload(self, columns: Iterable[Column]) -> None:
        if lacking := sorted({column.at for column in columns} - self._cells.keys()):
            self._cells |= dict(self.sheet.body(self.header.rows, lacking, {}).items())

    def cells(self, column: Column, rows: pd.Index, use: bool = True) -> pd.Series:
        self.preload([column])
        if use:
            self.used.add(column.at)
        return self._cells[column.at].reindex(rows).rename(column.name)

    def numbers(self, column: Column, rows: pd.Index) -> pd.Series:
        return numbers(self.cells(column, rows), self.path)

    def labels(self, column: Column | None, rows: pd.Index, use: bool = True) -> pd.Series:
        return labels(self.cells(column, rows, use) if column else None, rows)

    def kept(self, rows: pd.DataFrame, wanted: pd.Series | np.ndarray, reason: str) -> pd.DataFrame:
        self.account.leave_out(reason, len(rows) - np.count_nonzero(wanted))
        return rows if wanted.all() else rows[wanted]


def check_settings(tables: list[Table]) -> None:
    """Tells of each column that soil.toml names and the file lacks. A near miss is a slip, and refuses the file."""
    request, account = tables[0].request, tables[0].account
    rule = request.rule
    wanted = [*rule.columns, *rule.rows, *filter(None, (getattr(rule, key) for key in _NAMED_ROLES))]
    names = {folded(name): name for table in tables for name in table.header.names}
    free = names.keys() - {folded(name).strip() for name in wanted}
    for name in wanted:
        if folded(name).strip() in names:
            continue
        problem = f"soil.toml names the column '{name}', which this file lacks."
        alike = [each for each in get_close_matches(folded(name), free, cutoff=0.8) if _digits(each) == _digits(name)]
        if alike:
            raise SoilError(
                f"{request.path}: {problem} If {quoted(names[alike[0]])} is meant, write that. "
                "If not, narrow the pattern so that it does not match this file."
            )
        account.doubt(f"{problem} That setting has no effect on it. Correct the name, or narrow the pattern.")


def _digits(name: str) -> str:
    """Probes that differ in their number are different probes."""
    return "".join(filter(str.isdecimal, name))
