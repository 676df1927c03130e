"""A home's runs and model versions, in its own database or on a server."""

import json
import math
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.storage import Damaged, keep_if_whole, published, stamp, writing_to
from soil_pipeline.tracking.connection import connect, explained, without_credentials
from soil_pipeline.tracking.database import Database
from soil_pipeline.tracking.model_files import ModelFiles
from soil_pipeline.tracking.provenance import code_version
from soil_pipeline.tracking.records import CHAMPION, Logged, Run, Version

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel


class Tracker:
    """A home's view of MLflow, for work done in the given Dagster run."""

    def __init__(self, home: Home, dagster_run: str = "none") -> None:
        self.home, self.dagster_run = home, dagster_run
        self.settings = home.settings.tracking
        self._database = Database(home)

    @cached_property
    def uri(self) -> str:
        return self.settings.uri or self._database.prepare()

    @cached_property
    def client(self) -> "MlflowClient":
        return connect(self.uri)

    @cached_property
    def experiment_id(self) -> str:
        name, artifacts = self.settings.experiment, None if self.settings.uri else self._database.artifacts.as_uri()
        with self._session() as client:
            if client.get_experiment_by_name(name) is None:
                _create_once(client.create_experiment, name, artifacts)
            if (experiment := client.get_experiment_by_name(name)) is None or experiment.lifecycle_stage != "active":
                raise SoilError(
                    f"MLflow's experiment '{name}' was deleted. Name another, as tracking.experiment in soil.toml."
                )
            return experiment.experiment_id

    @property
    def ui_url(self) -> str:
        base = self.settings.browser_url or self.settings.uri or f"http://127.0.0.1:{self.settings.ui_port}"
        return without_credentials(base).rstrip("/")

    def run_url(self, run_id: str) -> str:
        return f"{self.ui_url}/#/experiments/{self.experiment_id}/runs/{run_id}"

    def log(self, run: Run) -> str:
        """Logs the run, unless it is there already, and returns its id."""
        with self._session() as client:
            from mlflow.entities import Dataset, DatasetInput, Param

            # A home logs one run at a time, under its lock, so any that is still open has lost its process.
            for killed in client.search_runs(
                [self.experiment_id], f"tags.home = '{self._home_id}' and status = 'RUNNING'"
            ):
                client.set_terminated(killed.info.run_id, "KILLED")
            finished = f"tags.fingerprint = '{run.fingerprint}' and status = 'FINISHED'"
            for earlier in client.search_runs([self.experiment_id], finished):
                return earlier.info.run_id
            tags = {
                **run.tags,
                "fingerprint": run.fingerprint,
                "builds_on": run.builds_on,
                "code_version": code_version(),
                "dagster_run": self.dagster_run,
                "home": self._home_id,
            } | ({"mlflow.parentRunId": run.parent} if run.parent else {})
            run_id = client.create_run(self.experiment_id, tags=tags, run_name=run.name).info.run_id
            client.log_batch(
                run_id,
                metrics=_points({name: [(0, value)] for name, value in run.metrics.items()} | dict(run.curves)),
                params=[Param(name, str(value)) for name, value in run.params.items()],
            )
            datasets = [Dataset(name, digest, "local", json.dumps({"uri": name})) for name, digest in run.sources]
            client.log_inputs(run_id, [DatasetInput(dataset) for dataset in datasets])
            for path in run.files:
                client.log_artifact(run_id, str(path))
            client.set_terminated(run_id)
            return run_id

    def add_metrics(self, run_id: str, metrics: Mapping[str, float]) -> None:
        """Sets a logged run's metrics, where they differ from what it has."""
        with self._session() as client:
            logged = client.get_run(run_id).data.metrics
            changed = {name: [(0, value)] for name, value in metrics.items() if logged.get(name) != value}
            client.log_batch(run_id, metrics=_points(changed))

    def tagged(self, tag: str, value: str) -> list[Logged]:
        """The finished runs with that tag, oldest first."""
        wanted = f"tags.{tag} = '{value}' and status = 'FINISHED'"
        with self._session() as client:
            runs = client.search_runs([self.experiment_id], wanted, order_by=["start_time DESC"])
        return [Logged(run.info.run_id, run.data.params, run.data.metrics) for run in reversed(runs)]

    def register(self, name: str, folder: Path, loader: str, run_id: str) -> Version:
        """Makes a stored model a version of `name`, once. `loader` is the module with its `_load_pyfunc`."""
        with self._session() as client:
            if self._registered(name) is None:
                _create_once(client.create_registered_model, name, {"home": self._home_id})
            for version in self.versions(name):
                if version.fingerprint == folder.name:
                    ModelFiles(client, version.run_id, folder.name).mend(folder)
                    return version
            source = ModelFiles(client, run_id, folder.name).upload(folder, loader)
            return _as_version(client.create_model_version(name, source, run_id, {"fingerprint": folder.name}))

    def versions(self, name: str) -> list[Version]:
        with self._session() as client:
            found = client.search_model_versions(f"name = '{name}'") if self._registered(name) else []
        return sorted(_as_version(version) for version in found if "fingerprint" in version.tags)

    def registered_fingerprints(self) -> set[str]:
        """Those of every version of every registered model, and of the data sets that each was trained on."""
        with self._session() as client:
            versions = [_as_version(found) for found in client.search_model_versions() if "fingerprint" in found.tags]
            runs = [client.get_run(version.run_id) for version in versions]
        datasets = {used.dataset.digest for run in runs if run.inputs for used in run.inputs.dataset_inputs}
        return {version.fingerprint for version in versions} | datasets

    def describe(self, name: str, version: Version, text: str) -> None:
        with self._session() as client:
            client.update_model_version(name, str(version.number), text)

    def champion(self, name: str) -> Version | None:
        """Importing MLflow takes longer than a prediction, so its answer is noted until our database changes."""
        if self.settings.uri:
            return self._ask_for_champion(name)
        note = self._database.path.with_name("champion.json")
        with self.home.lock("mlflow"):
            with suppress(FileNotFoundError, ValueError):
                asked, answer = json.loads(note.read_text())
                if asked == [name, stamp(self._database.path)]:
                    return answer and Version(*answer)
            version = self._ask_for_champion(name) if self._database.path.exists() else None
            if self.home.is_writable:
                with published(note) as draft:
                    draft.write_text(json.dumps([[name, stamp(self._database.path)], version]))
        return version

    def _ask_for_champion(self, name: str) -> Version | None:
        with self._session() as client:
            if (model := self._registered(name)) is None or CHAMPION not in model.aliases:
                return None
            return _as_version(client.get_model_version_by_alias(name, CHAMPION))

    def set_champion(self, name: str, version: Version) -> None:
        with self._session() as client:
            client.set_registered_model_alias(name, CHAMPION, str(version.number))

    def fetch(self, version: Version, folder: Path) -> None:
        """Copies a version's files from the registry to `folder`, unless they are there and whole."""
        if keep_if_whole(folder):
            return
        try:
            with self._session() as client, published(folder) as draft:
                ModelFiles(client, version.run_id, version.fingerprint).download(draft.parent).rename(draft)
        except Damaged as error:
            raise Damaged(
                f"The files of model version {version.number} are missing or damaged in MLflow, in run "
                f"{version.run_id}. Restore them from a backup. Or use `soil-pipeline train`, which mends the "
                "version of the present data and settings, and `soil-pipeline promote` that one."
            ) from error

    def _registered(self, name: str) -> "RegisteredModel | None":
        """Refuses another home's model on a server, whose champion would predict for this one."""
        model = next(iter(self.client.search_registered_models(f"name = '{name}'")), None)
        if model and self.settings.uri and model.tags.get("home", self._home_id) != self._home_id:
            raise SoilError(
                f"The model '{name}' at {without_credentials(self.uri)} belongs to another home. Give this one a "
                "name of its own, as tracking.model_name in soil.toml. To share the model and its champion, "
                "delete its tag 'home' in MLflow."
            )
        return model

    @cached_property
    def _home_id(self) -> str:
        """Tells the homes on a server apart. It moves with the home."""
        path = self.home.state("mlflow") / "home-id"
        if not path.exists():
            with published(path) as draft:
                draft.write_text(uuid.uuid4().hex)
        return path.read_text()

    @contextmanager
    def _session(self) -> Iterator["MlflowClient"]:
        """The client, for one of the home's processes at a time."""
        place = self.settings.uri or str(self._database.path)
        remedy = "Check that server, and tracking.uri in soil.toml." if self.settings.uri else "Mend that and retry."
        with explained(place, remedy), writing_to(self._database.path.parent), self.home.lock("mlflow"):
            yield self.client


def _create_once(create: Callable[..., object], *arguments: Any) -> None:
    """Another home on the same server may get there first."""
    from mlflow.exceptions import MlflowException

    try:
        create(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _points(curves: Mapping[str, Sequence[tuple[int, float]]]) -> list[Any]:
    from mlflow.entities import Metric

    now = int(1000 * time.time())
    return [
        Metric(name, float(value), now, int(step))
        for name, points in curves.items()
        for step, value in points
        if math.isfinite(value)
    ]


def _as_version(version: "ModelVersion") -> Version:
    return Version(int(version.version), version.tags["fingerprint"], str(version.run_id))
