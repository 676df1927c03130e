"""The sensors and the schedule, evaluated against a home's real Dagster instance."""

import re
import shutil
import socket
import subprocess
import sys
import threading
import time

import dagster as dg
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.defs import automation, champion
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.defs.runs import is_busy, wait_for_pool
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model import tracked_training
from soil_pipeline.workflow.model.expected_folds import expected_folds
from soil_pipeline.workflow.model.validation import fold_names
from soil_pipeline_tests.daemon import Daemon
from soil_pipeline_tests.homes import SITES, configure, measured_home, readings, site_table

MODEL = {"steps": 2, "members": 1}
NEW_DAYS = iter(pd.date_range("2023-03-01", periods=100))


def settings(model=MODEL, **automation):
    return {"model": model, "experiments": {"ablations": []}, "automation": {"quiet_seconds": 0} | automation}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A home whose files the sensor has read, and on which the schedule has trained."""
    home = measured_home(tmp_path_factory.mktemp("automated"), **settings())
    with open_instance(home) as instance:
        daemon = Daemon(home, instance)
        assert "flux_model" not in assets(*daemon.settle())
        assert daemon.launch(daemon.night()).is_success
        assert not daemon.sense(), "Nobody has asked for validation."
        assert not daemon.night()
        yield daemon


@pytest.fixture
def daemon(trained):
    """The tests share that home, and each finds it with nothing due."""
    configure(trained.home.root, **settings())
    trained.reload()
    trained.cursors.clear()
    trained.settle()
    return trained


@pytest.fixture
def later(monkeypatch):
    """Moves the sensor's clock on."""

    class Clock:
        ahead = 0

        def time(self):
            return time.time() + self.ahead

        def __call__(self, seconds):
            self.ahead += seconds

    monkeypatch.setattr(automation, "time", clock := Clock())
    return clock


def drop(home, site, name=None):
    """Adds a day that no file has had, and returns it."""
    day = f"{next(NEW_DAYS):%F}"
    (home.inbox / site).mkdir(exist_ok=True)
    readings(site, day, 1).drop(columns="site").to_csv(home.inbox / site / (name or f"{day}.csv"), index=False)
    return day


def span(run):
    return tuple(run.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end"))


def assets(*runs):
    return {key.to_user_string() for run in runs for key in run.asset_selection}


def versions(home):
    return len(Tracker(home).versions("soil-flux"))


def report(home):
    return (home.reports / "report.html").read_text()


def latest(daemon, asset):
    return daemon.instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization


def test_a_new_file_is_reported_at_once_and_trained_on_and_validated_at_night(daemon):
    home = daemon.home
    soil_pipeline.cv("random", home)
    assert assets(*daemon.settle()) == {"report"}
    scores = pd.read_csv(home.reports / "metrics.csv")
    day, before = drop(home, "south", "new.csv"), versions(home)
    (run,) = daemon.settle()
    assert (span(run), run.tags["changed"]) == (("south", "south"), "inbox/south/new.csv")
    total = pd.read_csv(home.reports / "totals.csv").query("site == 'south' and by == 'all'")["total"].item()
    assert f"{total:,.0f}" in report(home) and day in report(home)
    pd.testing.assert_frame_equal(pd.read_csv(home.reports / "metrics.csv"), scores.assign(outdated=True))
    assert "tell of an earlier model" in report(home) and "Folds" in report(home)
    assert versions(home) == before

    assert daemon.launch(daemon.night()).is_success
    assert f"version {before + 1} (challenger)" in report(home) and "Folds" in report(home)
    assert assets(*daemon.settle()) == {"random_split", "report"}
    assert "outdated" not in pd.read_csv(home.reports / "metrics.csv")
    assert "tell of an earlier model" not in report(home)
    assert not daemon.night()
    daemon.instance.wipe_assets([dg.AssetKey("random_split")])


def test_the_schedule_finds_files_that_no_sensor_has_read(daemon):
    drop(daemon.home, "south")
    assert {"field_readings", "traces", "flux_model"} < assets(*daemon.night())


def test_fifty_files_cause_one_training(daemon, later):
    configure(daemon.home.root, **settings(quiet_seconds=60, retrain_on_arrival=True))
    before = versions(daemon.home)
    for number in range(50):
        drop(daemon.home, SITES[number % 3])
        if number % 10 == 9:
            later(55)
            assert not daemon.sense()
    later(61)
    (run,) = daemon.settle()
    assert re.fullmatch(r"(inbox/\S+ ){6}and 4[45] more", run.tags["changed"])
    assert versions(daemon.home) == before + 1


def test_a_changed_model_setting_makes_the_model_stale_and_retrains_it(daemon):
    before = versions(configure(daemon.home.root, **settings(MODEL | {"width": 8})))
    (run,) = daemon.settle()  # Even before the definitions are loaded again.
    assert assets(run) == {"flux_model", "champion", "predictions", "response", "scenario", "report"}
    assert latest(daemon, "flux_model").metadata["version"].value == before + 1
    configure(daemon.home.root, **settings())
    daemon.reload()
    loaded = daemon.repository.asset_graph.get(dg.AssetKey("flux_model")).code_version
    assert loaded != latest(daemon, "flux_model").tags["dagster/code_version"]


@pytest.mark.parametrize("step", [(tracked_training, "store_result"), (champion, "choose_champion")], ids=str)
def test_a_retraining_that_is_cut_short_is_finished_after_a_pause(daemon, later, monkeypatch, step):
    drop(daemon.home, "south")
    before = versions(daemon.home)
    daemon.sense()
    with monkeypatch.context() as patch:
        patch.setattr(*step, lambda *_: 1 / 0)
        assert daemon.launch(daemon.night()).is_failure
    assert not daemon.sense() and "tried again in 1 min" in daemon.said
    if step[0] is tracked_training:
        drop(daemon.home, "east")
        reading = daemon.launch(daemon.sense())
        assert "report" in assets(reading) and "flux_model" not in assets(reading)
    later(61)
    assert all(run.is_success for run in daemon.settle())
    assert f"version {before + 1} (challenger)" in report(daemon.home)


def test_everything_follows_the_alias(daemon):
    home = daemon.home
    pair = {1, soil_pipeline.train(home, register=True, steps=3)}
    other = min(pair - {Tracker(home).champion("soil-flux").number})
    Tracker(home).client.set_registered_model_alias("soil-flux", "champion", str(other))
    alone = dg.RunRequest(asset_selection=[dg.AssetKey("report")])
    assert daemon.launch([alone]).is_success
    assert f"Model: version {other}" in report(home) and "Year by year" in report(home)
    assert f"Version {other} becomes the champion: the user moved the alias" in report(home)
    (run,) = daemon.settle()
    assert "the champion's alias" in run.tags["changed"]
    assert latest(daemon, "champion").metadata["version"].value == other

    soil_pipeline.promote(chosen := min(pair - {other}), home)
    assert f"Model: version {chosen}" in report(home)
    assert latest(daemon, "champion").metadata["version"].value == chosen
    assert not daemon.sense()


def test_corrected_and_deleted_files_are_noticed(daemon):
    home = daemon.home
    drop(home, "east", "log.csv")
    daemon.settle()
    drop(home, "east", "log.csv")
    assert span(*daemon.sense()) == ("east", "east")
    (home.inbox / "east" / "log.csv").unlink()
    assert span(*daemon.sense()) == ("east", "east")
    (home.inbox / "readings.csv").touch()
    assert span(*daemon.sense()) == ("north", "east")


def test_a_refused_file_shows_as_one_failure_until_it_goes_with_its_site(daemon):
    def is_readable():
        key = dg.AssetCheckKey(dg.AssetKey("field_readings"), "files_readable")
        return daemon.instance.get_latest_asset_check_evaluation_record(key).evaluation.passed

    home = daemon.home
    site_table([*SITES, "a|b"]).to_csv(home.site_table, index=False)
    (home.inbox / "a|b").mkdir()
    (home.inbox / "a|b" / "words.csv").write_text("time,flux\n2024-07-01,lots\n")
    reading, alarm = daemon.settle()
    assert reading.is_success and span(reading) == ("north", "a%7Cb")
    assert alarm.is_failure and assets(alarm) == {"refused_files"} and not is_readable()
    shutil.rmtree(home.inbox / "a|b")
    site_table().to_csv(home.site_table, index=False)
    reading, alarm = daemon.settle()
    assert reading.is_success and alarm.is_success and is_readable()


def test_a_mistake_is_logged_as_our_message_and_is_retried_ever_more_rarely(daemon, later):
    site_table().assign(lat=95).to_csv(daemon.home.site_table, index=False)
    (run,) = daemon.settle()
    messages = [entry.user_message for entry in daemon.instance.all_logs(run.run_id) if not entry.is_dagster_event]
    assert any(text.startswith(f"{daemon.home.site_table}, row 2: site 'north' has an impossible") for text in messages)
    later(61)
    assert len(daemon.settle()) == 1
    site_table().to_csv(daemon.home.site_table, index=False)
    assert daemon.launch(daemon.sense()).is_success


def test_a_broken_soil_toml_gets_one_message_from_the_sensor_and_the_schedule(tmp_path):
    daemon = Daemon(measured_home(tmp_path, **settings()), dg.DagsterInstance.ephemeral())
    (tmp_path / "soil.toml").write_text('[inbox.files."a.csv".sites] "1" = "north"')
    for tick in (daemon.sense, daemon.night):
        assert not tick()
        assert daemon.said.startswith(f"Nothing runs until this is put right. {tmp_path}/soil.toml is not valid TOML")
    assert not daemon.sense("killed_runs")


def test_code_that_is_newer_than_the_sensors_causes_one_run_and_no_more(daemon, monkeypatch):
    drop(daemon.home, "south")
    monkeypatch.setattr("soil_pipeline.defs.versions.package_version", lambda: "newer")
    assert len(daemon.settle()) == 2
    assert "Reload definitions" in daemon.said


def test_a_new_home_without_files_gets_its_partitions_and_no_run(tmp_path):
    home = measured_home(tmp_path, sites=(), **settings())
    daemon = Daemon(home, dg.DagsterInstance.ephemeral())
    assert not daemon.sense()
    site_table().to_csv(home.site_table, index=False)
    assert not daemon.sense()
    assert not daemon.night()
    assert daemon.instance.get_dynamic_partitions("site") == list(SITES)


def test_the_folds_are_known_before_the_traces_are_built(daemon, tmp_path):
    assert expected_folds(daemon.home) == (fold_names(daemon.home, "loso"), fold_names(daemon.home, "loyo"))
    groups, years = expected_folds(soil_pipeline.init(tmp_path, "demo"))
    assert (len(groups), years) == (20, ["2023", "2024", "2025"])


def test_a_live_run_holds_other_work_back_and_a_killed_one_does_not(daemon):
    line = [sys.executable, "-m", "soil_pipeline", "train", "--set", "seed=7", "--register", "--home", daemon.home.root]
    waiting = threading.Thread(target=wait_for_pool, args=(daemon.instance, daemon.home))
    with daemon.home.lock("champion"), subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as training:
        try:
            next(note for note in training.stderr if "(champion)" in note)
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
    assert "flux_model" not in assets(*daemon.sense())


def test_a_wrong_schedule_is_named(tmp_path):
    with pytest.raises(SoilError, match=r"'automation\.schedule' cannot be 'nightly'"):
        soil_pipeline.run(measured_home(tmp_path, automation={"schedule": "nightly"}))


def test_ui_names_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(SoilError, match=f"Port {port} on 127.0.0.1 is not free"):
            soil_pipeline.ui(measured_home(tmp_path), port)
