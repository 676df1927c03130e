"""The sensors and the schedule, evaluated against a home's real Dagster instance."""

import shutil
import socket
import subprocess
import sys
import threading
import time

import dagster as dg
import pandas as pd
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.defs.runs import is_busy, wait_for_pool
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.expected_folds import expected_folds
from soil_pipeline.workflow.model.validation import fold_names
from soil_pipeline_tests.homes import SITES, configure, measured_home, readings, site_table

AT_ONCE = {"model": {"steps": 2, "members": 1}, "inbox": {"settle_seconds": 0}}


class Daemon:
    """Does what Dagster's daemon does, one tick at a time."""

    def __init__(self, home, instance):
        self.home, self.instance, self.cursors = home, instance, {}
        self.configure()

    def configure(self, **automation):
        self.home = configure(self.home.root, **AT_ONCE, automation={"quiet_seconds": 0} | automation)
        self.repository = build_definitions(self.home).get_repository_def()
        self.parts = {"repository_def": self.repository, "resources": self.repository.get_top_level_resources()}

    def sense(self, name="new_files"):
        cursor = self.cursors.get(name)
        with dg.build_sensor_context(self.instance, cursor, **self.parts) as context:
            tick = self.repository.get_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = tick.cursor
        return tick.run_requests

    def night(self):
        with dg.build_schedule_context(self.instance, **self.parts) as context:
            return self.repository.get_schedule_def("retraining").evaluate_tick(context).run_requests

    def launch(self, requests):
        (request,) = requests
        job = self.repository.get_job(request.job_name or "retrain")
        return job.execute_in_process(
            instance=self.instance, asset_selection=request.asset_selection, tags=request.tags, raise_on_error=False
        )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A home whose files the sensor has read, and on which the schedule has trained."""
    home = measured_home(tmp_path_factory.mktemp("automated"))
    with open_instance(home) as instance:
        daemon = Daemon(home, instance)
        assert daemon.launch(daemon.sense()).success
        assert daemon.launch(daemon.night()).success
        yield daemon


@pytest.fixture
def daemon(trained, tmp_path):
    home = Home.open(shutil.copytree(trained.home.root, tmp_path / "home"))
    with open_instance(home) as instance:
        daemon = Daemon(home, instance)
        daemon.sense()
        yield daemon


def drop(home, site, name="new.csv", start="2023-03-01", days=2):
    (home.inbox / site).mkdir(exist_ok=True)
    readings(site, start, days).drop(columns="site").to_csv(home.inbox / site / name, index=False)


def span(requests):
    (request,) = requests
    return tuple(request.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end"))


def versions(home):
    return len(Tracker(home).versions("soil-flux"))


def test_nothing_is_launched_while_nothing_changes(trained):
    assert not trained.sense()
    assert not trained.night()
    assert versions(trained.home) == 1


def test_a_new_file_is_read_at_once_and_trained_on_at_night(daemon):
    drop(daemon.home, "south")
    result = daemon.launch(daemon.sense())
    assert [made.partition for made in result.asset_materializations_for_node("field_readings")] == ["south"]
    assert pd.read_parquet(daemon.home.reports / "predictions.parquet")["time"].max().month == 3
    assert versions(daemon.home) == 1
    assert daemon.launch(daemon.night()).success
    assert versions(daemon.home) == 2
    assert "version 2 (challenger)" in (daemon.home.reports / "report.html").read_text()
    assert not daemon.night()


def test_the_schedule_finds_files_that_no_sensor_has_read(daemon):
    drop(daemon.home, "south")
    assert dg.AssetKey("traces") in daemon.night()[0].asset_selection


def test_fifty_files_cause_one_training(daemon, monkeypatch):
    daemon.configure(quiet_seconds=60, retrain_on_arrival=True)
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now)
        for number, day in enumerate(pd.date_range("2023-03-01", periods=50)):
            drop(daemon.home, SITES[number % 3], f"{number}.csv", day, days=1)
            if number % 10 == 9:
                now += 59
                assert not daemon.sense()
        now += 61
        requests = daemon.sense()
    assert daemon.launch(requests).success
    assert versions(daemon.home) == 2
    assert not daemon.sense()


def test_a_new_site_gets_a_partition_and_no_other_is_rebuilt(daemon):
    site_table([*SITES, "a|b"]).to_csv(daemon.home.site_table, index=False)
    drop(daemon.home, "a|b")
    assert span(daemon.sense()) == ("a%7Cb", "a%7Cb")
    assert "a%7Cb" in daemon.instance.get_dynamic_partitions("site")


def test_corrected_and_deleted_files_are_noticed(daemon):
    drop(daemon.home, "east")
    assert span(daemon.sense()) == ("east", "east")
    drop(daemon.home, "east", days=3)
    assert span(daemon.sense()) == ("east", "east")
    (daemon.home.inbox / "east" / "new.csv").unlink()
    assert span(daemon.sense()) == ("east", "east")
    (daemon.home.inbox / "readings.csv").unlink()
    assert span(daemon.sense()) == ("north", "east")


def test_a_mistake_is_logged_as_our_message_and_is_not_retried(daemon):
    site_table().assign(lat=95).to_csv(daemon.home.site_table, index=False)
    result = daemon.launch(daemon.sense())
    messages = [entry.user_message for entry in daemon.instance.all_logs(result.run_id) if not entry.is_dagster_event]
    assert messages[-1].startswith(f"{daemon.home.site_table}, row 2: site 'north' has an impossible lat")
    assert not daemon.sense()


def test_a_new_home_without_files_gets_its_partitions_and_no_run(tmp_path):
    home = measured_home(tmp_path, sites=())
    daemon = Daemon(home, dg.DagsterInstance.ephemeral())
    assert not daemon.sense()
    site_table().to_csv(home.site_table, index=False)
    assert not daemon.sense()
    assert not daemon.night()
    assert daemon.instance.get_dynamic_partitions("site") == list(SITES)


def test_the_folds_are_known_before_the_traces_are_built(trained, tmp_path):
    assert expected_folds(trained.home) == (fold_names(trained.home, "loso"), fold_names(trained.home, "loyo"))
    groups, years = expected_folds(soil_pipeline.init(tmp_path, "demo"))
    assert (len(groups), years) == (20, ["2023", "2024", "2025"])


def test_materialize_all_is_completed_with_the_folds_that_it_did_not_know(daemon):
    def finish_backfill(name, *assets):
        selection = [dg.AssetKey(asset) for asset in assets]
        status = BulkActionStatus.COMPLETED_SUCCESS
        backfill = PartitionBackfill(name, status, False, {}, time.time(), None, selection, None, None, None)
        daemon.instance.add_backfill(backfill._replace(serialized_asset_backfill_data="{}"))
        return daemon.sense("late_partitions")

    assert not finish_backfill("chosen", "loyo_fold", "report")
    (request,) = finish_backfill("all", "traces", "flux_model", "loyo_fold", "report")
    wanted = {(key.to_user_string(), fold) for key, fold in request.asset_graph_subset.iterate_asset_partitions()}
    assert wanted == {("loyo_fold", "2022"), ("loyo_fold", "2023"), ("report", None)}
    assert not daemon.sense("late_partitions")


def test_a_live_run_holds_other_work_back_and_a_killed_one_does_not(daemon):
    line = [sys.executable, "-m", "soil_pipeline", "train", "--home", daemon.home.root]
    waiting = threading.Thread(target=wait_for_pool, args=(daemon.instance, daemon.home))
    with daemon.home.lock("mlflow"), subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as training:
        try:
            next(note for note in training.stderr if "(mlflow)" in note)
            drop(daemon.home, "south")
            daemon.sense("killed_runs")
            assert not daemon.sense()
            waiting.start()
            waiting.join(0.3)
            assert waiting.is_alive()
        finally:
            training.kill()
    waiting.join()
    assert is_busy(daemon.instance)
    daemon.sense("killed_runs")
    assert daemon.instance.get_runs(limit=1)[0].status == dg.DagsterRunStatus.FAILURE
    assert daemon.sense()


def test_a_wrong_schedule_is_named(tmp_path):
    with pytest.raises(SoilError, match=r"'automation\.schedule' cannot be 'nightly'"):
        soil_pipeline.run(measured_home(tmp_path, automation={"schedule": "nightly"}))


def test_ui_names_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(SoilError, match=f"Port {port} on 127.0.0.1 is not free"):
            soil_pipeline.ui(measured_home(tmp_path), port)
