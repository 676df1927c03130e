"""Calibrated flux at every step, and the carbon that it adds up to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soil_pipeline.channels import InputMode
from soil_pipeline.flux.base.model import BaseModel
from soil_pipeline.flux.calibration.blend import Blend
from soil_pipeline.flux.calibration.conditions import Climate, Conditions, conditions_of
from soil_pipeline.flux.calibration.regressors import Regressors
from soil_pipeline.flux.calibration.site_fit import DRAWS, Filled, SiteFit, Trace
from soil_pipeline.flux.calibration.totals import CARBON_PER_MINUTE
from soil_pipeline.flux.network.features import soil_state
from soil_pipeline.traces.traceset import TraceSet

KEPT_STEPS = 500_000  # The fits of fewer steps than this are kept. Those of more are made again, to save memory.


class Unread(NamedTuple):
    """Traces, and what a home's network says of them without reading their flux: nothing, if there is none."""

    traces: TraceSet
    network: dict[str, np.ndarray]

    def by_site(self) -> Iterator[tuple[str, "Unread"]]:
        for site, traces, span in self.traces.by_site():
            yield site, Unread(traces, {name: values[span] for name, values in self.network.items()})


@dataclass(frozen=True)
class Estimate:
    """Calibrates what is expected of `target` on each site's readings in `known`, or else on its own."""

    target: Unread
    known: Unread | None
    mode: InputMode
    base: BaseModel
    blend: Blend
    blind: bool = False  # For a score: the base model is the member that has not seen the site.
    only: np.ndarray | None = None  # Saves time, where just these steps are wanted.
    free_level: bool = False  # For a comparison of sites: the base model does not draw their levels together.

    def hiding(self, steps: np.ndarray, only: np.ndarray | None = None) -> "Estimate":
        """The estimate that the target's own readings give without those at `steps`."""
        traces = self.target.traces
        channels = traces.channels | {"flux": np.where(steps, np.float32("nan"), traces.channel("flux"))}
        return replace(
            self, target=Unread(replace(traces, channels=channels), self.target.network), known=None, only=only
        )

    def by_site(self) -> Iterator[tuple[str, "Estimate"]]:
        """For traces that lie site by site."""
        known = dict(self.known.by_site()) if self.known else {}
        for site, target in self.target.by_site():
            yield site, replace(self, target=target, known=known.get(site), only=None)

    @cached_property
    def without_network(self) -> "Estimate":
        return replace(self, target=self.target._replace(network={})) if self.target.network else self

    @cached_property
    def driven(self) -> np.ndarray:
        return np.isfinite(soil_state(self.target.traces, self.mode)[0])

    @cached_property
    def outputs(self) -> dict[str, np.ndarray]:
        """The fields of `Filled`, and the network's outputs, whose flux is `network`.

        Where the target calibrates itself, `flux` is the reading at the steps that `measured` flags.
        """
        whole = Filled._make(np.full(len(self.driven), np.nan, np.float32) for _ in Filled._fields)
        whole = whole._replace(measured=np.zeros(len(self.driven), bool))
        for _, fit in self.fits():
            for span, filled in fit.fill():
                for column, values in zip(whole, filled, strict=True):
                    column[span] = values
        network = {"network" if name == "flux" else name: values for name, values in self.target.network.items()}
        return network | whole._asdict()

    def carbon(self, period: np.ndarray) -> np.ndarray:
        """[draw, period]: g C/m². `period` numbers each step's, or is -1."""
        totals = np.zeros((period.max(initial=-1) + 1, DRAWS), np.float32)
        for _, fit in self.fits():
            for periods, sums in fit.draw_sums(period, self.outputs["flux"], self.outputs["measured"]):
                firsts = np.flatnonzero(np.diff(periods, prepend=-1))
                totals[periods[firsts]] += np.add.reduceat(sums, firsts)
        totals *= CARBON_PER_MINUTE * self.target.traces.step_minutes
        return totals.T

    def fits(self) -> Iterable[tuple[str, SiteFit]]:
        return self._kept_fits if len(self.driven) <= KEPT_STEPS else self._fit_each()

    @cached_property
    def _kept_fits(self) -> list[tuple[str, SiteFit]]:
        return list(self._fit_each())

    @cached_property
    def _wanted(self) -> np.ndarray:
        return self.driven if self.only is None else self.driven & self.only

    def _fit_each(self) -> Iterator[tuple[str, SiteFit]]:
        sites, known = _by_site(self.target, self.mode), _by_site(self.known, self.mode) if self.known else {}
        for name in list(sites):
            targets = sites.pop(name)
            if any(self._wanted[trace.span].any() for trace in targets):
                yield name, self._fit(name, known.pop(name, None), targets)

    def _fit(self, site: str, known: list[Conditions] | None, targets: list[Conditions]) -> SiteFit:
        source, own = (self.known, known) if self.known and known else (self.target, targets)
        readings = source.traces.channels.get("flux") if known or not self.known else None
        is_read = readings is not None and any(np.isfinite(readings[trace.span]).any() for trace in own)
        climate = Climate.of(own)
        prior = self.blend.levelled(self.base.prior(climate, self.blind), site, climate)
        if source.network:
            support = min(self.blend.mean_support(traces) for traces in (own, targets))
            prior = self.blend.narrowed(prior, site, support, is_read)

        def laid_out(traces: list[Conditions], flux: np.ndarray | None) -> list[Trace]:
            regressors = [Regressors(trace, climate, prior) for trace in traces]
            return [
                Trace(each, each.base, each.base * np.nan if flux is None else flux[each.trace.span])
                for each in regressors
            ]

        fitted = laid_out(own, readings)
        asked = laid_out(targets, None) if known else fitted
        if source.network:
            mean, share = self._mean_departure(fitted, source), self.blend.share(site).weight * support**2
            level = mean * (1 if site in self.blend.trained and not is_read else share)
            fitted = [self._blended(trace, source, share, mean, level) for trace in fitted]
            asked = [self._blended(trace, self.target, share, mean, level) for trace in asked] if known else fitted
        return SiteFit(fitted, asked, self._wanted, climate, self.free_level)

    def _mean_departure(self, traces: list[Trace], source: Unread) -> float:
        """Of the network from the base model, where the network has support."""
        departure = np.concatenate([_departure(trace, source) for trace in traces])
        weight = np.concatenate([self.blend.support(trace.regressors.trace) for trace in traces]) + 1e-6
        return (
            float(np.average(departure[known], weights=weight[known])) if (known := np.isfinite(departure)).any() else 0
        )

    def _blended(self, trace: Trace, source: Unread, share: float, mean: float, level: float) -> Trace:
        shape = self.blend.support(trace.regressors.trace) * np.nan_to_num(_departure(trace, source) - mean)
        return trace._replace(expected=trace.expected * np.exp(level + share * shape))


def _departure(trace: Trace, source: Unread) -> np.ndarray:
    return np.log(source.network["flux"][trace.regressors.trace.span] / trace.regressors.base)


def _by_site(source: Unread, mode: InputMode) -> dict[str, list[Conditions]]:
    sites = defaultdict(list)
    for site, trace in zip(source.traces.about["site"], conditions_of(source.traces, mode), strict=True):
        if trace.driven.any():
            sites[site].append(trace)
    return dict(sites)


def base_flux(traces: TraceSet, conditions: list[Conditions], base: BaseModel) -> np.ndarray:
    """What the base model expects at each step, blind to the sites."""
    flux, sites = np.full(traces.bounds[-1], np.nan, np.float32), defaultdict[str, list[Conditions]](list)
    for site, trace in zip(traces.about["site"], conditions, strict=True):
        sites[site] += [trace] if trace.driven.any() else []
    for own in filter(None, sites.values()):
        prior = base.prior(climate := Climate.of(own), blind=True)
        for trace in own:
            flux[trace.span] = Regressors(trace, climate, prior).base
    return flux
