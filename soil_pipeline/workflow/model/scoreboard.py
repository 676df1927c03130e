"""Each fold's latest scores. They stay on show after the data or the settings change, until it is trained again."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from soil_pipeline.export import write_table
from soil_pipeline.flux.validation.metrics import Score
from soil_pipeline.home import Home
from soil_pipeline.workflow.model.folds import Result
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.stored import FOLDS

_FOLD = ["label", "scheme", "fold"]  # The label names an ablation's variant, and is blank for the home's own model.
_COLUMNS = [*_FOLD, "folder", "model", "origin", *Score._fields]


def scores_of(home: Home, results: Iterable[Result], label: str = "") -> pd.DataFrame:
    origin = present_traces(home).traces.origin
    rows = [
        (label, result.scheme, result.fold, result.folder.name, model, origin, *score)
        for result in results
        for model, score in result.scores.items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"n": int, "r2": float, "rmse": float})


def post(home: Home, tried: Iterable[Result], done: Collection[Result], label: str = "") -> None:
    """Replaces the rows of the folds that were `tried`. Those that are not `done` were too small, and get none."""
    tried = list(tried)
    new = scores_of(home, [result for result in tried if result in done], label)
    with home.lock("scoreboard"):
        old = _read(home)
        replaced = old.set_index(_FOLD).index.isin([(label, result.scheme, result.fold) for result in tried])
        write_table(pd.concat([old[~replaced], new]), _path(home))


def latest(home: Home, wanted: Sequence[Result], label: str = "") -> pd.DataFrame:
    """The rows of these folds, which are `outdated` where they come from another folder.

    Scores on simulated flux say nothing of measured flux, so they go when the origin changes.
    """
    rows = [(label, result.scheme, result.fold, result.folder.name) for result in wanted]
    table = pd.DataFrame(rows, columns=[*_FOLD, "wanted"], dtype="str").merge(_read(home), on=_FOLD)
    table = table[table["origin"] == present_traces(home).traces.origin]
    return table.assign(outdated=table["folder"] != table["wanted"])


def shown(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Those columns of the `latest` rows, and `outdated` while any row is."""
    return rows[[*columns, *["outdated"] * bool(rows["outdated"].any())]].reset_index(drop=True)


def behind(home: Home, wanted: Sequence[Result], label: str = "") -> list[Result]:
    """The results that the `latest` rows of these folds come from."""
    folders = latest(home, wanted, label).groupby(["scheme", "fold"])["folder"].first()
    return [
        replace(result, folder=FOLDS.named(home, folders[result.scheme, result.fold]))
        for result in wanted
        if (result.scheme, result.fold) in folders
    ]


def _read(home: Home) -> pd.DataFrame:
    try:
        return pd.read_parquet(_path(home))
    except (FileNotFoundError, ValueError):  # If it is damaged, the next run posts every fold again.
        return pd.DataFrame(columns=_COLUMNS, dtype="str").astype({"n": int, "r2": float, "rmse": float})


def _path(home: Home) -> Path:
    return home.state(FOLDS.name) / "scoreboard.parquet"
