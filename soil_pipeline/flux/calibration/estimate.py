"""Calibrated flux at every step, and the carbon that it adds up to."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soil_pipeline.channels import InputMode
from soil_pipeline.flux.calibration.conditions import Conditions, conditions_of
from soil_pipeline.flux.calibration.posterior import Spread
from soil_pipeline.flux.calibration.site_fit import DRAWS, Filled, SiteFit
from soil_pipeline.traces.traceset import TraceSet

CARBON_PER_MINUTE = 60 * 12.011e-6  # g C/m² from a flux of 1 µmol m⁻² s⁻¹.


class Expected(NamedTuple):
    """Traces, and the outputs that a model gives for them without reading their flux."""

    traces: TraceSet
    outputs: dict[str, np.ndarray]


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
        expected, steps = self.target.outputs, len(self._wanted)
        whole = Filled._make([*np.full((3, steps), np.nan, np.float32), np.zeros(steps, bool)])
        for site in self._sites():
            for span, filled in site.fill(expected["flux"], expected["sigma"], self._wanted):
                for column, values in zip(whole, filled, strict=True):
                    column[span] = values
        return expected | whole._asdict()

    def carbon(self, period: np.ndarray) -> np.ndarray:
        """[draw, period]: g C/m² in the steps that have drivers. `period` numbers each step's, or is -1."""
        totals = np.zeros((period.max(initial=-1) + 1, DRAWS), np.float32)
        for site in self._sites():
            for periods, sums in site.draw_sums(period, self.outputs["flux"], self.outputs["measured"]):
                firsts = np.flatnonzero(np.diff(periods, prepend=-1))
                totals[periods[firsts]] += np.add.reduceat(sums, firsts)
        totals *= CARBON_PER_MINUTE * self.target.traces.step_minutes
        return totals.T

    def _sites(self) -> Iterator[SiteFit]:
        """Calibrates one site at a time, so that memory follows the largest site."""
        source = self.known or self.target
        sites, known = _by_site(self.target, self.mode), _by_site(self.known, self.mode) if self.known else {}
        readings, expected = source.traces.channel("flux"), self.target.outputs["flux"]
        unread = np.broadcast_to(np.float32("nan"), expected.shape)
        while sites:
            name, traces = sites.popitem()
            if not any(self._wanted[trace.span].any() for trace in traces):
                continue
            if name in known:
                yield SiteFit(known.pop(name), traces, readings, source.outputs["flux"], self.spread(name))
            else:
                yield SiteFit(traces, traces, unread if self.known else readings, expected, self.spread(name))


def _by_site(expected: Expected, mode: InputMode) -> dict[str, list[Conditions]]:
    sites, (traces, outputs) = defaultdict(list), expected
    for site, trace in zip(traces.about["site"], conditions_of(traces, mode), strict=True):
        if np.isfinite(outputs["flux"][trace.span]).any():
            sites[site].append(trace)
    return dict(sites)
