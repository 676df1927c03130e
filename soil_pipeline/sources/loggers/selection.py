"""Chooses the rows of a long table: those that soil.toml wants, of CO₂, at the wanted depth."""

import re

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.labels import plain_label, present, where
from soil_pipeline.sources.loggers.names import CENTIMETRES, OTHER_GAS, SOIL_CHANNELS, depth_in, lower, words
from soil_pipeline.sources.loggers.probes import Choice
from soil_pipeline.sources.loggers.request import folded
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.values import tell_of_depth
from soil_pipeline.tables.numerals import as_text


def wanted_rows(table: Table, rows: pd.DataFrame, has_flux: bool) -> pd.DataFrame:
    for name, value in table.format.rows.items():
        rows = table.kept(rows, _equal_to(value, table.labels(table.named(name), rows.index)), "not a reading")
    for name, wanted in table.request.rule.rows.items():
        if (column := table.named(name)) and len(rows):
            cells = table.labels(column, rows.index)
            if not len(rows := table.kept(rows, _equal_to(wanted, cells), "not wanted")):
                raise SoilError(
                    f"{table.path} has no row whose '{name}' is '{wanted}'. It has {listed(present(cells))}. "
                    "Correct `rows` in soil.toml."
                )
    for column in table.roles.get("gas", []) if has_flux else []:
        rows = table.kept(rows, _of_co2(table.labels(column, rows.index)), "another gas")
        if not len(rows):
            raise SoilError(f"{table.path} has no row of CO₂ in its column '{column.name}'. CO₂ is the only gas read.")
    return rows


def _equal_to(value: str | float, cells: pd.Series) -> np.ndarray:
    wanted = plain_label(folded(str(value).strip()))
    return where(cells, lambda cell: plain_label(folded(cell)) == wanted)


def _of_co2(gases: pd.Series) -> np.ndarray:
    ours = where(gases, lambda gas: re.search("co2|carbon.?dioxide", lower(gas)) and not OTHER_GAS.search(lower(gas)))
    return ours if ours.any() else ~where(gases, lambda gas: OTHER_GAS.search(lower(gas)))


def at_wanted_depth(table: Table, rows: pd.DataFrame, choice: Choice) -> pd.DataFrame:
    """With a column of depths, keeps each site's rows at the depth nearest the wanted one that has the channel.

    The two channels may have different depths. So `rows` gains a column for each, which flags the rows that give it.
    """
    column = table.column("depth")
    layered = {name: choice[name][0][0] for name in SOIL_CHANNELS if name in choice}
    layered = {name: probe for name, probe in layered.items() if probe.name.depth_cm is None}
    if not column or not layered or not len(rows):
        return rows
    depths = _depths_cm(table, rows.index)
    wanted_cm, wanted = table.request.settings.depth_cm, np.zeros(len(rows), bool)
    for name, probe in layered.items():
        known = depths.where(as_text(table.cells(probe.column, rows.index)).notna())
        nearest = known.groupby(rows["site"]).transform(lambda own: _nearest(own, wanted_cm))
        rows = rows.assign(**{name: (depths == nearest) | nearest.isna()})
        wanted |= (depths == nearest).to_numpy()
        for depth in nearest.dropna().unique():
            tell_of_depth(table, name, depth)
    for name in choice.keys() - layered.keys():  # They have no depth, but may stand in any row.
        given = as_text(table.cells(choice[name][0][0].column, rows.index)).notna()
        same_time = [rows["site"], rows["port"], rows["time"]]
        wanted |= (given & ~(given & wanted).groupby(same_time).transform("any")).to_numpy()
    return table.kept(rows, wanted | depths.isna().to_numpy(), "another depth")


def _nearest(depths: pd.Series, wanted_cm: float) -> float:
    return min(depths.dropna().unique(), key=lambda depth: (abs(depth - wanted_cm), depth), default=np.nan)


def _depths_cm(table: Table, rows: pd.Index) -> pd.Series:
    """From cells like 5, -0.05, `5 cm` and `0-10`. With no unit, depths that are all under 2.5 may be metres."""
    column = table.roles["depth"][0]
    cells = table.labels(column, rows)
    heading = words(lower(f"{column.name} {column.unit}").replace("depth", " "))
    unit = next((word for word in reversed(heading) if word in CENTIMETRES), None)

    def parsed(unit: str) -> np.ndarray:
        found = [
            depth_in(name) if depth_in(name) is not None else depth_in(name + unit) for name in cells.cat.categories
        ]
        return np.array(found, float)

    if not unit:
        bare = pd.Series(parsed("cm"))[np.isnan(parsed(""))].dropna()
        unit = "m" if len(bare) and bare.max() < 2.5 and (bare % 1 > 0).any() else "cm"
        if len(bare):
            table.account.note(f"'{column.name}' states no unit, and is taken to be in {unit}.")
    return pd.Series(parsed(unit)[cells.cat.codes.to_numpy()].round(3), rows)
