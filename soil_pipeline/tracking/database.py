"""A home's own MLflow database, a SQLite file."""

import sqlite3
import uuid
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.storage import published, writing_to
from soil_pipeline.tracking.connection import connect

_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Database:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.path = home.state("mlflow") / "mlflow.db"
        self.artifacts = self.path.with_name("artifacts")

    def prepare(self) -> str:
        """Makes the database, or adapts it to a home that was moved, and returns its URI."""
        # MLflow's migrations survive neither a second process nor a kill.
        with self.home.lock("mlflow"):
            if not self.path.exists():
                with published(self.path) as draft:
                    _create(draft)
            elif self.home.is_writable:
                self._follow_home()
        return f"sqlite:///{quote(self.path.as_posix(), safe='/: ')}"

    def _follow_home(self) -> None:
        """MLflow stores absolute paths, through which a copied home would write into the original.

        Its client cannot change them, so this is the one place that touches its tables.
        """
        here, ending = self.artifacts.as_uri(), f"/{self.artifacts.relative_to(self.home.root).as_posix()}"
        with self._transaction() as database:
            for (there,) in database.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall():
                if there != here and there.endswith(ending):
                    for table, column in _ARTIFACT_COLUMNS:
                        database.execute(
                            f"UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1) "
                            f"WHERE instr({column}, :there) = 1",
                            {"here": here, "there": there},
                        )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with writing_to(self.path), closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            raise SoilError(
                f"Cannot use {self.path}: {error}. Restore it from a backup. Or delete it, with its history, "
                "and `soil-pipeline run` registers the present model again."
            ) from error


def _create(path: Path) -> None:
    """MLflow's migrations run in memory, because on a disk they flush it a thousand times."""
    shared = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(shared, uri=True)) as memory, closing(sqlite3.connect(path)) as file:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of SQLAlchemy's default pool.
            connect(f"sqlite:///{shared}&uri=true")
        memory.backup(file)
