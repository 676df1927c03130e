"""Nothing is lost: kills, races, a full disk, damage, and homes that move."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import dagster as dg
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.home import Home
from soil_pipeline.storage import DRAFT_PREFIX, MANIFEST, verify
from soil_pipeline.traces.store import read_traces
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.training import final_result
from soil_pipeline.workflow.model.validation import stored_folds
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline_tests.homes import QUICK, configure, measured_home, readings
from soil_pipeline_tests.processes import Processes

RUN = [sys.executable, "-m", "soil_pipeline", "run", "--home"]
# The command, killed as it opens a file or renames something to a path that matches its first argument.
KILLED_AT = """
import os, re, signal, sys
from soil_pipeline.cli import main

def kill(event, arguments, pattern=sys.argv.pop(1)):
    if event in ("open", "os.rename") and re.search(pattern, str(arguments[event != "open"])):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


@pytest.fixture
def copy(finished_home, tmp_path):
    return Home.open(shutil.copytree(finished_home.root, tmp_path / "copy"))


@pytest.fixture
def new_readings(tmp_path):
    readings("north", days=4).drop(columns="flux").to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


def assert_same_results(home, undisturbed):
    for name, read in (("metrics.csv", pd.read_csv), ("predictions.parquet", pd.read_parquet)):
        pd.testing.assert_frame_equal(read(home.reports / name), read(undisturbed.reports / name))
    assert logged(home) == logged(undisturbed)
    assert [version.number for version in Tracker(home).versions("soil-flux")] == [1]
    assert not list(home.root.rglob(f"{DRAFT_PREFIX}*"))


def logged(home):
    tracker = Tracker(home)
    runs = tracker.client.search_runs([tracker.experiment_id], "status != 'KILLED'")
    return sorted((run.info.run_name, run.info.status) for run in runs)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_run_that_is_killed_again_and_again_ends_as_an_undisturbed_one(finished_home, tmp_path):
    home = measured_home(tmp_path / "home")
    with Processes(tmp_path) as processes:

        def kill_at(pattern):
            command = [sys.executable, "-c", KILLED_AT, pattern, "run", "--home", home.root]
            assert processes.start(str(len(processes.started)), command).wait() == -signal.SIGKILL

        kill_at(r"traces\.zarr/flux/c")
        training = processes.start("training", [*RUN, home.root])
        processes.wait_until(lambda: "Training" in processes.log("training"), pause=0.005)
        training.kill()
        assert training.wait() == -signal.SIGKILL and not any(home.state("models").iterdir())
        kill_at(r"artifacts/model/data/.*/weights\.safetensors")
        assert Tracker(home).versions("soil-flux") == []
        kill_at(r"artifacts/scores\.csv")  # A fold is stored, and its MLflow run is half logged.
    soil_pipeline.run(home)
    assert Tracker(home).client.search_runs([Tracker(home).experiment_id], "status = 'KILLED'")
    assert_same_results(home, finished_home)
    with open_instance(home) as instance:
        assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))


def test_two_runs_at_once_on_a_new_home(finished_home, tmp_path):
    home = measured_home(tmp_path / "home")
    with Processes(tmp_path) as processes:
        runs = [processes.start(name, [*RUN, home.root]) for name in "ab"]
        assert [run.wait() for run in runs] == [0, 0], processes.log("a") + processes.log("b")
    assert_same_results(home, finished_home)


def test_a_full_disk_gets_a_message_and_costs_nothing(copy, finished_home):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16_000, 16_000))

    configure(copy.root, model=QUICK | {"seed": 1})
    failed = subprocess.run([*RUN, copy.root], preexec_fn=limit_files, capture_output=True, text=True, check=False)
    assert failed.returncode == 1
    assert f"Cannot write to {copy.root}" in failed.stderr and "Traceback" not in failed.stderr
    soil_pipeline.run(configure(copy.root, model=QUICK))
    assert_same_results(copy, finished_home)


def test_truncated_files_are_refused_and_then_made_again(copy, finished_home):
    store, fold = present_traces(copy).path, stored_folds(copy)[0].folder
    for path in (store / "flux/c/0", fold / "predictions.parquet", *copy.root.glob(".soil/m*/**/*.safetensors")):
        truncate(path)
    with pytest.raises(SoilError, match="flux/c/0 is missing or damaged"):
        read_traces(store)
    soil_pipeline.run(copy)
    assert_same_results(copy, finished_home)
    for manifest in copy.root.rglob(MANIFEST):
        verify(manifest.parent)


def test_a_truncated_model_comes_back_from_the_registry_or_is_refused(copy, new_readings):
    expected, folder = soil_pipeline.predict(new_readings, copy), final_result(copy).folder
    truncate(folder / "weights.safetensors")
    pd.testing.assert_frame_equal(soil_pipeline.predict(new_readings, copy), expected)
    for path in copy.root.rglob(f"{folder.name}/weights.safetensors"):
        truncate(path)
    with pytest.raises(SoilError, match="model version 1 are missing or damaged"):
        soil_pipeline.predict(new_readings, copy)


def test_a_store_of_a_newer_format_is_refused_and_kept(copy):
    manifest = present_traces(copy).path.with_name(MANIFEST)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    for command in (soil_pipeline.run, soil_pipeline.prune):
        with pytest.raises(SoilError, match=r"format 99.*Upgrade"):
            command(copy)
    assert json.loads(manifest.read_text())["format"] == 99


def test_a_copy_leaves_the_original_alone_and_can_move_on(copy, finished_home, new_readings, tmp_path):
    def original():
        return {path: path.stat().st_mtime_ns for path in finished_home.root.rglob("*")}

    before = original()
    assert soil_pipeline.train(configure(copy.root, model={"steps": 1, "members": 1})) == 2
    assert original() == before
    expected = soil_pipeline.predict(new_readings, copy.root)
    moved = Home.open(copy.root.rename(tmp_path / "Müller's field (50%) #2"))
    shutil.rmtree(moved.state("models"))
    pd.testing.assert_frame_equal(soil_pipeline.predict(new_readings, moved), expected)
    assert soil_pipeline.train(moved) == 2


@pytest.mark.parametrize("name", ["why?", "a%20b"])
def test_a_path_that_dagster_would_misread_is_refused(tmp_path, name):
    with pytest.raises(SoilError, match="Rename the folder"):
        soil_pipeline.run(measured_home(tmp_path / name, ["north"]))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_prune_keeps_what_registered_models_and_the_graph_need(copy, new_readings):
    def stored(kind):
        return {path.parent.name for path in copy.state(kind).glob(f"*/{MANIFEST}")}

    def add_readings(year):
        readings("north", f"{year}-03-01", days=2).to_csv(copy.inbox / f"{year}.csv", index=False)
        soil_pipeline.run(copy, "traces")
        return present_traces(copy).fingerprint

    assert soil_pipeline.prune(copy).empty
    trained_on, models = stored("traces"), stored("models")
    reported = stored("folds")
    soil_pipeline.cv("random", copy, steps=1)
    passing, present = add_readings(2020), add_readings(2021)
    expected = soil_pipeline.predict(new_readings, copy)
    listed = soil_pipeline.prune(copy, dry_run=True)
    assert passing in stored("traces") and stored("folds") > reported
    pd.testing.assert_frame_equal(soil_pipeline.prune(copy), listed)
    assert (stored("traces"), stored("models"), stored("folds")) == (trained_on | {present}, models, reported)
    pd.testing.assert_frame_equal(soil_pipeline.predict(new_readings, copy), expected)
    Tracker(copy).client.delete_model_version("soil-flux", "1")
    soil_pipeline.prune(copy)
    assert (stored("traces"), stored("models")) == ({present}, set())


def test_ctrl_c_ends_a_training_in_a_line(tmp_path):
    home = measured_home(tmp_path / "home", model={"steps": 5000})
    with Processes(tmp_path) as processes:
        run = processes.start("run", [*RUN, home.root], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        processes.wait_until(lambda: "Training" in processes.log("run"))
        time.sleep(1)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 130
    assert "Stopped." in processes.log("run") and "Traceback" not in processes.log("run")
