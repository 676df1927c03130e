"""Turns a forecast at the sites into hourly channels, from what each site knew at the start."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from soil_pipeline.channels import CHANNELS
from soil_pipeline.forecast.bias import Bias
from soil_pipeline.forecast.history import PROBES, History
from soil_pipeline.land import weather
from soil_pipeline.land.ahead import derive_soil, moisture_without_rain
from soil_pipeline.land.past import HOUR, SOIL, WEATHER, Past
from soil_pipeline.land.soil import TYPICAL, Soil
from soil_pipeline.land.surface import LandParameters

BATCH = 64  # Pairs of site and start that the land surface runs together.


@dataclass(frozen=True)
class Downscaled:
    """One start at one site."""

    site: str
    past: Past
    texture: LandParameters
    sky: np.ndarray
    channels: dict[str, np.ndarray]  # [hour, member], from the start on. `precip` is in mm an hour.
    derived: list[str]  # The channels that the forecast does not have.


def downscale_forecast(
    forecast: xr.Dataset, history: History, archive: Sequence[xr.Dataset], soil: Sequence[str] = PROBES
) -> Iterator[Downscaled]:
    """Each site's starts in turn, with soil that continues the history's channels `soil`.

    The bias is taken from the forecasts in `archive`, as far as they had come true or false by each start.
    """
    cases = (
        case
        for site in forecast["site"].values
        for case in _site_cases(forecast, archive, history.rows[site], history.hourly(site, soil))
    )
    while batch := list(islice(cases, BATCH)):
        lacking = [case for case in batch if set(SOIL) & set(case.derived)]
        for length in {len(case.past.time) for case in lacking}:
            _add_soil([case for case in lacking if len(case.past.time) == length])
        yield from batch


def _site_cases(
    forecast: xr.Dataset, archive: Sequence[xr.Dataset], row: dict, history: pd.DataFrame
) -> Iterator[Downscaled]:
    """With every channel but the soil that must be derived."""
    site = row["site"]
    own = forecast.sel(site=site)
    arrays = {str(name): array for name, array in own.items() if not np.isnan(array.values).any()}
    others = [other.sel(site=site) for other in archive if len(history) and site in other.indexes["site"]]
    biases = {name: Bias([other[name] for other in others], history[name]) for name in arrays if others}
    leads = own["lead"].values
    texture = LandParameters.from_texture(Soil.of({name: row[name] for name in TYPICAL}))
    for number, start in enumerate(own["start"].values):
        past = Past.of(history, start, row["lat"], row["lon"])
        coarse = {name: array.values[number].T for name, array in arrays.items()}
        coarse |= {name: bias.corrected(start, leads, coarse[name]) for name, bias in biases.items()}
        sky = weather.fit_sky(past)
        channels = _hourly(past, sky, leads, coarse, own["ssrd"].attrs["hours"] if "ssrd" in own else 0)
        if "precip" not in coarse and "theta_soil" not in coarse:
            moisture = moisture_without_rain(past, texture, leads[-1])
            channels["theta_soil"] = np.broadcast_to(moisture, channels["t_air"].shape)
        yield Downscaled(site, past, texture, sky, channels, [name for name in (*WEATHER, *SOIL) if name not in coarse])


def _hourly(
    past: Past, sky: np.ndarray, leads: np.ndarray, coarse: dict[str, np.ndarray], sunlight_hours: int
) -> dict[str, np.ndarray]:
    t_air = weather.hourly_temperature(past, "t_air", leads, coarse["t_air"])
    rain = (
        weather.held(leads, coarse["precip"]) if "precip" in coarse else np.full_like(t_air, weather.usual_rain(past))
    )
    if "ssrd" in coarse:
        ssrd = weather.hourly_sunlight(past, leads, coarse["ssrd"], sunlight_hours)
    else:
        ssrd = weather.derived_sunlight(sky, past.sun_at(past.start + np.arange(leads[-1]) * HOUR), t_air, rain)
    channels = {"t_air": t_air, "ssrd": ssrd, "precip": rain}
    if "t_soil" in coarse:
        channels["t_soil"] = weather.hourly_temperature(past, "t_soil", leads, coarse["t_soil"])
    if "theta_soil" in coarse:
        channels["theta_soil"] = weather.between(leads, coarse["theta_soil"])
    return {name: values.clip(CHANNELS[name].low, CHANNELS[name].high) for name, values in channels.items()}


def _add_soil(cases: list[Downscaled]) -> None:
    soil = derive_soil(
        [case.past for case in cases],
        [weather.past_weather(case.past, case.sky) for case in cases],
        [case.texture for case in cases],
        {name: np.stack([case.channels[name] for case in cases], axis=1) for name in WEATHER},
    )
    for number, case in enumerate(cases):
        for name, values in zip(SOIL, soil, strict=True):
            case.channels.setdefault(name, values[:, number])


def as_rows(cases: Iterator[Downscaled], forecast: xr.Dataset) -> pd.DataFrame:
    """The cases of one forecast, with a row for each site, start, member and hour."""
    sites, starts, members = (forecast[dim].values for dim in ("site", "start", "member"))
    shape = (len(sites), len(starts), len(members), int(forecast["lead"][-1]))
    channels = {name: np.empty(shape, np.float32) for name in ("t_air", "ssrd", *SOIL, "precip")}
    derived = {}
    for place, case in zip(np.ndindex(shape[:2]), cases, strict=True):
        derived[case.site] = " ".join(case.derived)
        for name, values in channels.items():
            values[place] = case.channels[name].T

    def column(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, shape).flatten()

    def of_site(texts: Iterable[str]) -> pd.Categorical:
        return pd.Categorical(list(texts)).repeat(np.prod(shape[1:]))

    def utc(times: np.ndarray) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(
            column(times.astype("datetime64[ms]")).view(np.int64), dtype="datetime64[ms, UTC]", copy=False
        )

    columns = {
        "site": of_site(sites),
        "start": utc(starts[:, None, None]),
        "member": column(members[:, None].astype(np.int16)),
        "time": utc(starts[:, None, None] + np.arange(shape[-1]) * HOUR),
        **{name: values.ravel() for name, values in channels.items()},
        "derived": of_site(derived.values()),
        "source": of_site([forecast.attrs["source"]] * len(sites)),
    }
    return pd.DataFrame(columns, copy=False)
