"""The soil under a station's weather, from the land surface that forecasts use, fitted to the site's own readings."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.land.past import HOUR, WEATHER, Past
from soil_pipeline.land.soil import Soil
from soil_pipeline.land.surface import LandParameters, LandState, run_land_surface

BATCH_HOURS = 1_000_000  # Of all the sites that run together.
LONGEST_WEATHER_GAP_HOURS = 72
# The share of sunlight that reaches the soil, and of the air's swing, where no reading says otherwise.
SHADE = {"forest": 0.15, "wetland": 0.3, "grassland": 0.5, "cropland": 0.5}


class Case(NamedTuple):
    hours: pd.DataFrame  # WEATHER and SOIL, hour by hour over whole days.
    lat: float
    lon: float
    soil: dict[str, Any]
    cover: str


def soil_under_weather(cases: Sequence[Case]) -> list[pd.DataFrame]:
    """Hourly `t_soil` where there is air temperature, and `theta_soil` where there is rain too."""
    found, batch = list[pd.DataFrame](), list[Case]()
    for case in cases:
        batch.append(case)
        if len(batch) * max(len(each.hours) for each in batch) >= BATCH_HOURS:
            found, batch = found + _run_together(batch), []
    return found + _run_together(batch) if batch else found


def _run_together(cases: Sequence[Case]) -> list[pd.DataFrame]:
    from soil_pipeline.land.weather import fit_sky

    wholes = [_whole(case) for case in cases]
    skies = [fit_sky(whole) for whole in wholes]
    weathers = [_weather(case, whole, sky) for case, whole, sky in zip(cases, wholes, skies, strict=True)]
    fitted = _fitted(cases, skies)
    parameters = LandParameters(**{name: np.array([each[name] for each in fitted], np.float32) for name in fitted[0]})
    longest = max(len(case.hours) for case in cases)
    weather = {
        name: np.column_stack([np.pad(each[name], (0, longest - len(each[name]))) for each in weathers])
        for name in WEATHER
    }
    first = np.array([each["t_air"][:240].mean() for each in weathers])
    start = LandState.at_rest(first, 0.85 * np.asarray(parameters.field_capacity))
    t_soil, theta_soil, _ = run_land_surface(parameters, start, **weather, step_hours=1)
    found = []
    for number, case in enumerate(cases):
        aired, wetted = (_near_a_reading(case.hours[name]) for name in ("t_air", "precip"))
        steps = np.s_[: len(case.hours), number]
        columns = {
            "t_soil": np.where(aired, t_soil[steps], np.nan),
            "theta_soil": np.where(aired & wetted, theta_soil[steps], np.nan),
        }
        found.append(pd.DataFrame(columns, case.hours.index))
    return found


def _whole(case: Case) -> Past:
    time, channels = case.hours.index.to_numpy(), {name: case.hours[name].to_numpy() for name in case.hours}
    return Past(time[-1] + HOUR, case.lat, case.lon, time, channels, daily={})


def _weather(case: Case, past: Past, sky: np.ndarray) -> dict[str, np.ndarray]:
    from soil_pipeline.land.weather import past_weather

    weather = past_weather(past, sky)
    return weather | {"ssrd": weather["ssrd"] * np.float32(SHADE.get(case.cover, 1))}


def _fitted(cases: Sequence[Case], skies: Sequence[np.ndarray]) -> list[dict[str, float]]:
    """Each case's parameters. The fit sees the readings on both sides of a gap, as far as a past reaches."""
    from soil_pipeline.land.fit import fit_land

    pasts = [Past.of(case.hours.dropna(how="all"), _whole(case).start, case.lat, case.lon) for case in cases]
    fitted: dict[int, dict[str, float]] = {}
    for length in {len(past.time) for past in pasts}:
        alike = [number for number, past in enumerate(pasts) if len(past.time) == length]
        fit = fit_land(
            [pasts[number] for number in alike],
            [_weather(cases[number], pasts[number], skies[number]) for number in alike],
            [LandParameters.from_texture(Soil.of(cases[number].soil)) for number in alike],
        )
        columns = {name: np.broadcast_to(values, (len(alike), 1)) for name, values in asdict(fit.parameters).items()}
        fitted |= {
            number: {name: values[row, 0] for name, values in columns.items()} for row, number in enumerate(alike)
        }
    return [fitted[number] for number in range(len(cases))]


def _near_a_reading(values: pd.Series) -> np.ndarray:
    return values.rolling(LONGEST_WEATHER_GAP_HOURS, min_periods=0, center=True).count().to_numpy() > 0
