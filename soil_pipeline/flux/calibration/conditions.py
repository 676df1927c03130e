"""The soil's state and its recent past, as the response curve and the calibration read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from soil_pipeline.channels import READ_SHARE, InputMode
from soil_pipeline.flux.network.features import season_and_hour, soil_state, trailing_mean
from soil_pipeline.traces.traceset import TraceSet

LEAST_READ_SHARE = 0.6
DRIEST = 0.02  # m³/m³. Added to moisture before its logarithm is taken.


@dataclass(frozen=True)
class Conditions:
    """One trace. Each quantity has a value for each step, looks only backwards, and is NaN without drivers."""

    span: slice  # Its steps in the trace set.
    first_step: int  # Counted from 1970.
    steps_per_day: int
    latitude: float
    temperature: np.ndarray
    moisture: np.ndarray
    season: tuple[np.ndarray, np.ndarray]  # Sine and cosine, like `hour`.
    hour: tuple[np.ndarray, np.ndarray]
    sampled: np.ndarray  # Flags the steps whose flux was read in only a small part of them, like one visit in a day.

    @cached_property
    def driven(self) -> np.ndarray:
        return np.isfinite(self.temperature)

    @cached_property
    def day(self) -> np.ndarray:
        """The UTC day, counted from 1970."""
        return (self.first_step + np.arange(len(self.temperature))) // self.steps_per_day

    @cached_property
    def daily_temperature(self) -> np.ndarray:
        mean = trailing_mean(self.temperature, np.array([0, len(self.temperature)]), self.steps_per_day)
        return mean.astype(np.float32)

    @cached_property
    def log_moisture(self) -> np.ndarray:
        return np.log(self.moisture + DRIEST)

    @cached_property
    def wetting(self) -> np.ndarray:
        """From 0 to 1: how much the soil was wetted in the last days, which sets off a pulse of flux."""
        rise = self.log_moisture - self.usual(self.log_moisture, 24)
        return np.tanh(10 * self.usual(np.maximum(rise, 0), 48))

    def usual(self, values: np.ndarray, hours: float) -> np.ndarray:
        """The exponential mean of the steps with drivers."""
        means = pd.Series(values).where(self.driven).ewm(alpha=-np.expm1(-24 / (hours * self.steps_per_day))).mean()
        return np.where(self.driven, means, np.nan).astype(np.float32)


def conditions_of(traces: TraceSet, mode: InputMode) -> Iterator[Conditions]:
    """Views of the traces, in their order. What is derived from one lives only as long as it does."""
    state = [values.astype(np.float32, copy=False) for values in soil_state(traces, mode)]
    sampled = traces.channel(READ_SHARE) < LEAST_READ_SHARE
    waves = season_and_hour(traces)
    first_steps = traces.about["start"].astype("datetime64[m]").astype(np.int64) // traces.step_minutes
    for span, first_step, latitude in zip(traces.slices(), first_steps, traces.about["lat"], strict=True):
        temperature, moisture, *wave = (values[span] for values in (*state, *waves))
        season, hour = (wave[0], wave[1]), (wave[2], wave[3])
        yield Conditions(
            span, int(first_step), traces.steps_in(24), latitude, temperature, moisture, season, hour, sampled[span]
        )
