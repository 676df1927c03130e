"""Shows one file as it is read."""

import logging
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from soil_pipeline.config.inbox import DateOrder, InboxSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.export import output_path, saved
from soil_pipeline.home import SETTINGS_FILE, Home, HomeLike, PathLike, default_root
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.clocks import zone_named
from soil_pipeline.traces.intake import take_in
from soil_pipeline.workflow.record.inbox import idle_patterns, inbox_files, request_for
from soil_pipeline.workflow.record.site_table import load_sites

log = logging.getLogger(__name__)


def inspect(
    file: PathLike,
    site: str | None = None,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    home: HomeLike = None,
    out: PathLike | None = None,
    year: int | None = None,
) -> pd.DataFrame:
    """A logger file or an ERA5 file as a trace table: one row for each reading, in UTC and in our units.

    Masked values are blank. `attrs` holds the counts of rows read, left out and masked, and the `notes` and `doubts`
    on what was assumed. No home is needed; where there is one, its soil.toml and sites.csv apply. `year` is for a file
    that has none. The table is also written to `out`, if that is given.
    """
    path = Path(file).expanduser()
    target = output_path(out, inputs=[path])
    if timezone:
        zone_named(timezone)
    request, on_settings = _request(path, site, home)
    table, account = take_in(request.told(timezone=timezone, date_order=date_order, year=year))
    account.doubts += on_settings
    log.info("%s", "\n".join([f"{path} ({account.format}): {account.counts}", *account.doubts, *account.notes]))
    table["site"] = table["site"].cat.reorder_categories(sorted(table["site"].cat.categories))
    table = table.sort_values(["site", "time"], kind="stable", ignore_index=True)
    ports = table.pop("port")
    table = table.assign(site=table["site"].astype("str"), time=table["time"].dt.tz_localize("UTC"))
    if (ports != "").any():
        table["collar"] = ports.astype("str")
    saved(table, target)
    table.attrs = asdict(account)
    return table


def _request(path: Path, site: str | None, home: HomeLike) -> tuple[Request, list[str]]:
    """How the file is to be read, and what there is to say about the home's settings."""
    if home is None:
        above = (folder.parent for folder in path.absolute().parents if folder.name == "inbox")
        home = next((root for root in (*above, default_root()) if (root / SETTINGS_FILE).is_file()), None)
    if home is None:
        return Request.of(path, InboxSettings(), None, path.name, site).for_a_look(), []
    home = Home.open(home)
    try:
        sites = load_sites(home)
    except SoilError as error:
        sites = None
        log.info("Reading without the site table. %s", error)
    request = request_for(home, path, sites, site).for_a_look()
    names = [request.name, *(file.relative_to(home.inbox).as_posix() for file in inbox_files(home))]
    return request, idle_patterns(home, names)
