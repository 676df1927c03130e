"""The vocabulary: each quantity's name, unit and possible range, and what each input mode reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

# `mixed` is measured flux beside generated weather, and `made up` are the files of an example.
Origin = Literal["measured", "made up", "mixed", "simulated"]
InputMode = Literal["sensor", "era5", "era5-extended", "hybrid"]


@dataclass(frozen=True)
class Quantity:
    long_name: str
    unit: str
    cf_unit: str
    low: float
    high: float
    summed: bool = False  # An amount per step, where the others are means.


CHANNELS = {
    "t_soil": Quantity("soil temperature", "°C", "degC", -60, 80),
    "theta_soil": Quantity("volumetric soil moisture", "m³/m³", "m3 m-3", 0, 1),
    "t_soil_era5": Quantity("reanalysis soil temperature", "°C", "degC", -70, 80),
    "theta_soil_era5": Quantity("reanalysis soil moisture", "m³/m³", "m3 m-3", 0, 1),
    "t_air": Quantity("air temperature", "°C", "degC", -90, 60),
    "ssrd": Quantity("downward shortwave radiation", "W/m²", "W m-2", -20, 1600),
    "precip": Quantity("precipitation", "mm", "mm", 0, 1000, summed=True),
    "flux": Quantity("soil CO₂ flux", "µmol m⁻² s⁻¹", "umol m-2 s-1", -5, 100),
    "mbc": Quantity("microbial biomass carbon", "g C/m²", "g m-2", 0, 5_000),
    "soc": Quantity("soil organic carbon", "g C/m²", "g m-2", 0, 200_000),
}

# On a step of over an hour: the share of the step that its flux readings stand for.
READ_SHARE = "flux_share"
LEAST_READ_SHARE = 0.6  # With less, the step is sampled and not measured.
# Of a round of collars: how long after its step's middle it was read, in steps.
READ_LAG = "flux_lag"

# Where a site has several collars: the relative error of a step's flux that only some of them gave.
COLLAR_ERROR = "flux_collar_error"
COLLAR = "flux@"  # Starts the name of one collar's flux.
PADDING = "padding"  # Flags the steps before a record's first row and after its last that make its local days whole.
# These start the names of the channels that a home adds: its own inputs, and how recent each kind of event is.
INPUT, EVENT = "input_", "event_"

# In a station's daily rows: the day's highest air temperature less its lowest, beside its mean in `t_air`.
AIR_RANGE = "t_air_range"

NOISY = "_noisy"  # Ends the name of a simulated instrument's view of a channel.

# The network's optional static inputs.
PROPERTIES = {
    "clay_pct": Quantity("clay", "%", "percent", 0, 100),
    "sand_pct": Quantity("sand", "%", "percent", 0, 100),
    "bulk_density": Quantity("bulk density", "g/cm³", "g cm-3", 0.02, 2.65),
    "soc_initial": Quantity("soil organic carbon, 0-30 cm", "g C/m²", "g m-2", 0, 200_000),
    "ph": Quantity("pH in water", "", "1", 1.8, 11),
    "ra_fraction": Quantity("roots' share of the flux", "", "1", 0, 1),
    "mbc_init": Quantity("microbial biomass at deployment", "g C/m²", "g m-2", 0, 5_000),
}

_PROBES = ("t_soil", "theta_soil")
_ERA5 = ("t_soil_era5", "theta_soil_era5", "ssrd")

# A step has drivers when one of its mode's sets is complete. Each set starts with temperature and moisture.
DRIVER_SETS: dict[InputMode, tuple[tuple[str, ...], ...]] = {
    "sensor": (_PROBES,),
    "era5": (_ERA5,),
    "era5-extended": ((*_ERA5, "t_air"),),
    "hybrid": (_PROBES, (*_ERA5, "t_air")),
}


def drivers_of(mode: InputMode) -> list[str]:
    return [name for names in DRIVER_SETS[mode] for name in names]


def least_real(*origins: Origin) -> Origin:
    """What a result is called that rests on all of these."""
    return max(origins, key=get_args(Origin).index)


def measured_channels(names: Iterable[str]) -> list[str]:
    """Those of the names that a file can give, in their usual order."""
    given = set(names)
    return [name for name in CHANNELS if name in given] + sorted(name for name in given if name.startswith(INPUT))


def own_channel(kind: str, name: str) -> str:
    """The channel of a home's INPUT or EVENT of that name."""
    return kind + re.sub(r"\W+", "_", name.casefold()).strip("_")


def own_inputs(channels: Iterable[str]) -> list[str]:
    return sorted(name for name in channels if name.startswith((INPUT, EVENT)))
