"""A home's forecast files, and their values at its sites."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import xarray as xr

from soil_pipeline.errors import SoilError
from soil_pipeline.forecast.case import Case, each_start_once, grid_cases
from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.reading import read_forecast
from soil_pipeline.forecast.table import TABLE_ENDINGS, read_forecast_table
from soil_pipeline.home import Home
from soil_pipeline.storage import Source, file_digest, fingerprint, published, stamp
from soil_pipeline.workflow.record.inbox import request_for
from soil_pipeline.workflow.record.site_table import load_sites, site_files
from soil_pipeline.workflow.record.trace_store import present_record, present_traces
from soil_pipeline.workflow.stored import FORECASTS, get_or_build

log = logging.getLogger(__name__)

STAND_IN = "stand-in.zarr"
_IN_THE_FOLDER = {".nc", ".nc4", ".netcdf", *TABLE_ENDINGS} - {".txt"}  # That may be a note.
_AT_SITES = "at_sites.nc"


def users_forecasts(folder: Path) -> list[Path]:
    """The zarr stores, netCDF files and tables in a folder and below it."""
    found = []
    for path in sorted(folder.glob("[!.~]*")):
        if path.is_dir() and not any((path / marker).exists() for marker in ("zarr.json", ".zgroup")):
            found += users_forecasts(path)
        elif path.name != STAND_IN and (path.is_dir() or path.suffix.lower() in _IN_THE_FOLDER):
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
    settings = home.settings.forecast.regrid, home.settings.forecast.correct_bias, home.settings.inbox
    return fingerprint(forecast_sources(home), present_traces(home).sources, tables, settings)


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


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_ENDINGS


def regridded_folder(home: Home, path: Path) -> Path:
    places = load_sites(home)[["site", "lat", "lon"]].to_numpy().tolist()
    return FORECASTS.folder(home, stamp(path), places, home.settings.forecast.regrid)


def read_cases(home: Home, path: Path) -> list[Case]:
    """A forecast from anywhere, at the home's sites. A table in a folder named after a site is that site's."""
    sites = load_sites(home)
    if not is_table(path):
        return grid_cases(read_forecast(path, sites, home.settings.forecast.regrid))
    folder = path.absolute().parent
    in_site_folder = folder.parent == home.forecasts.absolute() and folder.name in sites["site"].array
    return read_forecast_table(request_for(home, path, sites, folder.name if in_site_folder else None), sites)


def stored_cases(home: Home, path: Path) -> list[Case]:
    """The same for one of the home's forecasts. A grid is read only once."""

    def write(draft: Path) -> None:
        read_forecast(path, load_sites(home), home.settings.forecast.regrid).to_netcdf(draft / _AT_SITES)

    if is_table(path):
        return read_cases(home, path)
    folder = get_or_build(regridded_folder(home, path), write)
    return grid_cases(xr.load_dataset(folder / _AT_SITES, decode_times=xr.coders.CFDatetimeCoder(time_unit="s")))


def describe(home: Home, path: Path) -> dict[str, object]:
    cases = stored_cases(home, path)
    starts = pd.DatetimeIndex([case.start for case in cases]).unique()
    return {
        "file": path.relative_to(home.forecasts).as_posix(),
        "source": cases[0].source,
        "channels": " ".join(dict.fromkeys(name for case in cases for name in case.channels)),
        "first start": starts.min(),
        "last start": starts.max(),
        "days": max(case.hours for case in cases) // 24,
        "starts": len(starts),
        "members": max(case.members for case in cases),
        "sites": len({case.site for case in cases}),
    }


def source_of(home: Home) -> str:
    """`stand-in` if any of the home's forecasts is one, else `forecast`."""
    sources = {stored_cases(home, path)[0].source for path in forecast_paths(home) if not is_table(path)}
    return "stand-in" if "stand-in" in sources else "forecast"


def home_cases(home: Home) -> list[Case]:
    """Every forecast of the home. A site's start that several files have is taken from the last by name."""
    return each_start_once(case for path in forecast_paths(home) for case in stored_cases(home, path))


def archive_of(home: Home, cases: list[Case]) -> list[Case]:
    """Those that tell a forecast's bias."""
    return cases if home.settings.forecast.correct_bias else []


def read_with_archive(home: Home, path: Path) -> tuple[list[Case], list[Case]]:
    """A forecast from anywhere. Its archive is itself, and the home's forecasts of the same make."""
    cases, others = read_cases(home, path), []
    for other in forecast_paths(home) if home.settings.forecast.correct_bias else []:
        if is_table(other) == is_table(path) and other.resolve() != path.resolve():
            try:
                others += stored_cases(home, other)
            except SoilError as error:
                log.warning("Left out of the bias correction: %s", error)
    if cases[0].source == "stand-in":
        log.warning("%s is a stand-in, made from the sites' own weather. It shows no real model's skill.", path)
    if any(case.channels.keys().isdisjoint({"precip", "theta_soil"}) for case in cases):
        spelling = "'precip'" if is_table(path) else "'tp06' or 'tp6'"
        log.warning("%s has no rain (%s), so moisture only drifts towards its usual level.", path, spelling)
    makers = {case.maker for case in cases}
    return cases, archive_of(home, each_start_once(case for case in (*others, *cases) if case.maker in makers))
