"""Reads new files as they arrive, and retrains on a schedule."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs.partitions import SITES, as_key, register_sites, spanning
from soil_pipeline.defs.upkeep import killed_runs, late_partitions
from soil_pipeline.defs.watching import POLL_SECONDS, settled_changes
from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home
from soil_pipeline.storage import fingerprint, stamp
from soil_pipeline.workflow.record.cosore import present_cosore
from soil_pipeline.workflow.record.inbox import inbox_files
from soil_pipeline.workflow.record.site_table import load_sites, site_files
from soil_pipeline.workflow.record.trace_store import has_traces

# Beside these two, a stamp is named by its site's partition key, which has no bare brackets.
_EVERY_SITE, _NO_SITE = "[every site]", "[no site]"
_INPUTS_TAG = "soil/inputs"
_NO_DATA = dg.SkipReason("The inbox is empty, and no traces have been built.")

_READING = dg.AssetSelection.assets("traces").upstream()
_PREDICTIONS = dg.AssetSelection.assets("predictions")
_RETRAINING = _READING | dg.AssetSelection.assets("flux_model").downstream()

read_inbox = dg.define_asset_job(
    "read_inbox", _READING | _PREDICTIONS, description="Reads new files, and predicts with the present champion."
)
retrain = dg.define_asset_job(
    "retrain", _RETRAINING, description="Reads new files, trains a model, and lets it challenge the champion."
)


@dg.sensor(
    jobs=[read_inbox, retrain], minimum_interval_seconds=POLL_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING
)
def new_files(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Home]) -> dg.RunRequest | dg.SkipReason:
    """Launches one run for the sites whose files or rows of sites.csv are new, changed or gone."""
    context.instance.add_dynamic_partitions(str(SITES.name), list(_site_rows(home)))
    stamps = _input_stamps(home)
    if isinstance(changed := settled_changes(context, home, stamps), dg.SkipReason):
        return changed
    if not _has_data(home):
        return _NO_DATA
    if home.settings.automation.retrain_on_arrival:
        return _request(context, home, retrain.name, _RETRAINING, changed, stamps)
    has_champion = context.instance.get_latest_materialization_event(dg.AssetKey("champion"))
    return _request(context, home, read_inbox.name, read_inbox.selection if has_champion else _READING, changed, stamps)


def retraining(context: dg.ScheduleEvaluationContext, home: dg.ResourceParam[Home]) -> dg.RunRequest | dg.SkipReason:
    if not _has_data(home):
        return _NO_DATA
    stamps = _input_stamps(home)
    read = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags={_INPUTS_TAG: fingerprint(stamps)})
    if context.instance.get_runs_count(read) and _model_is_current(context.instance):
        return dg.SkipReason("The data have not changed since the last training.")
    return _request(context, home, retrain.name, _RETRAINING, [_EVERY_SITE], stamps)


def _has_data(home: Home) -> bool:
    """A new home downloads nothing until the user asks for it, or adds a file."""
    return has_traces(home) or bool(inbox_files(home))


def _input_stamps(home: Home) -> dict[str, str]:
    """A stamp for what each site's readings depend on, and two for the rest."""
    rows, files = _site_rows(home), defaultdict[str, list[Path]](list)
    files |= {_EVERY_SITE: [home.root / SETTINGS_FILE], _NO_SITE: [*site_files(home), home.deployment_table]}
    folders = {key.casefold(): key for key in rows}
    for path in inbox_files(home):
        files[folders.get(as_key(path.relative_to(home.inbox).parts[0]).casefold(), _EVERY_SITE)].append(path)
    return {name: fingerprint(stamp(*files[name]), rows.get(name)) for name in {*files, *rows}}


def _site_rows(home: Home) -> dict[str, tuple[object, ...]]:
    """Each site's row, by its partition key."""
    return _read_rows(home.root, stamp(*site_files(home)), present_cosore(home))


@lru_cache(maxsize=1)
def _read_rows(root: Path, *_versions: object) -> dict[str, tuple[object, ...]]:
    with suppress(SoilError):  # The run says what is wrong with the table.
        return {as_key(row[0]): row for row in load_sites(Home.open(root)).set_index("site").itertuples(name=None)}
    return {}


def _model_is_current(instance: dg.DagsterInstance) -> bool:
    def tag(asset: str, name: str) -> str | None:
        event = instance.get_latest_materialization_event(dg.AssetKey(asset))
        return (event.asset_materialization.tags or {}).get(name) if event and event.asset_materialization else None

    return tag("flux_model", "dagster/input_data_version/traces") == tag("traces", "dagster/data_version")


def _request(
    context: dg.SensorEvaluationContext | dg.ScheduleEvaluationContext,
    home: Home,
    job: str,
    selection: dg.AssetSelection,
    changed: list[str],
    stamps: dict[str, str],
) -> dg.RunRequest:
    with suppress(SoilError):
        register_sites(context.instance, home)
    keys = SITES.get_partition_keys(dynamic_partitions_store=context.instance)
    if has_traces(home) and _EVERY_SITE not in changed:
        keys = [key for key in keys if key in changed]
    assert context.repository_def
    graph = context.repository_def.asset_graph
    return dg.RunRequest(
        job_name=job,
        asset_selection=[asset for asset in selection.resolve(graph) if keys or not graph.get(asset).is_partitioned],
        tags={_INPUTS_TAG: fingerprint(stamps), **(spanning(keys) if keys else {})},
    )


def build(settings: Settings) -> dg.Definitions:
    try:
        schedule = dg.schedule(
            settings.automation.schedule,
            job=retrain,
            execution_timezone=settings.automation.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Retrains if the data have changed since the last training.",
        )(retraining)
    except dg.DagsterInvalidDefinitionError as error:
        raise SoilError(
            f"{SETTINGS_FILE}: 'automation.schedule' cannot be {settings.automation.schedule!r}. "
            'Give a cron line, such as "0 2 * * *" for two o\'clock every night.'
        ) from error
    return dg.Definitions(
        jobs=[read_inbox, retrain], schedules=[schedule], sensors=[new_files, late_partitions, killed_runs]
    )
