"""Keeps a home up to date: a sensor reads new files and finishes what is out of date, and a schedule retrains."""

import json
import time
from collections.abc import Callable, Collection
from itertools import takewhile
from pathlib import Path

import dagster as dg

from soil_pipeline.defs.partitions import register_folds, register_sites
from soil_pipeline.defs.plan import AssetGraph, Launch, next_launch, training_assets, without_training
from soil_pipeline.defs.runs import fail_killed_runs, is_busy, is_trial
from soil_pipeline.defs.staleness import NEW_VERSION, Staleness
from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.workflow.inputs import everything, inputs_of
from soil_pipeline.workflow.record.inbox import inbox_files
from soil_pipeline.workflow.record.trace_store import has_traces

POLL_SECONDS = 5
FIRST_RETRY_SECONDS = 60
MOST_DOUBLINGS = 10  # So the longest wait is 17 hours.

_MODEL = dg.AssetKey("flux_model")
_ALL_ASSETS = "__ASSET_JOB"  # Dagster's own job. One of ours would ask for a site in the Launchpad.
_ENDED_BADLY = (dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)
_NO_DATA = dg.SkipReason("The inbox is empty, and no traces have been built.")
_UP_TO_DATE = dg.SkipReason("Nothing is due. A model of older data waits for the schedule.")

Tick = dg.RunRequest | dg.SkipReason

retrain = dg.define_asset_job(
    "retrain",
    dg.AssetSelection.assets(_MODEL).downstream(),
    description="Trains on the present traces, lets that model challenge the champion, and renews the results.",
)


def sense(context: dg.SensorEvaluationContext, home: Home) -> Tick:
    """The cursor holds the inputs' stamp, since when it is so, and the last states in which it idled and launched."""
    instance, graph = context.instance, _graph(context)
    cursor, now = json.loads(context.cursor or "{}"), everything(home)
    if cursor.get("inputs") != now:
        cursor = {"inputs": now, "since": time.time()}
        context.update_cursor(json.dumps(cursor))
        _register_partitions(instance, home)
    if not _has_data(home):
        return _NO_DATA
    if time.time() - cursor["since"] < home.settings.automation.quiet_seconds:
        return dg.SkipReason("Files have changed. They are read once they stop changing.")
    if is_busy(instance):
        return dg.SkipReason("A run or a backfill is under way. Whatever is due follows it.")
    state = fingerprint(now, inputs_of(home, "champion"))
    idle = fingerprint(state, [run.run_id for run in instance.get_runs(limit=1)])
    if cursor.get("idle") == idle:
        return _UP_TO_DATE
    if (launch := _due(Staleness(instance, home), graph)) is None:
        context.update_cursor(json.dumps(cursor | {"idle": idle}))
        return _UP_TO_DATE
    if cursor.get("launched") == state and _has_just_succeeded(instance, launch):
        return dg.SkipReason("The last run left the same work due, so the code has changed. Press Reload definitions.")
    if pause := _pause_after_failure(instance, launch, cursor["since"]):
        return pause
    context.update_cursor(json.dumps(cursor | {"launched": state}))
    return _request(context, launch)


def retrain_if_due(context: dg.ScheduleEvaluationContext, home: Home) -> Tick:
    if not _has_data(home):
        return _NO_DATA
    graph = _graph(context)
    wanted = graph.materializable_asset_keys - (training_assets(graph) - {_MODEL}) - {dg.AssetKey("refused_files")}
    if (launch := next_launch(Staleness(context.instance, home), graph, wanted)) is None:
        return dg.SkipReason("Neither the data nor the settings have changed since the last training.")
    return _request(context, launch)


def _due(staleness: Staleness, graph: AssetGraph) -> Launch | None:
    """First the results, with a new model if that is not to wait. Validation follows once the model is current."""
    validation, stale_model = training_assets(graph) - {_MODEL}, staleness.causes(graph.get(_MODEL)).get(None, [])
    results, with_model = without_training(staleness, graph), graph.materializable_asset_keys - validation
    if _training_was_cut_short(staleness):
        in_turn = [results, with_model]  # It may fail again, and must not hold up the results of new files.
    elif staleness.home.settings.automation.retrain_on_arrival or NEW_VERSION in stale_model:
        in_turn = [with_model]
    else:
        in_turn = [results]
    if not stale_model:
        in_turn.append(results | set(filter(staleness.latest, validation)))
    return next(filter(None, (next_launch(staleness, graph, wanted) for wanted in in_turn)), None)


def _training_was_cut_short(staleness: Staleness) -> bool:
    made = staleness.latest(_MODEL)
    for record in staleness.instance.get_asset_records([_MODEL]):
        last = staleness.instance.get_run_by_id(record.asset_entry.last_run_id or "")
        if last and last.status in _ENDED_BADLY and not is_trial(last):
            return made is None or made.run_id != last.run_id
    return False


def _has_just_succeeded(instance: dg.DagsterInstance, launch: Launch) -> bool:
    return any(
        run.is_success and run.asset_selection == set(launch.assets) and launch.tags.items() <= run.tags.items()
        for run in instance.get_runs(limit=1)
    )


def _pause_after_failure(instance: dg.DagsterInstance, launch: Launch, changed_at: float) -> dg.SkipReason | None:
    """After a run that failed or was stopped, the pause doubles each time, until an input changes."""
    recent = instance.get_run_records(limit=3 * MOST_DOUBLINGS)
    tries = [record for record in recent if _overlap(record.dagster_run, launch.assets)]
    failed = list(takewhile(lambda record: record.dagster_run.status in _ENDED_BADLY, tries))
    if failed := [record for record in failed if record.create_timestamp.timestamp() > changed_at]:
        pause = FIRST_RETRY_SECONDS * 2 ** min(len(failed) - 1, MOST_DOUBLINGS)
        if (left := (failed[0].end_time or 0) + pause - time.time()) > 0:
            return dg.SkipReason(
                f"Run {failed[0].dagster_run.run_id[:8]} failed or was stopped. Its work is tried again in "
                f"{-(-left // 60):.0f} min, or as soon as a file changes."
            )
    return None


def _overlap(run: dg.DagsterRun, assets: Collection[dg.AssetKey]) -> bool:
    return not is_trial(run) and (run.asset_selection is None or not run.asset_selection.isdisjoint(assets))


def _request(context: dg.SensorEvaluationContext | dg.ScheduleEvaluationContext, launch: Launch) -> Tick:
    context.log.info("What has changed: %s.", ", ".join(launch.causes))
    return dg.RunRequest(asset_selection=launch.assets, tags=launch.tags)


def _graph(context: dg.SensorEvaluationContext | dg.ScheduleEvaluationContext) -> AssetGraph:
    assert context.repository_def
    return context.repository_def.asset_graph


def _has_data(home: Home) -> bool:
    """A new home downloads nothing until the user asks for it, or adds a file."""
    return has_traces(home) or bool(inbox_files(home))


def _register_partitions(instance: dg.DagsterInstance, home: Home) -> None:
    """So that "Materialize all" knows them in a home that has no data yet. In any other, a run registers them."""
    if not _has_data(home):
        register_sites(instance, home)
        register_folds(instance, home)


def _told(root: Path, tick: Callable[[Home], Tick]) -> Tick:
    """Opens the home anew, since this process may be older than soil.toml. A mistake is one line, not a traceback."""
    try:
        return tick(Home.open(root))
    except SoilError as error:
        return dg.SkipReason(f"Nothing runs until this is put right. {error}")


def build(home: Home) -> dg.Definitions:
    running, settings = dg.DefaultSensorStatus.RUNNING, home.settings.automation

    @dg.sensor(asset_selection="*", minimum_interval_seconds=POLL_SECONDS, default_status=running)
    def new_files(context: dg.SensorEvaluationContext) -> Tick:
        """Reads files that are new, changed or gone, and brings up to date whatever else is out of date."""
        return _told(home.root, lambda opened: sense(context, opened))

    @dg.sensor(minimum_interval_seconds=15, default_status=running)
    def killed_runs(context: dg.SensorEvaluationContext) -> None:
        """Marks a run as failed when its process is gone, so that the next training can start."""
        fail_killed_runs(context.instance, home)

    def retraining(context: dg.ScheduleEvaluationContext) -> Tick:
        """Retrains if the data have changed since the last training."""
        return _told(home.root, lambda opened: retrain_if_due(context, opened))

    try:
        schedule = dg.schedule(
            settings.schedule,
            job_name=_ALL_ASSETS,
            execution_timezone=settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )(retraining)
    except dg.DagsterInvalidDefinitionError as error:
        raise SoilError(
            f"{SETTINGS_FILE}: 'automation.schedule' cannot be {settings.schedule!r}. "
            'Give a cron line, such as "0 2 * * *" for two o\'clock every night.'
        ) from error
    return dg.Definitions(jobs=[retrain], schedules=[schedule], sensors=[new_files, killed_runs])
