"""A stand-in for DLESyM: the sites' own weather in DLESyM's layout, with an error that grows with lead time.

It exercises the pipeline. It is made from the answer, so its skill says nothing about any real model's.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from scipy.ndimage import uniform_filter1d

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.forecast.grids import healpix_stencil
from soil_pipeline.forecast.history import DAY, PROBES, History
from soil_pipeline.land.past import HOUR

STARTS, MEMBERS, DAYS = 3, 4, 42
NSIDE, TILE = 64, 4
SKILL_DAYS = 10  # The correlation with the true weather falls to 1/e in this time.
BIAS = 1.0  # °C
_LEADS = np.arange(0, 24 * DAYS + 1, 6)
_DIMS = ("ensemble", "time", "lead_time", "face", "height", "width")


def write_stand_in(history: History, path: Path, attributes: dict[str, str]) -> None:
    """Forecasts the record's last weeks. Only the cells round the sites are written, which keeps it small."""
    sites = history.whole.sites
    if lacking := [site for site in sites["site"] if not all(history.has(site, [n]) for n in ("t_air", "precip"))]:
        raise SoilError(
            f"A stand-in forecast is made from t_air and precip, which site {listed(lacking)} lacks. "
            "Add them, or set forecast.stand_in to false in soil.toml."
        )
    records = [history.hourly(site, PROBES) for site in sites["site"]]
    first, end = min(r.index[0] for r in records), (max(r.index[-1] for r in records) + HOUR).floor("D")
    starts = pd.date_range(end=end - DAYS * DAY, periods=STARTS, freq=f"{DAYS}D")
    starts = starts[starts >= min(first, starts[-1])]
    coords = {"ensemble": np.arange(MEMBERS), "time": starts, "lead_time": _LEADS * HOUR.astype("timedelta64[s]")}
    xr.Dataset(coords=coords, attrs=attributes | {"source": "stand-in"}).to_zarr(path, consolidated=False)
    rng = np.random.default_rng(0)
    drawn = np.array([_members(record, starts, rng) for record in records])
    cells = healpix_stencil(NSIDE, sites["lat"].to_numpy(float), sites["lon"].to_numpy(float), "bilinear").cells
    tiles = defaultdict(list)
    for site, corner in np.ndindex(cells.shape[1:]):
        face, height, width = cells[:, site, corner].tolist()
        tiles[face, height // TILE, width // TILE].append((height % TILE, width % TILE, site))
    for name, values in zip(("t2m", "tp06"), np.moveaxis(drawn, 0, -1), strict=True):
        array = zarr.open_group(path).create_array(
            name,
            shape=(*values.shape[:3], 12, NSIDE, NSIDE),
            chunks=(*values.shape[:3], 1, TILE, TILE),
            dtype="float32",
            fill_value=np.nan,
            dimension_names=_DIMS,
        )
        for (face, row, column), filled in tiles.items():
            tile = np.full((*values.shape[:3], 1, TILE, TILE), np.nan, np.float32)
            for height, width, site in filled:
                tile[..., 0, height, width] = values[..., site]
            array.blocks[0, 0, 0, face, row, column] = tile


def _members(record: pd.DataFrame, starts: pd.DatetimeIndex, rng: np.random.Generator) -> np.ndarray:
    """[variable, member, start, lead]: the truth, giving way to the weather of another date in the season."""
    hours = pd.date_range(starts[0] - 40 * DAY, starts[-1] + DAYS * DAY, freq="h")
    t_air = np.interp(
        hours.as_unit("s").asi8, record["t_air"].dropna().index.as_unit("s").asi8, record["t_air"].dropna()
    )
    anomaly = uniform_filter1d(t_air, 24) - uniform_filter1d(t_air, 24 * 31)
    rain = record["precip"].reindex(hours).fillna(0).rolling(6, closed="left", min_periods=1).sum().fillna(0).to_numpy()
    true = hours.get_indexer(starts)[:, None] + _LEADS
    other = true - 24 * rng.integers(7, 30, (MEMBERS, len(starts), 1))
    skill = np.exp(-_LEADS / 24 / SKILL_DAYS)
    t2m = t_air[true] + (skill - 1) * anomaly[true] + np.sqrt(1 - skill**2) * anomaly[other] + BIAS + 273.15
    right = rng.random((MEMBERS, len(starts), DAYS + 1))[..., _LEADS // 24] < skill
    return np.stack([t2m, rain[np.where(right, true, other)] / 1000])
