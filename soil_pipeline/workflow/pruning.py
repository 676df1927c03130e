"""Frees the space of stored results that nothing needs any more."""

import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock

from soil_pipeline.home import Home, HomeLike
from soil_pipeline.storage import Damaged, remove_abandoned_drafts, verify
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow import receipt
from soil_pipeline.workflow.forecast import outlook
from soil_pipeline.workflow.model.ablations import ablation_results
from soil_pipeline.workflow.model.training import final_result
from soil_pipeline.workflow.model.validation import shown_folds, stored_folds
from soil_pipeline.workflow.record.cosore import present_cosore
from soil_pipeline.workflow.record.inbox import Inbox, stored_inbox
from soil_pipeline.workflow.record.site_readings import site_folders
from soil_pipeline.workflow.record.trace_store import has_traces, present_traces
from soil_pipeline.workflow.soilformer.estimates import model_folder, present_table
from soil_pipeline.workflow.stored import (
    FINDINGS,
    PREDICTIONS,
    SITE_CONTEXT,
    SITE_RESPONSES,
    SITE_SERIES,
    SOILS,
    STAGES,
)

_SELF_PRUNING = (SOILS, SITE_SERIES, PREDICTIONS, SITE_RESPONSES, FINDINGS)


def prune(home: HomeLike = None, dry_run: bool = False) -> pd.DataFrame:
    """Removes the stores, models and folds that no registered model, present asset or report needs.

    Returns the `path` and the `bytes` of each. With `dry_run`, nothing is removed.
    """
    home = Home.open(home)
    with home.lock("run"):
        _wait_for_runs(home)
        needed = _needed(home)
        unneeded = [path for stage in STAGES for path in stage.stored(home) if path.name not in needed]
        for path in unneeded:
            with suppress(Damaged):
                verify(path)  # What a newer release needs, this one cannot tell.
        table = pd.DataFrame({"path": map(str, unneeded), "bytes": map(_size, unneeded)})
        if not dry_run:
            with receipt.changing_outputs(home):
                for path in unneeded:
                    shutil.rmtree(path)
                for stage in STAGES:
                    remove_abandoned_drafts(home.state(stage.name))
    return table


def _needed(home: Home) -> set[str]:
    tracker, inbox = Tracker(home), stored_inbox(home) or Inbox()
    folders = {present_cosore(home), SITE_CONTEXT.present(home), *site_folders(home, inbox)}
    folders |= {folder for stage in _SELF_PRUNING for folder in stage.stored(home)}
    folders |= outlook.needed_folders(home, tracker)
    if table := present_table(home):
        folders |= {table, model_folder(home, table)}
    if has_traces(home):
        results = [final_result(home), *stored_folds(home), *shown_folds(home), *ablation_results(home)]
        folders |= {present_traces(home).path.parent, *(result.folder for result in results)}
    names = {folder.name for folder in folders if folder} | {file.folder for file in inbox.files}
    return tracker.registered_fingerprints() | names


def _wait_for_runs(home: Home) -> None:
    """A run from the UI may be at work on traces that are no longer the present ones."""
    for lock in home.state("running").glob("*.lock"):
        with FileLock(lock):
            pass


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
