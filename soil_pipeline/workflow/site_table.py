"""A home's sites."""

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.sites import read_sites


def load_sites(home: Home) -> pd.DataFrame:
    """Every site of the home, with the properties that the user gave."""
    sites = read_sites(home.site_table)
    if sites.empty:
        raise SoilError(f"{home.site_table} lists no site. Add a row with each site's name, lat and lon.")
    return sites


def site_context(home: Home) -> pd.DataFrame:
    """The sites as the network sees them."""
    return load_sites(home)
