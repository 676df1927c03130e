"""How a table's columns become the network's slots. It is fitted on the training table, and travels with the model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.soilformer import arithmetic, names, physics
from soil_pipeline.soilformer.features import Feature
from soil_pipeline.soilformer.samples import Slots, fit_scale


@dataclass(frozen=True)
class Encoding:
    features: Sequence[Feature]  # Without the photos.
    slots: Slots
    extent: np.ndarray  # [2, slot]: the least and the most seen in training.
    bounds: np.ndarray  # [2, slot]: the least and the most that may be filled in. NaN if it was never seen.
    compositions: Sequence[physics.Composition]

    @classmethod
    def fit(cls, features: Sequence[Feature], raw: np.ndarray) -> "Encoding":
        owners = [feature for feature in features for _ in range(feature.length)]
        first_slots = {feature.name: span.start for feature, span in spans(features)}
        classes = np.array([len(feature.classes) for feature in owners])
        scalars = [feature.name for feature in features if feature.kind == "scalar"]
        textures = [tuple(first_slots[name] for name in parts) for parts in names.texture_sets(scalars)]
        related = textures + arithmetic.linear_triples(raw, np.array([owner.kind == "scalar" for owner in owners]))
        owner_slots = np.array([first_slots[feature.name] for feature in owners])
        known = [column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1) for column in raw.T]
        scales = [(1, 0, 1) if count else fit_scale(values) for values, count in zip(known, classes, strict=True)]
        bounds = [physics.bounds_of(owner.name, values) for owner, values in zip(owners, known, strict=True)]
        return cls(
            features,
            Slots(classes, owner_slots, arithmetic.families(owner_slots, related), *np.array(scales, float).T),
            np.array([(values.min(), values.max()) for values in known]).T,
            np.where(np.isfinite(raw).any(axis=0), np.array(bounds).T, np.nan),
            physics.compositions(raw, related),
        )

    def restore(self, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Standardized numbers of these slots, as possible values in their own units."""
        return self.slots.restore(values, slots).clip(*self.bounds[:, slots])

    def as_json(self) -> dict[str, Any]:
        return {
            "features": [asdict(feature) for feature in self.features],
            "slots": {part.name: getattr(self.slots, part.name).tolist() for part in fields(self.slots)},
            "extent": self.extent.tolist(),
            "bounds": self.bounds.tolist(),
            "compositions": self.compositions,
        }

    @classmethod
    def from_json(cls, card: dict[str, Any]) -> "Encoding":
        return cls(
            list(map(Feature.of, card["features"])),
            Slots(**{name: np.array(values) for name, values in card["slots"].items()}),
            np.array(card["extent"]),
            np.array(card["bounds"]),
            [physics.Composition(*entry) for entry in card["compositions"]],
        )


def spans(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    """Each feature with its slots."""
    start = 0
    for feature in features:
        yield feature, slice(start, start := start + feature.length)


def raw_values(table: pd.DataFrame, features: Sequence[Feature], path: Path) -> np.ndarray:
    """[row, slot] values in the table's units. A feature that the table lacks is blank."""
    raw = np.full((len(table), sum(feature.length for feature in features)), np.nan, order="F")
    columns = names.match_columns([feature.name for feature in features], table.columns)
    for feature, span in spans(features):
        if feature.name in columns:
            raw[:, span] = feature.read(table[columns[feature.name]], path)
    return raw
