"""Calibrated flux at every step, and the carbon that it adds up to."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soil_pipeline.channels import InputMode
from soil_pipeline.flux.calibration import DRIFTS, OFFSET, Evidence, Posterior, Spread
from soil_pipeline.flux.conditions import Conditions, conditions_of
from soil_pipeline.flux.regressors import Climate, Regressors
from soil_pipeline.traces.traceset import TraceSet

Z_90 = 1.645
DRAWS = 400
CARBON_PER_MINUTE = 60 * 12.011e-6  # g C/m² from a flux of 1 µmol m⁻² s⁻¹.
ECHO_HOURS = 5  # How long the part of a reading that the calibration misses is felt.
ECHO_SHARE = 0.7  # How much of that part is not mere noise.
MEDIAN_READINGS = 60  # With readings that are worth this many, the fit lies halfway from a mean to a median.
LEAST_TRUST = 0.1  # A reading that is trusted less is wild, and the model's flux replaces it.


class Expected(NamedTuple):
    """Traces, and the outputs that a model gives for them without reading their flux."""

    traces: TraceSet
    outputs: dict[str, np.ndarray]


class _Site(NamedTuple):
    posterior: Posterior
    gain: float  # Brings the expected flux near the site's level.
    typical: float
    targets: list[Regressors]

    @property
    def towards_mean(self) -> float:
        """The expected flux is a mean, but a fit to many logarithms gives a median, which must be raised."""
        return self.posterior.worth / (self.posterior.worth + MEDIAN_READINGS)


@dataclass(frozen=True)
class Estimate:
    """Calibrates the expected flux of `target` on each site's readings in `known`, or else on its own."""

    target: Expected
    known: Expected | None
    mode: InputMode
    spread: Callable[[str], Spread]
    only: np.ndarray | None = None  # Saves time, where just these steps are wanted.

    def hiding(self, steps: np.ndarray, only: np.ndarray | None = None) -> "Estimate":
        """The estimate that the target's own readings give without those at `steps`."""
        traces = self.target.traces
        channels = traces.channels | {"flux": np.where(steps, np.float32("nan"), traces.channel("flux"))}
        target = Expected(replace(traces, channels=channels), self.target.outputs)
        return replace(self, target=target, known=None, only=only)

    @cached_property
    def _wanted(self) -> np.ndarray:
        possible = np.isfinite(self.target.outputs["flux"])
        return possible if self.only is None else possible & self.only

    @cached_property
    def outputs(self) -> dict[str, np.ndarray]:
        """`flux`, its 90% interval from `flux_lo` to `flux_hi`, `measured`, and the network's other outputs.

        Where the target calibrates itself, `flux` is the reading at the steps that `measured` flags.
        """
        flux, low, high = np.full((3, len(self._wanted)), np.nan, np.float32)
        measured = np.zeros(len(flux), bool)
        readings = self.target.traces.channel("flux")
        for site in self._sites():
            for number, regressors in enumerate(site.targets):
                span, offset = regressors.trace.span, OFFSET * site.typical
                mean, variance = site.posterior.along(regressors, self._wanted[span])
                noise = site.posterior.noise * _unrest(self.target.outputs["sigma"][span])
                if self.known is None:
                    residual = site.posterior.evidence[number].departure - mean
                    measured[span] = np.isfinite(residual) & (site.posterior.trust[number] >= LEAST_TRUST)
                    echo, explained = _echo(residual, measured[span], regressors.trace.steps_per_day)
                    mean, variance = mean + echo, np.where(measured[span], 0, variance)
                    noise *= 1 - explained
                median = np.maximum(
                    (site.gain * self.target.outputs["flux"][span] + offset) * np.exp(mean), 1.02 * offset
                )
                filled = median * np.exp(site.towards_mean * np.minimum(variance + noise, 1) / 2) - offset
                flux[span] = np.where(measured[span], readings[span].clip(min=0), filled)
                median = np.where(measured[span], flux[span] + offset, median)
                factor = np.exp(Z_90 * np.sqrt(variance + noise))
                low[span], high[span] = np.maximum(median / factor - offset, 0), median * factor - offset
        others = {name: values for name, values in self.target.outputs.items() if name != "flux"}
        return {"flux": flux, "flux_lo": low, "flux_hi": high, "measured": measured, **others}

    def carbon(self, period: np.ndarray) -> np.ndarray:
        """[draw, period]: g C/m² in the steps that have drivers. `period` numbers each step's, or is -1."""
        totals = np.zeros((period.max(initial=-1) + 1, DRAWS), np.float32)
        flux, measured = self.outputs["flux"], self.outputs["measured"]
        for site in self._sites():
            rng = np.random.default_rng(0)  # So that a site's totals do not depend on the other sites.
            errors = site.posterior.draw(DRAWS, rng)
            for regressors in site.targets:
                span = regressors.trace.span
                for periods, sums in _daily_sums(
                    site, regressors, errors, period[span], flux[span], measured[span], rng
                ):
                    firsts = np.flatnonzero(np.diff(periods, prepend=-1))
                    totals[periods[firsts]] += np.add.reduceat(sums, firsts)
        totals *= CARBON_PER_MINUTE * self.target.traces.step_minutes
        return totals.T

    def _sites(self) -> Iterator[_Site]:
        """Calibrates one site at a time, so that memory follows the largest site."""
        source = self.known or self.target
        targets, knowns = _by_site(self.target, self.mode), _by_site(self.known, self.mode) if self.known else {}
        readings, expected = source.traces.channel("flux").clip(min=0), source.outputs["flux"]
        while targets:
            name, traces = targets.popitem()
            if not any(self._wanted[trace.span].any() for trace in traces):
                continue
            known = knowns.pop(name, []) if self.known else traces
            climate = Climate.of(known or traces)
            regressors = [Regressors(trace, climate) for trace in known]
            gain = _gain([(readings[trace.span], expected[trace.span], trace) for trace in known])
            usual = [(expected if known else self.target.outputs["flux"])[trace.span] for trace in known or traces]
            typical = gain * float(np.nanmean(np.concatenate(usual)))
            evidence = [
                Evidence.of(each, readings[each.trace.span], gain * expected[each.trace.span], typical)
                for each in regressors
            ]
            ends = [day for trace in (*known, *traces) for day in trace.day[[0, -1]]]
            posterior = Posterior(evidence, self.spread(name), range(min(ends), max(ends) + 1))
            yield _Site(
                posterior, gain, typical, [Regressors(trace, climate) for trace in traces] if self.known else regressors
            )


def _by_site(expected: Expected, mode: InputMode) -> dict[str, list[Conditions]]:
    sites, (traces, outputs) = defaultdict(list), expected
    for site, trace in zip(traces.about["site"], conditions_of(traces, mode), strict=True):
        if np.isfinite(outputs["flux"][trace.span]).any():
            sites[site].append(trace)
    return dict(sites)


def _gain(parts: list[tuple[np.ndarray, np.ndarray, Conditions]]) -> float:
    """The readings' sum over the expected sum. No day counts for over three times the median day's ratio."""
    days = [np.empty((2, 0))]
    for readings, expected, trace in parts:
        read = np.isfinite(readings + expected)
        _, day, counts = np.unique(trace.day[read], return_inverse=True, return_counts=True)
        days.append(np.array([np.bincount(day, values[read]) / counts for values in (readings, expected)]))
    read, expected = np.concatenate(days, axis=1)
    if not len(read):
        return 1.0
    ratio = np.minimum(read, 3 * np.median(read / expected) * expected).sum() / expected.sum()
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


def _daily_sums(
    site: _Site,
    regressors: Regressors,
    errors: tuple[np.ndarray, np.ndarray],
    period: np.ndarray,
    flux: np.ndarray,
    measured: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Draws of the flux's sum over each cell, the part of a period that lies in one UTC day, with its period.

    A cell's steps share one error: that of their mean, weighted by flux. A measured step has only noise.
    """
    offset, (lasting, drifting) = OFFSET * site.typical, errors
    for days in regressors.days(period >= 0):
        periods = np.where(days.step >= 0, period[days.step], -1)
        cells = np.unique(np.stack([periods[periods >= 0], np.nonzero(periods >= 0)[0]]), axis=1)
        (cell_period, row), node = cells, days.day[cells[1]] - site.posterior.span.start
        inside = periods[row] == cell_period[:, None]
        raised = np.where(inside, flux[days.step[row]] + offset, 0)
        filled = np.where(measured[days.step[row]], 0, raised)
        whole, unknown = raised.sum(axis=1, keepdims=True), filled.sum(axis=1, keepdims=True)
        shares = (filled / np.maximum(unknown, 1e-12))[:, None]
        carriers = shares @ days.drifting[row]
        error = (shares @ days.lasting[row])[:, 0] @ lasting
        error += (carriers[..., :DRIFTS] @ drifting[node] + carriers[..., DRIFTS:] @ drifting[node + 1])[:, 0]
        error -= site.towards_mean * error.var(axis=1, keepdims=True) / 2
        steps = inside.sum(axis=1, keepdims=True)
        echoes = np.maximum(steps * 24 / (2 * ECHO_HOURS * days.step.shape[1]), 1)
        noise = np.sqrt(site.posterior.noise * (ECHO_SHARE * unknown / whole / echoes + (1 - ECHO_SHARE) / steps))
        sums = whole + unknown * np.expm1(error) + whole * noise * rng.standard_normal(error.shape, np.float32)
        yield cell_period, np.maximum(sums - offset * steps, 0)
