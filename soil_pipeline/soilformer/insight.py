"""What a model has learned: its errors at held-out sites, and how its features move one another."""

import numpy as np
import pandas as pd
import torch

from soil_pipeline.soilformer.encoding import Encoding, spans
from soil_pipeline.soilformer.inference import Estimates, estimate
from soil_pipeline.soilformer.intervals import widened
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.samples import Samples

MOST_INTERACTING = 24
PROBED_ROWS = 128
CONTEXT_SHOWN = 0.25


def held_out_cells(
    encoding: Encoding, check: Estimates, truth: np.ndarray, scales: np.ndarray, usual: np.ndarray
) -> pd.DataFrame:
    """One row for each hidden cell. `usual` is each slot's median or commonest class, which is the baseline."""
    is_class, (low, high) = ~np.isnan(check.probability), widened(check, scales)
    owners = np.repeat(
        [feature.name for feature in encoding.features], [feature.length for feature in encoding.features]
    )

    def error_of(values: np.ndarray) -> np.ndarray:
        distance = np.abs(encoding.restore(values, check.slot) - encoding.slots.restore(truth, check.slot))
        return np.where(is_class, values != truth, distance)

    return pd.DataFrame(
        {
            "feature": owners[check.slot],
            "is_class": is_class,
            "supported": check.supported,
            "error": error_of(check.value),
            "baseline_error": error_of(usual[check.slot]),
            "covered": np.where(is_class, np.nan, (low <= truth) & (truth <= high)),
            # These two are in standard deviations of the transformed column, so that columns can be compared.
            "standard_error": np.abs(check.value - truth),
            "standard_half_width": (high - low) / 2,
        }
    )


def feature_scores(cells: pd.DataFrame) -> pd.DataFrame:
    """Mean absolute error, or a class's error rate: with the value known elsewhere at the site, and without."""
    features = cells.groupby("feature", sort=False)
    errors = cells.pivot_table("error", "feature", "supported").reindex(columns=[True, False])
    scores = {
        "cells": features.size(),
        "error": errors[True],
        "error_alone": errors[False],
        "baseline_error": features["baseline_error"].mean(),
        "coverage": features["covered"].mean(),
    }
    return pd.DataFrame(scores).rename_axis("feature")


def interactions(model: SoilFormer, samples: Samples) -> pd.DataFrame:
    """How far the estimate of each row's feature moves when each column's rises by one standard deviation.

    It is a mean over samples with a random quarter of their other values shown, and with no neighbours.
    """
    known, rng = np.isfinite(samples.values), np.random.default_rng(0)
    scalars = {span.start: feature.name for feature, span in spans(model.encoding.features) if feature.kind == "scalar"}
    counts, families = known.sum(axis=0), model.encoding.slots.family
    slots = sorted(sorted(scalars, key=lambda slot: -counts[slot])[:MOST_INTERACTING])
    effects = np.full((known.shape[1], len(slots)), np.nan)
    for column, slot in enumerate(slots):
        pool = model.pool(samples[rng.choice(np.flatnonzero(known[:, slot]), PROBED_ROWS)])
        shown = rng.random(pool.values.shape)[:, families] < CONTEXT_SHOWN
        shown[:, families == families[slot]] = False  # The others of a sum cannot stay as they are.
        shown[:, slot] = True
        visible = pool.values.where(torch.as_tensor(shown, device=pool.values.device), torch.nan)
        asked = visible.isnan() & pool.values.isfinite()
        rows, answers = torch.arange(len(pool), device=visible.device), []
        for step in (-0.5, 0.5) if asked.any() else ():
            visible[:, slot] = pool.values[:, slot] + step
            answers.append(Estimates.join(list(estimate(model.networks, pool, rows, visible, asked, alone=True))))
        if answers:
            moves = pd.Series(answers[1].value - answers[0].value).groupby(answers[0].slot).mean()
            effects[moves.index, column] = moves
    labels = [scalars[slot] for slot in slots]
    return pd.DataFrame(effects[slots], labels, labels)
