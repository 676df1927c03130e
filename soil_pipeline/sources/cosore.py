"""Reads COSORE (Bond-Lamberty et al. 2020, doi:10.1111/gcb.15353) as its repository stores it."""

import bz2
import csv
import gzip
import io
import logging
import lzma
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sites import check_sites, is_zone, kilometres_between
from soil_pipeline.sources.cosore_faults import CORRECTIONS, DOUBTS, LEFT_OUT
from soil_pipeline.tables.clocks import zone_named

log = logging.getLogger(__name__)

GROUP_KM = 25
SENSOR_DEPTH_CM = 5
MOST_FILE_BYTES = 2**29
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ROOT_FREE_SUFFIX = "_rh"
# Narrower than our channels' ranges: beyond them, a reading in COSORE is a leak or a dead sensor.
_RANGES = {"flux": (-2, 50), "t_soil": (CHANNELS["t_soil"].low, CHANNELS["t_soil"].high), "theta_soil": (1e-6, 1)}
_SENSORS = {"t_soil": r"CSR_T([\d.]+)", "theta_soil": r"CSR_SM([\d.]+)"}
Folder: TypeAlias = Path | zipfile.Path


class Cosore(NamedTuple):
    datasets: pd.DataFrame  # Each data set's fate and credit.
    sites: pd.DataFrame
    readings: pd.DataFrame  # One row for each closure of a chamber.


class _LeftOut(Exception):
    pass


def read_cosore(path: Path, only: Collection[str] = ()) -> Cosore:
    """Reads a zip or folder that holds the data sets at any depth."""
    datasets, sites = [], []
    readings: dict[str, pd.DataFrame] = {}
    with _dataset_folders(path) as folders:
        if unknown := sorted(set(only) - set(folders)):
            raise SoilError(f"{path} has no data set {listed(unknown)}. Correct cosore.datasets in soil.toml.")
        for name in sorted(only or folders):
            about, found = _read_dataset(name, folders[name])
            datasets.append(about)
            sites += [about | {"site": site, "ra_fraction": np.nan if site == name else 0.0} for site in found]
            readings |= found
    if not readings:
        reasons = listed(f"{about['dataset']}: {about['note']}" for about in datasets)
        raise SoilError(f"{path} has no usable data set ({reasons}). Check [cosore] in soil.toml.")
    table = pd.DataFrame(sites)
    table["group"] = _groups(table)
    rows = pd.concat(readings, names=["site"]).reset_index(level="site").astype({"site": "category"})
    return Cosore(pd.DataFrame(datasets), check_sites(table, path), rows.reset_index(drop=True))


def _groups(sites: pd.DataFrame) -> pd.Series:
    """Sites that a chain of short steps links share a group, which is named after the first of them."""
    from scipy.sparse.csgraph import connected_components

    _, linked = connected_components(kilometres_between(sites, sites) <= GROUP_KM)
    first = sites["site_name"].groupby(linked).transform("first")
    return first.str.lower().str.replace(r"[^a-z0-9]+", "_", regex=True).str[:32].str.strip("_")


@contextmanager
def _dataset_folders(path: Path) -> Iterator[dict[str, Folder]]:
    if path.is_dir():
        yield _find_datasets(path, [file.relative_to(path).as_posix() for file in path.rglob("DESCRIPTION.txt")], path)
        return
    if not zipfile.is_zipfile(path):
        raise SoilError(f"{path} is not a whole zip. Download it again, or unpack it and name the folder.")
    with zipfile.ZipFile(path) as archive:
        yield _find_datasets(zipfile.Path(archive), archive.namelist(), path)


def _find_datasets(root: Folder, files: list[str], path: Path) -> dict[str, Folder]:
    folders = [PurePosixPath(file).parent for file in files if PurePosixPath(file).name == "DESCRIPTION.txt"]
    folders = [folder for folder in folders if folder.match("extdata/datasets/*")] or folders  # Not its test data.
    if not folders:
        raise SoilError(f"{path} has no COSORE data set (a folder with DESCRIPTION.txt). Correct cosore.source.")
    return {
        folder.name or path.name: root / str(folder)
        for folder in folders
        if not re.fullmatch("TEMPLATE|TEST_.*", folder.name)
    }


def _read_dataset(name: str, folder: Folder) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    about: dict[str, Any] = {"dataset": name, "status": "left out"}
    try:
        fields = {key: text.strip() for key, text in re.findall(r"^CSR_(\w+):(.*)", _text(folder, "DESCRIPTION"), re.M)}
        about |= _describe(name, fields, _metadata(folder, "CONTRIBUTORS"))
        if "EMBARGO" in fields:
            raise _LeftOut("under embargo")
        if name in LEFT_OUT:
            raise _LeftOut(LEFT_OUT[name])
        rows = _read_rows(folder, fields["TIMESTAMP_TZ"] if is_zone(fields.get("TIMESTAMP_TZ", "")) else "UTC")
        for correction in CORRECTIONS.get(name, []):
            rows = correction.apply(rows)
        found = _split_ports(name, rows, _metadata(folder, "PORTS"))
    except _LeftOut as reason:
        return about | {"note": str(reason)}, {}
    except Exception as error:  # rdata raises many kinds, and one damaged data set must not cost the others.
        log.warning("COSORE's %s is left out, because it cannot be read: %r.", name, error)
        return about | {"note": f"cannot be read: {error!r}"}, {}
    note = "; ".join(correction.description for correction in CORRECTIONS.get(name, []))
    return about | {"status": "corrected" if note else "used", "note": note, "doubt": DOUBTS.get(name)}, found


def _bytes(file: Folder) -> bytes:
    """The file's content. R's compression is undone here, because rdata would undo it without bound."""
    with file.open("rb") as stream:
        content = stream.read(MOST_FILE_BYTES + 1)
    for magic, unpack in _COMPRESSIONS.items():
        if content.startswith(magic) and len(content) <= MOST_FILE_BYTES:
            content = unpack(io.BytesIO(content)).read(MOST_FILE_BYTES + 1)
            break
    if content.startswith(tuple(_COMPRESSIONS)) and len(content) <= MOST_FILE_BYTES:
        raise _LeftOut(f"{file.name} is compressed twice")
    if len(content) > MOST_FILE_BYTES:
        raise _LeftOut(f"{file.name} is over {MOST_FILE_BYTES // 2**20} MB")
    return content


def _text(folder: Folder, name: str) -> str:
    return _bytes(folder / f"{name}.txt").decode("utf-8-sig", errors="replace")


def _metadata(folder: Folder, name: str) -> list[dict[str, str]]:
    """A table that is padded with tabs, under comment lines."""
    lines = [line.replace("\t", " ") for line in _text(folder, name).splitlines() if not line.startswith("#")]
    header, *rows = ([cell.strip() for cell in row] for row in csv.reader(lines, skipinitialspace=True) if any(row))
    return [dict(zip(header, row, strict=False)) for row in rows]


def _describe(name: str, fields: dict[str, str], people: list[dict[str, str]]) -> dict[str, Any]:
    return {
        "site_name": fields.get("SITE_NAME") or name,
        "lat": float(fields["LATITUDE"]),
        "lon": float(fields["LONGITUDE"]),
        "timezone": fields["TIMEZONE"] if is_zone(fields.get("TIMEZONE", "")) else None,
        "land_cover": fields.get("IGBP"),
        "contributors": "; ".join(f"{one['CSR_FIRST_NAME']} {one['CSR_FAMILY_NAME']}" for one in people),
        "publication": fields.get("PRIMARY_PUB"),
        "acknowledgment": fields.get("ACKNOWLEDGMENT"),
    }


def _read_rows(folder: Folder, zone: str) -> pd.DataFrame:
    import rdata

    if not (file := folder / "data" / "data.RDS").exists():
        raise _LeftOut("it has no data file")
    with warnings.catch_warnings(action="ignore"):  # It warns that times stay numbers: seconds since 1970, in UTC.
        data = rdata.read_rds(io.BytesIO(_bytes(file)), default_encoding="utf-8").reset_index(drop=True)
    if "CSR_FLUX_CO2" not in data:
        raise _LeftOut("it has no CO₂ flux")
    begin = data["CSR_TIMESTAMP_BEGIN"].astype(float)
    time = pd.to_datetime(((begin + data["CSR_TIMESTAMP_END"]) / 2).fillna(begin) // 1, unit="s")
    ports = _floats(data["CSR_PORT"]).fillna(0)
    rows = pd.DataFrame({"time": time, "port": ports, "flux": _floats(data["CSR_FLUX_CO2"])})
    rows["clock"] = time.dt.tz_localize("UTC").dt.tz_convert(zone_named(zone)).dt.tz_localize(None)
    return rows.assign(**{name: _topsoil_sensor(data, pattern, ports) for name, pattern in _SENSORS.items()})


def _floats(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column, errors="coerce").astype(float)


def _topsoil_sensor(data: pd.DataFrame, pattern: str, ports: pd.Series) -> pd.Series:
    """For each port, the sensor nearest 5 cm among those with at least half the readings of its fullest."""
    depths = {name: float(match[1]) for name in data if (match := re.fullmatch(pattern, str(name)))}
    names = sorted(depths, key=lambda name: (abs(depths[name] - SENSOR_DEPTH_CM), depths[name]))
    if not names:
        return pd.Series(np.nan, data.index)
    sensors = data[names].apply(_floats)
    counts = sensors.groupby(ports).transform("count").to_numpy()
    chosen = (2 * counts >= counts.max(axis=1, keepdims=True)).argmax(axis=1)
    return pd.Series(sensors.to_numpy()[np.arange(len(data)), chosen], data.index)


def _split_ports(name: str, rows: pd.DataFrame, ports: list[dict[str, str]]) -> dict[str, pd.DataFrame]:
    """The untreated total-flux ports as one site, and the root-free ports as another."""
    kinds = {float(port["CSR_PORT"]): _kind(port) for port in ports}
    kind = rows["port"].map(kinds).fillna(kinds.get(0, "other"))  # Port 0 stands for all.
    rows = rows.assign(
        **{channel: rows[channel].where(rows[channel].between(*span)) for channel, span in _RANGES.items()}
    )
    rows = rows[["time", *_RANGES]].astype({"time": "datetime64[s]"} | dict.fromkeys(_RANGES, "float32"))
    total, root_free = (rows[(kind == wanted) & rows["time"].notna()] for wanted in ("total", "root-free"))
    # Roots dry the soil, so root-free collars take the untreated collars' drivers, as a user's probes would give them.
    if len(root_free) and (shared := [channel for channel in _SENSORS if total[channel].notna().any()]):
        during = total["time"].between(root_free["time"].min().floor("h"), root_free["time"].max().ceil("h"))
        root_free = pd.concat([root_free.drop(columns=shared), total.loc[during, ["time", *shared]]])
    found = {site: part for site, part in ((name, total), (name + ROOT_FREE_SUFFIX, root_free)) if part["flux"].count()}
    if not found:
        raise _LeftOut("no untreated or root-free soil port has a CO₂ flux")
    return found


def _kind(port: dict[str, str]) -> str:
    """A root-free port that is also warmed, watered or fed is neither kind."""
    variable, treatment = port.get("CSR_MSMT_VAR"), port.get("CSR_TREATMENT", "").lower()
    if variable == "Rs" and treatment in ("", "none", "control"):
        return "total"
    other = re.search(r"warm|heat|fertili|nitrogen|irrigat|drought|rain|throughfall|litter|burn|elevated", treatment)
    return "root-free" if variable == "Rh" and not other else "other"
