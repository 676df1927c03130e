"""What a model has learned: its errors at held-out sites, and how its features move one another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soil_pipeline.soilformer.encoding import Encoding, slot_names, spans
from soil_pipeline.soilformer.features import Feature
from soil_pipeline.soilformer.findings import SUFFIXES
from soil_pipeline.soilformer.inference import estimate
from soil_pipeline.soilformer.member import Member, standardized
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.samples import Samples

KEPT_CELLS = 5000
MOST_INTERACTING = 24
PROBED_ROWS = 128
CONTEXT_SHOWN = 0.25


def feature_scores(cells: pd.DataFrame, features: Sequence[Feature]) -> pd.DataFrame:
    """In each pattern, the mean absolute error or a class's error rate, and the cover of the intervals."""
    cells = cells.assign(feature=np.array(slot_names(features))[cells["slot"]])
    patterns = {suffix: cells[cells["pattern"] == pattern].groupby("feature") for pattern, suffix in SUFFIXES.items()}
    scores = {
        "cells": patterns[""].size(),
        **{f"error{suffix}": found["error"].mean() for suffix, found in patterns.items()},
        "baseline_error": patterns[""]["baseline_error"].mean(),
        **{f"coverage{suffix}": found["covered"].mean() for suffix, found in patterns.items()},
    }
    return pd.DataFrame(scores).reindex([feature.name for feature in features]).rename_axis("feature")


def some_numbers(cells: pd.DataFrame, encoding: Encoding) -> pd.DataFrame:
    """A sample of the hidden laboratory values."""
    numbers = cells.loc[encoding.slots.laboratory[cells["slot"]], ["pattern", "standard_error", "standard_half_width"]]
    return numbers.sample(min(len(numbers), KEPT_CELLS), random_state=0)


def interactions(model: SoilFormer, table: Samples) -> pd.DataFrame:
    """How far the estimate of each row's feature moves when each column's rises by one standard deviation.

    It is a mean over the networks, and over lone samples with a random quarter of their other values shown.
    """
    known, rng = np.isfinite(table.values), np.random.default_rng(0)
    scalars = {span.start: feature.name for feature, span in spans(model.encoding.features) if feature.kind == "scalar"}
    counts = known.sum(axis=0)
    slots = sorted(sorted(scalars, key=lambda slot: -counts[slot])[:MOST_INTERACTING])
    effects = {}
    for slot in slots:
        rows = rng.choice(np.flatnonzero(known[:, slot]), (len(model.members), 1 + PROBED_ROWS // len(model.members)))
        moves = [_moves(member, table[own], slot, rng) for member, own in zip(model.members, rows, strict=True)]
        effects[scalars[slot]] = pd.DataFrame(np.concatenate(moves)[:, slots], dtype=float).mean().to_numpy()
    return pd.DataFrame(effects, list(effects))


def _moves(member: Member, table: Samples, raised: int, rng: np.random.Generator) -> np.ndarray:
    """[row, slot] changes in the medians of the values that are not shown."""
    samples, families = standardized(table, member.encoding, member.photo_projection), member.encoding.slots.family
    is_raised = np.arange(len(families)) == raised
    shown = rng.random(samples.values.shape)[:, families] < CONTEXT_SHOWN
    shown = (shown & (families != families[raised])) | is_raised  # The others of a sum cannot stay as they are.
    asked, medians = ~shown & np.isfinite(samples.values), []
    for step in (-0.5, 0.5):
        values = np.where(shown, samples.values + np.float32(step) * is_raised, np.nan)
        alone = Samples(values, np.arange(len(samples)), samples.photos)
        medians.append(estimate(member.network, alone, asked).quantiles[1])
    return medians[1] - medians[0]
