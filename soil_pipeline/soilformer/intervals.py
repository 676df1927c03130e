"""Widens or narrows the intervals until they cover 90% at held-out sites, and takes means from them."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.inference import SITUATIONS

COVERAGE = 0.9
SITES_TO_TRUST = 15  # With this many held-out sites, a slot's own scale counts as much as that of all slots.
MEAN_NODES = 12


def needed_scale(quantiles: np.ndarray, margins: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The factor at which each interval, with its margin, would just reach the truth."""
    low, median, high = quantiles
    return (np.abs(truth - median) - margins).clip(0) / np.where(truth < median, median - low, high - median)


def fit_scales(cells: pd.DataFrame, laboratory: np.ndarray) -> np.ndarray:
    """[situation, slot] factors, from held-out cells with their `situation`, `slot`, `site` and `needed` scale."""
    scales = np.zeros((len(SITUATIONS), len(laboratory)))
    numbers = cells.assign(needed=np.log(cells["needed"] + 1e-3)).dropna(subset="needed")
    for situation, found in numbers.groupby("situation"):
        # Place and climate are simply copied from a neighbour, which says nothing of the other slots.
        if len(typical := found.loc[laboratory[found["slot"]], "needed"]):
            scales[situation] = typical.quantile(COVERAGE)
        slots = found.groupby("slot")
        own, sites = slots["needed"].quantile(COVERAGE), slots["site"].nunique()
        scales[situation, own.index] += sites / (sites + SITES_TO_TRUST) * (own - scales[situation, own.index])
    return np.exp(scales)


def margin_outside(distance: np.ndarray) -> np.ndarray:
    """What is added to either end of the intervals of a row that lies so far outside the usual range.

    Both are in standard deviations. It is the error of missing a trend with a slope and a curvature of 1.
    """
    return distance + distance**2 / 2


def scaled(quantiles: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return quantiles[1] + factors * (quantiles - quantiles[1])


def mean_of(quantiles: np.ndarray, slots: np.ndarray, encoding: Encoding) -> np.ndarray:
    """The means, in their own units, of cells whose standardized quantiles are given.

    Each side of the median is taken as half a normal distribution. The integral is a Gauss-Hermite sum.
    """
    low, median, high = quantiles
    nodes, weights = np.polynomial.hermite_e.hermegauss(MEAN_NODES)
    reaches = nodes / NormalDist().inv_cdf((1 + COVERAGE) / 2)  # In widths of that side of the interval.
    values = [
        encoding.restore(median + reach * (high - median if reach > 0 else median - low), slots) for reach in reaches
    ]
    return np.average(values, axis=0, weights=weights)
