"""The files in a home's inbox. Each is parsed once, and its readings are kept until it changes."""

import glob
import json
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.feather

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.home import Home
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.design import Key, key
from soil_pipeline.sources.loggers.request import Request, folded, matches
from soil_pipeline.storage import Source, file_digest, fingerprint, keep_if_whole, published, stamp
from soil_pipeline.tables.sheets import reading, refuse_large
from soil_pipeline.traces.intake import ERA5, take_in
from soil_pipeline.traces.record import Caveats
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.stored import READINGS, get_or_build

_IGNORED = re.compile(
    r"(^|/)(~|__MACOSX/)|(thumbs\.db|desktop\.ini|~|\.(part|partial|filepart|crdownload|download|tmp))$", re.IGNORECASE
)
_READINGS, _ABOUT, _INDEX = "readings.arrow", "about.json", "files.json"


@dataclass(frozen=True)
class InboxFile:
    """A file as it was last seen. If it is refused or being written, its last good version stands, if it had one."""

    name: str  # Its path within the inbox.
    stamp: str = ""
    site: str | None = None  # The one that its folder or its settings name.
    problem: str | None = None
    waiting: bool = False
    # Of the version in use:
    digest: str = ""
    account: Account | None = None
    folder: str = ""
    sites: str = ""  # A fingerprint of the rows of the site table that bore on it.
    rows_of: dict[str, list[int]] = field(default_factory=dict)  # Each site's first row, and its count of rows.

    def rows(self, home: Home, site: str) -> pd.DataFrame:
        table = pa.feather.read_table(READINGS.named(home, self.folder) / _READINGS, memory_map=True)
        return table.slice(*self.rows_of[site]).to_pandas(split_blocks=True)


@dataclass(frozen=True)
class Inbox:
    files: list[InboxFile] = field(default_factory=list)
    conditions: str = ""  # A fingerprint of what decides how they are read: the code, the settings and the sites.
    notes: list[str] = field(default_factory=list)  # On its settings.

    @property
    def refused(self) -> list[InboxFile]:
        return [file for file in self.files if file.problem]

    @property
    def sources(self) -> list[Source]:
        return [Source(f"inbox/{file.name}", file.digest) for file in self.files if file.account]

    def caveats(self, only: Collection[str] | None = None) -> Caveats:
        """What the results of all sites, or of `only` some, lack."""
        notes, unread = list(self.notes), {}
        for file in self.files:
            if only is not None and {*file.rows_of, file.site}.isdisjoint({*only, None}):
                continue
            if file.problem:
                unread[file.name] = file.site if {file.site} >= file.rows_of.keys() else None
                stands = "Its last good version stands in for" if file.account else "The results lack"
                notes.append(f"{stands} inbox/{file.name}, which cannot be read. {file.problem}")
            elif file.waiting:
                notes.append(f"The results lack the newest rows of inbox/{file.name}, which is still being written.")
            notes += [f"inbox/{file.name}: {doubt}" for doubt in (file.account.doubts if file.account else [])]
        return Caveats(notes, unread)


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
    request = Request.of(path, home.settings.inbox, sites, name, folder).told(site=site)
    return replace(request, site_table=home.site_table)


def idle_patterns(home: Home, names: Collection[str]) -> list[str]:
    """A note for each pattern of soil.toml that matches none of these files."""
    idle = [pattern for pattern in home.settings.inbox.files if not any(matches(pattern, name) for name in names)]
    return [
        f"The pattern '{pattern}' in soil.toml matches no file, so its settings have no effect." for pattern in idle
    ]


def read_inbox(home: Home) -> Inbox:
    """The inbox as it is now: every file, read or with the reason why not."""
    sites = load_sites(home)
    conditions = fingerprint(READINGS.version, home.root, home.settings.inbox, sites.to_csv())
    with home.lock("inbox"):
        before = _stored_index(home) or Inbox()
        known = {file.name: file for file in before.files}
        now = [InboxFile(path.relative_to(home.inbox).as_posix(), stamp(path)) for path in inbox_files(home)]
        changed = {file.name for file in now if file.name not in known or known[file.name].stamp != file.stamp}
        _let_settle([home.inbox / name for name in changed], home.settings.inbox.settle_seconds)
        files = []
        for file in now:
            last = known.get(file.name, file)
            is_kept = READINGS.named(home, last.folder).exists() if last.folder else bool(last.problem)
            if is_kept and conditions == before.conditions and file.name not in changed and not last.waiting:
                files.append(last)
            else:
                files.append(_read(home, request_for(home, home.inbox / file.name, sites), file.stamp, last.digest))
        inbox = Inbox(files, conditions, idle_patterns(home, [file.name for file in files]))
        if inbox != before and home.is_writable:
            with published(home.state(READINGS.name) / _INDEX) as draft:
                draft.write_text(json.dumps(asdict(inbox)))
            READINGS.keep_only(home, (file.folder for file in files))
    return _with_treatments_apart(inbox)


def stored_inbox(home: Home) -> Inbox | None:
    """The inbox as it was last read."""
    return (inbox := _stored_index(home)) and _with_treatments_apart(inbox)


def _with_treatments_apart(inbox: Inbox) -> Inbox:
    """Refuses the files that each name one treatment, but different ones for the same site."""
    named: dict[str, dict[Key, str]] = defaultdict(dict)
    for file in inbox.files:
        for site, treatment in file.account.treatments.items() if file.account else ():
            named[site][key(treatment)] = treatment

    def checked(file: InboxFile) -> InboxFile:
        mixed = [site for site in (file.account.treatments if file.account else ()) if len(named[site]) > 1]
        if not mixed:
            return file
        problem = (
            f"The files of site '{mixed[0]}' name the treatments {listed(named[mixed[0]].values())}, and treatments "
            "are never averaged. Fill in that site's `treatment` in sites.csv, and add a site for each other one."
        )
        return InboxFile(file.name, file.stamp, file.site, problem)

    return replace(inbox, files=list(map(checked, inbox.files)))


def _stored_index(home: Home) -> Inbox | None:
    try:
        index = json.loads((home.state(READINGS.name) / _INDEX).read_text())
        files = [
            InboxFile(**file | {"account": file["account"] and Account(**file["account"])}) for file in index["files"]
        ]
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return Inbox(files, index["conditions"], index.get("notes", []))


def _let_settle(paths: Iterable[Path], seconds: float) -> None:
    """Waits until the newest file has had time to show whether it is still growing."""
    with suppress(FileNotFoundError):
        age = time.time() - max((path.stat().st_mtime for path in paths), default=0)
        time.sleep(min(max(seconds - age, 0), seconds))


def _read(home: Home, request: Request, seen: str, last_good: str) -> InboxFile:
    """Reads a file that keeps the stamp with which it was `seen`. `last_good` is the digest of its version in use."""
    file = InboxFile(request.name, seen, request.site if request.is_site(request.site) else None)
    try:
        _refuse_change(request, seen)
        with reading(request.path):
            refuse_large(request.path, request.path.stat().st_size, request.settings.max_file_mb)
            digest = file_digest(request.path)
        return _kept(home, request, file, digest) or _parsed(home, request, file, digest)
    except Exception as error:  # Not even a fault of ours may hold up the other files.
        if stamp(request.path) != seen:
            file = replace(file, waiting=True)
        else:
            problem = str(error) if isinstance(error, SoilError) else f"{request.path} cannot be read: {error!r}."
            file = replace(file, problem=problem)
    return _kept(home, request, file, last_good) or file


def _refuse_change(request: Request, seen: str) -> None:
    if stamp(request.path) != seen:
        raise SoilError(f"{request.path} is being written.")


def _folder(home: Home, request: Request, digest: str) -> Path:
    return READINGS.folder(home, digest, request.name, request.rule, request.settings.depth_cm, request.settings.inputs)


def _kept(home: Home, request: Request, file: InboxFile, digest: str) -> InboxFile | None:
    """The file with the readings that were kept, unless the site table has changed in a way that bears on them."""
    if not keep_if_whole(folder := _folder(home, request, digest)):
        return None
    about = json.loads((folder / _ABOUT).read_text())
    account = Account(**about["account"])
    if about["sites"] != _sites_fingerprint(request, account, about["rows_of"]):
        return None
    return replace(
        file, digest=digest, account=account, folder=folder.name, sites=about["sites"], rows_of=about["rows_of"]
    )


def _sites_fingerprint(request: Request, account: Account, names: Iterable[str]) -> str:
    assert request.sites is not None
    columns = ["lat", "lon"] if account.format == ERA5 else ["timezone", "treatment", "block", "bulk_density"]
    rows = zip(*(request.sites[name].tolist() for name in ("site", *columns)), strict=True)
    serves_all = account.by_labels or (account.format == ERA5 and not request.site)
    wanted = set(map(folded, names))
    return fingerprint(sorted(row for row in rows if serves_all or folded(row[0]) in wanted))


def _parsed(home: Home, request: Request, file: InboxFile, digest: str) -> InboxFile:
    """Parses a file and keeps its readings."""
    table, account = take_in(request)
    _refuse_change(request, file.stamp)
    counts = table["site"].value_counts(sort=False)
    rows_of = {
        site: [int(end - counts[site]), int(counts[site])] for site, end in counts.cumsum().items() if counts[site]
    }
    sites = _sites_fingerprint(request, account, rows_of)

    def write(draft: Path) -> None:
        pa.feather.write_feather(table, draft / _READINGS, compression="uncompressed", chunksize=len(table) + 1)
        (draft / _ABOUT).write_text(json.dumps({"account": asdict(account), "rows_of": rows_of, "sites": sites}))

    shutil.rmtree(folder := _folder(home, request, digest), ignore_errors=True)
    return replace(
        file, digest=digest, account=account, folder=get_or_build(folder, write).name, sites=sites, rows_of=rows_of
    )
