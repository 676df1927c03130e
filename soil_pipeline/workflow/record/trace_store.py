"""Builds a home's traces from its sources, and finds the present ones."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.simulation.sensors import as_sensed
from soil_pipeline.simulation.twin import simulate
from soil_pipeline.sites import read_deployments
from soil_pipeline.storage import keep_if_whole, published
from soil_pipeline.traces.align import assemble
from soil_pipeline.traces.store import read_traces, traces_fingerprint, write_traces
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.tracking import Source
from soil_pipeline.workflow.record.assembly import field_records, joined
from soil_pipeline.workflow.record.site_readings import inbox_sources
from soil_pipeline.workflow.record.site_table import site_context, site_sources
from soil_pipeline.workflow.record.weather import weather_records


@dataclass(frozen=True)
class StoredTraces:
    path: Path
    sources: list[Source]  # The store itself, then what it was made from.

    @property
    def fingerprint(self) -> str:
        return self.path.parent.name

    @property
    def traces(self) -> TraceSet:
        return _read_once(self.path)


@lru_cache(maxsize=1)
def _read_once(path: Path) -> TraceSet:
    return as_sensed(read_traces(path))


def build_traces(home: Home) -> StoredTraces:
    """Joins the sources into a store, unless an equal one exists, and makes it the present one."""
    sites, settings = site_context(home), home.settings.data
    readings = field_records(home, sites)
    weather, weather_sources = weather_records(home, sites, readings)
    records = joined(readings, weather)
    if not records:
        raise SoilError(f"{home.inbox} has no readings. Put a table with site, time and channels there.")
    traces = assemble(records, sites, read_deployments(home.deployment_table, sites), settings)
    if settings.weather != "none" and "flux" not in traces.channels:
        traces = simulate(traces, home.settings.simulation)
    name = traces_fingerprint(traces)
    if not keep_if_whole(_store_path(home, name).parent):
        write_traces(traces, _store_path(home, name))
    sources = [Source("traces", name), *site_sources(home, sites), *weather_sources, *inbox_sources(home)]
    with published(_pointer(home)) as draft:
        draft.write_text(json.dumps({"fingerprint": name, "sources": sources}))
    return present_traces(home)


def has_traces(home: Home) -> bool:
    return _pointer(home).exists()


def present_traces(home: Home) -> StoredTraces:
    """The traces that were built last."""
    if not has_traces(home):
        raise SoilError(f"{home.root} has no traces yet. Materialize `traces`, or use `soil-pipeline run`.")
    pointer = json.loads(_pointer(home).read_text())
    return StoredTraces(_store_path(home, pointer["fingerprint"]), [Source(*pair) for pair in pointer["sources"]])


def _pointer(home: Home) -> Path:
    return home.state("traces") / "present.json"


def _store_path(home: Home, name: str) -> Path:
    return home.state("traces") / name / "traces.zarr"
