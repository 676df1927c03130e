"""Finds the closures of a chamber that its own flag, or the quality of its fit, speaks against."""

import re

import numpy as np
import pandas as pd

from soil_pipeline.sources.loggers.header import Column
from soil_pipeline.sources.loggers.labels import plain_label, present, where
from soil_pipeline.sources.loggers.request import quoted
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.values import Values

_GOOD = re.compile(r"|-|0|f|false|no?|none|n/a|ok(ay)?|g(ood)?|pass(ed)?|keep|valid|accept(ed)?|zero", re.IGNORECASE)
_BAD = re.compile(r"bad|poor|fail(ed|ure)?|discard(ed)?|reject(ed)?|invalid|error|.*leak.*", re.IGNORECASE)
_GOOD_R2, _WORST_R2 = 0.8, 0.05
_MOST_SCATTER = 3.0  # µmol m⁻² s⁻¹


def bad_closures(table: Table, flux: Values, rows: pd.Index) -> dict[str, np.ndarray]:
    """Flags the rows whose flux is not to be used, for each reason."""
    found = {"flagged": np.zeros(len(rows), bool)}
    for column in table.roles.get("flag", []):
        if column.at not in table.used:  # Else soil.toml has chosen rows by it.
            found["flagged"] |= _flagged(table, column, rows)
    linear = "lin" in flux.probe.name.stem
    fit = next((column for column in table.roles.get("fit", []) if ("lin" in column.name.lower()) == linear), None)
    if fit:
        r2 = table.numbers(fit, rows).to_numpy()
        found["poor fit"] = poor_fits(flux.values, r2)
        found["failed fit"] = (flux.values == 0) & (r2 == 0)
    if table.format.zero_is_failure:
        found["failed fit"] = flux.values == 0
    return found


def poor_fits(flux: np.ndarray, r2: np.ndarray) -> np.ndarray:
    """A flux near zero has a poor R² by nature, so the fit is judged by the scatter that its R² implies.

    R² = signal² / (signal² + scatter²), and so scatter = |flux| · √((1 − R²) / R²).
    """
    bounded = r2.clip(_WORST_R2, 1)
    with np.errstate(invalid="ignore"):
        return (r2 < _GOOD_R2) & (np.abs(flux) * np.sqrt((1 - bounded) / bounded) > _MOST_SCATTER)


def _flagged(table: Table, column: Column, rows: pd.Index) -> np.ndarray:
    """Any mark but a good one counts. Where that is most of them, the marks may well mean something else."""
    marks = table.labels(column, rows)
    flagged = ~where(marks, lambda mark: _GOOD.fullmatch(plain_label(mark)))
    if 2 * flagged.sum() <= len(rows):
        return flagged
    bad = where(marks, _BAD.fullmatch)
    if unclear := present(marks[flagged & ~bad]):
        remedy = table.request.remedy([f"{quoted(column.name)} = {quoted(unclear[0])}  # The good mark."], "rows")
        table.account.doubt(
            f"Most closures have a mark like '{unclear[0]}' in '{column.name}', so it is not taken for a fault. "
            f"You can keep only the rows with one mark. {remedy}"
        )
    return bad
