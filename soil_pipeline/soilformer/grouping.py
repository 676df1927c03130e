"""Tells which rows of a table come from the same site."""

import numpy as np
import pandas as pd

from soil_pipeline.soilformer import cells, names


def site_codes(table: pd.DataFrame, group: str | None) -> np.ndarray:
    """A number for each row's site: by the `group` column if the table has it, else by coordinates.

    A row that lacks these joins the one site that shares a coordinate with it, or else is a site of its own.
    """
    axes = [pd.to_numeric(table[name], errors="coerce") for name in names.coordinate_columns(table.columns)]
    keys = [cells.labels(table[group])] if group in table else axes
    sites = _codes(keys) if keys else np.full(len(table), -1)
    if axes and (sites < 0).any():
        for places in map(_codes, (axes, axes[:1], axes[1:])):
            pairs = pd.DataFrame({"place": places, "site": sites})[(sites >= 0) & (places >= 0)].drop_duplicates()
            only_site = pairs.drop_duplicates("place", keep=False).set_index("place")["site"]
            sites = np.where(sites < 0, only_site.reindex(places, fill_value=-1), sites)
        sites = _or_new(sites, _codes(axes))
    return np.unique(_or_new(sites, np.arange(len(table))), return_inverse=True)[1]


def _codes(keys: list[pd.Series]) -> np.ndarray:
    """Equal for equal keys, and -1 where one is blank."""
    return keys[0].groupby(keys).ngroup().fillna(-1).to_numpy(int)


def _or_new(sites: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where((sites < 0) & (others >= 0), others + sites.max(initial=0) + 1, sites)
