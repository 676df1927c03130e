"""A home that a released commit made opens whole."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline_tests.homes import readings, site_table

RELEASED = "c7cbea4"  # Format 1.
SCRIPT = """
import shutil, soil_pipeline as soil
soil.run("home", "predictions")
shutil.move("readings.csv", "home/inbox")
soil.train("home")
soil.promote(2, "home")
soil.predict("drivers.csv", "home", out="2.parquet")
"""


def run_released(script, folder):
    """Runs Python in the folder, with the released code."""
    archive = subprocess.run(["git", "archive", RELEASED], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASED}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "code", filter="data")
    environment = os.environ | {"PYTHONPATH": str(folder / "code")}
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Version 1 is the base model of that commit, and version 2 the home's own."""
    folder = tmp_path_factory.mktemp("released")
    (folder / "home" / "inbox").mkdir(parents=True)
    (folder / "home" / "soil.toml").write_text("[model]\nsteps = 60\nmembers = 1\n[inbox]\nsettle_seconds = 0\n")
    site_table(["north"]).to_csv(folder / "home" / "sites.csv", index=False)
    drivers = readings("north", "2023-04-01", days=20).drop(columns="flux")
    for path in ("drivers.csv", "home/inbox/drivers.csv"):
        drivers.to_csv(folder / path, index=False)
    readings("north").to_csv(folder / "readings.csv", index=False)
    run_released(SCRIPT, folder)
    return folder


def test_its_versions_predict_compare_and_load_through_mlflow(folder):
    import mlflow

    home, drivers = Home.open(folder / "home"), pd.read_csv(folder / "drivers.csv")
    predicted = soil_pipeline.predict(folder / "drivers.csv", home)
    change = predicted["flux"] / pd.read_parquet(folder / "2.parquet")["flux"] - 1
    assert change.abs().mean() < 0.1  # The network is the same, and the calibration is new.
    assert soil_pipeline.compare(1, 2, home)["rmse"].notna().all()
    mlflow.set_tracking_uri(Tracker(home).uri)
    served = mlflow.pyfunc.load_model("models:/soil-flux/1").predict(drivers.assign(lat=40, lon=-90))
    np.testing.assert_allclose(
        served["flux"], soil_pipeline.estimate(drivers, 40, -90, "UTC").series["flux"], rtol=1e-3
    )
    assert len(mlflow.pyfunc.load_model("models:/soil-flux/2").predict(drivers)) == len(drivers)


def test_it_runs_on_and_pruning_keeps_its_versions(folder):
    soil_pipeline.run(folder / "home", "predictions")
    soil_pipeline.prune(folder / "home")
    assert soil_pipeline.compare(1, 2, folder / "home")["rmse"].notna().all()
