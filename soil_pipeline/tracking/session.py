"""A home's way to MLflow, in its own database or on a server."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from soil_pipeline.home import Home
from soil_pipeline.storage import published, writing_to
from soil_pipeline.tracking.connection import connect, explained
from soil_pipeline.tracking.database import Database

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Session:
    def __init__(self, home: Home, dagster_run: str | None = None) -> None:
        self.home, self.dagster_run = home, dagster_run
        self.settings = home.settings.tracking
        self.database = Database(home)

    @cached_property
    def uri(self) -> str:
        return self.settings.uri or self.database.prepare()

    @cached_property
    def client(self) -> "MlflowClient":
        return connect(self.uri)

    @cached_property
    def home_id(self) -> str:
        """Tells the homes on a server apart. It moves with the home."""
        path = self.home.state("mlflow") / "home-id"
        if not path.exists():
            with published(path) as draft:
                draft.write_text(uuid.uuid4().hex)
        return path.read_text()

    @contextmanager
    def session(self) -> Iterator["MlflowClient"]:
        """The client, for one of the home's processes at a time."""
        place = self.settings.uri or str(self.database.path)
        remedy = "Check that server, and tracking.uri in soil.toml." if self.settings.uri else "Mend that and retry."
        with explained(place, remedy), writing_to(self.database.path.parent), self.home.lock("mlflow"):
            yield self.client


def create_once(create: Callable[..., object], *arguments: Any) -> None:
    """Another home on the same server may get there first."""
    from mlflow.exceptions import MlflowException

    try:
        create(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
