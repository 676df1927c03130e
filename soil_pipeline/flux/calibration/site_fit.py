"""One site's calibration, from flux in and to flux out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.calibration.conditions import Conditions
from soil_pipeline.flux.calibration.posterior import DRIFTS, OFFSET, Evidence, Posterior, Spread
from soil_pipeline.flux.calibration.regressors import Climate, Regressors

Z_90 = 1.645
DRAWS = 400
ECHO_HOURS = 5  # How long the part of a reading that the calibration misses is felt.
ECHO_SHARE = 0.7  # How much of that part is not mere noise.
MEDIAN_READINGS = 60  # With readings that are worth this many, the fit lies halfway from a mean to a median.
SAMPLING_ERROR = 0.15  # How far the hours at which a site is visited may lastingly lie from their steps' means.
LEAST_TRUST = 0.1  # A reading that is trusted less is wild, and the model's flux replaces it.


class Filled(NamedTuple):
    """A value for each step of a trace."""

    flux: np.ndarray
    flux_lo: np.ndarray
    flux_hi: np.ndarray
    measured: np.ndarray


class SiteFit:
    """Fits the `flux` of a site's `known` traces, in order to predict its `targets`, which may be the same list."""

    def __init__(
        self,
        known: Sequence[Conditions],
        targets: Sequence[Conditions],
        flux: np.ndarray,
        expected: np.ndarray,
        spread: Spread,
    ) -> None:
        climate, self.gain = Climate.of(known), _gain(known, flux, expected)
        typical = self.gain * float(np.nanmean(np.concatenate([expected[trace.span] for trace in known])))
        read = np.concatenate([flux[trace.span] for trace in known])
        sampled = np.concatenate([trace.sampled for trace in known])[np.isfinite(read)]
        read = read[np.isfinite(read)]
        # Readings that scatter about zero count as they are, so the offset must lift them above it.
        typical = max(typical, -2 * float(np.quantile(read, 0.02)) / OFFSET) if len(read) else typical
        self.offset, self.readings = OFFSET * typical, flux if targets is known else None
        self.sampling_error = SAMPLING_ERROR * float(sampled.mean()) if len(read) else 0.0
        sources = [Regressors(trace, climate) for trace in known]
        self.targets = sources if targets is known else [Regressors(trace, climate) for trace in targets]
        evidence = [
            Evidence.of(
                each, flux[each.trace.span].clip(min=-0.7 * self.offset), self.gain * expected[each.trace.span], typical
            )
            for each in sources
        ]
        ends = [day for trace in (*known, *targets) for day in trace.day[[0, -1]]]
        self.posterior = Posterior(evidence, spread, range(min(ends), max(ends) + 1))
        # The expected flux is a mean, but a fit to many logarithms gives a median, which must be raised.
        self.towards_mean = self.posterior.worth / (self.posterior.worth + MEDIAN_READINGS)

    def fill(self, expected: np.ndarray, sigma: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[slice, Filled]]:
        """Each target's steps, and its calibrated flux. A trace that was fitted keeps its readings."""
        for number, regressors in enumerate(self.targets):
            span = regressors.trace.span
            mean, variance = self.posterior.along(regressors, wanted[span])
            variance += self.sampling_error**2
            noise = self.posterior.noise * _unrest(sigma[span])
            measured, readings = np.zeros(len(mean), bool), np.zeros_like(mean)
            if self.readings is not None:
                residual, readings = self.posterior.evidence[number].departure - mean, self.readings[span]
                measured = np.isfinite(residual) & (self.posterior.trust[number] >= LEAST_TRUST)
                measured &= ~regressors.trace.sampled
                echo, explained = _echo(residual, measured, regressors.trace.steps_per_day)
                mean, variance, noise = mean + echo, np.where(measured, 0, variance), noise * (1 - explained)
            median = np.maximum((self.gain * expected[span] + self.offset) * np.exp(mean), 1.02 * self.offset)
            flux = median * np.exp(self.towards_mean * np.minimum(variance + noise, 1) / 2) - self.offset
            flux = np.where(measured, readings, flux)
            median = np.where(measured, np.maximum(readings + self.offset, 0.3 * self.offset), median)
            factor = np.exp(Z_90 * np.sqrt(variance + noise))
            low = np.minimum((median / factor - self.offset).clip(min=0), flux)
            yield span, Filled(flux, low, median * factor - self.offset, measured)

    def draw_sums(
        self, period: np.ndarray, flux: np.ndarray, measured: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Cells' periods, in order, and [cell, draw] of the flux's sum. A cell is a period's part of one UTC day.

        A cell's steps share one error: that of their mean, weighted by flux. A measured step has only noise.
        """
        rng = np.random.default_rng(0)  # Anew for each site, so that its totals do not depend on the others.
        lasting, drifting = self.posterior.draw(DRAWS, rng)
        lasting[0] += self.sampling_error * rng.standard_normal(DRAWS, np.float32)
        for regressors in self.targets:
            span = regressors.trace.span
            for days in regressors.days(period[span] >= 0):
                periods = np.where(days.step >= 0, period[span][days.step], -1)
                cell_period, row = np.unique(np.stack([periods[periods >= 0], np.nonzero(periods >= 0)[0]]), axis=1)
                inside, node = periods[row] == cell_period[:, None], days.day[row] - self.posterior.span.start
                raised = np.where(inside, flux[span][days.step[row]] + self.offset, 0)
                filled = np.where(measured[span][days.step[row]], 0, raised)
                steps, whole, unknown = (part.sum(axis=1, keepdims=True) for part in (inside, raised, filled))
                shares = (filled / np.maximum(unknown, 1e-12))[:, None]
                start, end = np.split(shares @ days.drifting[row], [DRIFTS], axis=2)
                error = (shares @ days.lasting[row])[:, 0] @ lasting
                error += (start @ drifting[node] + end @ drifting[node + 1])[:, 0]
                error -= self.towards_mean * error.var(axis=1, keepdims=True) / 2
                echoes = np.maximum(steps * 24 / (2 * ECHO_HOURS * regressors.trace.steps_per_day), 1)
                noise = self.posterior.noise * (
                    ECHO_SHARE * unknown / np.maximum(whole, 1e-12) / echoes + (1 - ECHO_SHARE) / steps
                )
                scatter = whole * np.sqrt(noise) * rng.standard_normal(error.shape, np.float32)
                yield cell_period, whole - self.offset * steps + unknown * np.expm1(error) + scatter


def _gain(traces: Sequence[Conditions], flux: np.ndarray, expected: np.ndarray) -> float:
    """The readings' sum over the expected sum. No day counts for over three times the median day's ratio."""
    days = [np.empty((2, 0))]
    for trace in traces:
        pairs = flux[trace.span], expected[trace.span]
        read = np.isfinite(pairs[0] + pairs[1])
        _, day, counts = np.unique(trace.day[read], return_inverse=True, return_counts=True)
        days.append(np.array([np.bincount(day, values[read]) / counts for values in pairs]))
    read, expected = np.concatenate(days, axis=1)
    if not len(read):
        return 1.0
    ratio = np.minimum(read, 3 * np.median(np.abs(read) / expected) * expected).sum() / expected.sum()
    # One or two visits are drawn a little towards what was expected.
    return float(max(ratio, 0.01) ** (1 - 0.25 / len(read) ** 2))


def _unrest(sigma: np.ndarray) -> np.ndarray:
    """How the variance from step to step rises and falls along a trace, by the network's variance head."""
    return (sigma / np.nanmean(sigma)).clip(0.5, 2) if np.isfinite(sigma).any() else sigma


def _echo(residual: np.ndarray, read: np.ndarray, steps_per_day: int) -> tuple[np.ndarray, np.ndarray]:
    """Krigs the residuals of the readings on either side of each step. Also gives the variance's share explained."""
    steps, fading = np.arange(len(read)), -24 / (ECHO_HOURS * steps_per_day)
    at = np.concatenate([[-np.inf], steps[read], [np.inf]])
    values, before = np.pad(residual[read], 1), np.cumsum(read)
    left, right = (ECHO_SHARE * np.exp(fading * gap) for gap in (steps - at[before], at[before + 1] - steps))
    between = left * right / ECHO_SHARE
    from_left, from_right = ((near - between * far) / (1 - between**2) for near, far in ((left, right), (right, left)))
    return from_left * values[before] + from_right * values[before + 1], from_left * left + from_right * right
