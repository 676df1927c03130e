"""Hides known values at a member's held-out sites, in the patterns in which tables lack them, and fills them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from soil_pipeline.soilformer.findings import Pattern
from soil_pipeline.soilformer.inference import likeliest
from soil_pipeline.soilformer.intervals import fit_scales, needed_scale
from soil_pipeline.soilformer.member import Member
from soil_pipeline.soilformer.samples import Samples, Slots

ROWS_PER_SITE = 100
MOST_ROWS, MOST_CELLS = 1500, 400_000
CELL_ROUNDS = 7  # Each hides another seventh of the cells.
COLUMN_ROUNDS = 16  # A table with more analyses loses several in a round.


def check(member: Member, held_out: Samples, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each hidden cell in each pattern. `error` and `baseline_error` are in the column's unit."""
    table, encoding, found = held_out[_some_rows(held_out, rng)], member.encoding, []
    standard = encoding.slots.standardize(table.values)
    for pattern, hidden in _rounds(encoding.slots, len(table), rng):
        asked = hidden & np.isfinite(table.values) & encoding.seen
        sites = np.arange(len(table)) if pattern == "alone" else table.sites
        holes = Samples(np.where(hidden, np.nan, table.values), sites, table.photos)
        (estimates, margins), (rows, slots) = member.estimate(holes, asked), asked.nonzero()
        truth, is_class = table.values[asked], encoding.slots.classes[slots] > 0
        quantiles = estimates.quantiles[:, asked]
        wrong_class = likeliest(estimates.chances, encoding.slots.classes)[0][asked] != truth
        usual = encoding.typical[slots]
        cells = {
            "pattern": pattern,
            "slot": slots,
            "site": table.sites[rows],
            "situation": estimates.situations[asked],
            "error": np.where(is_class, wrong_class, np.abs(encoding.restore(quantiles[1], slots) - truth)),
            "baseline_error": np.where(is_class, usual != truth, np.abs(usual - truth)),
            "needed": needed_scale(quantiles, margins[rows], standard[asked]),
            # These two are in standard deviations of the transformed column, so that columns can be compared.
            "standard_error": np.abs(quantiles[1] - standard[asked]),
            "standard_half_width": (quantiles[2] - quantiles[0]) / 2,
        }
        found.append(pd.DataFrame(cells))
    return pd.concat(found, ignore_index=True)


def with_cover(cells: pd.DataFrame, laboratory: np.ndarray) -> pd.DataFrame:
    """Adds whether each number's interval holds, with each half of the sites scaled as the other half asks."""
    even, scales = pd.factorize(cells["site"])[0] % 2 == 0, np.empty(len(cells))
    for half in (even, ~even):
        scales[half] = fit_scales(cells[~half], laboratory)[cells["situation"][half], cells["slot"][half]]
    covered = (cells["needed"] <= scales).astype(float).where(cells["needed"].notna())
    return cells.assign(covered=covered, standard_half_width=cells["standard_half_width"] * scales)


def _some_rows(table: Samples, rng: np.random.Generator) -> np.ndarray:
    """Whole sites in a random order, up to a budget. Of a large site, a run of its rows."""
    order = np.argsort(table.sites, kind="stable")
    sites = np.split(order, np.flatnonzero(np.diff(table.sites[order])) + 1)
    longest = max(ROWS_PER_SITE, MOST_ROWS // len(sites))
    runs = [rows[rng.integers(max(len(rows) - longest, 0) + 1) :][:longest] for rows in sites]
    shuffled = np.concatenate([runs[site] for site in rng.permutation(len(runs))])
    return shuffled[: min(MOST_ROWS, MOST_CELLS // table.values.shape[1])]


def _rounds(slots: Slots, rows: int, rng: np.random.Generator) -> Iterator[tuple[Pattern, np.ndarray]]:
    """[row, slot] masks. In each pattern, every cell is hidden once."""
    cell_turns = rng.integers(CELL_ROUNDS, size=(rows, len(slots.family)))[:, slots.family]
    for turn in range(CELL_ROUNDS):
        yield "cells", cell_turns == turn
        yield "alone", cell_turns == turn
    column_turns = np.unique(slots.analysis, return_inverse=True)[1] % COLUMN_ROUNDS
    for turn in np.unique(column_turns):
        yield "column", np.tile(column_turns == turn, (rows, 1))
