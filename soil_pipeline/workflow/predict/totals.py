"""Soil respiration at a home's sites, summed over periods."""

import datetime
import logging
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import check_ending, write_table
from soil_pipeline.flux.calibration.totals import Period, carbon_totals
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.sites import read_deployments
from soil_pipeline.traces.align import assemble
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import champion_version, load_version
from soil_pipeline.workflow.predict.from_files import note_limits
from soil_pipeline.workflow.record.assembly import field_records, joined
from soil_pipeline.workflow.record.site_table import load_sites, site_context
from soil_pipeline.workflow.record.trace_store import has_traces, present_traces
from soil_pipeline.workflow.record.weather import weather_records

log = logging.getLogger(__name__)

Day = str | datetime.date | None


def totals(
    home: HomeLike = None, by: Period = "year", start: Day = None, end: Day = None, out: PathLike | None = None
) -> pd.DataFrame:
    """Soil respiration in g C/m², with a 90% interval, for each site and period from `start` to `end`, inclusive.

    Days are local. The readings are those in the inbox now. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.flux.table import require_usable

    home, target = Home.open(home), Path(out) if out else None
    check_ending(target)
    if by not in get_args(Period):
        raise SoilError(f"Totals cannot be given by '{by}'. Choose from {listed(get_args(Period))}.")
    first, last = _day(start, "--from"), _day(end, "--to")
    if first is not None and last is not None and first > last:
        raise SoilError(f"--from {first} lies after --to {last}. Swap them.")
    tracker = Tracker(home)
    model = load_version(home, tracker, champion_version(home, tracker))
    traces = _traces_now(home, model.step_minutes)
    require_usable(model, traces)
    estimate = model.estimate(traces)
    table = carbon_totals(estimate, zones_of(home), [by], first, last)[by].assign(origin=model.origin)
    if table.empty:
        days = traces.time.astype("datetime64[D]")
        raise SoilError(f"No site has drivers on those days. The readings run from {days.min()} to {days.max()}.")
    note_limits(model, estimate)
    if target:
        write_table(table, target)
    return table


def without_simulated_flux(traces: TraceSet) -> TraceSet:
    """Only readings calibrate a prediction, and what the simulator made is no reading."""
    if traces.origin == "measured":
        return traces
    return replace(traces, channels={name: values for name, values in traces.channels.items() if name != "flux"})


def zones_of(home: Home) -> dict[str, str]:
    zones = load_sites(home).set_index("site")["timezone"]
    if zones.isna().any():
        log.info("Site %s has no timezone in sites.csv, so its days are UTC days.", listed(zones.index[zones.isna()]))
    return zones.fillna("UTC").to_dict()


def _traces_now(home: Home, step_minutes: int) -> TraceSet:
    """The store lags behind the inbox until the next run, so measured traces are joined afresh."""
    if has_traces(home) and (stored := present_traces(home).traces).origin == "simulated":
        return without_simulated_flux(stored)
    home = replace(home, settings=replace(home.settings, data=replace(home.settings.data, step_minutes=step_minutes)))
    sites = site_context(home)
    readings = field_records(home, sites)
    records = joined(readings, weather_records(home, sites, readings)[0])
    return assemble(records, sites, read_deployments(home.deployment_table, sites), home.settings.data)


def _day(value: Day, flag: str) -> np.datetime64 | None:
    if value is None:
        return None
    try:
        day = datetime.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError as error:
        raise SoilError(f"{flag} '{value}' is not a date. Write it as 2024-05-31.") from error
    return np.datetime64(datetime.date(day.year, day.month, day.day))
