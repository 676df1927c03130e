"""The champion's predictions for files that a user gives."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.channels import drivers_of
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.traces.record import Tables
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.model.champion import load_champion
from soil_pipeline.workflow.predict.limits import note_limits
from soil_pipeline.workflow.record.assembly import field_readings, home_record
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_readings import file_readings

log = logging.getLogger(__name__)


def predict(
    files: PathLike | Sequence[PathLike],
    home: HomeLike = None,
    site: str | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """The champion's flux, with a 90% interval, for each step of the files that has drivers.

    A site's flux readings, in the files or the inbox, calibrate it. `site` is for files without a site
    column. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.flux.table import prediction_table, require_usable

    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    target = output_path(out, home := Home.open(home), paths)
    model = load_champion(home)
    home = home.on_step(model.step_minutes)
    given, inbox = file_readings(home, paths, site), read_inbox(home)
    if not given:
        raise SoilError(f"{listed(paths)} has no usable reading. Look at it with `soil-pipeline inspect`.")
    record, known = home_record(home, inbox, over=given), None
    record.caveats.tell()
    traces = record.traces
    wanted = _spanned_by(given, traces)
    require_usable(model, traces, wanted)
    if _contradicts(given, field_readings(home, inbox, given), drivers_of(model.settings.input_mode)):
        log.info("The files' drivers differ from the inbox's, so they are taken as a scenario.")
        known = home_record(home, inbox, under=given).traces
    estimate = model.estimate(traces, known)
    note_limits(model, estimate)
    return saved(record.caveats.marked(prediction_table(model, estimate, wanted)), target)


def _spanned_by(given: Tables, traces: TraceSet) -> np.ndarray:
    """Flags each site's steps from the first that is `given` to the last."""
    found = np.zeros(traces.bounds[-1], bool)
    for site, steps in traces.site_steps():
        first, last = given[site].index.to_numpy()[[0, -1]]
        found[steps] = (traces.time[steps] >= first) & (traces.time[steps] <= last)
    return found


def _contradicts(given: Tables, history: Tables, drivers: list[str]) -> bool:
    """Whether the files give other drivers, by more than rounding, for the hours at which flux was measured."""
    for site, record in history.items():
        measured = record.reindex(columns=["flux", *drivers]).dropna(subset="flux")[drivers]
        change = (given[site].reindex(measured.index, columns=drivers) - measured).abs().mean()
        if (change > 0.02 * measured.abs().mean()).any():
            return True
    return False
