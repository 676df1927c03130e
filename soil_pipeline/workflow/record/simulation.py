"""The simulator, for a home."""

import numpy as np
import pandas as pd

from soil_pipeline.channels import PROPERTIES, drivers_of
from soil_pipeline.home import Home
from soil_pipeline.simulation import twin
from soil_pipeline.simulation.demo_sites import CLIMATE_COLUMNS, demo_sites
from soil_pipeline.sites import DEPLOYMENT_COLUMNS
from soil_pipeline.storage import Source, fingerprint
from soil_pipeline.traces.record import Tables
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.record.weather import Weather


def demo_site_table() -> pd.DataFrame:
    """The sites.csv of a new demo."""
    table = pd.DataFrame(demo_sites()).drop(columns=list(CLIMATE_COLUMNS))
    table.loc[::4, "ph"] = None  # For SoilFormer to estimate. The simulator does not read pH.
    return table.assign(land_cover="Cropland", ra_fraction=0, properties_source="typical")


def generated_weather(home: Home, sites: pd.DataFrame) -> Weather:
    """Unbroken weather and soil drivers for each site. The same settings give the same weather."""
    columns = {str(name): column.to_numpy() for name, column in sites.items()}
    traces = twin.generated_weather(columns, home.settings.simulation, home.settings.data.step_minutes)
    return Weather(simulated_tables(traces), [Source("generated weather", fingerprint(home.settings.simulation))])


def simulated_tables(traces: TraceSet) -> Tables:
    """Without the interpolated steps, which know the reading that follows them."""
    rows = pd.DataFrame(traces.channels, pd.DatetimeIndex(traces.time, name="time"))
    rows.loc[traces.interpolated, rows.columns.intersection(drivers_of("hybrid"))] = np.nan
    return {site: rows.iloc[steps].dropna(how="all").sort_index() for site, steps in traces.site_steps()}


def simulated_sites(
    traces: TraceSet, sites: pd.DataFrame, deployments: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The simulator fills in the properties that a site lacks, and deploys biosensors of its own."""
    about = pd.DataFrame(traces.about)
    properties = about.groupby("site")[[name for name in PROPERTIES if name != "mbc_init"]].first()
    deployments = pd.concat([about.loc[about["deployed_at"].notna(), list(DEPLOYMENT_COLUMNS)], deployments])
    return (
        sites.fillna(properties.reindex(sites["site"]).set_axis(sites.index)),
        deployments.drop_duplicates(["site", "deployed_at"]).sort_values(["site", "deployed_at"]),
    )
