"""Widens or narrows the network's intervals until they cover 90% at held-out sites."""

import numpy as np

from soil_pipeline.soilformer.inference import Estimates

COVERAGE = 0.9
SITES_TO_TRUST = 15  # With this many held-out sites, a slot's own scale counts as much as that of all slots.


def fit_scales(check: Estimates, truth: np.ndarray, sites: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """[without or with support from neighbours, slot] factors. `varies` marks the slots that differ within a site."""
    reach = np.where(truth < check.value, check.value - check.low, check.high - check.value)
    is_number = np.isnan(check.probability)
    needed = np.log(np.abs(truth - check.value) / np.where(is_number, reach, 1) + 1e-3)
    scales = np.zeros((2, len(varies)))
    for supported in (0, 1):
        cells = np.flatnonzero(is_number & (check.supported == supported))
        # Place and climate are simply copied from a neighbour, which says nothing of the other slots.
        if len(typical := cells[varies[check.slot[cells]]] if supported else cells):
            scales[supported] = np.quantile(needed[typical], COVERAGE)
        for slot in np.unique(check.slot[cells]):
            own = cells[check.slot[cells] == slot]
            weight = (count := len(np.unique(sites[own]))) / (count + SITES_TO_TRUST)
            scales[supported, slot] += weight * (np.quantile(needed[own], COVERAGE) - scales[supported, slot])
    return np.exp(scales)


def widened(estimates: Estimates, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value, scale = estimates.value, scales[estimates.supported.astype(int), estimates.slot]
    return value + scale * (estimates.low - value), value + scale * (estimates.high - value)
