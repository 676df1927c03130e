"""The weather at a home's sites, from ERA5."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from soil_pipeline.channels import DRIVER_SETS
from soil_pipeline.config.sources import FIRST_ERA5_DAY, Era5Settings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.home import Home
from soil_pipeline.sources.era5 import DATASETS, DAY, Era5Cache, Need, latest_day
from soil_pipeline.sources.era5_channels import ERA5_CHANNELS, HOUR
from soil_pipeline.storage import Source
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.quality import mask_impossible
from soil_pipeline.traces.record import Tables
from soil_pipeline.workflow.record.site_table import load_sites

LACKS_ERA5 = "lacks ERA5. Materialize `era5_weather`, or use `soil-pipeline run`."
DEFAULT_YEARS = 3
LEAD_IN = 30 * DAY  # The network's longest memory, so that it is warm at the first reading.


class Weather(NamedTuple):
    tables: Tables
    sources: Sequence[Source] = ()
    notes: Sequence[str] = ()


def download_era5(home: Home, names: Collection[str], readings: Tables) -> dict[str, pd.DataFrame]:
    """Fills the cache for the named sites, which have those readings, and returns each one's hours."""
    sites, cache = load_sites(home), _cache(home)
    needs = _needs(home, sites[sites["site"].isin(names)], readings)
    with home.lock("era5"):
        cache.fill(needs)
    return {need.site: cache.hours(need) for need in needs}


def cached_era5(home: Home, sites: pd.DataFrame, readings: Tables) -> Weather:
    """What the cache has of the hours that these sites need."""
    cache, needs, digest = _cache(home), _needs(home, sites, readings), hashlib.sha256()
    hours = {need.site: cache.hours(need)[ERA5_CHANNELS].dropna(how="all").reset_index() for need in needs}
    step_minutes = home.settings.data.step_minutes
    tables = {site: on_step(mask_impossible(rows), step_minutes) for site, rows in hours.items() if len(rows)}
    for table in tables.values():
        digest.update(pd.util.hash_pandas_object(table).to_numpy())
    lacking = [need.site for need in needs if len(cache.overdue(need))]
    return Weather(
        tables,
        [Source(DATASETS[home.settings.era5.dataset], digest.hexdigest()[:16])] if tables else [],
        [f"Site {listed(lacking)} {LACKS_ERA5}"] if lacking else [],
    )


def _cache(home: Home) -> Era5Cache:
    return Era5Cache(home.state("era5"), home.settings.era5)


def _places(home: Home) -> dict[str, tuple[float, float]]:
    places = {row.site: (row.lat, row.lon) for row in load_sites(home).itertuples()}
    if unknown := home.settings.era5.points.keys() - places.keys():
        raise SoilError(
            f"era5.points in soil.toml names site {listed(unknown)}, which is not in sites.csv. Correct it."
        )
    return places | home.settings.era5.points


def _needs(home: Home, sites: pd.DataFrame, readings: Tables) -> list[Need]:
    places = _places(home)
    needs = (Need(site, *places[site], wanted_hours(home.settings.era5, readings.get(site))) for site in sites["site"])
    return [need for need in needs if len(need.hours)]


def wanted_hours(settings: Era5Settings, record: pd.DataFrame | None) -> pd.DatetimeIndex:
    """The hours to download for a site with these readings.

    By default they are whole years, so that they stay the same from day to day and a full cache stays full.
    """
    latest = latest_day()
    last_whole_year = (latest + DAY).year - 1
    record = pd.DataFrame(index=pd.DatetimeIndex([])) if record is None else record
    own_days = record.reindex(columns=DRIVER_SETS["era5"][0]).dropna().index.floor("D")
    if len(own_days):  # The user has ERA5 files, so only the days of other readings outside them are lacking.
        measured = record.drop(columns=ERA5_CHANNELS, errors="ignore").dropna(how="all").index
        days = own_days.union(measured.floor("D"))
        first, last = days[0], days[-1]
    elif len(record):
        first, last = record.index[0].floor("D"), record.index[-1].floor("D")
        first = min(first - LEAD_IN, pd.Timestamp(first.year, 1, 1))
        last = pd.Timestamp(last.year, 12, 31) if last.year <= last_whole_year else last
    else:
        year = min(settings.end.year, latest.year) if settings.end else last_whole_year
        first, last = pd.Timestamp(year - DEFAULT_YEARS + 1, 1, 1), pd.Timestamp(year, 12, 31)
    first = pd.Timestamp(settings.start or max(first.date(), FIRST_ERA5_DAY))
    last = min(pd.Timestamp(settings.end or (last if last >= first else latest)), latest)
    hours = pd.date_range(first, last + 23 * HOUR, freq="h", unit="s")
    if len(own_days) and not (settings.start or settings.end):
        hours = hours[hours.floor("D").isin(days)]
    return hours[~hours.floor("D").isin(own_days)]
