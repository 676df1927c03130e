"""The champion's predictions for files that a user gives."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.channels import drivers_of
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.traces.record import Tables
from soil_pipeline.workflow.model.champion import load_champion
from soil_pipeline.workflow.predict.question import Question
from soil_pipeline.workflow.record.assembly import field_readings, home_record
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_readings import as_file, file_readings

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate

log = logging.getLogger(__name__)


def predict(
    files: PathLike | Sequence[PathLike] | pd.DataFrame,
    home: HomeLike = None,
    site: str | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """The champion's flux, with a 90% interval, for every step from each site's first row in the files to its last.

    A site's flux readings, in the files or the inbox, calibrate it. `site` is for files without a site column. A
    DataFrame may stand for the files. The table is also written to `out`, if that is given.
    """
    if isinstance(files, pd.DataFrame):
        with as_file(files) as path:
            return predict(path, home, site, out)
    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    target = output_path(out, home := Home.open(home), paths)
    model = load_champion(home)
    home = home.on_step(model.step_minutes)
    if not (given := file_readings(home, paths, site)):
        raise SoilError(f"{listed(paths)} has no usable reading. Look at it with `inspect`.")
    record, known = home_record(home, inbox := read_inbox(home), over=given), None
    record.caveats.tell()
    if _contradicts(given, field_readings(home, inbox, given), drivers_of(model.settings.input_mode)):
        log.info("The files' drivers differ from the inbox's, so they are taken as a scenario.")
        known = home_record(home, inbox, under=given).traces

    def rows_of(site: str, estimate: "Estimate") -> pd.DataFrame:
        from soil_pipeline.flux.table import prediction_table

        time = estimate.target.traces.time
        return prediction_table(model, estimate, (time >= spans[site][0]) & (time <= spans[site][1]))

    spans = {name: table.index.to_numpy()[[0, -1]] for name, table in given.items()}
    tables = Question(home, model, record.traces, record.caveats, known).of_each_site(rows_of)
    return saved(record.caveats.marked(pd.concat(tables.values(), ignore_index=True)), target)


def _contradicts(given: Tables, history: Tables, drivers: list[str]) -> bool:
    """Whether the files give other drivers, by more than rounding, for the hours at which flux was measured."""
    for site, record in history.items():
        measured = record.reindex(columns=["flux", *drivers]).dropna(subset="flux")[drivers]
        change = (given[site].reindex(measured.index, columns=drivers) - measured).abs().mean()
        if (change > 0.02 * measured.abs().mean()).any():
            return True
    return False
