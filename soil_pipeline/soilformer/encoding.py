"""How a table's columns become the network's slots. It is fitted on training rows, and travels with the model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.soilformer import arithmetic, names, physics
from soil_pipeline.soilformer.features import Feature
from soil_pipeline.soilformer.samples import (
    PLACE_LIKE,
    Samples,
    Slots,
    fit_scale,
    has_one_value_a_site,
    spread_within_sites,
)

USUAL_RANGE = (0.005, 0.995)  # Quantiles, so that one wrong entry does not stretch it.
FARTHEST_PLACE = 1.0  # Standard deviations. Soil does not grow ever stranger with distance or depth.
INTERVAL_REACH = 5  # Widths of the training range, beyond either end of it.
FAR_FROM_USUAL = 0.5  # Standard deviations.


@dataclass(frozen=True)
class Encoding:
    """Each range is [least or most, slot], in the table's units."""

    features: Sequence[Feature]  # Without the photos.
    slots: Slots
    extent: np.ndarray  # What training saw.
    usual_range: np.ndarray  # The same without its rarest values.
    bounds: np.ndarray  # What may be filled in. NaN for a slot that was never seen.
    limits: np.ndarray  # What is possible.
    typical: np.ndarray  # [slot]: the median, or the commonest class.
    by_site: np.ndarray  # [slot]: whether a site has one value of it.
    compositions: Sequence[physics.Composition]

    @classmethod
    def fit(cls, features: Sequence[Feature], table: Samples) -> "Encoding":
        raw, columns = table.values, slot_names(features)
        first_slots = {feature.name: span.start for feature, span in spans(features)}
        owners = [feature for feature in features for _ in range(feature.length)]
        classes = np.array([len(feature.classes) for feature in owners])
        known = [column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1) for column in raw.T]
        scales = [(1, 0, 1) if count else fit_scale(values) for values, count in zip(known, classes, strict=True)]

        by_site = has_one_value_a_site(table)
        laboratory = names.laboratory_columns(columns, (classes == 0) & ~by_site)
        of_place = (spread_within_sites(table) < PLACE_LIKE) & ~laboratory
        scalars = [feature.name for feature in features if feature.kind == "scalar"]
        textures = [tuple(first_slots[name] for name in parts) for parts in names.texture_sets(scalars)]
        related = textures + arithmetic.linear_triples(raw, np.array([owner.kind == "scalar" for owner in owners]))
        feature = np.array([first_slots[name] for name in columns])
        family = arithmetic.families(feature, related)
        analysis = arithmetic.families(family, arithmetic.measured_together(raw, laboratory))
        return cls(
            features,
            Slots(classes, feature, family, analysis, laboratory, of_place, *np.array(scales, float).T),
            extent=np.array([(values.min(), values.max()) for values in known]).T,
            usual_range=np.array([np.quantile(values, USUAL_RANGE, method="nearest") for values in known]).T,
            bounds=np.where(
                np.isfinite(raw).any(axis=0), np.array(list(map(physics.bounds_of, columns, known))).T, np.nan
            ),
            limits=np.array(list(map(physics.limits_of, columns, known)), float).T,
            typical=np.array(list(map(_typical, known, classes > 0))),
            by_site=by_site,
            compositions=physics.compositions(raw, related),
        )

    @property
    def seen(self) -> np.ndarray:
        """Whether training had a value of each slot."""
        return np.isfinite(self.bounds[0])

    def restore(self, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Standardized numbers of these slots, as possible values in their own units."""
        return self.slots.restore(values, slots).clip(*self.bounds[:, slots])

    def restore_ends(self, ends: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The same for the ends of intervals, which may reach farther than a filled value."""
        least, most = self.extent[:, slots]
        reach = INTERVAL_REACH * (most - least)
        return self.slots.restore(ends, slots).clip(least - reach, most + reach).clip(*self.limits[:, slots])

    def distance_outside(self, values: np.ndarray) -> np.ndarray:
        """For rows of standardized values, how far the farthest number lies beyond the usual range."""
        least, most = self.slots.standardize(self.usual_range)
        beyond = np.maximum(least - values, values - most)
        beyond = np.where(self.slots.laboratory, beyond, beyond.clip(max=FARTHEST_PLACE))
        return np.fmax.reduce(beyond[:, self.slots.classes == 0], axis=1, initial=0)

    def is_outside(self, raw: np.ndarray) -> np.ndarray:
        """Whether a row has a number beyond any that training saw, or far from the usual ones."""
        beyond = ((raw < self.extent[0]) | (raw > self.extent[1])) & self.seen & (self.slots.classes == 0)
        return beyond.any(axis=1) | (self.distance_outside(self.slots.standardize(raw)) > FAR_FROM_USUAL)

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name).tolist() for name in _ARRAYS} | {
            "features": [asdict(feature) for feature in self.features],
            "slots": {part.name: getattr(self.slots, part.name).tolist() for part in fields(self.slots)},
            "compositions": self.compositions,
        }

    @classmethod
    def from_json(cls, card: dict[str, Any]) -> "Encoding":
        return cls(
            list(map(Feature.of, card["features"])),
            Slots(**{name: np.array(values) for name, values in card["slots"].items()}),
            compositions=[physics.Composition(*entry) for entry in card["compositions"]],
            **{name: np.array(card[name]) for name in _ARRAYS},
        )


_ARRAYS = [part.name for part in fields(Encoding) if part.type is np.ndarray]


def _typical(values: np.ndarray, is_class: bool) -> float:
    return float(np.bincount(values.astype(int)).argmax() if is_class else np.median(values))


def slot_names(features: Sequence[Feature]) -> list[str]:
    return [feature.name for feature in features for _ in range(feature.length)]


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
