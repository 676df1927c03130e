"""Converts a column to its channel's unit."""

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.labels import present, where
from soil_pipeline.sources.loggers.names import depth_in, quantity_of
from soil_pipeline.sources.loggers.probes import Probe, mapping
from soil_pipeline.sources.loggers.request import quoted
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.timing import interval_seconds
from soil_pipeline.sources.loggers.units import (
    PERCENT,
    Unit,
    fits,
    is_percent,
    likelier_units,
    masses_of,
    unit_of,
    usual_units,
)
from soil_pipeline.tables.strays import collecting_strays

_SAMPLE_ROWS = 20_000
_NO_DATA = (-99999, -7999, -6999, -999.9, -999, -99.99, -99.9, -99, 999.9, 6999, 7999, 9999, 9999.9, 99999)


class UnusableColumn(SoilError):
    """Its unit is in doubt. Unless it is the flux, the file's other channels are read without it."""


def raw_values(table: Table, probe: Probe, rows: pd.Index) -> pd.Series:
    """A column's numbers. A logger's code for no data is infinite, so that it is masked and counted."""
    with collecting_strays() as strays:
        values = table.numbers(probe.column, rows)
    for stray in strays:
        table.account.mask(f"{probe.channel} not a number", stray.cells)
        table.account.doubt(str(stray))
    if table.format.chamber and probe.channel != "flux" and not values.any():
        table.account.mask(f"{probe.channel} always 0", values.count())  # As an input with no probe reads.
        return values * np.nan
    if table.format.no_data or np.fmax.reduce(np.abs(values.to_numpy()), initial=0) >= 99:
        return values.mask(values.isin([*_NO_DATA, *table.format.no_data]), np.inf)
    return values


def converted(table: Table, probe: Probe, raw: pd.Series, rows: pd.DataFrame) -> np.ndarray:
    """The probe's values in its channel's unit. `rows` has their sites, ports and times."""
    values, quantity = probe.calibration.applied_to(raw), quantity_of(probe.channel)
    if not probe.unit and quantity == "flux" and (units := _units_of_rows(table, rows.index)) is not None:
        result = np.full(len(rows), np.nan, np.float32)
        for name in units[raw.notna()].unique():
            part = where(units, name.__eq__)
            result[part] = converted(table, probe.in_unit(name or "?"), raw[part], rows[part])
        return result
    unit = unit_of(quantity, probe.unit) if probe.unit else Unit()
    if unit is None:
        raise _unknown_unit(table, probe)
    if unit.times:
        values, unit = values * _factor(table, probe, unit, rows), unit._replace(times=None)
    if not probe.trusted:
        every = 1 + len(values) // _SAMPLE_ROWS
        sample = rows.iloc[::every].assign(value=values.iloc[::every])
        sample = sample[np.isfinite(sample["value"].to_numpy())]
        # Only our own name for moisture promises a fraction.
        may_be_percent = quantity == "theta_soil" != probe.column.name.lower() and not probe.unit
        if may_be_percent and is_percent(sample["value"].to_numpy()):
            unit = PERCENT
        _refuse_contradiction(table, probe, unit, sample)
    if not probe.unit and probe.column.name != quantity:
        assumed = "%" if unit == PERCENT else CHANNELS[quantity].unit
        table.account.note(f"'{probe.column.name}' states no unit, and is taken to be in {assumed}.")
    with np.errstate(over="ignore"):
        return unit.applied_to(values.to_numpy()).astype(np.float32)


def _units_of_rows(table: Table, rows: pd.Index) -> pd.Series | None:
    """A column of units, unless it numbers the units of an experiment."""
    for column in table.roles.get("unit", []):
        if any(unit_of("flux", name) or masses_of(name) or "/" in name or "-2" in name for name in set(column.cells)):
            units = table.labels(column, rows)
            table.account.note(f"The flux's unit is from '{column.name}': {listed(present(units))}.")
            return units
    return None


def _unknown_unit(table: Table, probe: Probe) -> SoilError:
    """Offers a unit only where it is the file's own, spelled out. Any other would make wrong values look right."""
    quantity = quantity_of(probe.channel)
    if quantity == "flux" and (masses := masses_of(probe.unit)):
        return _ask_for_unit(table, probe, f"'{probe.unit}' does not say whether the mass is of CO2 or of C.", masses)
    return UnusableColumn(
        f"'{probe.unit}' is not a unit of {CHANNELS[quantity].long_name} that is understood. If the column does hold "
        f"that, convert it to {' or '.join(usual_units(quantity)[:2])}, and say so in its heading."
    )


def _factor(table: Table, probe: Probe, unit: Unit, rows: pd.DataFrame) -> np.ndarray:
    if unit.times != "grams of soil":
        seconds = interval_seconds(table, rows, f"'{probe.column.name}' depends on the length of its interval")
        return seconds if unit.times == "seconds" else 1 / seconds
    request, middle_cm = table.request, depth_in(probe.column.written)
    densities = rows["site"].astype("str").map(request.listed("bulk_density")).to_numpy(float)
    densities = np.full(len(rows), request.rule.bulk_density) if request.rule.bulk_density else densities
    lacking = (
        [] if request.rule.layer_cm else [f"layer_cm = {2 * (middle_cm or 15):g}  # The sampled layer's thickness."]
    )
    lacking += ["bulk_density = 1.3  # g/cm³. Or fill in that column of sites.csv."] * bool(np.isnan(densities).any())
    if lacking:
        problem = (
            f"{probe.unit} is a share of the soil's mass. To give g C/m², it needs the depth and the bulk density."
        )
        raise UnusableColumn(f"{problem} {request.remedy(lacking)}")
    table.account.note(f"'{probe.column.name}' is summed over {request.rule.layer_cm:g} cm, by the bulk density.")
    return densities * (request.rule.layer_cm or 0) * 1e4  # g/cm³ × cm × cm²/m²


def _refuse_contradiction(table: Table, probe: Probe, unit: Unit, sample: pd.DataFrame) -> None:
    """A site's ports share the column's unit. So where one of them fits it, the others are faulty, not misread."""
    quantity, values, months = (
        quantity_of(probe.channel),
        sample["value"].to_numpy(),
        sample["time"].dt.month.to_numpy(),
    )
    ports = sample["port"].cat.codes.to_numpy()
    for site, rows in sample.groupby("site").indices.items():
        if not (likelier := likelier_units(quantity, unit, values[rows], months[rows])):
            continue
        series = [rows[ports[rows] == port] for port in np.unique(ports[rows])]
        if quantity != "flux" and any(
            values[at].any() and fits(quantity, unit, values[at], months[at]) for at in series
        ):
            continue
        stated = "%" if unit == PERCENT else probe.unit or CHANNELS[quantity].unit
        problem = (
            f"the values at site '{site}' lie around {np.median(values[rows]):.3g}, which contradicts the unit "
            f"{stated}. They would fit {' or '.join(likelier)}."
        )
        if table.format.chamber and quantity != "flux":
            remedy = table.request.remedy([mapping(probe, unit=likelier[0])], "columns")
            raise UnusableColumn(f"{problem} The probe may be dead. If it is not, state its unit. {remedy}")
        raise _ask_for_unit(table, probe, problem, likelier)


def _ask_for_unit(table: Table, probe: Probe, problem: str, units: list[str]) -> SoilError:
    others = [*map(quoted, units[1:]), 'channel = "" to leave it out']
    line = f"{mapping(probe, unit=units[0])}  # or {', or '.join(others)}"
    problem = f"{table.path}, column '{probe.column.name}': {problem} State the right unit in the header."
    return table.request.ask(problem, [line], "columns")
