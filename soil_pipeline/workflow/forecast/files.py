"""A home's forecast files, and their values at its sites."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import xarray as xr

from soil_pipeline.errors import SoilError
from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.reading import read_forecast
from soil_pipeline.home import Home
from soil_pipeline.storage import Source, file_digest, fingerprint, published, stamp
from soil_pipeline.workflow.record.site_table import load_sites, site_files
from soil_pipeline.workflow.record.trace_store import present_record, present_traces
from soil_pipeline.workflow.stored import FORECASTS, get_or_build

log = logging.getLogger(__name__)

STAND_IN = "stand-in.zarr"
_NETCDF = (".nc", ".nc4", ".netcdf")
_AT_SITES = "at_sites.nc"


def users_forecasts(folder: Path) -> list[Path]:
    """The zarr stores and netCDF files in a folder and below it."""
    found = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and not any((path / marker).exists() for marker in ("zarr.json", ".zgroup")):
            found += users_forecasts(path)
        elif path.name != STAND_IN and (path.is_dir() or path.suffix.lower() in _NETCDF):
            found.append(path)
    return found


def forecast_paths(home: Home) -> list[Path]:
    """The user's forecasts. Only where there is none does the stand-in count."""
    stand_in = home.forecasts / STAND_IN
    return users_forecasts(home.forecasts) or (
        [stand_in] if home.settings.forecast.stand_in and stand_in.exists() else []
    )


def forecast_sources(home: Home) -> list[Source]:
    return [Source(path.relative_to(home.root).as_posix(), stamp(path)) for path in forecast_paths(home)]


def inputs_fingerprint(home: Home) -> str:
    """Of all that downscaling the home's forecasts depends on."""
    tables = [file_digest(path) for path in (*site_files(home), home.deployment_table) if path.exists()]
    settings = home.settings.forecast
    return fingerprint(
        forecast_sources(home), present_traces(home).sources, tables, settings.regrid, settings.correct_bias
    )


def renew_stand_in(home: Home) -> None:
    """Makes the stand-in, if the settings ask for one and the present traces have none yet."""
    from soil_pipeline.forecast.stand_in import write_stand_in

    if not home.settings.forecast.stand_in or users_forecasts(home.forecasts):
        return
    path, made_from = home.forecasts / STAND_IN, fingerprint(present_traces(home).fingerprint, FORECASTS.version)
    with suppress(OSError, ValueError), xr.open_dataset(path, engine="zarr", consolidated=False) as old:
        if old.attrs.get("made_from") == made_from:
            return
    shutil.rmtree(path, ignore_errors=True)
    with published(path) as draft:
        write_stand_in(History(present_record(home)), draft, {"made_from": made_from})


def regridded_folder(home: Home, path: Path) -> Path:
    places = load_sites(home)[["site", "lat", "lon"]].to_numpy().tolist()
    return FORECASTS.folder(home, stamp(path), places, home.settings.forecast.regrid)


def regridded(home: Home, path: Path) -> xr.Dataset:
    """One of the home's forecasts at its sites. The file itself is read only once."""

    def write(draft: Path) -> None:
        read_forecast(path, load_sites(home), home.settings.forecast.regrid).to_netcdf(draft / _AT_SITES)

    folder = get_or_build(regridded_folder(home, path), write)
    return xr.load_dataset(folder / _AT_SITES, decode_times=xr.coders.CFDatetimeCoder(time_unit="s"))


def describe(home: Home, path: Path) -> dict[str, object]:
    forecast = regridded(home, path)
    starts = pd.DatetimeIndex(forecast["start"].values)
    return {
        "file": path.relative_to(home.forecasts).as_posix(),
        "source": forecast.attrs["source"],
        "variables": " ".join(array.attrs["variable"] for array in forecast.values()),
        "first start": starts[0],
        "last start": starts[-1],
        "days": int(forecast["lead"][-1]) // 24,
    } | {f"{dim}s": forecast.sizes[dim] for dim in ("start", "member", "site")}


def source_of(home: Home) -> str:
    """`stand-in` if any of the home's forecasts is one, else `forecast`."""
    sources = {regridded(home, path).attrs["source"] for path in forecast_paths(home)}
    return "stand-in" if "stand-in" in sources else "forecast"


def home_forecasts(home: Home) -> list[xr.Dataset]:
    """Every forecast of the home at its sites. A start that several files have is taken from the last by name."""
    return _each_start_once([regridded(home, path) for path in reversed(forecast_paths(home))])


def archive_for(home: Home, forecast: xr.Dataset, others: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """What tells a forecast's bias: itself, and the others that have its grid and variables."""

    def kind(each: xr.Dataset) -> tuple:
        return each.attrs, {array.attrs["variable"] for array in each.values()}

    alike = [other for other in others if kind(other) == kind(forecast)]
    return _each_start_once([forecast, *alike]) if home.settings.forecast.correct_bias else []


def read_with_archive(home: Home, path: Path) -> tuple[xr.Dataset, list[xr.Dataset]]:
    """A forecast from anywhere, with its archive from the home's."""
    forecast, others = read_forecast(path, load_sites(home), home.settings.forecast.regrid), []
    for other in reversed(forecast_paths(home) if home.settings.forecast.correct_bias else []):
        try:
            others += [] if other.resolve() == path.resolve() else [regridded(home, other)]
        except SoilError as error:
            log.warning("Left out of the bias correction: %s", error)
    if forecast.attrs["source"] == "stand-in":
        log.warning("%s is a stand-in, made from the sites' own weather. It shows no real model's skill.", path)
    if "precip" not in forecast and "theta_soil" not in forecast:
        log.warning("%s has no rain ('tp06' or 'tp6'), so moisture only returns to its usual level.", path)
    return forecast, archive_for(home, forecast, others)


def _each_start_once(forecasts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    seen: set = set()
    kept = []
    for forecast in forecasts:
        new = [start not in seen for start in forecast["start"].values]
        seen.update(forecast["start"].values)
        kept += [forecast.isel(start=new)] if any(new) else []
    return kept
