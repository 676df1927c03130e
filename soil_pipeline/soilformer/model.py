"""A trained SoilFormer, with everything that it needs to fill a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from soil_pipeline.channels import Origin
from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.soilformer import physics
from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.inference import likeliest, shared_cores
from soil_pipeline.soilformer.intervals import mean_of, scaled
from soil_pipeline.soilformer.member import Member
from soil_pipeline.soilformer.samples import Samples, site_means

CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class SoilFormer:
    members: Sequence[Member]
    encoding: Encoding  # Of the whole table. It describes the columns, and takes no part in a member's estimate.
    interval_scales: np.ndarray  # [situation, slot]
    photo_columns: list[str]
    group: str | None
    settings: SoilFormerSettings
    origin: Origin
    data_fingerprint: str

    def complete(self, table: Samples, asked: np.ndarray, mean: bool = False) -> physics.Filled:
        """Fills the [row, slot] blanks that are asked, with medians or means. A class's `low` is its probability."""
        asked = asked.copy()
        for parts, _, _ in self.encoding.compositions:  # One part of a sum cannot be settled without the others.
            asked[:, parts] = asked[:, parts].any(axis=1, keepdims=True) & np.isnan(table.values[:, parts])
        filled = np.stack([table.values] * 3)
        for rows in _whole_sites(table.sites, asked):
            filled[:, rows] = np.where(asked[rows], self._estimate(table[rows], asked[rows], mean), filled[:, rows])
        for composition in self.encoding.compositions:
            physics.add_up(physics.Filled(*filled), asked, composition)
        return physics.Filled(*filled)

    def _estimate(self, table: Samples, asked: np.ndarray, mean: bool) -> np.ndarray:
        """[low, value or high, row, slot]: the members' average, and the site's where a site has one value."""
        with shared_cores(len(self.members), self.members[0].network) as executor:
            answers = list(executor.map(lambda member: self._answer(member, table, asked, mean), self.members))
        numbers = np.full((3, *asked.shape), np.nan)
        numbers[:, asked], chances = map(_average, zip(*answers, strict=True))
        classes, by_site = self.encoding.slots.classes, self.encoding.by_site
        for part in numbers:
            part[:, by_site] = site_means(part[:, by_site], table.sites)
        chances[:, by_site.repeat(classes)] = site_means(chances[:, by_site.repeat(classes)], table.sites)
        index, probability = likeliest(chances, classes)
        return np.where(classes > 0, [probability, index, index], numbers)

    def _answer(self, member: Member, table: Samples, asked: np.ndarray, mean: bool) -> tuple[np.ndarray, np.ndarray]:
        """[low, value or high, asked cell] in the table's units, and the chances of the classes."""
        (estimates, margins), (rows, slots), encoding = member.estimate(table, asked), asked.nonzero(), member.encoding
        quantiles = scaled(estimates.quantiles[:, asked], self.interval_scales[estimates.situations[asked], slots])
        value = mean_of(quantiles, slots, encoding) if mean else encoding.restore(quantiles[1], slots)
        # A margin says that we do not know, not that large values are likelier. So the mean is taken without it.
        low, high = encoding.restore_ends(np.array([quantiles[0] - margins[rows], quantiles[2] + margins[rows]]), slots)
        return np.array([np.minimum(low, value), value, np.maximum(high, value)]), estimates.chances


def _average(answers: Sequence[np.ndarray]) -> np.ndarray:
    """Over the members that have an answer."""
    with np.errstate(invalid="ignore"):
        return np.nansum(answers, axis=0) / np.isfinite(answers).sum(axis=0)


def _whole_sites(sites: np.ndarray, asked: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of the sites that have an asked cell, in parts that bound the memory."""
    rows, size = np.flatnonzero(np.isin(sites, sites[asked.any(axis=1)])), CELLS_AT_ONCE // asked.shape[1]
    rows = rows[np.argsort(sites[rows], kind="stable")]
    site_starts = np.searchsorted(sites[rows], sites[rows])
    yield from filter(len, np.split(rows, np.unique(site_starts[::size])))
