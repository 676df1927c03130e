"""Derives soil temperature and moisture from a forecast's hourly weather. Arrays are [hour, past, member]."""

from collections.abc import Sequence

import numpy as np

from soil_pipeline.land.fit import PER_DAY, Fit, fit_land, typical_moisture
from soil_pipeline.land.past import HOUR, Past
from soil_pipeline.land.season import expectation
from soil_pipeline.land.surface import LandParameters, LandState, run_land_surface
from soil_pipeline.land.trust import trust
from soil_pipeline.land.weather import daily_cycle, daily_level

# How many days each takes to fade to 1/e.
LASTING_ERROR_DAYS, UNFITTED_ERROR_DAYS, PASSING_ERROR_DAYS = 45, 25, 2
HEAT_MEMORY_DAYS, WATER_MEMORY_DAYS = 5, 20
# No reading shows where the soil starts to drain, so wetting beyond the wettest one counts only by this share.
UNSEEN_WETTING = 0.5
# A soil with a small daily range (°C) is shaded or deep, and follows only this share of an unfitted land surface.
COUPLING = (0, 6), (0.85, 1)


def derive_soil(
    pasts: Sequence[Past],
    past_weathers: Sequence[dict[str, np.ndarray]],
    textures: Sequence[LandParameters],
    weather: dict[str, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Runs the land surface, as fitted to each past, on from that past's last state, as far as it is trusted there."""
    fit = fit_land(pasts, past_weathers, textures)
    state = _state_at_start(fit, pasts, textures, weather["t_air"])
    t_soil, theta_soil, _ = run_land_surface(fit.parameters, state, **weather, step_hours=1)
    for number, past in enumerate(pasts):
        heat_errors, water_errors = fit.errors[:, :, number]
        if past.has("t_soil"):
            joined = _joined_to_readings(t_soil[:, number], past, heat_errors)
            t_soil[:, number] = joined + _doubt(past, "t_soil", daily_level(joined), heat_errors)
        if past.has("theta_soil"):
            driest, wettest = np.quantile(past.known("theta_soil"), [0, 1])
            credible = theta_soil[:, number] - (1 - UNSEEN_WETTING) * np.maximum(theta_soil[:, number] - wettest, 0)
            moved = credible + _doubt(past, "theta_soil", credible, water_errors)
            theta_soil[:, number] = np.maximum(moved, np.minimum(credible, driest))
    return t_soil, theta_soil.clip(0, 1)


def moisture_without_rain(past: Past, texture: LandParameters, hours: int) -> np.ndarray:
    """[hour, 1]: where a forecast has no rain, it says nothing about moisture."""
    if not past.has("theta_soil"):
        return np.full((hours, 1), typical_moisture(texture), np.float32)
    return expectation(past, "theta_soil", hours).level.clip(0, 1).astype(np.float32)[:, None]


def _doubt(past: Past, name: str, simulated: np.ndarray, fit_errors: np.ndarray) -> np.ndarray:
    """[hour, 1]: moves the members' mean towards what the readings lead one to expect. Their spread stays."""
    expected = expectation(past, name, len(simulated))
    doubt = 1 - trust(past, name, fit_errors.reshape(-1, PER_DAY), expected)
    return doubt * (expected.level - simulated.mean(axis=1))[:, None]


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
    """The mean of [step, ...] errors over about the last `days`; zero where the readings stopped long before."""
    weights = np.exp(-np.arange(len(errors))[::-1] / (PER_DAY * days))
    return np.tensordot(weights, np.nan_to_num(errors), 1) / (np.tensordot(weights, np.isfinite(errors), 1) + 1e-3)


def _joined_to_readings(t_soil: np.ndarray, past: Past, fit_errors: np.ndarray) -> np.ndarray:
    """[hour, member]. The last days' error fades. With no air temperature to fit on, readings give the daily cycle."""
    days = past.days_since("t_soil", len(t_soil))[:, None]
    if np.isfinite(past["t_soil"] + past["t_air"]).any():
        lasting, latest, lasting_days = _recent(fit_errors, days=7), _recent(fit_errors, days=1), LASTING_ERROR_DAYS
    else:
        cycle = daily_cycle(past, "t_soil", past.start + np.arange(len(t_soil)) * HOUR)[:, None]
        readings, level = past.known("t_soil"), np.interp(np.ptp(cycle), *COUPLING) * daily_level(t_soil)
        lasting, latest = readings[-72:].mean() - level[:72].mean(), readings[-24:].mean() - level[0].mean()
        t_soil = level + cycle
        lasting_days = UNFITTED_ERROR_DAYS
    return t_soil + lasting * np.exp(-days / lasting_days) + (latest - lasting) * np.exp(-days / PASSING_ERROR_DAYS)
