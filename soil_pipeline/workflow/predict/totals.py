"""Soil respiration at a home's sites, summed over periods."""

import datetime
import logging
from dataclasses import replace
from datetime import tzinfo
from typing import get_args

import numpy as np
import pandas as pd

from soil_pipeline.channels import least_real
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.flux.calibration.totals import Period, carbon_totals
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.tables.clocks import zone_named
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.model.champion import load_champion
from soil_pipeline.workflow.predict.limits import note_limits
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.trace_store import present_record

log = logging.getLogger(__name__)

Day = str | datetime.date | None


def totals(
    home: HomeLike = None, by: Period = "year", start: Day = None, end: Day = None, out: PathLike | None = None
) -> pd.DataFrame:
    """Soil respiration in g C/m², with a 90% interval, for each site and period from `start` to `end`, inclusive.

    Days are local. The readings are those in the inbox now. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.flux.table import require_usable

    target = output_path(out, home := Home.open(home))
    if by not in get_args(Period):
        raise SoilError(f"Totals cannot be given by '{by}'. Choose from {listed(get_args(Period))}.")
    first, last = _day(start, "--from"), _day(end, "--to")
    if first is not None and last is not None and first > last:
        raise SoilError(f"--from {first} lies after --to {last}. Swap them.")
    model = load_champion(home)
    record = present_record(home.on_step(model.step_minutes), read_inbox(home))
    record.caveats.tell()
    traces = without_simulated_flux(record.traces)
    require_usable(model, traces)
    estimate = model.estimate(traces)
    table = carbon_totals(estimate, zones_of(home), [by], first, last)[by]
    table["origin"] = least_real(model.origin, traces.origin)
    if table.empty:
        days = traces.time.astype("datetime64[D]")
        raise SoilError(f"No site has drivers on those days. The readings run from {days.min()} to {days.max()}.")
    note_limits(model, estimate)
    return saved(record.caveats.marked(table), target)


def without_simulated_flux(traces: TraceSet) -> TraceSet:
    """Only readings calibrate a prediction, and what the simulator made is no reading."""
    if traces.origin != "simulated":
        return traces
    return replace(traces, channels={name: values for name, values in traces.channels.items() if name != "flux"})


def zones_of(home: Home) -> dict[str, tzinfo]:
    zones = load_sites(home).set_index("site")["timezone"]
    if zones.isna().any():
        log.info("Site %s has no timezone in sites.csv, so its days are UTC days.", listed(zones.index[zones.isna()]))
    return {site: zone_named(name) for site, name in zones.fillna("UTC").items()}


def _day(value: Day, flag: str) -> np.datetime64 | None:
    if value is None:
        return None
    try:
        day = datetime.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError as error:
        raise SoilError(f"{flag} '{value}' is not a date. Write it as 2024-05-31.") from error
    return np.datetime64(datetime.date(day.year, day.month, day.day))
