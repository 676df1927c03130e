"""Each site's record, from a home's inbox or from files that a command was given."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.traces.intake import ERA5, reasons, take_in
from soil_pipeline.traces.merging import Part, merged
from soil_pipeline.tracking import Source
from soil_pipeline.workflow.record.inbox import InboxFile, read_inbox, request_for
from soil_pipeline.workflow.record.site_table import load_sites

log = logging.getLogger(__name__)


def inbox_sources(home: Home) -> list[Source]:
    """The files whose readings are in use."""
    return [Source(f"inbox/{file.name}", file.digest) for file in read_inbox(home, load_sites(home)) if file.account]


def inbox_records(
    home: Home, sites: pd.DataFrame, step_minutes: int, only: Collection[str] | None = None
) -> dict[str, pd.DataFrame]:
    """Each site's checked readings on the step, or `only` some sites'. A bad file is passed over."""
    tables = defaultdict(list)
    with home.lock("inbox"):
        for file in read_inbox(home, sites):
            for site, table in file.parts():
                if only is None or site in only:
                    tables[site].append((table, file.account is not None and file.account.format == ERA5))
    parts = {
        site: (Part(table.to_pandas(split_blocks=True), era5) for table, era5 in each) for site, each in tables.items()
    }
    return _records(parts, step_minutes)


def file_records(
    home: Home, paths: Iterable[Path], sites: pd.DataFrame, site: str | None, step_minutes: int
) -> dict[str, pd.DataFrame]:
    """The same for files from anywhere, where a bad one is an error. `site` is for those that name none."""
    parts = defaultdict(list)
    for path in paths:
        table, account = take_in(request_for(home, path, sites, site))
        if account.masked or account.left_out:
            log.info("%s: %s", path, account.counts)
        for name, rows in table.groupby("site"):
            parts[str(name)].append(Part(rows, account.format == ERA5))
    return _records(parts, step_minutes)


def _records(parts: Mapping[str, Iterable[Part]], step_minutes: int) -> dict[str, pd.DataFrame]:
    records = {site: merged(parts[site], step_minutes) for site in sorted(parts)}
    return {site: record for site, record in records.items() if len(record)}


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
                "notes": " ".join(account.notes),
            }
        rows.append(row)
    columns = ["file", "status", "format", "rows read", "rows left out", "values masked", "notes"]
    return pd.DataFrame(rows, columns=columns).fillna("")
