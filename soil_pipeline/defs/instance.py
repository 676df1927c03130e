"""The Dagster instance that keeps a home's runs."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import dagster as dg

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.storage import published, writing_to


def instance_folder(home: Home) -> Path:
    """The value of DAGSTER_HOME for this home. Users may edit the dagster.yaml in it.

    A deployment names its own instance in SOIL_DAGSTER_HOME. A user's DAGSTER_HOME is not taken, because the
    homes that shared it would overwrite each other's partitions.
    """
    if deployed := os.environ.get("SOIL_DAGSTER_HOME"):
        return Path(deployed)
    if misread := re.search(r"\?|%[0-9a-fA-F]{2}", str(home.root)):  # Dagster puts the path in a URL, unescaped.
        raise SoilError(
            f"Dagster cannot keep its runs in {home.root}, because of the '{misread[0]}'. Rename the folder."
        )
    folder = home.state("dagster")
    if not (folder / "dagster.yaml").exists():
        with published(folder / "dagster.yaml") as draft:
            draft.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
    return folder


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    with writing_to(home.root), _few_flushes(folder := instance_folder(home)):
        with home.lock("dagster"):
            instance = dg.DagsterInstance.from_config(str(folder))
        with instance:
            yield instance


@contextmanager
def _few_flushes(folder: Path) -> Iterator[None]:
    """Spares the SQLite databases in `folder` a thousand flushes of the disk for each command.

    Dagster connects anew for each statement, and SQLite flushes whenever its last connection closes, so we hold
    one open. A power cut can then lose the newest events, but cannot damage a database.
    """
    from sqlalchemy import Pool, event

    held: dict[str, sqlite3.Connection] = {}

    def on_connect(connection: object, _record: object) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        _, _, path = connection.execute("PRAGMA database_list").fetchone()
        if Path(path).is_relative_to(folder):
            if path not in held:
                held[path] = sqlite3.connect(path, timeout=30, check_same_thread=False)
                held[path].executescript("PRAGMA journal_mode = WAL; PRAGMA schema_version")
            connection.execute("PRAGMA synchronous = NORMAL")

    event.listen(Pool, "connect", on_connect)
    try:
        yield
    finally:
        event.remove(Pool, "connect", on_connect)
        for connection in held.values():
            connection.close()
