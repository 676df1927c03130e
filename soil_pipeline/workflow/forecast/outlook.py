"""The champion's outlook under a forecast."""

import base64
import json
import logging
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from soil_pipeline.errors import listed
from soil_pipeline.export import output_path, saved, write_table
from soil_pipeline.forecast.case import Case
from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.outlook import outlook_table, summary_of
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.reports.drawing import Picture
from soil_pipeline.reports.forecast_figures import fan_chart
from soil_pipeline.storage import keep_if_whole, published
from soil_pipeline.tracking import Run, Tracker, Version
from soil_pipeline.workflow.forecast.downscaling import forecast_store
from soil_pipeline.workflow.forecast.files import (
    archive_of,
    forecast_paths,
    forecast_sources,
    home_cases,
    inputs_fingerprint,
    is_table,
    regridded_folder,
)
from soil_pipeline.workflow.forecast.request import ForecastRequest
from soil_pipeline.workflow.forecast.transfer import transfer_folder
from soil_pipeline.workflow.model.champion import champion_version, load_champion, load_version
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.trace_store import has_traces, present_record, present_traces
from soil_pipeline.workflow.stored import OUTLOOKS, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)

OUTLOOK_FILE, SUMMARY_FILE = "outlook.parquet", "outlook_summary.csv"
_CHART_FILE = "chart.json"


class StoredOutlook(NamedTuple):
    folder: Path
    champion: Version
    table: pd.DataFrame
    chart: Picture


def outlook(
    file: PathLike | None = None,
    home: HomeLike = None,
    out: PathLike | None = None,
    chart: PathLike | None = None,
    start: str | date | None = None,
    days: int | None = None,
) -> pd.DataFrame:
    """The champion's `site, start, time, flux, flux_lo, flux_hi` under a forecast, with carbon and colonization.

    With no file, the members are each site's own earlier years, for 42 `days` from the end of its record or
    from `start`. Each start uses only the record before it. The table is also written to `out`, and the last
    start's fan chart to the PNG file `chart`, if those are given.
    """
    from soil_pipeline.forecast.traces import soils_of

    request = ForecastRequest.of(file, start, days)
    target = output_path(out, home := Home.open(home), request.inputs)
    chart_path = output_path(chart, home, request.inputs, [".png"])
    model = load_champion(home)
    history = History(present_record(home.on_step(model.step_minutes), read_inbox(home)))
    history.whole.caveats.tell()
    table = _outlook_of(history, model, *request.cases(home, history, soils_of(model.settings.input_mode)))
    if not request.path:
        _note_undated_biosensors(table, history.whole.deployments)
    if chart_path:
        with published(chart_path) as draft:
            draft.write_bytes(base64.b64decode(fan_chart(table).uri.partition(",")[2]))
    return saved(table, target)


def outlook_folder(home: Home, champion: Version) -> Path:
    return OUTLOOKS.folder(home, inputs_fingerprint(home), present_traces(home).caveats.unread, champion.fingerprint)


def stored_outlook(home: Home, tracker: Tracker) -> StoredOutlook | None:
    """The outlook of the present forecasts, traces and champion, if it has been made."""
    champion = tracker.champion(home.settings.tracking.model_name)
    if champion is None or not keep_if_whole(folder := outlook_folder(home, champion)):
        return None
    return _read(folder, champion)


def write_outlook(home: Home, tracker: Tracker) -> StoredOutlook | None:
    """Puts the outlook from each site's latest start in forecasts/ into reports/. With no forecast there is none."""
    if not forecast_paths(home):
        for name in (OUTLOOK_FILE, SUMMARY_FILE):
            (home.reports / name).unlink(missing_ok=True)
        return None
    champion = champion_version(home, tracker)

    def write(draft: Path) -> None:
        cases, model = home_cases(home), load_version(home, tracker, champion)
        latest = list({case.site: case for case in cases}.values())
        history = History(present_record(home.on_step(model.step_minutes)))
        table = _outlook_of(history, model, latest, archive_of(home, cases))
        table.to_parquet(draft / OUTLOOK_FILE)
        (draft / _CHART_FILE).write_text(json.dumps(fan_chart(table)))

    stored = _read(get_or_build(outlook_folder(home, champion), write), champion)
    write_table(stored.table, home.reports / OUTLOOK_FILE)
    write_table(summary_of(stored.table), home.reports / SUMMARY_FILE)
    return stored


def log_outlook(home: Home, tracker: Tracker, stored: StoredOutlook) -> str:
    run = Run(
        "outlook",
        stored.folder.name,
        [*forecast_sources(home), *present_traces(home).sources],
        params=stored.table.loc[0, ["start", "origin", "source"]].to_dict(),
        files=[home.reports / SUMMARY_FILE],
        builds_on=f"models:/{home.settings.tracking.model_name}/{stored.champion.number}",
    )
    return tracker.log(run)


def needed_folders(home: Home, tracker: Tracker) -> set[Path]:
    """The stored folders that the present forecasts, traces and champion give."""
    needed = {regridded_folder(home, path) for path in forecast_paths(home) if not is_table(path)}
    if forecast_paths(home) and has_traces(home):
        needed |= {forecast_store(home).parent, transfer_folder(home)}
        if champion := tracker.champion(home.settings.tracking.model_name):
            needed.add(outlook_folder(home, champion))
    return needed


def _read(folder: Path, champion: Version) -> StoredOutlook:
    chart = Picture(*json.loads((folder / _CHART_FILE).read_text()))
    return StoredOutlook(folder, champion, pd.read_parquet(folder / OUTLOOK_FILE), chart)


def _outlook_of(history: History, model: "FluxModel", cases: Sequence[Case], archive: Sequence[Case]) -> pd.DataFrame:
    from soil_pipeline.forecast.traces import forecast_traces

    table = outlook_table(model, forecast_traces(cases, history, archive, model.settings.input_mode), history)
    source = table["site"].map({case.site: case.source for case in cases})
    return history.whole.caveats.marked(table.assign(source=source))


def _note_undated_biosensors(table: pd.DataFrame, deployments: pd.DataFrame) -> None:
    """Earlier years reach as far as one likes, so a date past the outlook's end can be had by asking."""
    last = table.drop_duplicates("site", keep="last").set_index("site")
    newest = deployments.groupby("site")["deployed_at"].max().reindex(last.index)
    undated = newest > last["time"].dt.tz_convert(None)
    if "colonized" in last:
        undated |= last["colonized"].notna() & last["colonized_at_hi"].isna()
    if undated.any():
        log.warning(
            "The outlook ends before the biosensor of site %s is surely colonized. Raise --days, or give --start.",
            listed(last.index[undated]),
        )
