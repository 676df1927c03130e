"""Translates between the twin's site properties and a soil table's columns, units and depth."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.config.soilformer import Role, SoilFormerSettings, Unit
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer.encoding import Encoding, raw_values, spans
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.names import match_columns
from soil_pipeline.soilformer.samples import Samples

log = logging.getLogger(__name__)

TWIN_DEPTH_CM = 30.0
CARBON_HALVING_CM = 30.0  # Assumed when the stock of a shallower or deeper sample is carried to the twin's depth.
MARGIN_DEGREES = 2.0
DIRECT: tuple[Role, ...] = ("clay_pct", "sand_pct", "bulk_density", "ph")
# To %, g/cm³ and cm.
FACTORS: dict[Unit, float] = {"%": 1, "g/kg": 0.1, "fraction": 100, "g/cm3": 1, "kg/m3": 1e-3, "cm": 1, "m": 100}

_SHARED: dict[Role, str] = {"lat": "lat", "lon": "lon", "clay_pct": "clay", "sand_pct": "sand", "ph": "pH_H2O"}
LUCAS: dict[Role, str] = _SHARED | {"organic_carbon": "OC", "bulk_density": "BD 0-20", "coarse": "coarse"}
SIMULATED: dict[Role, str] = _SHARED | {
    role: role for role in ("organic_carbon", "bulk_density", "land_cover", "top", "bottom")
}


@dataclass(frozen=True)
class Link:
    """One of the model's features, in a role that the twin knows."""

    name: str
    slot: int
    factor: float


def links(encoding: Encoding, settings: SoilFormerSettings) -> dict[str, Link]:
    slots = {feature.name: span.start for feature, span in spans(encoding.features) if feature.kind != "vector"}
    columns, units = settings.columns, settings.units
    if not columns and settings.source == "simulated":
        columns = SIMULATED
    elif not columns and len(match_columns(["OC", "pH_H2O", "CaCO3"], slots)) == 3:
        columns, units = LUCAS, {"organic_carbon": "g/kg", **units}
    found = match_columns(columns.values(), slots)
    if unknown := [name for name in settings.columns.values() if name not in found]:
        raise SoilError(
            f"soil.toml: soilformer.columns names {listed(unknown)}, which is no feature of the table. "
            f"Choose from {listed(slots, 30)}."
        )
    if not columns:
        log.warning("SoilFormer estimates no site's properties. Say which column is which in soilformer.columns.")
    return {
        role: Link(found[name], slots[found[name]], FACTORS[units.get(role, "%")])
        for role, name in columns.items()
        if name in found
    }


def estimate(model: SoilFormer, sites: pd.DataFrame, settings: SoilFormerSettings) -> pd.DataFrame:
    """`<name>`, `<name>_lo` and `<name>_hi` for each property that the table has, where `sites` lacks it.

    A site outside the table's area gets no estimate, because the intervals would not hold there.
    """
    linked = links(model.encoding, settings)
    depth_cm = TWIN_DEPTH_CM if "bottom" in linked else settings.depth_cm
    stock_per_unit = 100 * depth_cm * _carbon_above(TWIN_DEPTH_CM) / _carbon_above(depth_cm)  # For 1% at 1 g/cm³.
    known = sites.assign(
        top=0.0, bottom=TWIN_DEPTH_CM, organic_carbon=sites["soc_initial"] / sites["bulk_density"] / stock_per_unit
    )
    inputs = {
        link.name: known[role] if role == "land_cover" else known[role] / link.factor
        for role, link in linked.items()
        if role in known
    }
    raw = raw_values(pd.DataFrame(inputs, sites.index), model.encoding.features, Path("sites.csv"))
    table = Samples(raw, np.arange(len(sites)), photos=np.empty((len(sites), 0)))
    filled, means = (model.complete(table, np.isnan(raw), mean) for mean in (False, True))
    # Each is [low, value or high, site].
    ranges = {role: link.factor * np.array([part[:, link.slot] for part in filled]) for role, link in linked.items()}
    if "bulk_density" not in ranges:
        ranges["bulk_density"] = np.tile(sites["bulk_density"], (3, 1))
    if "organic_carbon" in ranges:
        fine_earth = 1 - ranges["coarse"][::-1] / 100 if "coarse" in ranges else np.ones((3, 1))
        low, _, high = stock_per_unit * _product(ranges["organic_carbon"], ranges["bulk_density"], fine_earth)
        # Stocks are added up, and carbon is skewed: from medians they would come out low.
        mean = {role: link.factor * means.value[:, link.slot] for role, link in linked.items()}
        density = mean.get("bulk_density", sites["bulk_density"].to_numpy())
        stock = stock_per_unit * mean["organic_carbon"] * density * (1 - mean.get("coarse", 0) / 100)
        ranges["soc_initial"] = np.array([np.minimum(low, stock), stock, np.maximum(high, stock)])

    estimates, inside = {}, _inside(model.encoding, sites, linked)
    for name in [name for name in (*DIRECT, "soc_initial") if name in ranges]:
        low, value, high = ranges[name].clip(PROPERTIES[name].low, PROPERTIES[name].high)
        for column, values in {name: value, f"{name}_lo": low, f"{name}_hi": high}.items():
            estimates[column] = pd.Series(values, sites.index).where(sites[name].isna() & inside)
    return pd.DataFrame(estimates, sites.index).dropna(axis=1, how="all")


def _carbon_above(depth_cm: float) -> float:
    return 1 - 0.5 ** (depth_cm / CARBON_HALVING_CM)


def _product(*factors: np.ndarray) -> np.ndarray:
    """The low, middle and high of a product, with its factors' relative errors taken as independent."""
    logs = np.log(np.maximum(np.broadcast_arrays(*factors), 1e-6))
    below, _, above = np.sqrt(((logs - logs[:, [1]]) ** 2).sum(axis=0))
    return np.exp(logs[:, 1].sum(axis=0) + np.array([-below, 0 * below, above]))


def _inside(encoding: Encoding, sites: pd.DataFrame, linked: dict[str, Link]) -> pd.Series:
    inside = pd.Series(True, sites.index)
    for axis in {"lat", "lon"} & linked.keys():
        least, most = encoding.extent[:, linked[axis].slot]
        inside &= sites[axis].between(least - MARGIN_DEGREES, most + MARGIN_DEGREES)
    if not inside.all():
        log.warning("Site %s lies outside the soil table's area, and gets no estimate.", listed(sites["site"][~inside]))
    return inside
