"""Times ERA5 from cache to zarr, and the soil context of many sites, each against the usual script.

The services are the tests' loopback servers, so the figures leave out the network's own delay.
"""

import io
import os
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import requests
import rioxarray
import xarray as xr
from pyproj import Transformer

from soil_pipeline.sources.soilgrids import local_layers
from soil_pipeline.workflow.record.site_table import run_survey, site_context
from soil_pipeline.workflow.record.trace_store import build_traces
from soil_pipeline.workflow.record.weather import download_era5
from soil_pipeline_tests.homes import configure
from soil_pipeline_tests.sources import servers, soils

WEATHER_SITES, CONTEXT_SITES = 20, 1000
PEER_QUERY = """SELECT c.cokey, c.comppct_r, h.hzdept_r, h.hzdepb_r, h.claytotal_r, h.sandtotal_r, h.dbthirdbar_r,
h.ph1to1h2o_r, h.om_r FROM component c JOIN chorizon h ON h.cokey = c.cokey
WHERE c.mukey IN (SELECT mukey FROM SDA_Get_Mukey_from_intersection_with_WktWgs84('POINT({lon} {lat})'))"""


def timed(label: str, work: Callable[[], object]) -> float:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"  {label:<52}{wall:6.2f} s ({cpu:.2f} s of CPU)")
    return cpu


def write_sites(root: Path, count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    sites = pd.DataFrame({"lat": rng.uniform(40, 45, count), "lon": rng.uniform(-96, -90, count)})
    root.mkdir()
    sites.to_csv(root / "sites.csv", index_label="site")
    return sites


def plain_weather(replies: list[bytes], store: Path) -> None:
    """pandas and xarray on the downloaded replies."""
    series = []
    for reply in replies:
        with zipfile.ZipFile(io.BytesIO(reply)) as archive:
            parts = [pd.read_csv(archive.open(name), index_col=0, parse_dates=True) for name in archive.namelist()]
        table = pd.concat([part.drop(columns=["latitude", "longitude"]) for part in parts], axis=1)
        table[["t2m", "stl1"]] -= 273.15
        table[["ssrd", "tp"]] = table[["ssrd", "tp"]].shift(-1) * [1 / 3600, 1000]
        series.append(table.astype("float32").to_xarray())
    xr.concat(series, "site").to_zarr(store, consolidated=False)


def weather(root: Path) -> None:
    print(f"ERA5 at {WEATHER_SITES} sites for three years")
    names = [str(name) for name in write_sites(root, WEATHER_SITES).index]
    with servers.DataStore() as cds:
        era5 = {"url": cds.url, "start": "2021-01-01", "end": "2023-12-31"}
        home = configure(root, data={"weather": "era5"}, era5=era5, inbox={"settle_seconds": 0})
        download_era5(home, names, {})
    timed("cache to zarr, simulating the flux", lambda: build_traces(home))
    home.inbox.mkdir(exist_ok=True)
    (home.inbox / "chamber.csv").write_text("site,time,flux\n0,2022-06-01T12:00Z,3.2\n")
    ours = timed("cache to zarr, with measured flux", lambda: build_traces(home))
    theirs = timed("peer: replies to zarr with pandas and xarray", lambda: plain_weather(cds.files, root / "peer.zarr"))
    print(f"  {theirs / ours:.1f} times the peer's speed")


def plain_context(sites: pd.DataFrame, url: str, maps: Path) -> None:
    """One query for each site, and one vectorized selection from each raster."""
    with requests.Session() as session:
        for site in sites.itertuples():
            body = {"query": PEER_QUERY.format(lat=site.lat, lon=site.lon), "format": "JSON+COLUMNNAME"}
            if rows := session.post(url, json=body, timeout=60).json().get("Table"):
                horizons = pd.DataFrame(rows[1:], columns=rows[0]).astype(float)
                main = horizons[horizons["comppct_r"] == horizons["comppct_r"].max()]
                thickness = (main["hzdepb_r"].clip(upper=30) - main["hzdept_r"]).clip(lower=0)
                np.average(main, 0, thickness)
    for path in local_layers(maps).values():
        with rioxarray.open_rasterio(path) as raster:
            x, y = Transformer.from_crs("EPSG:4326", raster.rio.crs, always_xy=True).transform(
                sites["lon"], sites["lat"]
            )
            raster.sel(x=xr.DataArray(x), y=xr.DataArray(y), method="nearest").load()


def context(root: Path) -> None:
    print(f"SSURGO and SoilGrids at {CONTEXT_SITES:,} sites")
    sites, maps = write_sites(root, CONTEXT_SITES), soils.write_soilgrids(root / "maps", pixel=500)
    with servers.SoilDataAccess(soils.ssurgo_tables(), soils.mukey_at) as sda:
        home = configure(root, surveys={"enabled": True, "ssurgo": sda.url, "soilgrids": "maps", "mlra": ""})
        ours = timed("asked and stored", lambda: [run_survey(home, name) for name in ("ssurgo", "soilgrids")])
        queries = len(sda.calls)
        timed("from the stored answers", lambda: site_context(home))
        theirs = timed("peer: requests and rioxarray", lambda: plain_context(sites, sda.url, maps))
    print(f"  {theirs / ours:.1f} times the peer's speed, in {queries} queries against {len(sda.calls) - queries:,}")


if __name__ == "__main__":
    os.environ["CDSAPI_KEY"] = servers.KEY
    with tempfile.TemporaryDirectory() as scratch:
        weather(Path(scratch) / "weather")
        context(Path(scratch) / "context")
