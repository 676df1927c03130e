"""Finds columns that belong together: by arithmetic, as sand, silt and clay do, or because one analysis gives them."""

import numpy as np

MOST_SEARCHED = 64
MOST_ROWS = 4000
FEWEST_ROWS = 20
OFTEN_BLANK = 0.1
SAME_ROWS = 0.9
UNEXPLAINED = 0.05  # Of the variance that the better column of the pair leaves.


def linear_triples(raw: np.ndarray, is_number: np.ndarray) -> list[tuple[int, ...]]:
    """Sets of three slots, among the best filled, in which two give the third though neither does alone."""
    counts = np.isfinite(raw).sum(axis=0) * is_number
    searched = np.argsort(-counts, kind="stable")[: min(MOST_SEARCHED, np.count_nonzero(counts))]
    table = raw[:: 1 + len(raw) // MOST_ROWS, searched]
    triples = set()
    for target in range(len(searched)):
        rows = table[np.isfinite(table[:, target])]
        has, x, y = np.isfinite(rows).astype(float), np.nan_to_num(rows), rows[:, [target]]
        with np.errstate(all="ignore"):
            # Entry [a, b] of each matrix is taken over the rows that have a, b and the target.
            n = has.T @ has
            mean_a, mean_y = x.T @ has / n, (has * y).T @ has / n
            var_a, var_y = (x**2).T @ has / n - mean_a**2, (has * y**2).T @ has / n - mean_y**2
            r_ab = (x.T @ x / n - mean_a * mean_a.T) / np.sqrt(var_a * var_a.T)
            r_ay = ((x * y).T @ has / n - mean_a * mean_y) / np.sqrt(var_a * var_y)
            by_both = 1 - (r_ay**2 + r_ay.T**2 - 2 * r_ay * r_ay.T * r_ab) / (1 - r_ab**2)
            by_one = 1 - np.maximum(r_ay**2, r_ay.T**2)
            exact = (n >= FEWEST_ROWS) & (by_one > 0.01) & (r_ab**2 < 0.99) & (by_both < UNEXPLAINED * by_one)
        triples |= {tuple(sorted(searched[[target, *pair]].tolist())) for pair in np.argwhere(exact)}
    return sorted(triples)


def measured_together(raw: np.ndarray, candidates: np.ndarray) -> list[tuple[int, ...]]:
    """Pairs of slots that are often blank, and are known in nearly the same rows and blank in nearly the same."""
    known = np.isfinite(raw[:: 1 + len(raw) // MOST_ROWS])
    searched = np.flatnonzero(candidates & known.any(axis=0) & (known.mean(axis=0) < 1 - OFTEN_BLANK))
    alike = np.ones((len(searched), len(searched)), bool)
    for rows in (known[:, searched].astype(np.float32), (~known[:, searched]).astype(np.float32)):
        both = rows.T @ rows
        either = rows.sum(axis=0) + rows.sum(axis=0)[:, None] - both
        alike &= both >= SAME_ROWS * either
    return [tuple(searched[pair].tolist()) for pair in np.argwhere(np.triu(alike, 1))]


def families(features: np.ndarray, sets: list[tuple[int, ...]]) -> np.ndarray:
    """Each slot's feature, with those that share a set under one number."""
    family = features.copy()
    for members in sets:
        family[np.isin(family, family[list(members)])] = family[members[0]]
    return family
