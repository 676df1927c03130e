"""The measurements that the base model learns from, each put through the same record as a user's files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.config.data import DataSettings
from soil_pipeline.drivers.sources import SOIL
from soil_pipeline.flux.base.model import square_of
from soil_pipeline.flux.calibration.conditions import Climate, conditions_of
from soil_pipeline.flux.calibration.terms import term_table
from soil_pipeline.land_cover import cover_of
from soil_pipeline.sites import check_sites, no_deployments
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.record import make_record
from soil_pipeline.traces.traceset import TraceSet, concatenate

DAYTIME = (9, 16)  # The hours of the sun in which people visit.
PLAUSIBLE_TOTAL = (50, 4000)  # g C/m²
USUAL_TOTAL = 735
# Those that many fields have. Alkali traps read low, and Q10 and above flag totals that the database doubts.
USUAL_MANAGEMENT = ("None", "Fertilized", "Fertilization", "Grazing", "Irrigated")
ALKALI_TRAPS = ("Alkali absorption", "Soda lime")
ALFALFA = {"site": "US-Bi1", "group": "bouldin_island", "lat": 38.099, "lon": -121.499, "land_cover": "alfalfa"}


class Measured(NamedTuple):
    sites: pd.DataFrame  # With `square`, `cover` and `study`.
    tables: dict[str, pd.DataFrame]


class Series(NamedTuple):
    """One site's readings, under one choice of the drivers that it has."""

    site: str
    climate: Climate
    terms: np.ndarray  # [reading, term]
    typical_terms: np.ndarray  # [step, term]: a sample of its whole record.
    days: np.ndarray  # By the sun, with their fraction.
    flux: np.ndarray
    visits: np.ndarray  # The readings at which a hand-held probe gave the only drivers, if it did.


def hourly_sites(data: Path) -> Measured:
    folders = (data / "flux", data / "flux" / "more")
    sites = pd.concat([*(pd.read_csv(folder / "sites.csv") for folder in folders), pd.DataFrame([ALFALFA])])
    files = [*(folder / "traces.parquet" for folder in folders), data / "flux" / "alfalfa.parquet"]
    return as_measured(sites.assign(study=sites["group"]), pd.concat(map(pd.read_parquet, files)))


def campaigns(data: Path) -> Measured:
    return as_measured(
        pd.read_csv(data / "campaigns" / "sites.csv"), pd.read_parquet(data / "campaigns" / "visits.parquet")
    )


def annual_totals(data: Path) -> pd.DataFrame:
    """One row for each study, place and land cover. A large study counts for little more than a small one."""
    table = pd.read_parquet(data / "campaigns" / "annual.parquet")
    doubted = table["quality_flag"].str.contains(r"Q1[0-3]", na=False)
    kept = table["rs_annual"].between(*PLAUSIBLE_TOTAL) & table["manipulation"].isin(USUAL_MANAGEMENT)
    table = table[kept & ~doubted & ~table["method"].isin(ALKALI_TRAPS)]
    table = table.assign(
        cover=table["land_cover"].map(cover_of),
        log_total=np.log(table["rs_annual"] / USUAL_TOTAL),
        microbial_share=table["rh_annual"] / table["rs_annual"],
    )
    places = table.groupby(["study", "lat", "lon", "cover"], as_index=False, dropna=False)
    totals = places[["log_total", "microbial_share"]].mean()
    return _with_squares(totals).assign(weight=totals.groupby("study")["lat"].transform("size") ** -0.7)


def traces_of(sites: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> TraceSet:
    """Each site by itself, so that none borrows a neighbour's drivers."""
    return concatenate(
        [
            make_record(sites[sites["site"] == site], no_deployments(), [{site: table}], DataSettings()).traces
            for site, table in sorted(tables.items())
        ]
    )


def daytime_visits(table: pd.DataFrame, lon: float, count: int, rng: np.random.Generator) -> pd.DatetimeIndex:
    """One daytime reading from each of so many equal runs of them."""
    times = table.index[table["flux"].notna() & table["t_soil"].notna()]
    hour = (times.hour + 0.5 + lon / 15) % 24
    runs = np.array_split(times[(hour >= DAYTIME[0]) & (hour < DAYTIME[1])], count)
    return pd.DatetimeIndex([run[rng.integers(len(run))] for run in runs])


def only_at(table: pd.DataFrame, times: pd.Index, channels: tuple[str, ...]) -> pd.DataFrame:
    """Blanks those channels at all other times."""
    kept = table.index.isin(times)
    return table.assign(**{name: table[name].where(kept) for name in channels if name in table})


def with_dead_probes(table: pd.DataFrame, days: int, rng: np.random.Generator) -> pd.DataFrame:
    """From a random reading on."""
    span = pd.Timedelta(days=days)
    times = table.index[table.index <= max(table.index[-1] - span, table.index[0])]
    first = times[rng.integers(len(times))]
    return only_at(table, table.index[(table.index < first) | (table.index >= first + span)], SOIL)


def hourly_series(measured: Measured) -> Iterator[Series]:
    """Each site with all its drivers, and with fewer, so that the model learns what it loses without them."""
    rng = np.random.default_rng(0)
    for row in measured.sites.itertuples():
        table, sites = measured.tables[row.site].filter([*SOIL, "flux"]), measured.sites
        yield from [_series(sites, row.site, table)] * 4
        yield from [_series(sites, row.site, table.filter(["t_soil", "flux"]))] * 2
        yield _series(sites, row.site, with_dead_probes(table, 90, rng))
        for _ in range(2):
            visits = daytime_visits(table, row.lon, 12, rng)
            yield _series(sites, row.site, only_at(table, visits, SOIL), visits)


def campaign_series(measured: Measured) -> Iterator[Series]:
    return (_series(measured.sites, site, table) for site, table in measured.tables.items())


def _series(sites: pd.DataFrame, site: str, table: pd.DataFrame, visits: pd.DatetimeIndex | None = None) -> Series:
    traces = traces_of(sites, {site: table})
    conditions = list(conditions_of(traces, "sensor"))
    climate, flux = Climate.of(conditions), traces.channel("flux")
    terms, read = np.concatenate([term_table(trace, climate) for trace in conditions]), np.isfinite(flux)
    days = (traces.time[read].astype(np.int64) + 1800) / 86400 + traces.about["lon"][0] / 360
    typical = terms[np.linspace(0, len(terms) - 1, 47).astype(int)]
    visited = np.flatnonzero(np.isin(traces.time[read], [] if visits is None else visits.to_numpy()))
    return Series(site, climate, terms[read], typical, days, flux[read], visited)


def as_measured(sites: pd.DataFrame, readings: pd.DataFrame) -> Measured:
    checked = check_sites(sites.reset_index(drop=True), Path("sites.csv"))
    checked = checked.assign(study=sites["study"].to_numpy(), cover=checked["land_cover"].map(cover_of))
    readings["time"] = pd.to_datetime(readings["time"], utc=True).dt.tz_convert(None)
    tables = {str(site): on_step(rows.dropna(axis=1, how="all"), 60) for site, rows in readings.groupby("site")}
    return Measured(_with_squares(checked), tables)


def _with_squares(places: pd.DataFrame) -> pd.DataFrame:
    return places.assign(square=list(map(square_of, places["lat"], places["lon"])), study=places["study"].astype("str"))
