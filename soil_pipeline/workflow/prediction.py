"""The champion's predictions."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from soil_pipeline.export import check_ending, write_table
from soil_pipeline.home import Home, HomeLike
from soil_pipeline.sites import read_deployments
from soil_pipeline.traces.align import assemble
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.champion import champion_version, load_version
from soil_pipeline.workflow.readings import file_records
from soil_pipeline.workflow.site_table import site_context
from soil_pipeline.workflow.trace_store import present_traces

PathLike = str | os.PathLike[str]


def predict(
    files: PathLike | Sequence[PathLike],
    home: HomeLike = None,
    site: str | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """The champion's flux, with a 90% interval, for each step of the files that has drivers.

    `site` is for files without a site column. The table is also written to `out`, if that is given.
    """
    from soil_pipeline.flux.prediction import prediction_table

    home, target = Home.open(home), Path(out) if out else None
    check_ending(target)
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    tracker, sites = Tracker(home), site_context(home)
    model = load_version(home, tracker, champion_version(home, tracker))
    settings = replace(home.settings.data, step_minutes=model.step_minutes)
    records = file_records(home, paths, sites, site, model.step_minutes)
    table = prediction_table(model, assemble(records, sites, read_deployments(home.deployment_table, sites), settings))
    if target:
        write_table(table, target)
    return table


def write_predictions(home: Home, tracker: Tracker) -> pd.DataFrame:
    """Predicts all the home's traces into reports/predictions.parquet."""
    from soil_pipeline.flux.prediction import prediction_table

    model = load_version(home, tracker, champion_version(home, tracker))
    table = prediction_table(model, present_traces(home).traces)
    write_table(table, home.reports / "predictions.parquet")
    return table
