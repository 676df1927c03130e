"""Soil respiration at a home's sites, summed over periods."""

import logging
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.flux.calibration.totals import Period, Sums, between
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import champion_version, load_champion
from soil_pipeline.workflow.predict.limits import tell_limits
from soil_pipeline.workflow.predict.question import Day, Question, period_of
from soil_pipeline.workflow.predict.series import Series
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.trace_store import is_up_to_date, present_record, present_traces

log = logging.getLogger(__name__)


def totals(
    home: HomeLike = None,
    by: Period = "year",
    start: Day = None,
    end: Day = None,
    out: PathLike | None = None,
    by_collar: bool = False,
) -> pd.DataFrame:
    """Soil respiration in g C/m², with a 90% interval, for each site and period from `start` to `end`, inclusive.

    Days are local. The readings are those in the inbox now. The table is also written to `out`, if that is given.
    """
    target = output_path(out, home := Home.open(home))
    first, last = period_of(start, end)
    if by_collar:
        table = _by_collar(home, by, first, last)
    elif (table := _from_stored_months(home, by, first, last)) is None:
        table = totals_of(Question.of(home), by, first, last)
    sites = load_sites(home)
    if len(zoneless := sites.loc[sites["timezone"].isna() & sites["site"].isin(table["site"]), "site"]):
        log.info("Site %s has no timezone in sites.csv, so its days are UTC days.", listed(zoneless))
    return saved(table, target)


def totals_of(question: Question, by: Period, first: np.datetime64 | None, last: np.datetime64 | None) -> pd.DataFrame:
    return with_partial_told(question.labelled(_sums(question, by, first, last).totals(by, first, last)))


def with_partial_told(table: pd.DataFrame) -> pd.DataFrame:
    if len(partial := table[table["partial"]]):
        spans = partial["site"] + " " + partial["period"] + ": " + partial["from"] + " to " + partial["to"]
        log.warning(
            "Some totals hold only the part of their period that the record spans: %s.", listed(spans.unique(), 4)
        )
    return table


def _sums(question: Question, by: Period, first: np.datetime64 | None, last: np.datetime64 | None) -> Sums:
    if by not in get_args(Period):
        raise SoilError(f"Totals cannot be given by '{by}'. Choose from {listed(get_args(Period))}.")
    unit = "D" if by == "day" else "M"
    sums = Sums.joined(list(question.of_each_site(lambda _, estimate: Sums.of(estimate, unit, first, last)).values()))
    if sums.cells.empty:
        raise question.no_such_days()
    return sums


def _from_stored_months(
    home: Home, by: Period, first: np.datetime64 | None, last: np.datetime64 | None
) -> pd.DataFrame | None:
    """What the asset `predictions` stored, if nothing has changed since and the period is of whole months."""
    edges = [day for day in (first, None if last is None else last + np.timedelta64(1, "D")) if day is not None]
    if by not in ("month", "year", "all") or any(day.astype("datetime64[M]") != day for day in edges):
        return None
    version = champion_version(home, Tracker(home))
    if not is_up_to_date(home, read_inbox(home)) or not (series := Series.of(home, version)).exists:
        return None
    sums, sites, caveats = series.sums, series.table("sites"), present_traces(home).caveats
    sums = sums.where(between(sums.cells["from"].to_numpy(), first, last))
    if sums.cells.empty:
        return None
    caveats.tell()
    tell_limits(sites)
    return with_partial_told(caveats.marked(sums.totals(by, first, last).assign(origin=sites["origin"].iloc[0])))


def _by_collar(home: Home, by: Period, first: np.datetime64 | None, last: np.datetime64 | None) -> pd.DataFrame:
    """A collar's total is its level times the mean of the site's collars, which is known better than the site is."""
    from soil_pipeline.flux.calibration.posterior import mirrored_normals

    model = load_champion(home)
    record = present_record(home.on_step(model.step_minutes), read_inbox(home))
    if not record.collars:
        raise SoilError("No site's files tell two collars apart. Give them a column `collar`.")
    record.caveats.tell()
    record = replace(record, sites=record.sites.assign(collar_mean_error=0.0), only=record.collars)
    sums, tables = _sums(question := Question(home, model, record.traces, record.caveats), by, first, last), []
    errors = mirrored_normals(np.random.default_rng(3), sums.draws.shape[1])
    for site in sums.cells["site"].unique():
        cells, draws = sums.where(sums.cells["site"] == site)
        for collar, level, error, _ in record.collars[site].itertuples():
            own = Sums(cells.assign(total=level * cells["total"]), level * draws * np.exp(error * errors))
            tables.append(own.totals(by, first, last))
            tables[-1].insert(1, "collar", collar)
    return with_partial_told(question.labelled(pd.concat(tables, ignore_index=True)))
