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
from soil_pipeline.storage import Source, file_digest, fingerprint, keep_if_whole, published, stamp
from soil_pipeline.traces.align import assemble
from soil_pipeline.traces.record import Caveats, Record, has_flux
from soil_pipeline.traces.store import origin_of, read_traces, traces_fingerprint, write_traces
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.record.assembly import home_record
from soil_pipeline.workflow.record.cosore import present_cosore
from soil_pipeline.workflow.record.inbox import Inbox, read_inbox, stored_inbox
from soil_pipeline.workflow.record.site_readings import site_folders
from soil_pipeline.workflow.record.site_table import site_files
from soil_pipeline.workflow.record.soils import StoredSoils
from soil_pipeline.workflow.record.weather import LACKS_ERA5
from soil_pipeline.workflow.stored import SITE_CONTEXT, SITE_READINGS, SOILS, TRACES, get_or_build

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
    inputs: str  # A fingerprint of all that the record was made from.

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
    inputs = _inputs(home, inbox)
    if is_up_to_date(home, inbox) and keep_if_whole((stored := present_traces(home)).path.parent):
        stored.caveats.tell()
        return stored
    record = home_record(home, inbox)
    if unfetched := [note for note in record.caveats.notes if note.endswith(LACKS_ERA5)]:
        raise SoilError(unfetched[0])
    if not record.tables:
        problems = " ".join(record.caveats.notes) or "Put a table with site, time and channels there."
        raise SoilError(f"{home.inbox} has no readings. {problems}")
    caveats = record.caveats
    if home.settings.data.weather != "none" and not has_flux(record.tables):
        _refuse_to_simulate_for(inbox)
        traces = simulate(
            assemble(record.tables, record.sites, record.deployments, record.settings), home.settings.simulation
        )
    else:
        traces = record.traces
        if _present_origin(home) == "simulated":
            caveats = replace(caveats, notes=[*caveats.notes, _SIMULATION_ENDS])
    name = traces_fingerprint(traces)
    get_or_build(TRACES.named(home, name), lambda draft: write_traces(traces, draft / _STORE))
    sources = [Source("traces", name), *record.sources]
    with published(_pointer(home)) as draft:
        draft.write_text(
            json.dumps({"fingerprint": name, "sources": sources, "caveats": asdict(caveats), "inputs": inputs})
        )
    SITE_READINGS.keep_only(home, (folder.name for folder in site_folders(home, inbox)))
    assert isinstance(record.memo, StoredSoils)
    SOILS.keep_only(home, record.memo.used)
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
    return StoredTraces(
        path,
        [Source(*pair) for pair in pointer["sources"]],
        Caveats(**pointer.get("caveats", {})),
        pointer.get("inputs", ""),
    )


def present_record(home: Home, inbox: Inbox | None = None) -> Record:
    """The record behind the present traces or, with an `inbox`, behind that. A simulated home's has its simulation."""
    simulation = present_traces(home).traces if _present_origin(home) == "simulated" else None
    if simulation and simulation.step_minutes != home.settings.data.step_minutes:
        simulation = None
    return home_record(home, inbox or stored_inbox(home) or read_inbox(home), simulation=simulation)


def traces_to_predict(home: Home) -> TraceSet:
    """The present traces, unless they are on another step or are simulated, which may leave dropouts to be filled."""
    traces = present_traces(home).traces
    is_complete = traces.origin != "simulated" and "timezone" in traces.about
    return (
        traces
        if is_complete and traces.step_minutes == home.settings.data.step_minutes
        else present_record(home).traces
    )


def is_up_to_date(home: Home, inbox: Inbox) -> bool:
    """Whether the present traces are those of that inbox, and of the home's other sources as they are now."""
    return has_traces(home) and present_traces(home).inputs == _inputs(home, inbox)


def _inputs(home: Home, inbox: Inbox) -> str:
    settings, tables = home.settings, [*site_files(home), home.deployment_table, home.event_table]
    return fingerprint(
        TRACES.version,
        [(file.name, file.folder, file.sites, file.problem, file.waiting) for file in inbox.files],
        [(path.name, file_digest(path)) for path in tables if path.exists()],
        [folder and folder.name for folder in (SITE_CONTEXT.present(home), present_cosore(home))],
        [settings.data, settings.simulation, settings.era5, settings.model.input_mode],
        stamp(home.state("era5")) if settings.data.weather == "era5" else None,
    )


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
