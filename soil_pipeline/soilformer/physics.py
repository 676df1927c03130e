"""Keeps filled values possible: within bounds, and with texture that adds up."""

from typing import NamedTuple

import numpy as np

from soil_pipeline.soilformer import names

LIGHTEST, DENSEST = 0.01, 2.65  # g/cm³: fresh litter and solid quartz.
WHOLES = (100.0, 1.0, 1000.0)


class Filled(NamedTuple):
    """[row, slot] arrays, in the table's units. All three hold the value where it was observed."""

    low: np.ndarray
    value: np.ndarray
    high: np.ndarray


class Composition(NamedTuple):
    """Slots that add up to a whole, give or take the slack that rounding leaves."""

    slots: list[int]
    whole: float
    slack: float


def limits_of(name: str, column: np.ndarray) -> tuple[float, float]:
    """The least and the most that the quantity can be."""
    least, typical, most = np.quantile(column, [0, 0.5, 1])
    low = 0 if least >= 0 or (names.is_amount(name) and np.quantile(column, 0.2) >= 0) else -np.inf
    if names.is_ph(name) and typical < 14:
        return low, 14
    if names.has_word(name, r"bulk|bd\w*|db\w*") and typical < DENSEST:
        return LIGHTEST, DENSEST
    if most <= 100 and (most > 95 or "%" in name or names.has_word(name, "|".join(["pct|percent", *names.TEXTURE]))):
        return low, 100
    return low, np.inf


def bounds_of(name: str, column: np.ndarray) -> tuple[float, float]:
    """The least and the most that a filled value may be: possible, and not far from what was seen."""
    (lowest, highest), least, most = limits_of(name, column), column.min(), column.max()
    low, high = least - (most - least) / 2, most + (most - least) / 2
    if lowest >= 0:
        low = max(low, least / 2)
    return float(max(low, lowest)), float(min(high, highest))


def compositions(raw: np.ndarray, candidates: list[tuple[int, ...]]) -> list[Composition]:
    """Those of the candidate sets of slots that add up to 100%, 1 or 1000 g/kg. No slot is in two."""
    found: list[Composition] = []
    for slots in map(list, candidates):
        sums = raw[:, slots].sum(axis=1)
        if np.isnan(sums).all() or any(set(slots) & set(earlier.slots) for earlier in found):
            continue
        for whole in WHOLES:
            if np.nanmedian(misses := np.abs(sums - whole)) < 0.02 * whole:
                found.append(Composition(slots, whole, float(np.nanquantile(misses, 0.9))))
    return found


def add_up(filled: Filled, blank: np.ndarray, composition: Composition) -> None:
    """Shares what the observed parts leave among the blank ones. The least certain part moves the most."""
    slots, whole, slack = composition
    rows = np.flatnonzero(blank[:, slots].any(axis=1))
    cells = np.ix_(rows, np.array(slots))
    free = blank[cells]
    low, value, high = (array[cells] for array in filled)
    left = (whole - (value * ~free).sum(axis=1, keepdims=True)).clip(0, whole)
    give = (high - low + 1e-9) * free
    excess = (value * free).sum(axis=1, keepdims=True) - left
    moved = (value - excess * give / give.sum(axis=1, keepdims=True)).clip(1e-12) * free
    moved = (moved * left / moved.sum(axis=1, keepdims=True)).round(9)
    last = free.sum(axis=1, keepdims=True) == 1
    low = np.where(last, moved - slack, np.minimum(low, moved)).clip(0)
    high = np.where(last, moved + slack, np.maximum(np.minimum(high, left + slack), moved)).clip(max=whole)
    for array, values in zip(filled, (low, moved, high), strict=True):
        array[cells] = np.where(free, values, array[cells])
