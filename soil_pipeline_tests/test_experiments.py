"""Trials and sweeps, from Python, the command line and Dagster's run config."""

import io
import shutil

import dagster as dg
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.flux.network import workers
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import load_version
from soil_pipeline_tests.homes import SITES, command


@pytest.fixture(scope="module")
def home(finished_home, tmp_path_factory):
    home = Home.open(shutil.copytree(finished_home.root, tmp_path_factory.mktemp("trials") / "home"))
    soil_pipeline.run(home, "traces")
    return home


@pytest.fixture
def leaves_no_trace(home):
    def state():
        with open_instance(home) as instance:
            made = instance.get_latest_materialization_events([dg.AssetKey("flux_model"), dg.AssetKey("loso_fold")])
        files = {path.name: path.stat().st_mtime_ns for path in home.reports.iterdir()}
        return files, made, Tracker(home).versions("soil-flux")

    before = state()
    yield
    assert state() == before


def runs_where(home, condition):
    tracker = Tracker(home)
    return tracker.client.search_runs([tracker.experiment_id], condition)


def test_a_trial_is_logged_and_changes_nothing_else(home, leaves_no_trace):
    assert soil_pipeline.train(home, learning_rate=0.02, steps=4) is None
    (run,) = runs_where(home, "tags.trial = 'steps=4 learning_rate=0.02'")
    assert run.info.run_name.startswith("trial steps=4 learning_rate=0.02")
    assert (run.data.params["learning_rate"], run.data.metrics["optimizer_steps"]) == ("0.02", 4)


def test_the_launchpads_config_makes_a_trial_and_runs_nothing_downstream(home, leaves_no_trace):
    config = {"ops": {"flux_model": {"config": {"model": {"width": 8, "steps": 2}}}}}
    with open_instance(home) as instance:
        result = build_definitions(home).resolve_job_def("retrain").execute_in_process(config, instance)
    (seen,) = result.asset_observations_for_node("flux_model")
    assert seen.metadata["trial"].value == "width=8 steps=2" and seen.metadata["rmse"].value > 0
    assert not result.get_asset_materialization_events()


def test_cv_takes_settings_from_the_command_line(home, leaves_no_trace):
    printed = command("cv", "--scheme", "loso", "--set", "model.steps=2", "--no-attention", "--home", home.root)
    table = pd.read_csv(io.StringIO(printed.stdout))
    assert (set(table["trial"]), set(table["fold"])) == ({"attention=False steps=2"}, set(SITES))


def test_a_trial_that_diverges_is_marked_as_failed(home, leaves_no_trace):
    with pytest.raises(SoilError, match="turned NaN"):
        soil_pipeline.train(home, learning_rate=1e30, steps=8)
    (run,) = runs_where(home, "status = 'FAILED'")
    assert "turned NaN" in run.data.tags["error"]


def test_a_sweep_is_one_parent_run_that_names_the_best(home, leaves_no_trace, monkeypatch):
    def train_all(examples, tasks, shape, *rest, real=workers.train_all):
        handed.append((shape.width, len(tasks)))
        return real(examples, tasks, shape, *rest)

    handed, grid = [], {"width": [8, 16], "learning_rate": [1e-6, 0.02], "steps": 24}
    monkeypatch.setattr(workers, "train_all", train_all)
    table = soil_pipeline.sweep(grid, home)
    assert handed == [(8, 2), (16, 2)]
    assert table["learning_rate"].tolist() == [0.02, 0.02, 1e-6, 1e-6]
    assert table["best"].tolist() == [True, False, False, False] and table["validation_loss"].is_monotonic_increasing
    (parent,) = runs_where(home, "run_name LIKE 'sweep%'")
    assert parent.data.tags["best"] == f"learning_rate=0.02 steps=24 width={table['width'][0]}"
    children = runs_where(home, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert sorted(child.data.metrics["rmse"] for child in children) == pytest.approx(sorted(table["rmse"]))
    for child in children:
        assert len(Tracker(home).client.get_metric_history(child.info.run_id, "validation_loss")) == 4
    flags = ["--set", "model.width=8,16", "--set", "learning_rate=1e-6, 0.02", "--set", "steps=24"]
    again = command("sweep", *flags, "--home", home.root)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(again.stdout)), table)
    assert "Training" not in again.stderr and len(runs_where(home, "run_name LIKE 'sweep%'")) == 1


def test_a_trial_of_another_shape_is_registered_when_asked(home):
    number = soil_pipeline.train(home, register=True, width=12, depth=3, steps=2)
    tracker = Tracker(home)
    model = load_version(home, tracker, tracker.versions("soil-flux")[number - 1])
    assert model.weights["layers.2.hidden_weight"].shape == (1, 4 * 12, 12)
    assert soil_pipeline.compare("champion", number, home)["rmse"].notna().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda home: soil_pipeline.train(home, widht=8), "'model.widht' is not a setting"),
        (lambda home: soil_pipeline.cv("loso", home, depth=0), "'model.depth' cannot be 0"),
        (lambda home: soil_pipeline.sweep({"width": []}, home), "needs a setting and its values"),
        (lambda home: soil_pipeline.sweep({"seed": range(99), "width": range(4, 99)}, home), "9,405 combinations"),
    ],
)
def test_a_wrong_setting_is_named(home, call, message):
    with pytest.raises(SoilError, match=message):
        call(home)


def test_set_takes_only_model_settings(home):
    refused = command("train", "--set", "data.step_minutes=30", "--home", home.root)
    assert refused.returncode == 1 and "write model.KEY=VALUE" in refused.stderr
