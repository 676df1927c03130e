"""Made-up surveys and chamber data, in the formats of their sources."""

import geopandas
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
import rdata
import shapely
from pyproj import Transformer

from soil_pipeline.sources.soilgrids import HOMOLOSINE, MAPS
from soil_pipeline_tests.homes import readings

LOAM, WATER, TOWN, STONY = 1, 2, 3, 4
HORIZON = ["hzname", "hzdept_r", "hzdepb_r", "claytotal_r", "sandtotal_r", "om_r", "dbthirdbar_r", "ph1to1h2o_r"]


def ssurgo_tables():
    components = [
        (LOAM, 11, "Minor", "Series", 20),
        (LOAM, 12, "Loam", "Series", 80),
        (WATER, 21, "Water", "Miscellaneous area", 100),
        (TOWN, 31, "Urban land", "Miscellaneous area", 90),
        (TOWN, 32, "Garden", "Series", 10),
        (STONY, 41, "Stony", "Series", 100),
    ]
    horizons = [
        (11, 1, "A", 0, 40, 50, 10, 1.724, 1.0, 5),
        (12, 2, "B", 20, 60, 30, 30, 1.724, 1.5, 7.5),
        (12, 3, "Ap", 0, 20, 15, 45, 3.448, 1.2, 6),
        (12, 4, "C", 60, 90, 99, 1, 0.1, 1.9, 9),
        (32, 5, "A", 0, 30, 10, 10, 2, 1.2, 7),
        (41, 6, "Oi", 0, 4, None, None, None, None, None),
        (41, 7, "A", 4, 20, 10, 70, 1.724, 1.0, None),
        (41, 8, "R", 20, 50, None, None, None, None, None),
    ]
    return {
        "legend": pd.DataFrame({"lkey": [1], "areasymbol": "IA169"}),
        "sacatalog": pd.DataFrame({"areasymbol": ["IA169"], "saverest": "9/1/2026"}),
        "mapunit": pd.DataFrame({"mukey": [LOAM, WATER, TOWN, STONY], "muname": list("LWTS"), "lkey": 1}),
        "component": pd.DataFrame(components, columns=["mukey", "cokey", "compname", "compkind", "comppct_r"]),
        "chorizon": pd.DataFrame(horizons, columns=["cokey", "chkey", *HORIZON]),
        "chfrags": pd.DataFrame({"chkey": [7, 7], "fragvol_r": [30, 20]}),
        "corestrictions": pd.DataFrame({"cokey": [41], "reskind": "Lithic bedrock", "resdept_r": 20}),
    }


def mukey_at(lat, lon):
    """Loam at 41°N, water at 42°N, a town at 43°N, stones at 44°N, and nothing mapped elsewhere."""
    return int(lat) - 40 if 41 <= lat < 45 else None


def write_soilgrids(folder, pixel=5000):
    """A VRT and its tile for each layer, in Homolosine, around the Corn Belt. North of 45.5°N is masked."""
    stored = {"clay": (100, 200, 300), "sand": (400,) * 3, "bdod": (130,) * 3, "phh2o": (65,) * 3, "ocs": (55,)}
    to_map = Transformer.from_crs("EPSG:4326", HOMOLOSINE, always_xy=True)
    (west, north), shore = to_map.transform(-100, 47), to_map.transform(-100, 45.5)[1]
    size = 1_000_000 // pixel
    for shift, entry in enumerate(MAPS.values()):  # Each map has its own origin.
        (folder / entry.name).mkdir(parents=True)
        transform = rasterio.Affine(pixel, 0, west - 1234 * shift, 0, -pixel, north)
        for layer, value in zip(entry.layers(), stored[entry.name], strict=True):
            values = np.full((size, size), value, "int16")
            values[: int((north - shore) / pixel)] = -32768
            tile = folder / entry.name / f"tile-{layer}.tif"
            with rasterio.open(tile, "w", "GTiff", size, size, 1, HOMOLOSINE, transform, "int16", -32768) as raster:
                raster.write(values, 1)
            rasterio.shutil.copy(tile, folder / entry.name / f"{layer}.vrt", driver="VRT")
    return folder


def write_mlra(path):
    """Area 103 lies south of 42.5°N and 104 north of it."""
    boxes = [shapely.box(-96, 40, -90, 42.5), shapely.box(-96, 42.5, -90, 45)]
    areas = geopandas.GeoDataFrame({"MLRARSYM": ["103", "104"], "MLRA_ID": [7, 8]}, geometry=boxes, crs="EPSG:4269")
    areas.segmentize(0.5).pipe(areas.set_geometry).to_crs("EPSG:5070").to_file(path)
    return path


def write_dataset(folder, lat, ports=((0, "Rs", "None"),), rows=None, extra=""):
    """A COSORE data set. By default each port has the same weather, and flux in proportion to its number plus one."""
    (folder / "data").mkdir(parents=True)
    (folder / "DESCRIPTION.txt").write_text(
        f"# CSR_EMBARGO: a comment\nCSR_SITE_NAME: Forest {lat}\nCSR_LONGITUDE: -90\nCSR_LATITUDE:  {lat}\n"
        f"CSR_TIMEZONE: Etc/GMT+6\nCSR_TIMESTAMP_TZ: Etc/GMT+6\nCSR_IGBP: Wetland\nCSR_PRIMARY_PUB:\n{extra}"
    )
    (folder / "CONTRIBUTORS.txt").write_text("# People\nCSR_FIRST_NAME,\tCSR_FAMILY_NAME\nFirst,\t\tContributor\n")
    lines = "".join(f'{port},\t\t{variable},\t{treatment},\t"Acer, Picea"\n' for port, variable, treatment in ports)
    (folder / "PORTS.txt").write_text("# Ports\nCSR_PORT,\tCSR_MSMT_VAR,\tCSR_TREATMENT,\tCSR_SPECIES\n" + lines)
    if rows is None:
        base = readings(folder.name, days=70)
        rows = pd.concat(base.assign(port=port, flux=base["flux"] * (port + 1)) for port, _, _ in ports)
    seconds = (rows["time"] - pd.Timestamp(0)).dt.total_seconds()
    data = {
        "CSR_PORT": rows["port"].astype("int32"),
        "CSR_TIMESTAMP_BEGIN": seconds - 60,
        "CSR_TIMESTAMP_END": seconds + 60,
    }
    data |= {"CSR_FLUX_CO2": rows["flux"], "CSR_T20": 1.0, "CSR_T4": rows["t_soil"], "CSR_SM10": rows["theta_soil"]}
    table = pd.DataFrame({name: np.broadcast_to(values, len(rows)) for name, values in data.items()})
    rdata.write_rds(folder / "data" / "data.RDS", table)
    return folder
