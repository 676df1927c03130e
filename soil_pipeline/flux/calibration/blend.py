"""How far a home's network moves what the base model expects.

    log expected = log base + level share × mean(d) + share × support(t) × (d(t) − mean(d)),   d = log(network / base)

The share follows how well each does on the validation readings. The support is 1 in the seasons and conditions that the
network's readings cover, and falls to 0 outside them, where the base model then stands alone. The share also
falls with the square of the site's mean support: what the network explains in one month, the calibration cannot learn
for the other eleven. At a site that taught the network nothing, `base` first takes on the home's `shared_level`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.flux.base.site_prior import SitePrior
from soil_pipeline.flux.calibration.conditions import Climate, Conditions
from soil_pipeline.flux.calibration.scale import OFFSET, offset_log
from soil_pipeline.flux.calibration.shared_level import kriging_weights, shared_level
from soil_pipeline.traces.traceset import TraceSet

SEASONS = 24  # Parts of the year.
SEASON_DAYS = 5  # Days with readings that make a season familiar.
FADE = {"temperature": 3.0, "moisture": 0.03}  # How far beyond the readings' range the support reaches.
LEAST_VALIDATION_READINGS = 10
FAMILIAR_READINGS = 200
KNOWN_SITE_PENALTY = 1.7  # The network's error variance outside the training period, over that in validation.
NEW_SITE_PENALTY = 8.0  # The same at a new site.
KNOWN_LEVEL_SPREAD = 0.15  # Of a site that the network was trained on.
LEAST_SPREAD_FACTOR = 0.03
LEAST_SHARE = 0.05  # A smaller one counts as none.


class Share(NamedTuple):
    weight: float
    error_ratio: float  # The network's standard error over the base model's.


@dataclass(frozen=True)
class Blend:
    """By default there is no network."""

    trained: list[str] = field(default_factory=list)  # The sites whose readings it learned from,
    familiar: list[str] = field(default_factory=list)  # and those that taught it more than a few hours.
    known: Share = Share(0, 1)  # At those.
    new: Share = Share(0, 1)  # At any other.
    seasons: list[float] = field(default_factory=list)  # The support in each part of the year. Empty means full.
    ranges: dict[str, list[float]] = field(default_factory=dict)  # Of the conditions, as [low, high].
    level_weights: list[list[float]] = field(default_factory=list)  # For `shared_level`.

    def share(self, site: str) -> Share:
        share = self.known if site in self.familiar else self.new
        return share if share.weight >= LEAST_SHARE else share._replace(weight=0)

    def has_a_say(self, site: str) -> bool:
        """Whether the network moves what is expected at the site at all."""
        return site in self.trained or self.share(site).weight > 0

    def levelled(self, prior: SitePrior[np.ndarray], site: str, climate: Climate) -> SitePrior[np.ndarray]:
        """The other sites' readings tell of a new one's level. A site's own are left to its calibration."""
        if site in self.trained or not self.level_weights:
            return prior
        level = shared_level(self.level_weights, climate.about["lat"], climate.about["lon"])
        return prior._replace(level=prior.level + level)

    def season_support(self, trace: Conditions) -> np.ndarray:
        if min(self.seasons, default=1) == 1:
            return np.ones(len(trace.temperature), np.float32)
        return np.interp(_season_of(trace) - 0.5, np.arange(SEASONS), self.seasons, period=SEASONS).astype(np.float32)

    def support(self, trace: Conditions) -> np.ndarray:
        support = self.season_support(trace)
        for name, (low, high) in self.ranges.items():
            beyond = np.nan_to_num(np.maximum(low - getattr(trace, name), getattr(trace, name) - high))
            support *= (1 - beyond / FADE[name]).clip(0, 1)
        return support

    def mean_support(self, traces: list[Conditions]) -> float:
        return float(np.concatenate([self.support(trace)[trace.driven] for trace in traces]).mean())

    def narrowed(self, prior: SitePrior[np.ndarray], site: str, support: float, is_read: bool) -> SitePrior[np.ndarray]:
        """Where the network does better than the base model, the site departs less from what is expected."""
        weight, error_ratio = self.share(site)
        factor = np.float32(max(1 - (weight * support) ** 2 * max(1 - error_ratio, 0), LEAST_SPREAD_FACTOR))
        level = (
            np.full(1, KNOWN_LEVEL_SPREAD, np.float32) if site in self.trained and not is_read else prior.level_spread
        )
        scatter = prior.scatter + np.log(factor) * (np.arange(len(prior.scatter)) == 0)
        spreads = {name: factor * getattr(prior, name) for name in ("lasting_spread", "drift_spread", "smooth_spread")}
        return prior._replace(level_spread=factor * level, scatter=scatter.astype(np.float32), **spreads)

    @classmethod
    def from_json(cls, card: dict[str, Any]) -> "Blend":
        return replace(cls(**card), known=Share(*card["known"]), new=Share(*card["new"]))


def fit_blend(
    traces: TraceSet,
    conditions: list[Conditions],
    base: np.ndarray,
    network: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
) -> Blend:
    """`base` is the base model's flux at all steps. The `network`'s is needed at the validation steps only."""
    flux = traces.channel("flux")
    readings = np.isfinite(flux + base)
    sites = {site: steps[readings[steps]] for site, steps in traces.site_steps()}
    training = {site: rows for site, steps in sites.items() if len(rows := steps[train[steps]])}
    errors, levels = [], []
    for site, rows in training.items():
        level, offset = max(flux[rows].sum() / base[rows].sum(), 1e-3), OFFSET * max(float(flux[rows].mean()), 1e-3)
        levels.append(np.log(level))
        if len(held := sites[site][validation[sites[site]]]) >= LEAST_VALIDATION_READINGS:
            close = np.diff(held) <= traces.steps_in(3)
            errors.append(
                _errors([offset_log(flux[held], each[held], offset) for each in (level * base, network)], close)
            )
    of_base, of_network = np.median(errors, axis=0) if errors else (1.0, 1.0)
    known = _share(KNOWN_SITE_PENALTY * of_network / of_base)
    new = _share(NEW_SITE_PENALTY * of_network / (of_base + np.var(levels)))
    familiar = [site for site, rows in training.items() if len(rows) >= FAMILIAR_READINGS]
    if traces.origin == "simulated":  # Real soils say nothing of a simulator's.
        return Blend(list(training), familiar, known._replace(weight=1.0), new._replace(weight=1.0))
    places = pd.DataFrame(traces.about).groupby("site")[["lat", "lon"]].first().loc[list(training)]
    seasons, ranges = _coverage(conditions, train & readings)
    return Blend(list(training), familiar, known, new, seasons, ranges, kriging_weights(places, np.array(levels)))


def _errors(residuals: list[np.ndarray], close: np.ndarray) -> list[float]:
    """Mean squares without the readings' own noise, which shows between those that are `close` in time."""
    noise = min(
        np.mean(np.diff(each)[close] ** 2) / 2 if close.sum() >= 5 else np.mean(each**2) / 5 for each in residuals
    )
    return [max(np.mean(each**2) - noise, np.mean(each**2) / 20, 1e-9) for each in residuals]


def _share(variance_ratio: float) -> Share:
    """By the squares of their precisions, since their errors overlap and the better should prevail."""
    return Share(float(1 / (1 + variance_ratio**2)), float(variance_ratio**0.5))


def _coverage(conditions: list[Conditions], read: np.ndarray) -> tuple[list[float], dict[str, list[float]]]:
    days = np.zeros(SEASONS)
    for trace in conditions:
        _, firsts = np.unique(trace.day[read[trace.span]], return_index=True)
        days += np.bincount(_season_of(trace)[read[trace.span]][firsts].astype(int) % SEASONS, minlength=SEASONS)
    seen = {name: np.concatenate([getattr(trace, name)[read[trace.span]] for trace in conditions]) for name in FADE}
    ranges = {
        name: np.nanquantile(values, [0.01, 0.99]).tolist()
        for name, values in seen.items()
        if np.isfinite(values).any()
    }
    return np.minimum(days / SEASON_DAYS, 1).tolist(), ranges


def _season_of(trace: Conditions) -> np.ndarray:
    """From 0 at midwinter to SEASONS."""
    return np.arctan2(*trace.season) / (2 * np.pi) % 1 * SEASONS
