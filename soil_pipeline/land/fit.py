"""Fits the land surface to many sites' pasts at once.

Each fit is the most probable set of parameters under a Gaussian prior, found by Levenberg-Marquardt. So a
short record moves only the parameters that it says something about, and no record leaves the texture's.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from soil_pipeline.land.past import SOIL, WEATHER, Past
from soil_pipeline.land.surface import LandParameters, LandState, run_heat, run_land_surface, run_water

STEP_HOURS = 3
PER_DAY = 24 // STEP_HOURS
ROUNDS = 6
NUDGE = 0.03  # The step of the finite differences, in standard deviations of the prior.
MEMORY_DAYS = 730
# What a day's error is divided by: °C, °C, and the site's spread of moisture. Days are far from independent.
T_ERROR, T_SWING_ERROR, THETA_ERROR = 1.4, 10.0, 0.25
OUTLIER = 0.7  # Past this a misfit counts linearly, so that irrigation or a failing probe does not steer the fit.
# A forecast starts from the last readings, so the fit is forgiven this share of the preceding days' error.
FORGIVEN = 0.7


class Prior(NamedTuple):
    scale: str  # On which the parameter is Gaussian: linear, log or logit.
    spread: float
    centre: float | None = None  # Where that is not the simulator's value.


WATER_PRIORS = {
    "residual": Prior("log", 0.4),
    "capacity": Prior("log", 0.4),  # From residual to field capacity.
    "headroom": Prior("log", 0.7),  # From field capacity to porosity.
    "drainage_hours": Prior("log", 0.8),
    "topsoil_mm": Prior("log", 0.6),
    "evaporation": Prior("log", 0.6, 0.6),
    "exchange_hours": Prior("log", 1.0, 400.0),
    "subsoil_hours": Prior("log", 1.0, 600.0),
    "drying_power": Prior("log", 0.7),
    "dark_evaporation": Prior("log", 1.0, 20.0),
    "cover_mm": Prior("log", 1.0, 1.0),
}
HEAT_PRIORS = {
    "heat_hours": Prior("log", 1.0),
    "deep_heat_hours": Prior("log", 0.8, 200.0),
    "deep_share": Prior("logit", 0.8),
    "sun_warming": Prior("linear", 0.01),
    "wet_cooling": Prior("logit", 1.0),
    "surface_offset": Prior("linear", 2.0),
    "air_coupling": Prior("linear", 0.07),
    "frost_damping": Prior("logit", 1.0, 0.6),
}
PRIORS = WATER_PRIORS | HEAT_PRIORS
_TO_SCALE = {"linear": np.asarray, "log": np.log, "logit": logit}
_FROM_SCALE = {"linear": np.asarray, "log": np.exp, "logit": expit}
_SPREADS = np.array([prior.spread for prior in PRIORS.values()])
_ANGLE = 2 * np.pi * np.arange(PER_DAY) / PER_DAY
_MEAN_AND_SWING = np.array([np.full(PER_DAY, 0.5), np.cos(_ANGLE), np.sin(_ANGLE)], np.float32) * 2 / PER_DAY


class Fit(NamedTuple):
    parameters: LandParameters  # Each [past, 1].
    state: LandState  # The same, after the last hour.
    errors: np.ndarray  # [soil channel, step, past, 1]: reading minus model, NaN without a reading.


def fit_land(
    pasts: Sequence[Past], weathers: Sequence[dict[str, np.ndarray]], textures: Sequence[LandParameters]
) -> Fit:
    """For pasts of one length, each with its weather free of gaps."""
    problem = _Problem(pasts, weathers, textures)
    # In standard deviations from the prior's centre.
    best = trial = np.zeros((len(pasts), len(PRIORS)))
    least, damping = np.full(len(pasts), np.inf), np.full(len(pasts), 3.0)
    slope, curvature, identity = np.zeros_like(best), np.zeros((*best.shape, len(PRIORS))), np.eye(len(PRIORS))
    for _ in range(ROUNDS if problem.weights.any() else 0):
        misfit, jacobian = problem.linearized(trial)
        robust = 1 / np.sqrt(1 + (misfit / OUTLIER) ** 2)
        cost = 2 * OUTLIER**2 * (1 / robust - 1).sum(axis=1) + (trial**2).sum(axis=1)
        better = cost < least
        best, least = np.where(better[:, None], trial, best), np.minimum(cost, least)
        weighted = jacobian * robust[:, None]
        slope[better] = (np.matvec(weighted, misfit) + trial)[better]
        curvature[better] = (weighted @ jacobian.mT + identity)[better]
        damping = np.where(better, damping / 3, 6 * damping + 3)
        step = np.linalg.solve(curvature + damping[:, None, None] * identity, slope[..., None])[..., 0]
        trial = best - step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    parameters = problem.parameters(best[:, None])
    *simulated, state = run_land_surface(parameters, problem.first, **problem.weather, step_hours=STEP_HOURS)
    return Fit(parameters, state, problem.readings - np.stack(simulated))


class _Problem:
    """Arrays are [step, past, 1], so that they broadcast over the sets of parameters that each past tries."""

    def __init__(
        self, pasts: Sequence[Past], weathers: Sequence[dict[str, np.ndarray]], textures: Sequence[LandParameters]
    ) -> None:
        self.weather = {name: _on_step([weather[name] for weather in weathers]) for name in WEATHER}
        self.weather["precip"] *= STEP_HOURS
        # The model gives the state at a step's end.
        self.readings = np.stack(
            [np.stack([past[name][STEP_HOURS - 1 :: STEP_HOURS] for past in pasts], 1)[..., None] for name in SOIL]
        )
        self.centres = np.stack([_centre(*pair) for pair in zip(pasts, textures, strict=True)])
        firsts = [_first_state(*case) for case in zip(pasts, weathers, textures, strict=True)]
        self.first = LandState.at_rest(*np.array(firsts, np.float32).T[..., None])
        self.weights = np.stack([_weights(past) for past in pasts], axis=-1)[..., None].astype(np.float32)

    def parameters(self, departures: np.ndarray) -> LandParameters:
        scaled = np.moveaxis(self.centres[:, None] + departures * _SPREADS, -1, 0)
        values = {
            name: _FROM_SCALE[prior.scale](row).astype(np.float32)
            for (name, prior), row in zip(PRIORS.items(), scaled, strict=True)
        }
        field_capacity = values["residual"] + values.pop("capacity")
        return LandParameters(porosity=field_capacity + values.pop("headroom"), field_capacity=field_capacity, **values)

    def linearized(self, departures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[past, misfit], and its slopes as [past, parameter, misfit]. Temperature does not steer the water's."""
        waters = len(WATER_PRIORS)
        for_water, for_heat = (
            self.parameters(departures[:, None] + NUDGE * np.vstack([np.zeros(len(PRIORS)), nudges]))
            for nudges in np.split(np.eye(len(PRIORS)), [waters])
        )
        water = run_water(for_water, self.first, **self.weather, step_hours=STEP_HOURS)
        unnudged = water._replace(wetness=water.wetness[..., :1])
        t_soil, _ = run_heat(for_heat, unnudged, self.weather["t_air"], self.weather["ssrd"], STEP_HOURS)
        heat = _misfits(t_soil - self.readings[0], _MEAN_AND_SWING, self.weights[:3])
        moisture = _misfits(water.theta_soil - self.readings[1], _MEAN_AND_SWING[:1], self.weights[3:])
        misfit = np.hstack([heat[:, 0], moisture[:, 0]])
        slopes = np.zeros((len(misfit), len(PRIORS), misfit.shape[1]), np.float32)
        slopes[:, waters:, : heat.shape[2]] = (heat[:, 1:] - heat[:, :1]) / NUDGE
        slopes[:, :waters, heat.shape[2] :] = (moisture[:, 1:] - moisture[:, :1]) / NUDGE
        return misfit, slopes


def _misfits(errors: np.ndarray, waves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[past, set, misfit]: each day's weighted share in each wave, from [step, past, set]. The first is the mean."""
    daily = np.nan_to_num(np.tensordot(waves, errors.reshape(-1, PER_DAY, *errors.shape[1:]), (1, 1)))
    daily[0, 1:] -= FORGIVEN * _lately(daily[0], days=10)[:-1]
    return np.moveaxis((daily * weights).reshape(-1, *daily.shape[2:]), 0, -1)


def typical_moisture(texture: LandParameters) -> float:
    return 0.85 * float(texture.field_capacity)


def _lately(daily: np.ndarray, days: float) -> np.ndarray:
    """The exponential mean up to each day, from zero."""
    means = daily / days
    for day in range(1, len(means)):
        means[day] += (1 - 1 / days) * means[day - 1]
    return means


def _on_step(series: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack(series, axis=1).reshape(-1, STEP_HOURS, len(series), 1).mean(axis=1)


def _centre(past: Past, texture: LandParameters) -> np.ndarray:
    """The texture's parameters. A probe's own range of moisture overrules them, the more so the longer its record."""
    values = asdict(texture)
    if len(theta := past.known("theta_soil")):
        driest, moist, wettest = np.quantile(theta, [0.005, 0.9, 0.999])
        trust = len(theta) / (len(theta) + 24 * 60)
        values["residual"] = max(0.003, min(0.85 * driest, values["residual"] + trust * (driest - values["residual"])))
        values["field_capacity"] += trust * (max(moist, 0.8 * wettest) - values["field_capacity"])
        values["field_capacity"] = max(values["field_capacity"], 0.9 * moist, values["residual"] + 0.04)
        values["porosity"] = max(wettest, values["field_capacity"] + 0.08)
    values["capacity"] = values["field_capacity"] - values["residual"]
    values["headroom"] = values["porosity"] - values["field_capacity"]
    return np.array([_TO_SCALE[prior.scale](prior.centre or values[name]) for name, prior in PRIORS.items()])


def _first_state(past: Past, weather: dict[str, np.ndarray], texture: LandParameters) -> tuple[float, float]:
    theta = past.known("theta_soil")
    return weather["t_air"][:240].mean(), theta[0] if len(theta) else typical_moisture(texture)


def _weights(past: Past) -> np.ndarray:
    """[misfit, day]. Old days count less, and so do days after a gap in the weather, which the soil remembers."""
    air, rain = (np.isfinite(past[name]).reshape(-1, 24).mean(axis=1) for name in ("t_air", "precip"))
    warmed, wetted = _lately(air, days=2) ** 4, _lately(air * rain, days=6) ** 4
    fresh = np.exp(-np.arange(len(air))[::-1] / MEMORY_DAYS)
    spread = 0.01 + past.known("theta_soil").std() if past.has("theta_soil") else np.inf
    heat = fresh * warmed * past.has("t_soil")
    return np.stack(
        [heat / T_ERROR, heat / T_SWING_ERROR, heat / T_SWING_ERROR, fresh * wetted / (THETA_ERROR * spread)]
    )
