"""Refuses to merge readings of one place and time that something in the file tells apart."""

import re
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.header import Column
from soil_pipeline.sources.loggers.labels import has_decimals, present
from soil_pipeline.sources.loggers.names import lower, understand, words
from soil_pipeline.sources.loggers.request import Request, quoted
from soil_pipeline.sources.loggers.roles import TIME_ROLES
from soil_pipeline.sources.loggers.table import Table

_SERIES_APART = 2**34  # Seconds.
_OF_NO_ACCOUNT = re.compile(
    r"(rec(ord)?|obs(ervation)?|item|row|reading|run)(no|nr|num|number)?|index|notes?|comments?|"
)
_ROLES_OF_NO_ACCOUNT = (*TIME_ROLES, "rep", "fit", "flag", "file", "unit", "zone")


class Readings(NamedTuple):
    """One table's rows in UTC and in our units, before quality control."""

    rows: pd.DataFrame  # site, port and time.
    probes: list[tuple[str, np.ndarray]]  # A channel and its values. Replicates repeat the channel.
    sheet: str = ""


def moments(rows: pd.DataFrame) -> np.ndarray:
    """Each row's seconds, with ages between one site or port and the next. It lets one pass check them all."""
    sites, ports = rows["site"].cat, rows["port"].cat
    series = sites.codes.to_numpy(np.int64) * len(ports.categories) + ports.codes.to_numpy()
    return series * _SERIES_APART + rows["time"].to_numpy().view(np.int64)


def refuse_unlike_rows(table: Table, readings: Readings) -> None:
    """Rows that share a time and differ are replicates, unless another column says what each of them is."""
    harmless = [column for role in _ROLES_OF_NO_ACCOUNT for column in table.roles.get(role, [])]
    suspects = [
        column
        for column in table.header.columns
        if column not in harmless
        and (column.at not in table.used or column in (table.column("gas"), table.column("depth")))
        and not _OF_NO_ACCOUNT.fullmatch("".join(words(lower(column.name))))
        and not understand(column.meaning, column.unit)
    ]
    if not suspects or not len(clashing := _clashing(readings)):
        return
    table.preload(suspects)
    for column in sorted(suspects, key=lambda column: len(set(column.cells))):
        cells = table.labels(column, clashing.index, use=False)
        if _tells_apart(cells, clashing):
            raise _ask_which(table, column, cells)


def _clashing(readings: Readings) -> pd.Series:
    """The moments of the rows that share theirs with one that has another value."""
    keys = pd.Series(moments(readings.rows), readings.rows.index)
    if (np.diff(keys.to_numpy()) > 0).all():
        return keys.iloc[:0]
    shared = keys.duplicated(keep=False).to_numpy()
    values = pd.DataFrame(dict(enumerate(values[shared] for _, values in readings.probes)))
    groups = values.groupby(keys.to_numpy()[shared])
    return keys[shared][(groups.transform("max") > groups.transform("min")).any(axis=1).to_numpy()]


def _tells_apart(cells: pd.Series, keys: pd.Series) -> bool:
    """Whether it varies within most clashes, among few labels. Another measurement takes new values each time."""
    groups = cells.where(cells != "").groupby(keys)
    is_few = cells.nunique() <= 2 * groups.size().max()
    if any(map(has_decimals, present(cells))):  # Such labels must recur.
        is_few = groups.ngroups > 1 and cells.nunique() <= groups.size().max()
    return bool(is_few and (groups.nunique() > 1).mean() > 0.5)


def _ask_which(table: Table, column: Column, cells: pd.Series) -> SoilError:
    name, kinds = quoted(column.name), present(cells)
    problem = (
        f"{table.path}: rows like {cells.index[0]} share a time and differ, and the column '{column.name}' tells them "
        f"apart ({listed(kinds, 5)}). Say which rows to read, or what that column is."
    )
    lines = [
        f"rows = {{ {name} = {quoted(kinds[0])} }}",
        f"# port_column = {name}  # Instead, if they are collars or probes of one plot.",
        f"# treatment_column = {name}  # Instead, if they are treatments.",
        f"# plot_column = {name}  # Instead, if they are plots.",
    ]
    return table.request.ask(problem, lines)


def refuse_unlike_sheets(tables: list[Readings], request: Request) -> None:
    """Sheets may follow one another in time, or repeat rows. Two that run side by side hold different things."""
    if len({table.sheet for table in tables}) < 2 or request.rule.sheets:
        return
    series: dict[tuple[str, str, str], list[tuple[str, pd.Series]]] = {}
    for table in tables:
        for (site, port), at in table.rows.groupby(["site", "port"]).indices.items():
            for channel, values in dict(table.probes).items():
                known = pd.Series(values[at], table.rows["time"].to_numpy()[at]).dropna().sort_index()
                series.setdefault((site, port, channel), []).append((table.sheet, known))
    clashes = [
        (first, second, site, channel)
        for (site, _, channel), sheets in series.items()
        for (first, ours), (second, theirs) in combinations(sheets, 2)
        if first != second and _run_side_by_side(ours, theirs)
    ]
    if clashes:
        first, second, site, channel = clashes[0]
        problem = (
            f"{request.path}: the sheets '{first}' and '{second}' give different {channel} for site '{site}' over the "
            "same days. Say which sheets to read, or name each after its site."
        )
        later = {clash[1] for clash in clashes}
        wanted = dict.fromkeys(table.sheet for table in tables if table.sheet not in later)
        raise request.ask(problem, [f"sheets = [{', '.join(map(quoted, wanted))}]"])


def _run_side_by_side(ours: pd.Series, theirs: pd.Series) -> bool:
    if not len(ours) or not len(theirs):
        return False
    start, end = max(ours.index[0], theirs.index[0]), min(ours.index[-1], theirs.index[-1])
    ours, theirs = (series[start:end].groupby(level=0).mean() for series in (ours, theirs))
    return start <= end and not (ours.index.equals(theirs.index) and np.allclose(ours, theirs, rtol=0.02))
