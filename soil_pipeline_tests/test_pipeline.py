"""The whole graph, through real Dagster, MLflow and zarr."""

import io
import re

import dagster as dg
import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow import stored
from soil_pipeline_tests.homes import SITES, command, measured_home, readings


def mlflow_runs(home):
    tracker = Tracker(home)
    return {run.info.run_name.partition(":")[0]: run for run in tracker.client.search_runs([tracker.experiment_id])}


def test_every_fold_is_scored_beside_the_baseline(finished_home):
    metrics = pd.read_csv(finished_home.reports / "metrics.csv")
    assert metrics.columns.tolist() == ["scheme", "fold", "model", "origin", "n", "r2", "rmse"]
    for model in ("lstm", "curve"):
        folds = metrics[metrics["model"] == model].groupby("scheme")["fold"].agg(set).to_dict()
        assert folds == {"random": {"all"}, "loyo": {"2022", "2023"}, "loso": set(SITES)}
    assert set(metrics["origin"]) == {"measured"}


def test_sites_that_were_left_out_are_scored_with_some_of_their_readings(finished_home):
    counts = pd.read_csv(finished_home.reports / "metrics.csv").query("fold == 'east'").set_index("model")["n"]
    hidden = {"spot": 84 * 24 - 12, "gap": 14 * 24, "tail": 21 * 24}
    for model in ("lstm", "curve"):
        assert {task: counts[f"{model}_{task}"] for task in hidden} == hidden
    assert "What readings buy" in (finished_home.reports / "report.html").read_text()


def test_a_backfill_is_one_run_with_metadata_for_each_partition(finished_home):
    with open_instance(finished_home) as instance:
        records = instance.fetch_materializations(dg.AssetKey("loso_fold"), limit=3).records
    assert len({record.run_id for record in records}) == 1
    scores = {record.asset_materialization.metadata["rmse"].value for record in records}
    assert len(scores) == 3 and all(len(str(score)) <= 6 for score in scores)


def test_mlflow_has_each_fold_under_its_parent_with_lineage(finished_home):
    runs = mlflow_runs(finished_home)
    fold, parent = runs["loso east"], runs["loso cross-validation"]
    metrics = pd.read_csv(finished_home.reports / "metrics.csv").set_index(["scheme", "model", "fold"]).sort_index()
    assert fold.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert fold.data.metrics["r2"] == pytest.approx(metrics.loc[("loso", "lstm", "east"), "r2"])
    assert parent.data.metrics["median_r2"] == pytest.approx(metrics.loc[("loso", "lstm"), "r2"].median())
    assert {"traces", "inbox/readings.csv"} <= {used.dataset.name for used in fold.inputs.dataset_inputs}
    with open_instance(finished_home) as instance:
        assert instance.has_run(dagster_run := fold.data.tags["dagster_run"])
    assert f"(http://127.0.0.1:3000/runs/{dagster_run})" in fold.data.tags["mlflow.note.content"]


def test_a_models_run_tells_what_shaped_it_and_how_it_did_at_each_site(finished_home):
    import mlflow

    tracker, run = Tracker(finished_home), mlflow_runs(finished_home)["version 1"]
    assert run.info.run_name == "version 1: 3 sites to 2023-02-11, members=1 steps=60"
    shaping = {"width": "64", "data.max_gap_hours": "3.0", "inbox.depth_cm": "5.0", "first_day": "2022-11-20"}
    assert (shaping | {"site_names": "'east', 'north', 'south'"}).items() <= run.data.params.items()
    checks = tracker.client.get_metric_history(run.info.run_id, "validation_loss")
    assert len({check.timestamp for check in checks}) == len(checks) == 4
    assert run.info.start_time < checks[0].timestamp < checks[-1].timestamp < run.info.end_time
    (scores,) = finished_home.state("mlflow").glob(f"artifacts/{run.info.run_id}/artifacts/scores.csv")
    assert set(pd.read_csv(scores)["site"]) == set(SITES)
    mlflow.set_tracking_uri(tracker.uri)
    signature = mlflow.models.get_model_info("models:/soil-flux/1").signature
    assert signature.inputs.required_input_names() == ["site", "time"]
    served = mlflow.pyfunc.load_model("models:/soil-flux/1").predict(readings("north", days=3))
    assert {*signature.outputs.input_names()} <= {*served}


def test_a_home_without_forecasts_or_soilformer_has_no_such_assets(finished_home):
    graph = build_definitions(finished_home).resolve_asset_graph()
    assert graph.all_group_names.isdisjoint({"forecast", "soilformer"})


def test_a_second_run_trains_and_logs_nothing(finished_home):
    def stored():
        return {path: path.stat().st_mtime_ns for path in finished_home.root.rglob("weights.safetensors")}

    before = stored(), len(mlflow_runs(finished_home))
    finished = command("run", "--home", finished_home.root)
    assert "report.html" in finished.stdout
    assert "Training" not in finished.stderr
    assert (stored(), len(mlflow_runs(finished_home))) == before


def test_the_report_is_self_contained(finished_home):
    page = re.sub(
        r"(<script[^>]*>).*?</script>", r"\1", (finished_home.reports / "report.html").read_text(), flags=re.S
    )
    assert page.count('src="data:image/png') == page.count("src=") >= 5


def test_the_command_and_the_registered_model_predict_alike(finished_home, tmp_path):
    import mlflow

    table = readings("north", start="2024-05-01", days=4).drop(columns="flux")
    table.drop(columns="site").to_csv(tmp_path / "new.csv", index=False)
    printed = command("predict", tmp_path / "new.csv", "--site", "north", "--home", finished_home.root)
    predicted = pd.read_csv(io.StringIO(printed.stdout))
    assert predicted.columns.tolist()[:5] == ["site", "time", "flux", "flux_lo", "flux_hi"]
    assert ((predicted["flux_lo"] < predicted["flux"]) & (predicted["flux"] < predicted["flux_hi"])).sum() == 96
    mlflow.set_tracking_uri(Tracker(finished_home).uri)
    served = mlflow.pyfunc.load_model("models:/soil-flux@champion").predict(pd.concat([readings("north"), table]))
    np.testing.assert_allclose(served["flux"].tail(96), predicted["flux"], rtol=1e-3)


def test_a_retry_reuses_the_finished_folds(tmp_path, monkeypatch):
    home, sealed = measured_home(tmp_path, model={"steps": 2, "members": 1}), stored.sealed

    def fail_on_the_second(folder):
        if folder.parent.name == "folds" and stored.FOLDS.stored(home):
            raise OSError("no space left")
        return sealed(folder)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(stored, "sealed", fail_on_the_second)
        soil_pipeline.cv("loso", home)
    (first,) = stored.FOLDS.stored(home)
    with open_instance(home) as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey("loso_fold"))) == 1
    assert pd.read_csv(home.reports / "metrics.csv")["fold"].nunique() == 1
    assert mlflow_runs(home)["loso cross-validation"].info.status == "FAILED"
    written = first.stat().st_mtime_ns
    assert set(soil_pipeline.cv("loso", home)["fold"]) == set(SITES)
    assert first.stat().st_mtime_ns == written
    runs = mlflow_runs(home)
    parent = runs["loso cross-validation"].info
    assert parent.status == "FINISHED"
    assert {runs[f"loso {site}"].data.tags["mlflow.parentRunId"] for site in SITES} == {parent.run_id}


def test_a_record_that_misses_the_weeks_kept_out_still_trains(tmp_path):
    home = measured_home(tmp_path, ["north"], model={"steps": 2, "members": 1})
    readings("north", days=12).to_csv(home.inbox / "readings.csv", index=False)
    soil_pipeline.run(home, "predictions")
    assert pd.read_parquet(home.reports / "predictions.parquet")["measured"].sum() == 12 * 24
    assert "version 1" in mlflow_runs(home)


def test_one_site_is_too_few_for_loso_and_that_is_no_success(tmp_path):
    with pytest.raises(SoilError, match="only 'north' has any"):
        soil_pipeline.cv("loso", home := measured_home(tmp_path, ["north"]))
    with open_instance(home) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("loso_fold"), "no_fold_skipped")
        check = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert not check.passed and check.description.startswith("Not tested, 'north': leaving out a site needs two")


def test_an_empty_inbox_gets_one_message_and_no_traceback(tmp_path):
    home = measured_home(tmp_path)
    (home.inbox / "readings.csv").unlink()
    failed = command("run", "--home", tmp_path)
    assert failed.returncode == 1
    assert f"{home.inbox} has no readings" in failed.stderr
    assert "Traceback" not in failed.stderr
