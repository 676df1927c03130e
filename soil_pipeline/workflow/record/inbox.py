"""The files in a home's inbox. Each is parsed once, and its readings are kept until it changes."""

import glob
import json
import logging
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.feather

from soil_pipeline import __version__
from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.sources.loggers.request import Request, folded
from soil_pipeline.storage import file_digest, fingerprint, keep_if_whole, published, sealed
from soil_pipeline.tables.sheets import reading, refuse_large
from soil_pipeline.traces.intake import ERA5, Account, take_in

log = logging.getLogger(__name__)

_IGNORED = re.compile(
    r"(^|/)(~|__MACOSX/)|(thumbs\.db|desktop\.ini|~|\.(part|partial|filepart|crdownload|download|tmp))$", re.IGNORECASE
)
_READINGS, _ABOUT, _DIGESTS = "readings.arrow", "about.json", "digests.json"
Stamp = list[int]  # A file's size and times, which change when it does.


@dataclass(frozen=True)
class InboxFile:
    name: str  # Its path within the inbox.
    problem: str | None = None
    waiting: bool = False  # It is being written. Its last whole version, if it had one, stands.
    digest: str = ""
    account: Account | None = None
    folder: Path | None = None
    rows_of: dict[str, list[int]] = field(default_factory=dict)  # Each site's first row, and its count of rows.

    def parts(self) -> Iterator[tuple[str, pa.Table]]:
        """Each site's readings, mapped from the disk but not yet loaded."""
        if self.folder:
            table = pa.feather.read_table(self.folder / _READINGS, memory_map=True)
            yield from ((site, table.slice(*rows)) for site, rows in self.rows_of.items())


def inbox_files(home: Home) -> list[Path]:
    """The files to read: not the hidden ones, nor those that a download or a spreadsheet is working on."""
    names = glob.glob("**", root_dir=home.inbox, recursive=True)  # noqa: PTH207  Path.glob skips linked folders.
    return sorted(home.inbox / name for name in names if not _IGNORED.search(name) and (home.inbox / name).is_file())


def request_for(home: Home, path: Path, sites: pd.DataFrame | None, site: str | None = None) -> Request:
    """How the home reads a file. One from elsewhere is read as if it lay in the folder of `site`."""
    name, folder = f"{site}/{path.name}" if site else path.name, None
    if path.absolute().is_relative_to(home.inbox):
        inside = path.absolute().relative_to(home.inbox)
        name, folder = inside.as_posix(), inside.parts[0] if inside.parts[1:] else None
    return Request.of(path, home.settings.inbox, sites, name, folder).told(site=site)


def read_inbox(home: Home, sites: pd.DataFrame) -> list[InboxFile]:
    """Every file, read or with the reason why not. `sites` is the whole site table."""
    cache = home.state("readings")
    with home.lock("inbox"):
        known = _read_digests(cache)
        requests = [request_for(home, path, sites) for path in inbox_files(home)]
        stamps = {request.name: _stamp(request.path) for request in requests}
        changed = [stamp for name, stamp in stamps.items() if stamp and stamp != known.get(name, (None, ""))[0]]
        _let_settle(changed, home.settings.inbox.settle_seconds)
        digests = {name: known[name] for name in stamps if name in known}
        files = [_read(request, stamps[request.name], digests, cache) for request in requests]
        if digests != known:
            with published(cache / _DIGESTS) as draft:
                draft.write_text(json.dumps(digests))
        for stale in set(cache.glob("[0-9a-f]*/")) - {file.folder for file in files}:
            shutil.rmtree(stale, ignore_errors=True)
    return files


def _read_digests(cache: Path) -> dict[str, tuple[Stamp, str]]:
    try:
        noted = json.loads((cache / _DIGESTS).read_text())
    except (FileNotFoundError, ValueError):
        return {}
    return {name: (stamp, digest) for name, (stamp, digest) in noted.items()}


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return []
    return [status.st_mtime_ns, status.st_ctime_ns, status.st_size]


def _let_settle(stamps: Iterable[Stamp], seconds: float) -> None:
    """Waits until the newest file has had time to show whether it is still growing."""
    age = time.time() - max((stamp[0] / 1e9 for stamp in stamps), default=0)
    time.sleep(min(max(seconds - age, 0), seconds))


def _read(request: Request, stamp: Stamp, digests: dict[str, tuple[Stamp, str]], cache: Path) -> InboxFile:
    """Reads a file that stays as `stamp` found it, and notes its digest."""
    last_stamp, last_digest = digests.get(request.name, (None, ""))
    file = None
    if _stamp(request.path) == stamp:
        try:
            with reading(request.path):
                refuse_large(request.path, request.path.stat().st_size, request.settings.max_file_mb)
                digest = last_digest if stamp == last_stamp else file_digest(request.path)
        except SoilError as error:
            return InboxFile(request.name, str(error))
        file = _kept(request, digest, cache) or _parsed(request, stamp, digest, cache)
    if file is None:
        log.info("%s is still being written, so it waits for the next run.", request.path)
        return _kept(request, last_digest, cache, waiting=True) or InboxFile(request.name, waiting=True)
    digests[request.name] = (stamp, digest)
    return file


def _folder(request: Request, digest: str, cache: Path) -> Path:
    return cache / fingerprint(__version__, digest, request.path.suffix, request.rule, request.settings.depth_cm)


def _kept(request: Request, digest: str, cache: Path, waiting: bool = False) -> InboxFile | None:
    """The readings that were kept, unless the site table has changed in a way that bears on them."""
    folder = _folder(request, digest, cache)
    if not keep_if_whole(folder):
        return None
    about = json.loads((folder / _ABOUT).read_text())
    account = Account(**about["account"])
    if about["sites"] != _sites_fingerprint(request, account, about["rows_of"]):
        return None
    return InboxFile(request.name, None, waiting, digest, account, folder, about["rows_of"])


def _sites_fingerprint(request: Request, account: Account, names: Iterable[str]) -> str:
    assert request.sites is not None
    columns = ["site", "lat", "lon"] if account.format == ERA5 else ["site", "timezone"]
    rows = zip(*(request.sites[name].tolist() for name in columns), strict=True)
    serves_all = account.format == ERA5 and not request.rule.site
    wanted = set(map(folded, names))
    return fingerprint(sorted(row for row in rows if serves_all or folded(row[0]) in wanted))


def _parsed(request: Request, stamp: Stamp, digest: str, cache: Path) -> InboxFile | None:
    """Parses a file and keeps its readings. Gives nothing if the file changed meanwhile."""
    try:
        table, account = take_in(request)
    except Exception as error:  # Not even a fault of ours may hold up the other files.
        problem = str(error) if isinstance(error, SoilError) else f"{request.path} cannot be read: {error!r}."
        return InboxFile(request.name, problem) if _stamp(request.path) == stamp else None
    if _stamp(request.path) != stamp:
        return None
    counts = table["site"].value_counts(sort=False)
    rows_of = {
        site: [int(end - counts[site]), int(counts[site])] for site, end in counts.cumsum().items() if counts[site]
    }
    folder = _folder(request, digest, cache)
    shutil.rmtree(folder, ignore_errors=True)
    with sealed(folder) as draft:
        pa.feather.write_feather(table, draft / _READINGS, compression="uncompressed", chunksize=len(table) + 1)
        about = {"account": asdict(account), "rows_of": rows_of, "sites": _sites_fingerprint(request, account, rows_of)}
        (draft / _ABOUT).write_text(json.dumps(about))
    return InboxFile(request.name, None, False, digest, account, folder, rows_of)
