"""Opens each kind of file that the Climate Data Store sends as grids of one shape."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.archives import refuse_overpacked
from soil_pipeline.sources.era5_channels import VARIABLES
from soil_pipeline.tables import numbers, read_table, times

AXES = ("stamp", "latitude", "longitude")
_NETCDF, _GRIB, _ZIP = (b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05"), b"GRIB", b"PK\x03\x04"
_MEMBER_ENDINGS = (".nc", ".grib", ".grb", ".csv")
_HEAD_BYTES = 4096
_CSV_HEADER = re.compile(rf"^(?=.*\bvalid[_ ]time\b)(?=.*\b(?:{'|'.join(VARIABLES)})\b)".encode(), re.I | re.M)
_OUR_NAMES = {"lat": "latitude", "lon": "longitude"} | {entry.request_name: name for name, entry in VARIABLES.items()}


def is_era5_file(path: Path) -> bool:
    """Judges by the first bytes, because the Climate Data Store sends zips under the name `.nc`."""
    head = _head(path)
    if not head.startswith(_ZIP):
        return _looks_like_era5(head)
    try:
        with zipfile.ZipFile(path) as archive:
            return any(_looks_like_era5(archive.open(member).read(_HEAD_BYTES)) for member in _members(archive))
    except zipfile.BadZipFile:
        return path.suffix.lower() in (".nc", ".zip")


def _looks_like_era5(head: bytes) -> bool:
    return head.startswith((*_NETCDF, _GRIB)) or bool(_CSV_HEADER.search(head))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith(_MEMBER_ENDINGS) and not Path(member.filename).name.startswith(".")
    ]


@contextmanager
def opened_grids(path: Path) -> Iterator[list[xr.Dataset]]:
    """The file's parts, unread, with our variables along `AXES`. Final data come before preliminary data."""
    try:
        with ExitStack() as stack:
            files = _unpacked(path, stack) if _head(path).startswith(_ZIP) else [path]
            parts = [stack.enter_context(part) for file in files for part in _open(file)]
            if not (grids := [grid for part in parts for grid in _as_grids(part, path)]):
                raise SoilError(f"{path} has none of ERA5's {listed(VARIABLES)}. Download those variables.")
            yield grids
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile) as error:
        raise SoilError(f"{path} cannot be read as ERA5: {error}. If it was cut short, download it again.") from error


def _unpacked(path: Path, stack: ExitStack) -> list[Path]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="era5-")))
    with zipfile.ZipFile(path) as archive:
        members = _members(archive)
        refuse_overpacked(path, members)
        files = [folder / f"{number}{Path(member.filename).suffix}" for number, member in enumerate(members)]
        for member, file in zip(members, files, strict=True):
            with archive.open(member) as packed, file.open("wb") as copy:
                shutil.copyfileobj(packed, copy)
    return files


def _open(path: Path) -> list[xr.Dataset]:
    head = _head(path)
    if head.startswith(_NETCDF):
        dataset = xr.open_dataset(path, engine="netcdf4", cache=False)
        if head.startswith(b"CDF") and path.stat().st_size < _stored_bytes(dataset):
            dataset.close()
            raise EOFError("it is shorter than its header says")  # netCDF-3 would read the rest as zeros.
        return [dataset]
    return _open_grib(path) if head.startswith(_GRIB) else [_open_csv(path)]


def _stored_bytes(dataset: xr.Dataset) -> int:
    return sum(array.size * np.dtype(array.encoding["dtype"]).itemsize for array in dataset.variables.values())


def _open_grib(path: Path) -> list[xr.Dataset]:
    try:
        import cfgrib
    except ImportError as error:
        raise SoilError(f"{path} is GRIB. Install our extra 'grib', or download it as netCDF.") from error
    with xr.set_options(use_new_combine_kwarg_defaults=True):
        return cfgrib.open_datasets(str(path), {"indexpath": "", "time_dims": ["valid_time"]})


def _open_csv(path: Path) -> xr.Dataset:
    table = read_table(path, ["valid_time", "latitude", "longitude"])
    columns = {name: numbers(table[name], path) for name in (*AXES[1:], *VARIABLES) if name in table}
    stamps = times(table["valid_time"], pd.Series("UTC", table.index), path)
    rows = pd.DataFrame({"valid_time": stamps, **columns})
    return rows.groupby(["valid_time", *AXES[1:]]).first().to_xarray()


def _as_grids(part: xr.Dataset, path: Path) -> list[xr.Dataset]:
    part = part.rename({name: ours for name, ours in _OUR_NAMES.items() if name in part.variables})
    if not (names := [name for name in VARIABLES if name in part]):
        return []
    if "date" in part.dims or any(part[name].attrs.get("GRIB_stepType", "").startswith("avg") for name in names):
        raise SoilError(f"{path} holds monthly means, which cannot drive an hourly model. Download hourly data.")
    clock = "valid_time" if "valid_time" in part.variables else "time"
    if lacking := [name for name in (clock, *AXES[1:]) if name not in part.variables]:
        raise SoilError(f"{path} has no coordinate {listed(lacking)}. Give the file as the Climate Data Store sent it.")
    grid = part.set_coords([clock, *AXES[1:]])[names].rename({clock: "stamp"})
    grid = grid.expand_dims([axis for axis in AXES if axis not in grid.dims])
    grid = grid.squeeze([name for name, size in grid.sizes.items() if size == 1 and name not in AXES])
    if extra := set(grid.dims) - {*AXES, "expver"}:
        raise SoilError(f"{path} has the dimension {listed(extra)}. Download the reanalysis, not an ensemble.")
    _require_hours(grid["stamp"].values, path)
    return [grid.sel(expver=version) for version in np.sort(grid["expver"])] if "expver" in grid.dims else [grid]


def _require_hours(stamps: np.ndarray, path: Path) -> None:
    if stamps.dtype.kind != "M" or not len(stamps):
        raise SoilError(f"{path} has no time stamps. Give the file as the Climate Data Store sent it.")
    if len(gaps := np.diff(np.unique(stamps))) and gaps.min() >= np.timedelta64(1, "D"):
        held = "monthly means" if gaps.min() >= np.timedelta64(28, "D") else "daily values"
        raise SoilError(f"{path} holds {held}, which cannot drive an hourly model. Download hourly data.")
