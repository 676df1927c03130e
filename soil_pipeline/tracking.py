"""Runs and registered models in MLflow. No other module imports it."""

import json
import logging
import math
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from soil_pipeline import __version__
from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.storage import published

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


class Source(NamedTuple):
    """A data set that a result came from."""

    name: str
    digest: str


@dataclass(frozen=True)
class Run:
    """What one MLflow run records. Its fingerprint keeps it from being logged twice."""

    name: str
    fingerprint: str
    sources: Sequence[Source]
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Path] = ()
    parent: str | None = None
    builds_on: str = "none"  # A model's URI, such as models:/soil-flux/3.


class Version(NamedTuple):
    number: int
    fingerprint: str
    run_id: str


class Tracker:
    """A home's view of MLflow, for work done in the given Dagster run."""

    def __init__(self, home: Home, dagster_run: str = "none") -> None:
        self.home, self.dagster_run = home, dagster_run
        self.settings = home.settings.tracking

    @cached_property
    def uri(self) -> str:
        if self.settings.uri:
            return self.settings.uri
        database = self.home.state("mlflow") / "mlflow.db"
        # MLflow's migrations survive neither a second process nor a kill.
        with self.home.lock("mlflow"):
            if not database.exists():
                with published(database) as draft:
                    _connect(_sqlite_uri(draft))
        return _sqlite_uri(database)

    @cached_property
    def client(self) -> "MlflowClient":
        return _connect(self.uri)

    @cached_property
    def experiment_id(self) -> str:
        name = self.settings.experiment
        with self.home.lock("mlflow"):
            if experiment := self.client.get_experiment_by_name(name):
                return experiment.experiment_id
            artifacts = None if self.settings.uri else (self.home.state("mlflow") / "artifacts").as_uri()
            return self.client.create_experiment(name, artifacts)

    def run_url(self, run_id: str) -> str:
        base = self.uri if self.uri.startswith("http") else f"http://127.0.0.1:{self.settings.ui_port}"
        return f"{base.rstrip('/')}/#/experiments/{self.experiment_id}/runs/{run_id}"

    def log(self, run: Run) -> str:
        """Logs the run, unless it is there already, and returns its id."""
        from mlflow.entities import Dataset, DatasetInput, Param

        with self.home.lock("mlflow"):
            for earlier in self.client.search_runs([self.experiment_id], f"tags.fingerprint = '{run.fingerprint}'"):
                if earlier.info.status == "FINISHED":
                    return earlier.info.run_id
                self.client.delete_run(earlier.info.run_id)
            tags = {
                **run.tags,
                "fingerprint": run.fingerprint,
                "builds_on": run.builds_on,
                "code_version": __version__,
                "dagster_run": self.dagster_run,
            } | ({"mlflow.parentRunId": run.parent} if run.parent else {})
            run_id = self.client.create_run(self.experiment_id, tags=tags, run_name=run.name).info.run_id
            self.client.log_batch(
                run_id,
                metrics=_points({name: [(0, value)] for name, value in run.metrics.items()} | dict(run.curves)),
                params=[Param(name, str(value)) for name, value in run.params.items()],
            )
            datasets = [Dataset(name, digest, "local", json.dumps({"uri": name})) for name, digest in run.sources]
            self.client.log_inputs(run_id, [DatasetInput(dataset) for dataset in datasets])
            for path in run.files:
                self.client.log_artifact(run_id, str(path))
            self.client.set_terminated(run_id)
            return run_id

    def add_metrics(self, run_id: str, metrics: Mapping[str, float]) -> None:
        """Sets a logged run's metrics, where they differ from what it has."""
        logged = self.client.get_run(run_id).data.metrics
        changed = {name: [(0, value)] for name, value in metrics.items() if logged.get(name) != value}
        self.client.log_batch(run_id, metrics=_points(changed))

    def register(self, name: str, folder: Path, loader: str, run_id: str) -> Version:
        """Makes a stored model a version of `name`, once. `loader` is the module with its `_load_pyfunc`."""
        with self.home.lock("mlflow"):
            if existing := [version for version in self.versions(name) if version.fingerprint == folder.name]:
                return existing[0]
            import mlflow.pyfunc

            with tempfile.TemporaryDirectory() as scratch:
                flavour = Path(scratch) / "model"
                mlflow.pyfunc.save_model(str(flavour), loader_module=loader, data_path=str(folder), pip_requirements=[])
                self.client.log_artifacts(run_id, str(flavour), "model")
            if not self._is_registered(name):
                self.client.create_registered_model(name)
            source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
            return _as_version(self.client.create_model_version(name, source, run_id, {"fingerprint": folder.name}))

    def versions(self, name: str) -> list[Version]:
        found = self.client.search_model_versions(f"name = '{name}'")
        return sorted(_as_version(version) for version in found if "fingerprint" in version.tags)

    def champion(self, name: str) -> Version | None:
        if not self._is_registered(name) or CHAMPION not in self.client.get_registered_model(name).aliases:
            return None
        return _as_version(self.client.get_model_version_by_alias(name, CHAMPION))

    def set_champion(self, name: str, version: Version) -> None:
        self.client.set_registered_model_alias(name, CHAMPION, str(version.number))

    def fetch(self, version: Version, folder: Path) -> None:
        """Copies a version's files from the registry to `folder`, unless they are there."""
        if not folder.exists():
            with published(folder) as draft:
                remote = f"model/data/{version.fingerprint}"
                Path(self.client.download_artifacts(version.run_id, remote, str(draft.parent))).rename(draft)

    def _is_registered(self, name: str) -> bool:
        return bool(self.client.search_registered_models(f"name = '{name}'"))


def _sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix(), safe='/: ')}"


def _connect(uri: str) -> "MlflowClient":
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    for name in ("alembic", "mlflow.store.db.utils"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
    except MlflowException as error:
        raise SoilError(
            f"MLflow does not answer ({error.error_code}). Start its server, or check tracking.uri in soil.toml."
        ) from error
    return client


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
