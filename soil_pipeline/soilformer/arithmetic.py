"""Finds columns that follow from one another by arithmetic, as sand, silt and clay do."""

import numpy as np

MOST_SEARCHED = 64
MOST_ROWS = 4000
FEWEST_ROWS = 20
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


def families(features: np.ndarray, sets: list[tuple[int, ...]]) -> np.ndarray:
    """Each slot's feature, with those that share a set under one number."""
    family = features.copy()
    for members in sets:
        family[np.isin(family, family[list(members)])] = family[members[0]]
    return family
