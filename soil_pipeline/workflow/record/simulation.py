"""The simulator, for a home."""

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.simulation import twin
from soil_pipeline.simulation.demo_sites import CLIMATE_COLUMNS, demo_sites
from soil_pipeline.traces.store import as_table
from soil_pipeline.traces.traceset import TraceSet


def demo_site_table() -> pd.DataFrame:
    """The sites.csv of a new demo."""
    table = pd.DataFrame(demo_sites()).drop(columns=list(CLIMATE_COLUMNS))
    table.loc[::4, "ph"] = None  # For SoilFormer to estimate. The simulator does not read pH.
    return table.assign(land_cover="Cropland", ra_fraction=0, properties_source="typical")


def generated_weather(home: Home, sites: pd.DataFrame) -> TraceSet:
    """One unbroken trace of weather and soil drivers for each site. The same settings give the same weather."""
    columns = {str(name): column.to_numpy() for name, column in sites.items()}
    return twin.generated_weather(columns, home.settings.simulation, home.settings.data.step_minutes)


def generated_records(home: Home, sites: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The same, as each site's record on the step."""
    weather = generated_weather(home, sites)
    table = as_table(weather, weather.channels).set_index("time").tz_convert(None)
    return {str(site): rows.drop(columns="site") for site, rows in table.groupby("site")}
