"""Points and polygons from GeoJSON, GeoPackage and shapefiles: the user's sites, and the MLRA map."""

import re
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile, is_zipfile

import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sites import SITE_COLUMNS, check_sites
from soil_pipeline.sources.archives import refuse_overpacked

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

ENDINGS = (".geojson", ".gpkg", ".shp", ".zip")
_SHAPEFILE_NAMES = {name[:10]: name for name in SITE_COLUMNS}  # A shapefile cuts field names to ten letters.


def read_site_features(path: Path) -> pd.DataFrame:
    """A checked site table. A polygon stands for a point inside it, and the field `name` can stand for `site`."""
    features = _read_features(path, "sites").rename(columns=_SHAPEFILE_NAMES)
    if "site" not in features and "name" not in features:
        raise SoilError(f"{path} has no field 'site'. It has {listed(features.columns)}. Add it.")
    points = features.representative_point().to_crs("EPSG:4326")
    table = pd.DataFrame(features.drop(columns="geometry")).assign(lat=points.y, lon=points.x)
    table["site"] = table["site" if "site" in table else "name"]
    return check_sites(table.set_axis(table.index + 1), path)


def mlra_at(places: pd.DataFrame, path: Path) -> pd.DataFrame:
    """`mlra` and `mlra_name` at each `lat` and `lon`, under the same index. They are NaN outside the polygons."""
    import geopandas

    areas = _read_features(path, "mlra").rename(columns={"mlrarsym": "symbol"})
    if "symbol" not in areas and "mlra" not in areas:
        raise SoilError(f"{path} has no field 'MLRARSYM' or 'mlra'. It has {listed(areas.columns)}. Add it.")
    areas["mlra"] = areas["symbol" if "symbol" in areas else "mlra"].astype("str")
    points = geopandas.points_from_xy(places["lon"], places["lat"], crs="EPSG:4326").to_crs(areas.crs)
    joined = geopandas.GeoDataFrame(geometry=points, index=places.index).sjoin(areas, "left")
    return pd.DataFrame(joined[~joined.index.duplicated()].filter(["mlra", "mlra_name"]))


def _read_features(path: Path, subject: str) -> "GeoDataFrame":
    """The file's only layer, or the shortest-named with `subject` in its name. Fields are put in lower case."""
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                refuse_overpacked(path, archive.infolist())
                names = [name for name in archive.namelist() if name.lower().endswith(ENDINGS[:-1])]
            member = _choose([name for name in names if not re.search(r"(^|[/\\])\.", name)], subject, path)
            features = geopandas.read_file(f"/vsizip/{{{path}}}/{member}")
        else:
            layers = geopandas.list_layers(path).dropna(subset="geometry_type")["name"].tolist()
            features = geopandas.read_file(path, layer=_choose(layers, subject, path))
    except (DataSourceError, DataLayerError) as error:
        raise SoilError(f"{path} cannot be read: {error} Save it as GeoJSON, a GeoPackage or a shapefile.") from error
    if features.crs is None:
        raise SoilError(f"{path} does not name its coordinate system. Save it with one; a shapefile needs its .prj.")
    return features.rename(columns=lambda name: name.strip().lower())


def _choose(layers: list[str], subject: str, path: Path) -> str:
    named = layers if len(layers) == 1 else [name for name in layers if subject in Path(name).name.lower()]
    if not named:
        raise SoilError(f"{path} has the layers {listed(layers)}. Keep one, or put '{subject}' in the name of one.")
    return min(named, key=len)
