"""A microbial carbon model. Pools are in g C/m² over 0-30 cm, and rates are per day at 20 °C.

The pools and the temperature and oxygen terms follow the carbon half of DAMM-MCNiP (Abramoff et al. 2017,
doi:10.1002/2017JG003796), and dormancy follows MEND. Uptake needs diffusion and so stops sooner in a drying
soil than the enzymes do: dissolved carbon builds up, and is respired in a pulse when rain comes. The rates
are our own, set for cropland of a usual carbon turnover and not fitted to any site.
"""

from typing import NamedTuple

import numpy as np

from soil_pipeline.land.soil import Soil

ACTIVATION_ENERGY = 61.77  # kJ/mol, a Q10 near 2.4.
DEPOLYMERIZATION = 7e-4  # Of the unprotected carbon, when enzymes abound.
MINERAL_PROTECTION = 0.55  # The share of carbon that a soil of pure clay and silt shields.
MAX_UPTAKE = 3.0  # Of the active biomass.
EFFICIENCY = 0.4  # The share of uptake that is not respired.
ENZYME_SHARE = 0.05  # Of that.
ENZYME_DECAY = 0.1
MORTALITY = 0.08  # At the reference biomass. It rises with crowding.
MAINTENANCE = 0.015
SORPTION = 0.04
DORMANCY, WAKING = 0.5, 4.0
DORMANT_SUCTION_MPA = 4.0  # Where half the drought's full effect is felt.
ANAEROBIC_SHARE = 0.1
REFERENCE_BIOMASS = 0.004  # These four are shares of the soil's carbon.
ENZYME_HALF_SATURATION = 1e-5
DISSOLVED_HALF_SATURATION = 6e-4
LITTER_INPUT = 1.5e-4
COLONIZED_SHARE = 0.4  # A soil is colonized when its biomass first reaches this share of the reference.
MICROMOL_PER_SECOND = 1e6 / 12.011 / 86400  # In a gram of carbon a day.


class Pools(NamedTuple):
    soc: np.ndarray
    dissolved: np.ndarray
    active: np.ndarray
    dormant: np.ndarray
    enzymes: np.ndarray


class Carbon(NamedTuple):
    """[step, trace]: the flux in µmol m⁻² s⁻¹ during each step, and the stocks after it."""

    flux: np.ndarray
    mbc: np.ndarray
    soc: np.ndarray  # All pools.


def reference_biomass(soil: Soil) -> np.ndarray:
    """Roughly what the soil sustains when it is warm and moist."""
    return REFERENCE_BIOMASS * _unprotected(soil) * soil.soc_initial


def litter_input(soil: Soil) -> np.ndarray:
    """In g C/m² a day."""
    return LITTER_INPUT * soil.soc_initial


def first_pools(soil: Soil, mbc: np.ndarray) -> Pools:
    """A soil with this biomass, and the enzymes that so much biomass keeps up."""
    enzymes, dissolved = mbc * ENZYME_SHARE * MORTALITY / ENZYME_DECAY, 2e-4 * soil.soc_initial
    soc = np.maximum(soil.soc_initial - mbc - enzymes - dissolved, 0)
    return Pools(soc, dissolved, 0.5 * mbc, 0.5 * mbc, enzymes)


def run_microbes(soil: Soil, pools: Pools, t_soil: np.ndarray, theta_soil: np.ndarray, step_hours: float) -> Carbon:
    """Steps the pools through [step, trace] drivers. No flow can exceed its pool, so any step is stable."""
    days, stock = step_hours / 24, np.maximum(soil.soc_initial, 1)
    warmth = days * np.exp(ACTIVATION_ENERGY / 0.008314 * (1 / 293.15 - 1 / (np.minimum(t_soil, 40) + 273.15)))
    liquid = theta_soil * (0.3 + 0.7 / (1 + np.exp(np.minimum(-2 * (t_soil + 1), 50))))
    water = np.minimum(liquid / soil.field_capacity, 1.2)
    oxygen = _oxygen_limit(soil.porosity - theta_soil)
    stress = 1 / (1 + (liquid / soil.moisture_at(DORMANT_SUCTION_MPA)) ** 6)
    breakdown = DEPOLYMERIZATION * _unprotected(soil) * warmth * water * oxygen
    appetite, diffusion = MAX_UPTAKE * warmth * oxygen, water**3
    sleeps, wakes = -np.expm1(-DORMANCY * days * stress), -np.expm1(-WAKING * days * (1 - stress) ** 2)
    sorbs, decays, upkeep = (
        -np.expm1(-SORPTION * days),
        -np.expm1(-ENZYME_DECAY * warmth),
        -np.expm1(-MAINTENANCE * warmth),
    )
    crowding, litter = MORTALITY * warmth / np.maximum(reference_biomass(soil), 1e-6), litter_input(soil) * days

    soc, dissolved, active, dormant, enzymes = pools
    result = Carbon(*np.empty((3, *t_soil.shape)))
    for step in range(len(t_soil)):
        freed = soc * -np.expm1(-breakdown[step] * enzymes / (ENZYME_HALF_SATURATION * stock + enzymes))
        dissolved = dissolved + freed
        demand = (
            appetite[step]
            * active
            * diffusion[step]
            / (DISSOLVED_HALF_SATURATION * stock + dissolved * diffusion[step])
        )
        uptake = dissolved * -np.expm1(-demand)
        sorbed, spent = sorbs * (dissolved - uptake), decays[step] * enzymes
        maintained = upkeep[step] * active
        dead = (active - maintained) * -np.expm1(-crowding[step] * (active + dormant))
        active = active - maintained - dead + EFFICIENCY * (1 - ENZYME_SHARE) * uptake
        woken = wakes[step] * dormant - sleeps[step] * active
        active, dormant = active + woken, dormant - woken
        enzymes = enzymes + EFFICIENCY * ENZYME_SHARE * uptake - spent
        dissolved = dissolved - uptake - sorbed + spent + dead / 2
        soc = soc + litter - freed + sorbed + dead / 2
        result.flux[step] = ((1 - EFFICIENCY) * uptake + maintained) * MICROMOL_PER_SECOND / days
        result.mbc[step] = active + dormant
        result.soc[step] = soc + dissolved + active + dormant + enzymes
    return result


def _unprotected(soil: Soil) -> np.ndarray:
    return 1 - MINERAL_PROTECTION * (1 - soil.sand_pct / 100) * (0.6 + 0.4 * np.minimum(soil.clay_pct / 50, 1))


def _oxygen_limit(air_filled: np.ndarray) -> np.ndarray:
    oxygen = 1.67 * 0.209 * np.maximum(air_filled, 0) ** (4 / 3)
    return ANAEROBIC_SHARE + (1 - ANAEROBIC_SHARE) * oxygen / (0.008 + oxygen)
