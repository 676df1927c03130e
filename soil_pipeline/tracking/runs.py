"""A home's runs in MLflow."""

import json
import math
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout

from soil_pipeline.errors import SoilError
from soil_pipeline.export import write_table
from soil_pipeline.tracking.connection import without_credentials
from soil_pipeline.tracking.provenance import code_version
from soil_pipeline.tracking.records import Curves, Logged, Run
from soil_pipeline.tracking.session import Session, create_once

if TYPE_CHECKING:
    from mlflow.entities import Run as MlflowRun

_NOTE = "mlflow.note.content"


class Runs(Session):
    @cached_property
    def experiment_id(self) -> str:
        name, artifacts = self.settings.experiment, None if self.settings.uri else self.database.artifacts.as_uri()
        with self.session() as client:
            if client.get_experiment_by_name(name) is None:
                create_once(client.create_experiment, name, artifacts)
            if (experiment := client.get_experiment_by_name(name)) is None or experiment.lifecycle_stage != "active":
                raise SoilError(
                    f"MLflow's experiment '{name}' was deleted. Name another, as tracking.experiment in soil.toml."
                )
            return experiment.experiment_id

    @property
    def ui_url(self) -> str:
        base = self.settings.browser_url or self.settings.uri or f"http://127.0.0.1:{self.settings.ui_port}"
        return without_credentials(base).rstrip("/")

    @property
    def runs_url(self) -> str:
        """Without its query, MLflow opens its pages for language models."""
        return f"{self.ui_url}/#/experiments/{self.experiment_id}/runs?workflowType=machine_learning"

    def run_url(self, run_id: str) -> str:
        return f"{self.ui_url}/#/experiments/{self.experiment_id}/runs/{run_id}?workflowType=machine_learning"

    def log(self, run: Run) -> str:
        """Logs work that is done, unless it is there already, and returns its run's id."""
        with self.open(run) as opened:
            opened.finish(run)
        return opened.id

    def open(self, run: Run) -> "OpenRun":
        """Begins a run with its settings and sources. If it has been finished before, nothing more is logged."""
        with self.session():
            self._close_killed()
            for earlier in self._own(f"tags.fingerprint = '{run.fingerprint}' and status = 'FINISHED'"):
                return OpenRun(self, earlier.info.run_id, None)
            return self._held(self._create(run))

    def resume(self, run: Run, has_work: bool) -> "OpenRun":
        """Begins a run or goes on with it: for a parent, whose children may come in several goes."""
        with self.session() as client:
            self._close_killed()
            for earlier in self._own(f"tags.fingerprint = '{run.fingerprint}'"):
                if earlier.info.status == "FINISHED" and not has_work:
                    return OpenRun(self, earlier.info.run_id, None)
                client.update_run(earlier.info.run_id, "RUNNING")
                if "error" in earlier.data.tags:
                    client.delete_tag(earlier.info.run_id, "error")
                return self._held(earlier.info.run_id)
            return self._held(self._create(run))

    def add_metrics(self, run_id: str, metrics: Mapping[str, float]) -> None:
        """Sets a run's metrics, where they differ from what it has."""
        with self.session() as client:
            logged = client.get_run(run_id).data.metrics
            changed = {name: [(0, value)] for name, value in metrics.items() if logged.get(name) != value}
            client.log_batch(run_id, metrics=_points(changed))

    def rename(self, run_id: str, old: str, new: str) -> None:
        """A name that the user has given stays."""
        with self.session() as client:
            if client.get_run(run_id).info.run_name == old:
                client.update_run(run_id, name=new)

    def tagged(self, tag: str, value: str) -> list[Logged]:
        """The finished runs with that tag, oldest first, in whichever experiment, and even if they were deleted."""
        wanted = f"tags.{tag} = '{value}' and status = 'FINISHED'"
        with self.session() as client:
            from mlflow.entities import ViewType

            experiments = [experiment.experiment_id for experiment in client.search_experiments(ViewType.ALL)]
            runs = client.search_runs(experiments, wanted, ViewType.ALL, order_by=["start_time DESC"])
        return [Logged(run.info.run_id, run.data.params, run.data.metrics, run.data.tags) for run in reversed(runs)]

    def _own(self, condition: str) -> list["MlflowRun"]:
        return self.client.search_runs([self.experiment_id], f"tags.home = '{self.home_id}' and {condition}")

    def _create(self, run: Run) -> str:
        from mlflow.entities import Dataset, DatasetInput, Param

        tags = {
            **run.tags,
            "fingerprint": run.fingerprint,
            "builds_on": run.builds_on,
            "code_version": code_version(),
            "dagster_run": self.dagster_run or "none",
            "home": self.home_id,
            "home_name": self.home.root.name,
            _NOTE: run.note,
        }
        if run.parent:
            tags["mlflow.parentRunId"] = run.parent
        if self.dagster_run:
            tags["dagster_url"] = f"{self.home.settings.automation.dagster_link}/runs/{self.dagster_run}"
            tags[_NOTE] = f"{run.note}\n\n[Dagster run {self.dagster_run[:8]}]({tags['dagster_url']})".strip()
        run_id = self.client.create_run(self.experiment_id, tags=tags, run_name=run.name).info.run_id
        self.client.log_batch(run_id, params=[Param(name, str(value)) for name, value in run.params.items()])
        datasets = [Dataset(name, digest, "local", json.dumps({"uri": name})) for name, digest in run.sources]
        self.client.log_inputs(run_id, [DatasetInput(dataset) for dataset in datasets])
        return run_id

    def _held(self, run_id: str) -> "OpenRun":
        lock = self._sign_of_life(run_id)
        with suppress(Timeout):  # Two processes may add children to one parent.
            lock.acquire(blocking=False)
        return OpenRun(self, run_id, lock)

    def _close_killed(self) -> None:
        for run in self._own("status = 'RUNNING'"):
            with suppress(Timeout), (lock := self._sign_of_life(run.info.run_id)).acquire(blocking=False):
                self.client.set_terminated(run.info.run_id, "KILLED")
                Path(lock.lock_file).unlink(missing_ok=True)

    def _sign_of_life(self, run_id: str) -> BaseFileLock:
        """A lock that the process of an open run holds."""
        return FileLock(self.home.state("locks") / f"mlflow-{run_id}", thread_local=False)


class OpenRun:
    """A run under way. If its block ends before `finish`, it is marked as failed, or as killed after Ctrl-C."""

    def __init__(self, runs: Runs, run_id: str, lock: BaseFileLock | None) -> None:
        self.runs, self.id, self._lock = runs, run_id, lock
        self._streamed: set[tuple[str, int]] = set()

    def __enter__(self) -> "OpenRun":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._lock:
            with suppress(SoilError), self.runs.session() as client:  # The first error is the one to tell.
                if failed := isinstance(error, Exception):
                    client.set_tag(self.id, "error", without_credentials(str(error) or repr(error)))
                client.set_terminated(self.id, "FAILED" if failed else "KILLED")
            self._release()

    def stream(self, curves: Curves) -> None:
        """Logs the points that the run does not have yet."""
        if self._lock:
            points = _points(curves)
            with self.runs.session() as client:
                client.log_batch(self.id, [point for point in points if (point.key, point.step) not in self._streamed])
            self._streamed |= {(point.key, point.step) for point in points}

    def finish(self, run: Run) -> None:
        """Logs the run's results, and its tags again, which may tell of them."""
        if self._lock:
            with self.runs.session() as client, tempfile.TemporaryDirectory() as scratch:
                from mlflow.entities import RunTag

                self.stream({name: [(0, value)] for name, value in run.metrics.items()} | dict(run.curves))
                client.log_batch(self.id, tags=[RunTag(*tag) for tag in run.tags.items()])
                for path in run.files:
                    client.log_artifact(self.id, str(_viewable(path, Path(scratch))))
                client.set_terminated(self.id)
            self._release()

    def _release(self) -> None:
        assert self._lock
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)
        self._lock = None


def _viewable(path: Path, scratch: Path) -> Path:
    if path.suffix != ".parquet":
        return path
    table = pd.read_parquet(path)
    write_table(table.reset_index(drop=not any(table.index.names)), copy := scratch / f"{path.stem}.csv")
    return copy


def _points(curves: Curves) -> list[Any]:
    from mlflow.entities import Metric

    now = int(1000 * time.time())
    return [
        Metric(name, float(value), now, int(step))
        for name, points in curves.items()
        for step, value in points
        if math.isfinite(value)
    ]
