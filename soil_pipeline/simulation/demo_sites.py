"""Twenty cropland sites, one in each of twenty Major Land Resource Areas.

Place, texture class and pH are those of a common soil series' type location, from USDA's official series
descriptions. Carbon is the regional median of USDA's Rapid Carbon Assessment. The climates are rough
normals, written for the generator and taken from no station.
"""

import csv
from importlib.resources import files

import numpy as np

# Clay %, sand % and bulk density that are typical of a class: near its middle in the USDA triangle.
TEXTURES = {
    "loamy sand": (6, 82, 1.58),
    "sandy loam": (11, 63, 1.50),
    "loam": (19, 41, 1.40),
    "silt loam": (17, 19, 1.35),
    "clay loam": (33, 32, 1.35),
    "silty clay loam": (33, 10, 1.28),
    "silty clay": (46, 7, 1.22),
    "clay": (56, 20, 1.20),
}
CLIMATE_COLUMNS = ("t_mean", "t_swing", "rain_mm", "wettest_day", "rain_swing")
_TEXT_COLUMNS = ("site", "mlra", "timezone", "texture")


def demo_sites() -> dict[str, np.ndarray]:
    """The site table, by column, with each site's climate."""
    rows = list(csv.DictReader(files(__package__).joinpath("demo_sites.csv").read_text().splitlines()))
    table = {
        name: np.array([row[name] for row in rows], object if name in _TEXT_COLUMNS else float) for name in rows[0]
    }
    typical = np.array([TEXTURES[texture] for texture in table["texture"]]).T
    return table | dict(zip(("clay_pct", "sand_pct", "bulk_density"), typical, strict=True))
