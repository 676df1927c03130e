"""One site's calibration, from flux in and to flux out."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.base.site_prior import SitePrior
from soil_pipeline.flux.calibration.conditions import Climate
from soil_pipeline.flux.calibration.posterior import (
    Evidence,
    Posterior,
    both_ends,
    error_covariance,
    mirrored_normals,
)
from soil_pipeline.flux.calibration.regressors import Regressors
from soil_pipeline.flux.calibration.scale import LEVEL_FREEDOM, LOWEST, OFFSET, T_90, Z_90, height, offset_log

DRAWS = 400
VISIT_HOURS = 3  # A day with readings for no longer than this is a visit.
LEAST_TRUST = 0.1  # A reading that is trusted less is wild, and the model's flux replaces it.
SAMPLING_ERROR = 0.15  # How far the hour of a visit may lie from its step's mean: both lastingly, and each time.
LEAST_FLUX = 0.01  # Of the offset. Only a reading may be zero or less.
FREE_LEVEL = 10  # A level's spread where only the readings are to decide it.


class Filled(NamedTuple):
    """A value for each step of a trace."""

    flux: np.ndarray
    flux_lo: np.ndarray
    flux_hi: np.ndarray
    measured: np.ndarray
    steady: np.ndarray  # What the drivers alone would give, without the site's drift.


class Trace(NamedTuple):
    regressors: Regressors
    expected: np.ndarray  # Before any reading is seen.
    flux: np.ndarray  # The readings.

    def centred_flux(self) -> np.ndarray:
        """The readings as they would have been in the middles of their steps."""
        if not (lag := self.regressors.trace.read_lag).any():
            return self.flux
        steps = np.arange(len(lag))
        return self.flux * np.nan_to_num(self.expected / np.interp(steps + lag, steps, self.expected), nan=1)


class SiteFit:
    """Fits a site's `known` traces, in order to predict the `wanted` steps of its `targets`, which may be the same."""

    def __init__(
        self, known: Sequence[Trace], targets: Sequence[Trace], wanted: np.ndarray, climate: Climate, free_level: bool
    ) -> None:
        self.known, self.targets, self.wanted, self.climate = known, targets, wanted, climate
        self.prior: SitePrior[np.ndarray] = known[0].regressors.prior
        flux = np.concatenate([trace.flux for trace in known])
        sampled = np.concatenate([trace.regressors.trace.sampled for trace in known])[np.isfinite(flux)]
        flux = flux[np.isfinite(flux)]
        self.gain = _gain(known)
        usual_offset = OFFSET * self.gain * float(np.nanmean(np.concatenate([trace.expected for trace in known])))
        # Readings that scatter about zero count as they are, so the offset must lift them above it.
        self.offset = max(usual_offset, -3 * float(np.quantile(flux, 0.02))) if len(flux) else usual_offset
        self.unlifted = usual_offset / self.offset  # The rest is there for noise, and no flux drifts in it.
        level_spread, self.unshared_error = float(self.prior.level_spread[0]), 0.0
        if not len(flux):
            level_spread *= T_90 / Z_90  # The normal distribution that has the same 90% interval as the level's t.
        else:
            level_spread = np.sqrt((LEVEL_FREEDOM * level_spread**2 + np.log(self.gain) ** 2) / (LEVEL_FREEDOM + 1))
            # What no number of readings averages out: the hours of the visits, and the places of the collars.
            collars = climate.about.get("collar_mean_error", 0)
            self.unshared_error = float(np.hypot(SAMPLING_ERROR * sampled.mean(), collars))
        self.level_pull = 0.0 if free_level and len(flux) else float(np.log(self.gain))
        self.level_spread = FREE_LEVEL * level_spread if free_level and len(flux) else level_spread
        for trace in [*known, *([] if targets is known else targets)]:
            trace.regressors.lasting[:-1, 0] = np.nan_to_num(self.level_spread * self._scaling(trace))
        days = [trace.regressors.trace.day[np.isfinite(trace.flux)] for trace in known]
        days += [trace.regressors.trace.day[wanted[trace.regressors.trace.span]] for trace in targets]
        self.posterior = Posterior([self._evidence(trace) for trace in known], np.unique(np.concatenate(days)))

    def fill(self) -> Iterator[tuple[slice, Filled]]:
        """Each target's steps, and its calibrated flux. A trace that was fitted keeps its readings."""
        factors, wanted = self.posterior.factors, self.wanted
        for number, trace in enumerate(self.targets):
            conditions = trace.regressors.trace
            measured = np.zeros(len(trace.expected), bool)
            if self.targets is self.known:
                measured = np.isfinite(trace.flux + trace.expected) & (self.posterior.trust[number] >= LEAST_TRUST)
                measured &= ~conditions.sampled
            unread = wanted[conditions.span] & ~measured
            lasting, drifting = self.posterior.means(trace.regressors, wanted[conditions.span])
            variance = self.posterior.variance(trace.regressors, unread)
            mean, scatter = lasting + drifting, self.scatter(trace) ** 2
            if self.targets is self.known:
                kriged, explained = self._kriged_errors(number, mean, unread)
                mean, scatter = mean + kriged, scatter - explained
            # A mean lies above the median by what passes. What is unknown of the site as a whole does not raise it.
            drift = np.vecdot(trace.regressors.drifting, trace.regressors.drifting)[:-1]
            passing = self.posterior.overall_factor * (self.unlifted * np.minimum(variance, drift) + scatter)
            variance = factors.weights * variance + factors.scatter * scatter
            prior_median = self._prior_median(trace)
            median = prior_median * np.exp(mean)
            flux = np.maximum(median * np.exp(passing / 2) - self.offset, LEAST_FLUX * self.offset)
            flux, median = np.where(measured, trace.flux, flux), np.maximum(median, self.offset)
            median = np.where(measured, np.maximum(trace.flux + self.offset, LOWEST * self.offset), median)
            factor = np.exp(Z_90 * np.sqrt(variance + (self.unshared_error * (1 - self.offset / median)) ** 2))
            low, high = np.minimum((median / factor - self.offset).clip(min=0), flux), median * factor - self.offset
            steady = np.maximum(prior_median * np.exp(lasting) - self.offset, LEAST_FLUX * self.offset)
            yield conditions.span, Filled(flux, low, np.maximum(high, flux), measured, steady)

    @cached_property
    def draws(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights' errors, and a factor on all flux. Every site has the same seed, so none depends on another."""
        rng = np.random.default_rng(0)
        factor = np.exp(self.unshared_error * mirrored_normals(rng, DRAWS))
        return *self.posterior.draw(DRAWS, rng), factor

    def draw_sums(
        self, period: np.ndarray, flux: np.ndarray, measured: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Cells' periods, in order, and [cell, draw] of the flux's sum. A cell is a period's part of one solar day.

        A cell's steps share one error: that of their mean, weighted by flux. A measured step has only its scatter.
        """
        (lasting, drifting, factor), rng = self.draws, np.random.default_rng(1)
        for trace in self.targets:
            regressors, span, scatter = trace.regressors, trace.regressors.trace.span, self.scatter(trace)
            for days in regressors.days(period[span] >= 0):
                periods = np.where(days.step >= 0, period[span][days.step], -1)
                cells = np.unique((periods * len(periods) + np.arange(len(periods))[:, None])[periods >= 0])
                cell_period, row = np.divmod(cells, len(periods))
                inside, node = periods[row] == cell_period[:, None], self.posterior.nodes.searchsorted(days.day[row])
                raised = np.where(inside, np.maximum(flux[span][days.step[row]], 0) + self.offset, 0)
                filled = np.where(measured[span][days.step[row]], 0, raised)
                unknown = filled.sum(axis=1, keepdims=True)
                shares = (filled / np.maximum(unknown, 1e-12))[:, None]
                error = (shares @ days.lasting[row])[:, 0] @ lasting
                error += (shares @ days.drifting[row] @ both_ends(drifting, node))[:, 0]
                covariance = error_covariance(regressors, days, scatter)[row]
                variance = np.vecdot(filled, np.matvec(covariance, filled))
                variance += np.vecdot((raised - filled) ** 2, covariance.diagonal(axis1=1, axis2=2))
                noise = np.sqrt(self.posterior.factors.scatter * variance)[:, None] * mirrored_normals(
                    rng, *error.shape
                )
                whole = np.where(inside, flux[span][days.step[row]], 0).sum(axis=1, keepdims=True)
                yield cell_period, factor * (whole + unknown * np.expm1(error) + noise)

    def _evidence(self, trace: Trace) -> Evidence:
        conditions = trace.regressors.trace
        departure = offset_log(trace.centred_flux(), self._prior_median(trace) - self.offset, self.offset)
        read, day = np.isfinite(departure), conditions.day - conditions.day[0]
        visit = read & (np.bincount(day, read)[day] <= max(1, VISIT_HOURS * conditions.steps_per_day // 24))
        extra = (conditions.collar_error * self._scaling(trace)) ** 2 + np.float32(
            SAMPLING_ERROR**2
        ) * conditions.sampled
        return Evidence(trace.regressors, departure, self.scatter(trace), extra, visit)

    def _scaling(self, trace: Trace) -> np.ndarray:
        """How far a factor on the flux moves its offset logarithm."""
        return self.gain * trace.expected / (self.gain * trace.expected + self.offset)

    def _prior_median(self, trace: Trace) -> np.ndarray:
        """Of flux + offset. The scale is laid out at the readings' level, from which the prior's lies a way back."""
        return (self.gain * trace.expected + self.offset) * np.exp(-self.level_pull * self._scaling(trace))

    def scatter(self, trace: Trace) -> np.ndarray:
        """The standard deviation of a reading at each step, before the site's own factor."""
        return np.exp(
            trace.regressors.log_scatter + self.prior.scatter[-1] * height(self.gain * trace.expected, self.offset)
        )

    def _kriged_errors(self, number: int, mean: np.ndarray, unread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Krigs the errors of a day's readings to its `unread` steps. Also gives the variance that this explains."""
        trace = self.posterior.evidence[number]
        residual, day = trace.departure - mean, trace.regressors.trace.day - trace.regressors.trace.day[0]
        partly_read = (np.bincount(day, np.isfinite(residual)) > 0) & (np.bincount(day, unread) > 0)
        kriged, explained = np.zeros((2, len(mean) + 1), np.float32)
        for days in trace.regressors.days(partly_read[day]):
            known = np.where(days.step >= 0, residual[days.step], np.nan)
            across = error_covariance(trace.regressors, days, trace.scatter) * np.isfinite(known)[..., None]
            weights = np.linalg.solve(self.posterior.reading_covariance(number, days), across)
            kriged[days.step] = np.vecmat(np.nan_to_num(known), weights)
            explained[days.step] = (weights * across).sum(axis=1)
        return np.where(unread, kriged[:-1], 0), np.where(unread, explained[:-1], 0)


def _gain(traces: Sequence[Trace]) -> float:
    """The readings' sum over the expected sum. No day counts for over three times the median day's ratio."""
    days = [np.empty((2, 0))]
    for trace in traces:
        read = np.isfinite(trace.flux + trace.expected)
        _, day, counts = np.unique(trace.regressors.trace.day[read], return_inverse=True, return_counts=True)
        days.append(
            np.array([np.bincount(day, values[read]) / counts for values in (trace.centred_flux(), trace.expected)])
        )
    read, expected = np.concatenate(days, axis=1)
    if not len(read):
        return 1.0
    return float(max(np.minimum(read, 3 * np.median(np.abs(read) / expected) * expected).sum() / expected.sum(), 0.01))
