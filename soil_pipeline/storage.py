"""How outputs reach the disk: named by fingerprint, written aside, sealed, and published by rename."""

import hashlib
import json
import logging
import os
import shutil
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from soil_pipeline.errors import SoilError

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
DRAFT_PREFIX = ".soil-draft-"
# SQLite, Arrow and safetensors each wrap the system's error in a type of their own.
_NO_ROOM = (
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "database or disk is full",
    "disk I/O error",
)


class Source(NamedTuple):
    """A data set that a result came from."""

    name: str
    digest: str


class Damaged(SoilError):
    """A sealed folder's files are not the ones that were written."""


def fingerprint(*parts: Any) -> str:
    """A short name for these settings and inputs: dataclasses, or anything that JSON can hold."""
    text = json.dumps(parts, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _as_json(part: Any) -> Any:
    return asdict(part) if is_dataclass(part) and not isinstance(part, type) else str(part)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def stamp(*paths: Path) -> str:
    """Changes when one of the files, or a file in one of the folders, is written, added or removed. It reads none."""
    found = []
    for path in sorted(paths):
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            with suppress(OSError):
                status = file.stat()
                found.append((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return fingerprint(found)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns a full disk into a message that names `path`, whichever library ran into it."""
    try:
        yield
    except SoilError:
        raise
    except Exception as error:
        account = "".join(traceback.format_exception(error))
        for reason in _NO_ROOM:
            if reason in account:
                raise SoilError(
                    f"Cannot write to {path}: {reason}. Free some space on that disk, as `soil-pipeline prune` "
                    "does, and run again. Finished work is kept."
                ) from error
        raise


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder to, and renames it to `path` if the block succeeds.

    A file replaces the old one. A folder is immutable: if another process got there first, its copy stays.
    """
    with writing_to(path), _aside(path.parent) as aside:
        draft = aside / path.name
        yield draft
        for written in filter(Path.is_file, (draft, *draft.rglob("*"))):
            _flush(written)
        try:
            draft.replace(path)
        except OSError:
            if not (draft.is_dir() and path.is_dir()):
                raise
        _flush(path.parent)


@contextmanager
def _aside(folder: Path) -> Iterator[Path]:
    """An empty folder within `folder`. Its lock tells it from one that a killed process left."""
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(folder)
    aside = folder / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
    with _removed_after(aside):
        aside.mkdir()
        yield aside


def remove_abandoned_drafts(folder: Path) -> None:
    for aside in filter(Path.is_dir, folder.glob(f"{DRAFT_PREFIX}*")):
        with suppress(OSError), _removed_after(aside):  # A lock that is held raises TimeoutError, an OSError.
            log.debug("Removing %s.", aside)


@contextmanager
def _removed_after(aside: Path) -> Iterator[None]:
    lock = aside.with_name(f"{aside.name}.lock")
    held = FileLock(lock).acquire(blocking=False)
    try:
        with held:
            yield
    finally:
        shutil.rmtree(aside, ignore_errors=True)
        lock.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    """Without this, a power cut can keep the rename and lose the contents."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def sealed(folder: Path) -> Iterator[Path]:
    """Publishes a folder, with a manifest of its format version and of each file's digest."""
    with published(folder) as draft:
        draft.mkdir()
        yield draft
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        digests = {path.relative_to(draft).as_posix(): file_digest(path) for path in files}
        (draft / MANIFEST).write_text(json.dumps({"format": FORMAT_VERSION, "files": digests}, indent=1))
        for path in files:
            shutil.copymode(draft / MANIFEST, path)  # safetensors keeps its files from the owner's team.


def verify(folder: Path) -> None:
    """Refuses a sealed folder that is damaged, or that a newer release wrote."""
    if damaged := _first_damaged(folder):
        raise Damaged(
            f"{damaged} is missing or damaged. Restore {folder} from a backup, or make it again: "
            "in a home, `soil-pipeline run` does."
        )


def keep_if_whole(folder: Path) -> bool:
    """Whether a sealed folder is there to be used. A damaged one is removed, for the caller to make again."""
    if not folder.exists():
        return False
    if damaged := _first_damaged(folder):
        log.warning("%s is missing or damaged, so %s is discarded.", damaged, folder.name)
        shutil.rmtree(folder)
    return not damaged


def _first_damaged(folder: Path) -> Path | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        if manifest["format"] > FORMAT_VERSION:
            raise SoilError(
                f"{folder} has format {manifest['format']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade soil-pipeline."
            )
        digests = {folder / name: digest for name, digest in manifest["files"].items()}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return folder / MANIFEST
    return next((path for path, digest in digests.items() if not path.is_file() or file_digest(path) != digest), None)
