"""The record that a home sets its forecasts against."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from soil_pipeline.channels import PROPERTIES, drivers_of
from soil_pipeline.forecast.history import History
from soil_pipeline.home import Home
from soil_pipeline.sites import DEPLOYMENT_COLUMNS, read_deployments
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_readings import inbox_records
from soil_pipeline.workflow.record.site_table import site_context
from soil_pipeline.workflow.record.trace_store import has_traces, present_traces

log = logging.getLogger(__name__)


def site_history(home: Home, step_minutes: int | None = None) -> History:
    """The inbox as it is now, over what the home's other sources gave when its traces were last built."""
    settings = replace(home.settings.data, step_minutes=step_minutes or home.settings.data.step_minutes)
    sites = site_context(home)
    records = inbox_records(home, sites, settings.step_minutes)
    for file in read_inbox(home, sites):
        if file.problem:
            log.warning("Left out of the sites' history: %s", file.problem)
    history = History(sites, read_deployments(home.deployment_table, sites), records, settings, "measured")
    if settings.weather == "none" and not home.settings.cosore.enabled:
        return history
    if not has_traces(home) or present_traces(home).traces.step_minutes != settings.step_minutes:
        log.warning("%s has no traces on this time step, so the sites' history is the inbox alone.", home.root)
        return history
    return _over(history, present_traces(home).traces)


def _over(history: History, traces: TraceSet) -> History:
    # An interpolated step knows the reading that follows it.
    stored = pd.DataFrame(traces.channels, pd.DatetimeIndex(traces.time))
    stored.loc[traces.interpolated, stored.columns.intersection(drivers_of("hybrid"))] = np.nan
    records = dict(history.records)
    for site, steps in traces.site_steps():
        record = stored.iloc[steps].dropna(how="all").sort_index()
        records[site] = records[site].combine_first(record) if site in records else record
    if traces.origin == "measured":
        return replace(history, records=records)
    # The simulator deploys its own biosensors, and fills in the properties that a site lacks.
    about = pd.DataFrame(traces.about)
    properties = about.groupby("site")[[name for name in PROPERTIES if name != "mbc_init"]].first()
    deployments = pd.concat([about.loc[about["deployed_at"].notna(), list(DEPLOYMENT_COLUMNS)], history.deployments])
    return History(
        history.sites.fillna(properties.reindex(history.sites["site"]).set_axis(history.sites.index)),
        deployments.drop_duplicates(["site", "deployed_at"]).sort_values(["site", "deployed_at"]),
        records,
        history.settings,
        traces.origin,
    )
