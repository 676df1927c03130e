"""Builds a home's traces from its sources, and finds the present ones."""

import json
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path

from soil_pipeline.channels import Origin
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.home import Home
from soil_pipeline.simulation.sensors import as_sensed
from soil_pipeline.simulation.twin import simulate
from soil_pipeline.storage import Source, keep_if_whole, published
from soil_pipeline.traces.record import Caveats, Record, has_flux
from soil_pipeline.traces.store import origin_of, read_traces, traces_fingerprint, write_traces
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.record.assembly import home_record
from soil_pipeline.workflow.record.inbox import Inbox, read_inbox, stored_inbox
from soil_pipeline.workflow.record.site_readings import site_folders
from soil_pipeline.workflow.record.weather import LACKS_ERA5
from soil_pipeline.workflow.stored import SITE_READINGS, TRACES, get_or_build

_STORE = "traces.zarr"
_SIMULATION_ENDS = (
    "The home now has measured flux, so its simulation ends: from here on, models learn from the readings alone, "
    "and sites without any have no flux to train or score on."
)


@dataclass(frozen=True)
class StoredTraces:
    path: Path
    sources: list[Source]  # The store itself, then what it was made from.
    caveats: Caveats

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
    """Stores the record as traces, unless an equal store exists, and makes it the present one."""
    inbox = stored_inbox(home) or read_inbox(home)
    record = home_record(home, inbox)
    if unfetched := [note for note in record.caveats.notes if note.endswith(LACKS_ERA5)]:
        raise SoilError(unfetched[0])
    if not record.tables:
        problems = " ".join(record.caveats.notes) or "Put a table with site, time and channels there."
        raise SoilError(f"{home.inbox} has no readings. {problems}")
    traces, caveats = record.traces, record.caveats
    if home.settings.data.weather != "none" and not has_flux(record.tables):
        _refuse_to_simulate_for(inbox)
        traces = simulate(traces, home.settings.simulation)
    elif _present_origin(home) == "simulated":
        caveats = replace(caveats, notes=[*caveats.notes, _SIMULATION_ENDS])
    name = traces_fingerprint(traces)
    get_or_build(TRACES.named(home, name), lambda draft: write_traces(traces, draft / _STORE))
    sources = [Source("traces", name), *record.sources]
    with published(_pointer(home)) as draft:
        draft.write_text(json.dumps({"fingerprint": name, "sources": sources, "caveats": asdict(caveats)}))
    SITE_READINGS.keep_only(home, (folder.name for folder in site_folders(home, inbox)))
    caveats.tell()
    return present_traces(home)


def has_traces(home: Home) -> bool:
    return _pointer(home).exists()


def present_traces(home: Home) -> StoredTraces:
    """The traces that were built last."""
    if not has_traces(home):
        raise SoilError(f"{home.root} has no traces yet. Materialize `traces`, or use `soil-pipeline run`.")
    pointer = json.loads(_pointer(home).read_text())
    path = TRACES.named(home, pointer["fingerprint"]) / _STORE
    return StoredTraces(path, [Source(*pair) for pair in pointer["sources"]], Caveats(**pointer.get("caveats", {})))


def present_record(home: Home, inbox: Inbox | None = None) -> Record:
    """The record behind the present traces or, with an `inbox`, behind that. A simulated home's has its simulation."""
    simulation = present_traces(home).traces if _present_origin(home) == "simulated" else None
    if simulation and simulation.step_minutes != home.settings.data.step_minutes:
        simulation = None
    return home_record(home, inbox or stored_inbox(home) or read_inbox(home), simulation=simulation)


def _present_origin(home: Home) -> Origin | None:
    if not has_traces(home) or not keep_if_whole((path := present_traces(home).path).parent):
        return None
    return origin_of(path)


def _refuse_to_simulate_for(inbox: Inbox) -> None:
    if unread := [file for file in inbox.files if file.problem or (file.waiting and not file.account)]:
        raise SoilError(
            f"The inbox has no flux, unless it is in {listed(file.name for file in unread)}, which cannot be read. "
            f"Flux is not simulated in its place. Mend the file, or move it out. {unread[0].problem or ''}"
        )


def _pointer(home: Home) -> Path:
    return home.state(TRACES.name) / "present.json"
