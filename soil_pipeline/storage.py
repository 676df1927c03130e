"""How outputs reach the disk: named by fingerprint, written aside, sealed, and published by rename."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from soil_pipeline.errors import SoilError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DRAFT_PREFIX = ".draft-"


def fingerprint(*parts: Any) -> str:
    """A short name for these settings and inputs: dataclasses, or anything that JSON can hold."""
    text = json.dumps(parts, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _as_json(part: Any) -> Any:
    return asdict(part) if is_dataclass(part) and not isinstance(part, type) else str(part)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder to, and renames it to `path` if the block succeeds.

    A file replaces the old one. A folder is immutable: if another process got there first, its copy stays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=path.parent))
    try:
        draft = aside / path.name
        yield draft
        if not (draft.is_dir() and path.is_dir()):
            draft.replace(path)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def sealed(folder: Path) -> Iterator[Path]:
    """Publishes a folder, with a manifest of its format version and of each file's digest."""
    with published(folder) as draft:
        draft.mkdir()
        yield draft
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        digests = {path.relative_to(draft).as_posix(): file_digest(path) for path in files}
        (draft / MANIFEST).write_text(json.dumps({"format": FORMAT_VERSION, "files": digests}, indent=1))


def verify(folder: Path) -> None:
    """Refuses a sealed folder that is damaged, or that a newer release wrote."""
    remedy = f"Restore {folder} from a backup, or delete it and run again."
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
    except (FileNotFoundError, ValueError) as error:
        raise SoilError(f"{folder / MANIFEST} is missing or damaged. {remedy}") from error
    if manifest["format"] > FORMAT_VERSION:
        raise SoilError(
            f"{folder} has format {manifest['format']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade soil-pipeline."
        )
    for name, digest in manifest["files"].items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            raise SoilError(f"{folder / name} is missing or damaged. {remedy}")
