"""Reads an earth2studio forecast at the sites, a few chunks at a time."""

import logging
import re
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from soil_pipeline.channels import CHANNELS
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.forecast.case import LONGEST_LEAD_DAYS
from soil_pipeline.forecast.grids import Method, Stencil, healpix_stencil, latlon_stencil
from soil_pipeline.forecast.variables import VARIABLES, Variable, plain_ssrd, spellings

log = logging.getLogger(__name__)

SLAB_VALUES = 2**23
_RUN = ("start", "member", "lead")
_HEALPIX, _LATLON = ("face", "height", "width"), ("lat", "lon")
_ALIASES = {
    "time": "start",
    "ensemble": "member",
    "lead_time": "lead",
    "step": "lead",
    "latitude": "lat",
    "longitude": "lon",
}
_LAYOUT = "Save it as earth2studio does: (ensemble, time, lead_time), then (face, height, width) or (lat, lon)."


def read_forecast(path: Path, sites: pd.DataFrame, method: Method = "bilinear") -> xr.Dataset:
    """The file's channels as [start, member, lead, site], in our units, at the sites that its grid covers.

    `lead` is in hours, and above zero. The attribute `source` is `stand-in` for one of our own stand-ins.
    """
    try:
        with _open(path) as file:
            return _at_sites(_with_our_names(file), sites, method, path)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise SoilError(f"{path} cannot be read: {error}. Give a whole zarr store or netCDF file.") from error


def _open(path: Path) -> xr.Dataset:
    if not path.exists():
        raise SoilError(f"{path} does not exist. Name a forecast's zarr store or netCDF file.")
    options: dict = {"engine": "zarr", "consolidated": False} if path.is_dir() else {"engine": "netcdf4"}
    return xr.open_dataset(path, decode_times=False, decode_timedelta=False, cache=False, **options)


def _with_our_names(file: xr.Dataset) -> xr.Dataset:
    if "variable" in file.dims:  # A result that was saved from memory is one array.
        array = next(array for array in file.data_vars.values() if "variable" in array.dims)
        fields = {str(name): array.isel(variable=n, drop=True) for n, name in enumerate(array["variable"].values)}
        file = xr.Dataset(fields, attrs=file.attrs)
    for name, field in file.data_vars.items():
        chunks = field.encoding.get("preferred_chunks", {})
        file[name].attrs["chunks"] = {_ALIASES.get(dim, dim): size for dim, size in chunks.items()}
    return file.rename({old: new for old, new in _ALIASES.items() if old in file.variables or old in file.dims})


def _at_sites(file: xr.Dataset, sites: pd.DataFrame, method: Method, path: Path) -> xr.Dataset:
    if not set(spellings("t_air")) & set(file.data_vars):
        raise SoilError(
            f"{path} has no air temperature, 't2m'. It has {listed(file.data_vars) or 'no variable'}. "
            "Save 't2m' and, for rain, 'tp06'."
        )
    starts, hours = _starts(file, path), _lead_hours(file, path)
    grid, stencil = _stencil(file, sites, method, path)
    covered = stencil.weights.sum(axis=1) > 0
    if not covered.any():
        raise SoilError(f"{path} covers none of the sites. Save a wider area, or check lat and lon in sites.csv.")
    if not covered.all():
        log.warning("%s does not cover site %s, which is left out.", path, listed(sites["site"][~covered]))
    stencil = Stencil(stencil.cells[:, covered], stencil.weights[covered].astype(np.float32))
    ahead = np.flatnonzero(hours > 0)
    leads = slice(ahead[0], ahead[-1] + 1)
    forecast = xr.Dataset(
        coords={
            "start": starts,
            "member": np.arange(file.sizes.get("member", 1)),
            "lead": hours[leads],
            "site": sites["site"].to_numpy(object)[covered],
        },
        attrs={"source": "stand-in" if file.attrs.get("source") == "stand-in" else "forecast", "grid": grid[0]},
    )
    for name, variable in _variables(file, int(np.diff(hours[ahead], prepend=0)[-1]), path).items():
        field = file[name].isel(lead=leads) if "lead" in file[name].dims else file[name]
        if not {*grid} <= {*field.dims} <= {*_RUN, *grid} or field.sizes.get("lead", 1) != len(forecast["lead"]):
            raise SoilError(f"{path}: '{name}' has the dimensions {listed(field.dims)}. {_LAYOUT}")
        corners = variable.convert(_gather(field, grid, stencil.cells))
        values = np.broadcast_to(_weighted(corners, stencil.weights, variable), [*map(len, forecast.coords.values())])
        forecast[variable.channel] = ((*_RUN, "site"), values, {"variable": name, "hours": variable.hours})
        _refuse_holes(forecast[variable.channel], variable, path)
    return forecast.isel(lead=forecast["lead"] > 0).sortby(["start", "lead"])


def _variables(file: xr.Dataset, step_hours: int, path: Path) -> dict[str, Variable]:
    """One of the file's variables for each channel that it has."""
    known = {name: variable for name, variable in VARIABLES.items() if name in file}
    if "ssrd" in file:
        known["ssrd"] = plain_ssrd(file["ssrd"].attrs.get("units", ""), step_hours)
    first = {variable.channel: name for name, variable in reversed(known.items())}
    for channel, pattern in (("precip", r"tp(\d|:|$)"), ("ssrd", "ssrd")):
        if channel not in first and (alike := [name for name in file.data_vars if re.match(pattern, str(name))]):
            log.warning(
                "%s: %s is not read, since its period is unknown. Use %s.",
                path,
                listed(alike),
                listed(spellings(channel), 12),
            )
    return {name: variable for name, variable in known.items() if name in first.values()}


def _starts(file: xr.Dataset, path: Path) -> np.ndarray:
    if "start" in file.variables:
        starts = np.atleast_1d(xr.coders.CFDatetimeCoder(time_unit="s").decode(file["start"].variable).values)
        if starts.dtype.kind == "M" and 0 < len(starts) == len(set(starts[~np.isnat(starts)])):
            return starts.astype("datetime64[s]")
    raise SoilError(f"{path}: 'time' must hold the date of each start, once. {_LAYOUT}")


def _lead_hours(file: xr.Dataset, path: Path) -> np.ndarray:
    if "lead" not in file.variables:
        raise SoilError(f"{path} has no 'lead_time'. {_LAYOUT}")
    leads = np.atleast_1d(file["lead"].values)
    unit = None if leads.dtype.kind == "m" else file["lead"].attrs.get("units", "hours").split()[0]
    hours = (pd.to_timedelta(leads, unit=unit) / pd.Timedelta(hours=1)).to_numpy()
    if not 0 < hours.max(initial=0) <= 24 * LONGEST_LEAD_DAYS or (hours % 1).any() or len(set(hours)) < len(hours):
        raise SoilError(
            f"{path}: 'lead_time' runs from {hours.min(initial=0):g} to {hours.max(initial=0):g} hours. It must "
            f"hold distinct whole hours, some above zero and none past {LONGEST_LEAD_DAYS} days. Check its units."
        )
    return hours.astype(int)


def _stencil(file: xr.Dataset, sites: pd.DataFrame, method: Method, path: Path) -> tuple[tuple[str, ...], Stencil]:
    lat, lon = sites["lat"].to_numpy(float), sites["lon"].to_numpy(float)
    faces, height, width = (file.sizes.get(dim, 0) for dim in _HEALPIX)
    if faces == 12 and height == width and height.bit_count() == 1:
        return _HEALPIX, healpix_stencil(height, lat, lon, method)
    if all(dim in file.dims and dim in file.variables for dim in _LATLON):
        return _LATLON, latlon_stencil(file["lat"].values, file["lon"].values, lat, lon, method)
    raise SoilError(f"{path} is on no grid that we know: its dimensions are {dict(file.sizes)}. {_LAYOUT}")


def _gather(field: xr.DataArray, grid: tuple[str, ...], cells: np.ndarray) -> np.ndarray:
    """The field at the cells, as [start, member, lead, site, corner]. Chunks that hold no cell are not read."""
    chunks = dict(field.sizes) | dict.fromkeys(_RUN, 1) | field.attrs["chunks"]
    run = {dim: field.sizes.get(dim, 1) for dim in _RUN}
    flat = cells.reshape(len(grid), -1)
    gathered = np.empty((*run.values(), flat.shape[1]), np.float32)
    _, block = np.unique(flat // np.array([[chunks[dim]] for dim in grid]), axis=1, return_inverse=True)
    for chosen in (np.flatnonzero(block == number) for number in range(block.max() + 1)):
        low, high = flat[:, chosen].min(axis=1), flat[:, chosen].max(axis=1) + 1
        box = dict(zip(grid, map(slice, low, high), strict=True))
        within = np.ravel_multi_index(tuple(flat[:, chosen] - low[:, None]), tuple(high - low))
        for slab in _slabs(run, chunks, prod(high - low)):
            values = field.variable.isel(slab | box, missing_dims="ignore").load().set_dims((*_RUN, *grid)).values
            gathered[tuple(slab.values())][..., chosen] = values.reshape(*values.shape[:3], -1).take(within, axis=-1)
    return gathered.reshape(*run.values(), *cells.shape[1:])


def _slabs(run: dict[str, int], chunks: dict, box_size: int) -> Iterator[dict[str, slice]]:
    """Cuts starts, members and leads into whole chunks of about SLAB_VALUES values."""
    sizes = {dim: min(chunks[dim], run[dim]) for dim in run}
    for dim in reversed(run):
        sizes[dim] = min(run[dim], sizes[dim] * max(1, SLAB_VALUES // (box_size * prod(sizes.values()))))
    for firsts in product(*(range(0, run[dim], sizes[dim]) for dim in run)):
        yield {dim: slice(first, first + sizes[dim]) for dim, first in zip(run, firsts, strict=True)}


def _weighted(corners: np.ndarray, weights: np.ndarray, variable: Variable) -> np.ndarray:
    """Interpolates between the corners that have a possible value. Over the sea, soil has none."""
    quantity = CHANNELS[variable.channel]
    possible = (corners >= quantity.low) & (corners <= quantity.high)
    if variable.channel == "theta_soil":
        possible &= corners.max(axis=2, keepdims=True) > 0  # ECMWF's models write 0 for the sea.
    if possible.all():
        return np.einsum("...sc,sc->...s", corners, weights)
    with np.errstate(invalid="ignore"):
        return (np.where(possible, corners, 0) * weights).sum(-1) / (possible * weights).sum(-1)


def _refuse_holes(values: xr.DataArray, variable: Variable, path: Path) -> None:
    """Soil may be blank at a site throughout, and is then derived. Any other blank is a fault of the file."""
    blank = values.isnull()
    if variable.channel in ("t_soil", "theta_soil"):
        blank &= ~blank.all(_RUN)
    if blank.any():
        at = values[np.unravel_index(blank.values.argmax(), blank.shape)]
        raise SoilError(
            f"{path}: '{values.attrs['variable']}' is blank or impossible at site '{at['site'].item()}', start "
            f"{at['start'].values}, member {at['member'].item()}, lead {at['lead'].item()} h. Check that the "
            f"forecast was written to its end, and that its unit is {variable.unit}."
        )
