"""Launches a home's Dagster runs in this process."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg

from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.defs.partitions import keys_of, spanning
from soil_pipeline.defs.plan import next_launch, without_training
from soil_pipeline.defs.readings import field_readings, refused_files
from soil_pipeline.defs.runs import fail_killed_runs, wait_for_pool
from soil_pipeline.defs.staleness import Staleness
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.home import Home
from soil_pipeline.workflow.receipt import damaged_at
from soil_pipeline.workflow.record.inbox import read_inbox

log = logging.getLogger(__name__)

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launcher:
    def __init__(self, home: Home, definitions: dg.Definitions, instance: dg.DagsterInstance) -> None:
        self.home, self.definitions, self.instance = home, definitions, instance
        self.graph = definitions.resolve_asset_graph()
        self.staleness = Staleness(instance, home, damaged_at(home))

    def with_upstream(self, names: Sequence[str], training: bool = True) -> set[dg.AssetKey]:
        """The named assets, or else all, and what they need."""
        known = [key.to_user_string() for key in self.graph.toposorted_asset_keys]
        if unknown := [name for name in names if name not in known]:
            raise SoilError(f"This home has no asset {listed(unknown)}. It has {listed(known, most=50)}.")
        wanted = set(dg.AssetSelection.assets(*(names or known)).upstream().resolve(self.graph))
        wanted |= {refused_files.key} if field_readings.key in wanted else set()
        return wanted if training else wanted & without_training(self.staleness, self.graph)

    def made_below(self, name: str) -> set[dg.AssetKey]:
        """The asset and those downstream, as far as they have ever been materialized."""
        return set(filter(self.staleness.latest, dg.AssetSelection.assets(name).downstream().resolve(self.graph)))

    def bring_up_to_date(self, wanted: Collection[dg.AssetKey]) -> set[str]:
        """Materializes each asset at most once, so it ends even while a logger keeps writing. Returns their names."""
        if field_readings.key in wanted:
            with suppress(SoilError):  # Which sites a new file holds decides which partitions are due.
                read_inbox(self.home)
        left = set(wanted)
        while launch := next_launch(self.staleness, self.graph, left):
            self._materialize(launch.assets, launch.tags)
            left -= set(launch.assets)
        return {key.to_user_string() for key in wanted if key not in left}

    def is_up_to_date(self, wanted: Collection[dg.AssetKey]) -> bool:
        return next_launch(self.staleness, self.graph, wanted) is None

    def try_out(self, name: str, config: Mapping[str, Any]) -> None:
        """Runs an asset, with all its partitions, under that config."""
        asset = self.graph.get(dg.AssetKey(name))
        keys = keys_of(self.instance, asset.partitions_def)
        if keys or not asset.is_partitioned:
            self._materialize([asset.key], spanning(keys) if keys else {}, {name: {"config": config}})

    def sweep(self, config: Mapping[str, Any]) -> None:
        wait_for_pool(self.instance, self.home)
        self._execute(self.definitions.resolve_job_def("sweep"), {"train_grid": {"config": config}})

    def _materialize(
        self, assets: list[dg.AssetKey], tags: Mapping[str, str], ops: Mapping[str, Any] | None = None
    ) -> None:
        if any(self.graph.get(asset).pools for asset in assets):
            wait_for_pool(self.instance, self.home)
        is_alarm = assets == [refused_files.key]  # The run that reads the files names them here too.
        if not is_alarm and not ops:
            log.info("Bringing %s up to date.", ", ".join(asset.to_user_string() for asset in assets))
        job = self.definitions.resolve_implicit_global_asset_job_def()
        self._execute(job, ops, asset_selection=assets, tags=tags, raise_on_error=not is_alarm)

    def _execute(self, job: dg.JobDefinition, ops: Mapping[str, Any] | None, **options: Any) -> None:
        try:
            job.execute_in_process(_QUIET | ({"ops": ops} if ops else {}), self.instance, **options)
        except dg.DagsterExecutionInterruptedError:
            log.info("\nStopped. Finished work is kept, and the next run goes on from there.")
            raise KeyboardInterrupt from None


@contextmanager
def launcher(home: Home) -> Iterator[Launcher]:
    definitions = build_definitions(home)
    with home.lock("run"), open_instance(home) as instance:
        fail_killed_runs(instance, home)
        yield Launcher(home, definitions, instance)
