"""Derives soil temperature and moisture from a forecast's hourly weather. Arrays are [hour, past, member]."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from soil_pipeline.land.fit import PER_DAY, Fit, fit_land, typical_moisture
from soil_pipeline.land.past import HOUR, Past
from soil_pipeline.land.surface import LandParameters, LandState, run_land_surface
from soil_pipeline.land.weather import daily_cycle

# How many days each takes to fade to 1/e.
LASTING_ERROR_DAYS, UNFITTED_ERROR_DAYS, PASSING_ERROR_DAYS = 45, 25, 2
HEAT_MEMORY_DAYS, WATER_MEMORY_DAYS = 5, 20


def derive_soil(
    pasts: Sequence[Past],
    past_weathers: Sequence[dict[str, np.ndarray]],
    textures: Sequence[LandParameters],
    weather: dict[str, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Runs the land surface, as fitted to each past, on from that past's last state."""
    fit = fit_land(pasts, past_weathers, textures)
    state = _state_at_start(fit, pasts, textures, weather["t_air"])
    t_soil, theta_soil, _ = run_land_surface(fit.parameters, state, **weather, step_hours=1)
    lasting, passing = _recent(fit.errors[0], days=7), _recent(fit.errors[0], days=1)
    for number, past in enumerate(pasts):
        days = _days_since(past, "t_soil", len(t_soil))
        if np.isfinite(past["t_soil"] + past["t_air"]).any():
            t_soil[:, number] += lasting[number] * np.exp(-days / LASTING_ERROR_DAYS)
            t_soil[:, number] += (passing - lasting)[number] * np.exp(-days / PASSING_ERROR_DAYS)
        elif past.has("t_soil"):
            t_soil[:, number] = _joined_to_readings(t_soil[:, number], past, days)
    return t_soil, theta_soil.clip(0, 1)


def moisture_without_rain(past: Past, texture: LandParameters, hours: int) -> np.ndarray:
    """[hour, 1]: where a forecast has no rain, moisture can only return to what is usual in the season."""
    usual = _usual_moisture(past, texture)
    departure = past.known("theta_soil")[-1] - usual if past.has("theta_soil") else 0
    return (usual + departure * np.exp(-_days_since(past, "theta_soil", hours) / WATER_MEMORY_DAYS)).astype(np.float32)


def _state_at_start(
    fit: Fit, pasts: Sequence[Past], textures: Sequence[LandParameters], t_air: np.ndarray
) -> LandState:
    """The fitted state, with the last readings' moisture. Over a gap before the start it fades to a state of rest."""
    last = fit.state._replace(
        theta_soil=fit.state.theta_soil + _recent(fit.errors[1], days=0.15),
        theta_deep=fit.state.theta_deep + _recent(fit.errors[1], days=5),
    )
    usual = np.array([[_usual_moisture(*pair)] for pair in zip(pasts, textures, strict=True)])
    rest = LandState.at_rest(t_air[:72].mean(axis=0), usual)
    heat_gap, water_gap = (
        np.array([[min(map(past.age_hours, names)) / 24] for past in pasts])
        for names in (("t_air", "t_soil"), ("precip", "theta_soil"))
    )
    heat, water = np.exp(-heat_gap / HEAT_MEMORY_DAYS), np.exp(-water_gap / WATER_MEMORY_DAYS)
    kept = LandState(heat, heat, water, water, heat, heat)
    return LandState(*((b + share * (a - b)).astype(np.float32) for a, b, share in zip(last, rest, kept, strict=True)))


def _usual_moisture(past: Past, texture: LandParameters) -> float:
    return past.usual("theta_soil") if past.has("theta_soil") else typical_moisture(texture)


def _recent(errors: np.ndarray, days: float) -> np.ndarray:
    """The mean error of about the last `days`; zero where the readings stopped long before."""
    weights = np.exp(-np.arange(len(errors))[::-1, None, None] / (PER_DAY * days))
    return np.nansum(errors * weights, axis=0) / ((np.isfinite(errors) * weights).sum(axis=0) + 1e-3)


def _days_since(past: Past, name: str, hours: int) -> np.ndarray:
    return (past.age_hours(name) + np.arange(hours)[:, None]) / 24


def _joined_to_readings(t_soil: np.ndarray, past: Past, days: np.ndarray) -> np.ndarray:
    """With no air temperature to fit on, the readings still give the soil's level and its daily cycle."""
    readings, hours = past.known("t_soil"), np.arange(len(t_soil))
    daily = uniform_filter1d(t_soil, 24, axis=0)[hours.clip(12, len(hours) - 12)]
    lasting = readings[-72:].mean() - daily[:72].mean()
    passing = readings[-24:].mean() - daily[0].mean() - lasting
    level = daily + lasting * np.exp(-days / UNFITTED_ERROR_DAYS) + passing * np.exp(-days / PASSING_ERROR_DAYS)
    return level + daily_cycle(past, "t_soil", past.start + hours * HOUR)[:, None]
