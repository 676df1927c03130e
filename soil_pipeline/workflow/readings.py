"""The readings in a home's inbox."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.sources.trace_table import read_trace_table
from soil_pipeline.storage import file_digest
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.quality import mask_impossible
from soil_pipeline.tracking import Source


def inbox_files(home: Home) -> list[Path]:
    return sorted(path for path in home.inbox.rglob("*") if path.is_file() and not path.name.startswith((".", "~")))


def inbox_sources(home: Home) -> list[Source]:
    return [Source(path.relative_to(home.root).as_posix(), file_digest(path)) for path in inbox_files(home)]


def inbox_records(home: Home, sites: pd.DataFrame, step_minutes: int) -> dict[str, pd.DataFrame]:
    """Each site's checked readings on the step."""
    folders = {path: path.relative_to(home.inbox).parts[:-1] for path in inbox_files(home)}
    return _records((read_trace_table(path, sites, *parts[:1]) for path, parts in folders.items()), step_minutes)


def file_records(
    home: Home, paths: Iterable[Path], sites: pd.DataFrame, site: str | None, step_minutes: int
) -> dict[str, pd.DataFrame]:
    """The same for files from anywhere. `site` is for those that have no site column."""
    return _records((read_trace_table(path, sites, site) for path in paths), step_minutes)


def _records(tables: Iterable[pd.DataFrame], step_minutes: int) -> dict[str, pd.DataFrame]:
    if not (tables := list(tables)):
        return {}
    readings = mask_impossible(pd.concat(tables, ignore_index=True).drop_duplicates())
    return {str(site): on_step(rows, step_minutes) for site, rows in readings.groupby("site")}
