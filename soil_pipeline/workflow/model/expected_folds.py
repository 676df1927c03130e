"""The folds that a home will have, as far as can be told before its traces are built."""

from soil_pipeline.home import Home
from soil_pipeline.workflow.record.assembly import field_readings
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.weather import wanted_hours


def expected_folds(home: Home) -> tuple[list[str], list[str]]:
    """The groups and the years with flux: the measured flux, if there is any, or else the simulated."""
    sites, settings = load_sites(home), home.settings
    records = field_readings(home, read_inbox(home))
    flux = {site: rows["flux"].dropna() for site, rows in records.items() if "flux" in rows and rows["flux"].any()}
    if flux or settings.data.weather == "none":
        sites = sites[sites["site"].isin(flux)]
        years = {year for readings in flux.values() for year in readings.index.year.unique()}
    elif settings.data.weather == "era5":
        years = set(wanted_hours(settings.era5, None).year)
    else:
        years = {settings.simulation.first_year + number for number in range(settings.simulation.years)}
    return sorted(set(sites["group"])), sorted(map(str, years))
