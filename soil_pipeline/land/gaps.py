"""Gaps in a regular series."""

import numpy as np


def run_lengths(flags: np.ndarray) -> np.ndarray:
    """For each flagged step, how many flagged steps in a row it is among; zero for the others."""
    run = np.cumsum(~flags)
    return np.bincount(run, flags)[run] * flags


def fill_short_gaps(values: np.ndarray, longest: int) -> np.ndarray:
    """Interpolates, in place, the inner gaps of at most `longest` steps, and flags what it filled."""
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return np.zeros(len(values), bool)
    known = np.flatnonzero(~missing)
    filled = missing & (run_lengths(missing) <= longest)
    filled[: known[0]] = filled[known[-1] :] = False
    values[filled] = np.interp(np.flatnonzero(filled), known, values[known])
    return filled
