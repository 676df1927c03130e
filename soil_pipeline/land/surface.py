"""From air temperature, sunlight and rain to the temperature and moisture of the topsoil.

Heat follows the force-restore method (Deardorff 1978): the topsoil is pulled towards the surface and towards
a slow deep layer. Water is a bucket that drains above field capacity and exchanges with the subsoil. Snow
holds back water and insulates. Every update is an exponential approach, so any step length is stable.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from soil_pipeline.land.soil import Soil

Values = np.ndarray | float


@dataclass(frozen=True)
class LandParameters:
    """Each is one number, or one for each site."""

    porosity: Values
    field_capacity: Values
    residual: Values  # The moisture of air-dry soil.
    drainage_hours: Values
    topsoil_mm: Values = 120.0  # The depth that a rain wets and the sun dries.
    evaporation: Values = 0.75  # The topsoil's share of Makkink's potential rate, when it is wet.
    exchange_hours: Values = 300.0
    subsoil_hours: Values = 1000.0
    heat_hours: Values = 5.0
    deep_heat_hours: Values = 300.0
    deep_share: Values = 0.3
    sun_warming: Values = 0.014  # °C for each W/m², over dry soil.
    wet_cooling: Values = 0.6  # The share of that warming which wet soil loses.
    drying_power: Values = 0.5  # The higher, the sooner evaporation slows as the soil dries.
    dark_evaporation: Values = 0.0  # What wind and dry air add to sunlight's work, in W/m².
    cover_mm: Values = 0.0  # Rain that litter and the soil above a probe hold back, until they dry again.
    surface_offset: Values = 0.0  # °C
    air_coupling: Values = 1.0
    frost_damping: Values = 0.0  # The share of a frost that the heat of freezing keeps out of the soil.

    @classmethod
    def from_texture(cls, soil: Soil) -> "LandParameters":
        return cls(soil.porosity, soil.field_capacity, 0.6 * soil.wilting_point, 6 + 0.3 * (100 - soil.sand_pct))


class LandState(NamedTuple):
    t_soil: np.ndarray
    t_deep: np.ndarray
    theta_soil: np.ndarray
    theta_deep: np.ndarray
    snow_mm: np.ndarray
    held_mm: np.ndarray

    @classmethod
    def at_rest(cls, t_soil: np.ndarray, theta_soil: np.ndarray) -> "LandState":
        return cls(t_soil, t_soil, theta_soil, theta_soil, np.zeros_like(t_soil), np.zeros_like(t_soil))


class Water(NamedTuple):
    """At each step. The soil's heat depends on its water, but not the other way round."""

    theta_soil: np.ndarray
    wetness: np.ndarray  # From 0 in air-dry soil to 1 at field capacity.
    bare: np.ndarray  # From 0 under deep snow to 1 without any.
    state: LandState  # After the last step, with the temperatures of the first.


def run_land_surface(
    parameters: LandParameters,
    state: LandState,
    t_air: np.ndarray,
    ssrd: np.ndarray,
    precip: np.ndarray,
    step_hours: float,
) -> tuple[np.ndarray, np.ndarray, LandState]:
    """Soil temperature and moisture at each step of the [step, site] weather, and the state after the last."""
    water = run_water(parameters, state, t_air, ssrd, precip, step_hours)
    t_soil, state = run_heat(parameters, water, t_air, ssrd, step_hours)
    return t_soil.astype(water.theta_soil.dtype, copy=False), water.theta_soil, state


def run_water(
    p: LandParameters, state: LandState, t_air: np.ndarray, ssrd: np.ndarray, precip: np.ndarray, step_hours: float
) -> Water:
    drains, exchanges, recharges = _shares(step_hours, p.drainage_hours, p.exchange_hours, p.subsoil_hours)
    snowfall = precip * np.clip((2 - t_air) / 2, 0, 1)
    melt, snow = _snowpack(state.snow_mm, snowfall, thaw=np.maximum(t_air, 0) * 0.15 * step_hours)
    rain, bare = precip - snowfall, 1 / (1 + snow / 8)
    capacity = np.asarray(p.field_capacity - p.residual)
    demand = potential_evaporation(t_air, ssrd + p.dark_evaporation) * step_hours
    drying = demand * (-p.evaporation / (p.topsoil_mm * capacity))
    theta, theta_deep, held = state.theta_soil, state.theta_deep, state.held_mm
    moistures = np.empty(np.broadcast_shapes(drying.shape, theta.shape), drying.dtype)
    wetnesses = np.empty_like(moistures, np.result_type(drying, theta, melt))
    for step in range(len(t_air)):
        water = held + rain[step] + melt[step]
        held = np.minimum(water, p.cover_mm)
        theta = np.minimum(theta + (water - held) / p.topsoil_mm, p.porosity)
        held = np.maximum(held - demand[step], 0)
        theta = theta - drains * np.maximum(theta - p.field_capacity, 0) + exchanges * (theta_deep - theta)
        wetness = np.minimum(np.maximum(theta - p.residual, 0) / capacity, 1)
        theta = theta + wetness * capacity * np.expm1(drying[step] * bare[step] * wetness**p.drying_power)
        theta_deep = theta_deep + recharges * (theta - theta_deep)
        moistures[step], wetnesses[step] = theta, wetness
    last = state._replace(theta_soil=theta, theta_deep=theta_deep, snow_mm=snow[-1], held_mm=held)
    return Water(moistures, wetnesses, bare, last)


def run_heat(
    p: LandParameters, water: Water, t_air: np.ndarray, ssrd: np.ndarray, step_hours: float
) -> tuple[np.ndarray, LandState]:
    warms, warms_deep = _shares(step_hours, p.heat_hours, p.deep_heat_hours)
    air, sun = p.air_coupling * t_air + p.surface_offset, p.sun_warming * ssrd
    surfaces = water.bare * (air + sun * (1 - p.wet_cooling * water.wetness))
    surfaces -= p.frost_damping * np.minimum(surfaces, 0)
    temperatures, t_soil, t_deep = np.empty_like(surfaces), water.state.t_soil, water.state.t_deep
    for step, surface in enumerate(surfaces):
        temperatures[step] = t_soil = t_soil + warms * (surface + p.deep_share * (t_deep - surface) - t_soil)
        t_deep = t_deep + warms_deep * (t_soil - t_deep)
    return temperatures, water.state._replace(t_soil=t_soil, t_deep=t_deep)


def _shares(step_hours: float, *lasting_hours: Values) -> list[np.ndarray]:
    """How much of each exponential approach one step covers."""
    return [-np.expm1(-step_hours / np.asarray(hours)) for hours in lasting_hours]


def _snowpack(snow: np.ndarray, snowfall: np.ndarray, thaw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's melt, and the snow that is then left, in mm of water."""
    melts, packs = np.zeros((2, *np.broadcast_shapes(snowfall.shape, snow.shape)), np.result_type(snow, snowfall))
    for step in range(len(snowfall) if snowfall.any() or snow.any() else 0):
        melts[step] = melt = np.minimum(snow, thaw[step])
        packs[step] = snow = snow + snowfall[step] - melt
    return melts, packs


def potential_evaporation(t_air: np.ndarray, ssrd: np.ndarray) -> np.ndarray:
    """Makkink's (1957), in mm an hour, with the share of energy that evaporates taken as linear in temperature."""
    return 0.65 * np.clip(0.4 + 0.0135 * t_air, 0, 0.9) * np.maximum(ssrd, 0) * 3600 / 2.45e6
