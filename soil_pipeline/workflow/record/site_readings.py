"""Each site's readings on the step, from a home's inbox or from files that a command was given."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.sources.loggers.account import reasons
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.storage import keep_if_whole
from soil_pipeline.traces.intake import take_in
from soil_pipeline.traces.merging import Part, merged, merged_by_site
from soil_pipeline.traces.record import Tables
from soil_pipeline.workflow.record.inbox import Inbox, InboxFile, read_inbox, request_for
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.stored import READINGS, SITE_READINGS, get_or_build

log = logging.getLogger(__name__)


_TABLE = "readings.arrow"


def inbox_readings(home: Home, inbox: Inbox, only: Collection[str] | None = None) -> Tables:
    """Each site's checked readings on the step, or `only` some sites'. They are merged again when its files change."""
    with home.lock("inbox"):
        wanted = {site: files for site, files in _files_by_site(inbox).items() if only is None or site in only}
        due = {
            file.folder
            for site, files in wanted.items()
            if not keep_if_whole(_folder(home, site, files))
            for file in files
        }
        if not all([keep_if_whole(READINGS.named(home, name)) for name in due]):  # noqa: C419  Each is checked.
            return inbox_readings(home, read_inbox(home), only)
        tables = {site: _merged(home, site, files) for site, files in sorted(wanted.items())}
    return {site: table for site, table in tables.items() if len(table)}


def site_folders(home: Home, inbox: Inbox) -> list[Path]:
    return [_folder(home, site, files) for site, files in _files_by_site(inbox).items()]


def file_readings(home: Home, paths: Iterable[Path], site: str | None) -> Tables:
    """The same for files from anywhere, where a bad one is an error. `site` is for those that name none."""
    sites = load_sites(home)
    return requested_readings([request_for(home, path, sites, site) for path in paths], home.settings.data.step_minutes)


def requested_readings(requests: Iterable[Request], step_minutes: int) -> Tables:
    parts = []
    for request in requests:
        table, account = take_in(request)
        if account.masked or account.left_out or account.doubts:
            log.info("%s: %s", request.name, " ".join([account.counts, *account.doubts]))
        parts.append(Part.of(table, account))
    return merged_by_site(parts, step_minutes)


@contextmanager
def as_file(frame: pd.DataFrame) -> Iterator[Path]:
    """Lets a DataFrame be read as any table is, with its columns' names, units and collars."""
    frame = (
        frame.reset_index(names="time") if isinstance(frame.index, pd.DatetimeIndex) and "time" not in frame else frame
    )
    frame = frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], "str")).rename(columns=str)
    with TemporaryDirectory() as folder:
        frame.to_parquet(path := Path(folder, "DataFrame.parquet"), index=False)
        try:
            yield path
        except SoilError as error:
            raise SoilError(str(error).replace(str(path), "The DataFrame")) from None


def _files_by_site(inbox: Inbox) -> dict[str, list[InboxFile]]:
    found = defaultdict(list)
    for file in inbox.files:
        for site in file.rows_of:
            found[site].append(file)
    return found


def _folder(home: Home, site: str, files: list[InboxFile]) -> Path:
    return SITE_READINGS.folder(
        home, site, [(file.folder, file.sites) for file in files], home.settings.data.step_minutes
    )


def _merged(home: Home, site: str, files: list[InboxFile]) -> pd.DataFrame:
    def write(draft: Path) -> None:
        parts = (Part.of(file.rows(home, site), file.account) for file in files if file.account)
        merged(parts, home.settings.data.step_minutes).reset_index().to_feather(
            draft / _TABLE, compression="uncompressed"
        )

    return pd.read_feather(get_or_build(_folder(home, site, files), write) / _TABLE).set_index("time")


def file_table(files: Iterable[InboxFile]) -> pd.DataFrame:
    """One row for each file: what was read, what was masked and why."""
    rows = []
    for file in files:
        status = "waiting" if file.waiting else "refused" if file.problem else "read"
        row = {"file": file.name, "status": status, "notes": file.problem}
        if account := file.account:
            row |= {
                "format": account.format,
                "rows read": f"{account.rows_read:,}",
                "rows left out": reasons(account.left_out) or "0",
                "values masked": reasons(account.masked) or "0",
                "notes": " ".join(filter(None, [file.problem, *account.doubts, *account.notes])),
            }
        rows.append(row)
    columns = ["file", "status", "format", "rows read", "rows left out", "values masked", "notes"]
    return pd.DataFrame(rows, columns=columns, dtype="str").fillna("")
