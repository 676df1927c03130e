"""The soil's state, its recent past and what is usual at a site, as the base model and the calibration read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import COLLAR_ERROR, LEAST_READ_SHARE, READ_LAG, READ_SHARE, InputMode, own_inputs
from soil_pipeline.drivers.sources import SOIL, error_channel
from soil_pipeline.flux.network.features import season_and_hour, soil_state, trailing_mean
from soil_pipeline.traces.traceset import TraceSet


@dataclass(frozen=True)
class Conditions:
    """One trace. Each quantity has a value for each step, and looks only backwards."""

    span: slice  # Its steps in the trace set.
    first_step: int  # Counted from 1970, by the sun at the site.
    steps_per_day: int
    about: dict[str, float]  # Its site's `lat`, `lon`, `cover`, `ra_fraction`, `collars` and `collar_mean_error`.
    temperature: np.ndarray  # NaN without drivers.
    moisture: np.ndarray  # NaN where it is unknown.
    temperature_error: np.ndarray  # The standard error of a derived driver, and zero for a reading.
    moisture_error: np.ndarray
    season: tuple[np.ndarray, np.ndarray]  # Sine and cosine, like `hour`.
    hour: tuple[np.ndarray, np.ndarray]
    sampled: np.ndarray  # Flags the steps whose flux was read in only a small part of them, like one visit in a day.
    collar_error: np.ndarray  # The relative error of a flux that only some of the site's collars gave.
    read_lag: np.ndarray  # How long after the step's middle its flux was read, in steps.
    own_inputs: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def driven(self) -> np.ndarray:
        return np.isfinite(self.temperature)

    @cached_property
    def day(self) -> np.ndarray:
        """The solar day, counted from 1970."""
        return (self.first_step + np.arange(len(self.temperature))) // self.steps_per_day

    @cached_property
    def daily_temperature(self) -> np.ndarray:
        mean = trailing_mean(self.temperature, np.array([0, len(self.temperature)]), self.steps_per_day)
        return mean.astype(np.float32)

    def usual(self, values: np.ndarray, hours: float) -> np.ndarray:
        """The exponential mean, with a memory of that many hours."""
        means = pd.Series(values).ewm(alpha=-np.expm1(-24 / (hours * self.steps_per_day))).mean()
        return means.to_numpy(np.float32)


def conditions_of(traces: TraceSet, mode: InputMode) -> Iterator[Conditions]:
    """Views of the traces, in their order. What is derived from one lives only as long as it does."""
    state = [values.astype(np.float32, copy=False) for values in soil_state(traces, mode)]
    errors = [np.nan_to_num(traces.channel(error_channel(name))) for name in SOIL]
    waves = season_and_hour(traces)
    sampled = traces.channel(READ_SHARE) < LEAST_READ_SHARE
    collar_error, read_lag = (np.nan_to_num(traces.channel(name)) for name in (COLLAR_ERROR, READ_LAG))
    per_day = traces.steps_in(24)
    first_steps = traces.about["start"].astype("datetime64[m]").astype(np.int64) // traces.step_minutes
    first_steps += np.round(traces.about["lon"] / 360 * per_day).astype(int)
    # A long step averages the daily cycle out.
    cycle = np.float32(np.sinc(1 / per_day))
    facts = [
        name for name in ("lat", "lon", "cover", "ra_fraction", "collars", "collar_mean_error") if name in traces.about
    ]
    for number, span in enumerate(traces.slices()):
        season_sin, season_cos, hour_sin, hour_cos = (values[span] for values in waves)
        yield Conditions(
            span,
            int(first_steps[number]),
            per_day,
            {name: float(traces.about[name][number]) for name in facts},
            state[0][span],
            state[1][span],
            errors[0][span],
            errors[1][span],
            (season_sin, season_cos),
            (cycle * hour_sin, cycle * hour_cos),
            sampled[span],
            collar_error[span],
            read_lag[span],
            {name: traces.channels[name][span] for name in own_inputs(traces.channels)},
        )


class Climate(NamedTuple):
    """What is usual at a site. The floors on the ranges keep a short record from magnifying its ripples."""

    about: dict[str, float]
    temperature: float
    temperature_range: float  # Two standard deviations of the daily means.
    swing: float  # The standard deviation about them.
    winter_share: float  # From -1 for a record of midsummer to 1 for one of midwinter.
    logged: float  # The share of its steps with a temperature that was read.
    driest: float  # This and the next two are NaN at a site without moisture.
    moisture: float
    moisture_range: float
    own_inputs: dict[str, tuple[float, float]]  # The mean and the standard deviation of each.

    @classmethod
    def of(cls, traces: Sequence[Conditions]) -> "Climate":
        def known(parts: Iterator[np.ndarray]) -> np.ndarray:
            values = np.concatenate(list(parts))
            return values[np.isfinite(values)]

        daily = known(trace.daily_temperature[trace.driven] for trace in traces)
        swing = known(trace.temperature - trace.daily_temperature for trace in traces)
        winter = known(trace.season[1][trace.driven] for trace in traces)
        driest = wettest = mean = np.nan
        if len(moisture := known(trace.moisture for trace in traces)):
            (driest, wettest), mean = np.quantile(moisture, [0.02, 0.98]).tolist(), float(moisture.mean())
        inputs = {name: known(trace.own_inputs[name] for trace in traces) for name in traces[0].own_inputs}
        return cls(
            traces[0].about,
            float(daily.mean()),
            max(2 * float(daily.std()), 2),
            float(swing.std()),
            float(winter.mean()),
            float(known(trace.temperature_error[trace.driven] == 0 for trace in traces).mean()),
            driest,
            mean,
            float(np.maximum(wettest - driest, 0.08)),
            {
                name: (float(each.mean()), float(each.std()))
                for name, each in inputs.items()
                if len(each) and each.std()
            },
        )
