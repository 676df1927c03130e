"""What surrounds every run: the home, a sign of life, and a plain message for a user's mistake."""

import logging
import multiprocessing
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.workflow.receipt import changing_outputs

log = logging.getLogger(__name__)

_STARTED = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, *_STARTED]


def home_resource(home: Home) -> dg.ResourceDefinition:
    """A run that uses it holds a lock and leaves a mark. A mark without the lock is left by a killed run."""

    @dg.resource(description="The project's folder and settings.")
    def resource(context: dg.InitResourceContext) -> Iterator[Home]:
        assert context.run
        mark = _mark(home, context.run)
        with _lock(mark):
            mark.touch()
            try:
                with changing_outputs(home):
                    yield home
            finally:
                mark.unlink()
                Path(_lock(mark).lock_file).unlink(missing_ok=True)
                _release_workers()

    return resource


def _release_workers() -> None:
    """The process that Dagster starts for a run would wait minutes for idle training workers, holding their memory."""
    if multiprocessing.parent_process() and multiprocessing.active_children():
        from joblib.externals.loky import get_reusable_executor

        get_reusable_executor().shutdown(kill_workers=True)


@dg.failure_hook
def explain_mistake(context: dg.HookContext) -> None:
    """Ends a failed run's log with our own message, clear of Dagster's traceback."""
    if isinstance(context.op_exception, SoilError):
        context.log.error(str(context.op_exception))


def fail_killed_runs(instance: dg.DagsterInstance, home: Home) -> None:
    """Dagster takes a killed run to be running for ever, and keeps its place in the pool."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_STARTED)):
        if (mark := _mark(home, run)).exists():
            with suppress(Timeout), _lock(mark).acquire(blocking=False):
                if mark.exists():
                    instance.report_run_failed(run, "Its process was killed. A new run reuses the finished work.")
                    mark.unlink()


def wait_for_pool(instance: dg.DagsterInstance, home: Home) -> None:
    """For runs that are made in this process, which do not pass through Dagster's queue."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_STARTED)):
        if run.run_op_concurrency and (mark := _mark(home, run)).exists():
            log.info("Waiting for Dagster run %s, which trains in this home.", run.run_id[:8])
            with _lock(mark):
                pass


def is_backfilling(instance: dg.DagsterInstance) -> bool:
    return any(backfill.status.value == "REQUESTED" for backfill in instance.get_backfills(limit=10))


def is_trial(run: dg.DagsterRun) -> bool:
    return bool(run.run_config.get("ops"))


def is_busy(instance: dg.DagsterInstance) -> bool:
    return is_backfilling(instance) or bool(instance.get_runs_count(dg.RunsFilter(statuses=_UNFINISHED)))


def _mark(home: Home, run: dg.DagsterRun) -> Path:
    return home.state("running") / run.run_id


def _lock(mark: Path) -> FileLock:
    return FileLock(mark.with_suffix(".lock"))
