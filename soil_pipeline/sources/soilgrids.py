"""Topsoil properties from the rasters of SoilGrids 2.0 (Poggio et al. 2021, doi:10.5194/soil-7-217-2021)."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from soil_pipeline.config.sources import ServiceSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.network import Outage, is_address, local_copy, retried

HOMOLOSINE = "+proj=igh +lon_0=0 +x_0=0 +y_0=0 +ellps=WGS84 +units=m +no_defs"
_SETTING = "surveys.soilgrids"
_WINDOW_PIXELS = 128  # Sites within one such square are read together.
_THICKNESS_CM = {"0-5cm": 5, "5-15cm": 10, "15-30cm": 15}


class _Map(NamedTuple):
    name: str
    scale: float  # From the stored integer to our unit.
    depths: dict[str, int]

    def layers(self) -> list[str]:
        return [f"{self.name}_{depth}_mean" for depth in self.depths]


MAPS = {
    "clay_pct": _Map("clay", 0.1, _THICKNESS_CM),
    "sand_pct": _Map("sand", 0.1, _THICKNESS_CM),
    "bulk_density": _Map("bdod", 0.01, _THICKNESS_CM),
    "ph": _Map("phh2o", 0.1, _THICKNESS_CM),
    "soc_initial": _Map("ocs", 100, {"0-30cm": 30}),
}


def remote_layers(url: str) -> dict[str, str]:
    return {layer: f"{url.rstrip('/')}/{entry.name}/{layer}.vrt" for entry in MAPS.values() for layer in entry.layers()}


def local_layers(folder: Path) -> dict[str, str]:
    """The rasters in a folder, or in its subfolder for each property. A property needs all its depths, or none."""
    found: dict[str, str] = {}
    for entry in MAPS.values():
        paths = {
            layer: str(path)
            for layer in entry.layers()
            for place in (folder / entry.name, folder)
            for ending in ("vrt", "tif")
            if (path := place / f"{layer}.{ending}").is_file()
        }
        if paths and (lacking := [f"{layer}.tif" for layer in entry.layers() if layer not in paths]):
            raise SoilError(f"{folder} lacks {listed(lacking)}, which a mean over 0-30 cm needs. Add it.")
        found |= paths
    if not found:
        raise SoilError(f"{folder} has no raster like clay_0-5cm_mean.tif. Correct surveys.soilgrids in soil.toml.")
    return found


def look_up(places: pd.DataFrame, layers: dict[str, str], downloads: Path, patience: ServiceSettings) -> pd.DataFrame:
    """The properties at each `lat` and `lon`, under the same index. Water and built-up land are NaN."""

    def sample(location: str) -> np.ndarray:
        values = np.full(len(places), np.nan)
        for tile, inside in _tiles(local_copy(location, Path(), downloads, _SETTING, patience), location, places):
            values[inside] = np.fmax(values[inside], _sample_tile(tile, places[inside], patience))
        return values

    with ThreadPoolExecutor(len(layers)) as pool:  # ISRIC's server is slow for each connection.
        samples = dict(zip(layers, pool.map(sample, layers.values()), strict=True))
    return pd.DataFrame(
        {
            name: entry.scale * np.average([samples[layer] for layer in entry.layers()], 0, [*entry.depths.values()])
            for name, entry in MAPS.items()
            if entry.layers()[0] in samples
        },
        places.index,
    )


def _tiles(file: Path, location: str, places: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """The tiles that hold places, each with a flag for every place.

    GDAL could read through a VRT, but once a tile has failed to open, it gives "no data" there without an error.
    """
    if file.suffix != ".vrt":
        yield location, np.ones(len(places), bool)
        return
    try:
        mosaic = ElementTree.parse(file).getroot()
        transform = [float(number) for number in mosaic.findtext("GeoTransform", "").split(",")]
    except (ElementTree.ParseError, ValueError) as error:
        if is_address(location):
            file.unlink()
        raise SoilError(f"{location} is not a whole VRT ({error}). Run again, or check {_SETTING}.") from error
    rows, columns = _pixels(places, mosaic.findtext("SRS"), transform)
    for source in mosaic.iterfind("VRTRasterBand/*[DstRect]"):
        box = {name: float(value) for name, value in source.findall("DstRect")[0].items()}
        down, across = rows - box["yOff"], columns - box["xOff"]
        if (inside := (down >= 0) & (down < box["ySize"]) & (across >= 0) & (across < box["xSize"])).any():
            name = source.findtext("SourceFilename", "").removeprefix("/vsicurl/")
            yield urljoin(location, name) if is_address(location) else str(file.parent / name), inside


def _sample_tile(location: str, places: pd.DataFrame, patience: ServiceSettings) -> np.ndarray:
    import rasterio

    def attempt() -> np.ndarray:
        options = {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_TIMEOUT": math.ceil(patience.timeout_seconds),
            "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/",  # GDAL would remember a failure, and not ask again.
        }
        try:
            with rasterio.Env(**options if is_address(location) else {}):
                return _read_pixels(location, places)
        except rasterio.errors.RasterioError as error:
            if is_address(location):
                raise Outage(str(error.__cause__ or error)) from error
            raise SoilError(f"{location} cannot be read: {error.__cause__ or error}. Download it again.") from error

    return retried(attempt, f"SoilGrids at {location}", _SETTING, patience)


def _read_pixels(location: str, places: pd.DataFrame) -> np.ndarray:
    """Reads only the pixels around the places."""
    import rioxarray

    values = np.full(len(places), np.nan)
    raster: Any = rioxarray.open_rasterio(location, parse_coordinates=False, cache=False, lock=threading.Lock())
    with raster:
        crs, (_, height, width) = raster.rio.crs, raster.shape
        is_placed = crs and (crs.is_projected or crs.is_geographic)
        rows, columns = _pixels(places, crs.to_wkt() if is_placed else None, raster.rio.transform().to_gdal())
        inside = np.flatnonzero((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))
        windows = rows[inside] // _WINDOW_PIXELS * width + columns[inside] // _WINDOW_PIXELS
        for members in (inside[windows == window] for window in np.unique(windows)):
            row, column = rows[members].astype(int), columns[members].astype(int)
            pixels = raster.variable[0, row.min() : row.max() + 1, column.min() : column.max() + 1].values
            values[members] = pixels[row - row.min(), column - column.min()]
        masked = (values == raster.rio.nodata) | (values <= 0)  # Cuts from the WCS mark masked pixels with 0.
    return np.where(masked, np.nan, values)


def _pixels(places: pd.DataFrame, projection: str | None, transform: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Each place's row and column. A cut from the WCS may not name its projection, which its pixel size then tells."""
    left, width, _, top, _, height = transform
    to_map = _transformer(projection or (HOMOLOSINE if width > 1 else "EPSG:4326"))
    x, y = to_map.transform(places["lon"].tolist(), places["lat"].tolist())
    return (np.array(y) - top) / height, (np.array(x) - left) / width


@cache
def _transformer(projection: str) -> Any:
    from pyproj import Transformer

    return Transformer.from_crs("EPSG:4326", projection, always_xy=True)
