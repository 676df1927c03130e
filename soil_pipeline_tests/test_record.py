"""One record for every asset and command, and no wrong result or lost file under default settings."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.definitions import build_definitions
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow import stored
from soil_pipeline.workflow.record import inbox
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline_tests.homes import QUICK, configure, measured_home, readings, site_table

TABLE = readings("north")
VISITS = TABLE.loc[np.arange(12) * 160 + 18, ["site", "time", "flux"]]
GENERATED = {"data": {"weather": "generated"}, "simulation": {"first_year": 2022, "years": 1}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = measured_home(tmp_path_factory.mktemp("record"), sites=())
    site_table(["north"]).to_csv(home.site_table, index=False)
    TABLE.drop(columns="flux").to_csv(home.inbox / "logger.csv", index=False)
    VISITS.to_csv(home.inbox / "visits.csv", index=False)
    soil_pipeline.run(home, "predictions")
    return home


@pytest.fixture
def home(original, tmp_path):
    return Home.open(shutil.copytree(original.root, tmp_path / "home"))


@pytest.fixture(scope="module")
def usual(original):
    return soil_pipeline.totals(original, "all")


@pytest.mark.parametrize("column", ["flux", "time"])
def test_a_stray_word_costs_only_its_cell(home, column, caplog):
    visits = VISITS.astype(object)
    visits.loc[visits.index[4], column] = "see notes"
    visits.to_csv(home.inbox / "visits.csv", index=False)
    assert soil_pipeline.predict(home.inbox / "logger.csv", home)["measured"].sum() == 11
    assert f"inbox/visits.csv: Row 6, column '{column}': 'see notes'" in caplog.text


def test_a_refused_file_is_named_and_its_last_good_version_stands(home, usual, caplog):
    soil_pipeline.totals(home)
    (home.inbox / "visits.csv").write_text("site,when,flux\nnorth,soon,1\n")
    (home.inbox / "new.csv").write_text("a,b\n1,2\n")
    totals = soil_pipeline.totals(home, "all")
    pd.testing.assert_frame_equal(totals, usual.assign(unread="new.csv, visits.csv"))
    assert "last good version stands in for inbox/visits.csv" in caplog.text
    assert set(soil_pipeline.predict(home.inbox / "logger.csv", home)["unread"]) == {"new.csv, visits.csv"}
    soil_pipeline.run(home)
    for name in ("totals.csv", "predictions.csv", "report.html"):
        assert "new.csv" in (home.reports / name).read_text()


def test_our_own_output_is_no_reading(home, usual):
    shutil.copy(home.reports / "predictions.csv", home.inbox)
    pd.read_parquet(home.reports / "predictions.parquet").iloc[:, :5].to_parquet(home.inbox / "trimmed.parquet")
    pd.testing.assert_frame_equal(soil_pipeline.totals(home, "all").drop(columns="unread"), usual)


@pytest.mark.parametrize("name", ["sites.csv", "deployments.csv", "inbox/logger.csv", "link.csv", "~/inbox/visits.csv"])
def test_no_output_replaces_an_input(home, name, monkeypatch):
    monkeypatch.setenv("HOME", str(home.root))
    monkeypatch.chdir(home.root)
    (home.root / "link.csv").symlink_to(home.inbox / "logger.csv")
    for command in (
        lambda: soil_pipeline.totals(home, out=name),
        lambda: soil_pipeline.predict("inbox/visits.csv", home, out=name),
        lambda: soil_pipeline.inspect("inbox/visits.csv", out=name),
        lambda: soil_pipeline.compare(1, 1, home, out=name),
        lambda: soil_pipeline.cv("random", home, out=name),
        lambda: soil_pipeline.downscale("f.nc", home, name),
        lambda: soil_pipeline.outlook("f.nc", home, name),
        lambda: soil_pipeline.fill_table("table.csv", "model", name),
    ):
        with pytest.raises(SoilError, match="is an input"):
            command()
    soil_pipeline.totals(home, out="~/totals.csv")
    assert (home.root / "totals.csv").exists()


def test_a_zone_may_be_an_offset(home):
    site_table(["north"]).assign(timezone="UTC-5").to_csv(home.site_table, index=False)
    soil_pipeline.run(home, "predictions")
    assert soil_pipeline.totals(home, "day")["covered"].eq(1).all()


def test_the_served_model_checks_what_predict_checks(home, tmp_path):
    import mlflow

    table = TABLE.assign(
        flux=TABLE["flux"].mask(TABLE.index == 500, 60), t_soil=TABLE["t_soil"].mask(TABLE.index == 90, 45)
    )
    table.to_csv(tmp_path / "spiky.csv", index=False)
    for file in home.inbox.iterdir():
        file.unlink()
    predicted = soil_pipeline.predict(tmp_path / "spiky.csv", home)
    mlflow.set_tracking_uri(Tracker(home).uri)
    served = mlflow.pyfunc.load_model("models:/soil-flux@champion").predict(table.assign(lat=40, lon=-90))
    np.testing.assert_allclose(served["flux"], predicted["flux"], rtol=1e-4)
    assert served["flux"][500] < 10


@pytest.mark.parametrize("own_file", [False, True])
def test_a_row_from_1970_is_named_and_left_out(home, usual, own_file, caplog):
    row = "north,1970-01-01 00:00:00,10,0.2\n"
    with (home.inbox / ("reset.csv" if own_file else "logger.csv")).open("a") as file:
        file.write("site,time,t_soil,theta_soil\n" * own_file + row)
    pd.testing.assert_frame_equal(soil_pipeline.totals(home, "all"), usual)
    assert "dated 1970-01-01" in caplog.text


def test_a_fix_to_the_reader_reaches_what_is_stored(home, tmp_path, monkeypatch):
    inbox.read_inbox(home)
    monkeypatch.setattr(stored, "PACKAGE", shutil.copytree(stored.PACKAGE, tmp_path / "package"))
    with (stored.PACKAGE / "tables" / "dates.py").open("a") as file:
        file.write("FIXED = True")
    before = {file.folder for file in inbox.read_inbox(home).files}
    monkeypatch.setattr(inbox, "READINGS", stored.Stage("readings", stored.READINGS.code))
    assert before.isdisjoint(file.folder for file in inbox.read_inbox(home).files)


def test_dagster_has_each_stages_version(home):
    graph = build_definitions(home).resolve_asset_graph()
    versions = {node.key.to_user_string(): node.code_version for node in graph.asset_nodes}
    assert versions["field_readings"].startswith(stored.READINGS.version)
    assert versions["flux_model"].startswith(stored.MODELS.version)


def test_a_question_trains_and_downloads_nothing(home, usual, caplog):
    home = configure(home.root, model=QUICK, soilformer={"source": "lucas-mega", "endpoint": "http://127.0.0.1:1"})
    site_table(["north", "new"]).to_csv(home.site_table, index=False)
    pd.testing.assert_frame_equal(soil_pipeline.totals(home, "all"), usual)
    assert "'new' lacks SoilFormer's estimates" in caplog.text
    assert not list(home.root.glob(".soil/soil*/*"))


def test_a_read_only_home_gives_totals(home, usual):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")
    VISITS.to_csv(home.inbox / "again.csv", index=False)
    subprocess.run(["chmod", "-R", "a-w", home.root], check=True)
    powerless = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    command = [*powerless, sys.executable, "-m", "soil_pipeline", "totals", "--by", "all", "--home", home.root]
    printed = subprocess.run(command, capture_output=True, text=True, check=False)
    assert f",{usual['total'][0]:.3f}"[:-1] in printed.stdout, printed.stderr
    assert len(inbox.stored_inbox(home).files) == 2


def test_flux_is_never_simulated_in_place_of_a_refused_file(home):
    home = configure(home.root, model=QUICK, **GENERATED)
    (home.inbox / "visits.csv").unlink()
    (home.inbox / "more visits.csv").write_text("site,when,flux\nnorth,soon,1\n")
    with pytest.raises(SoilError, match=r"more visits\.csv.*not simulated"):
        soil_pipeline.train(home)


def test_a_simulated_model_never_replaces_a_measured_one(home):
    home = configure(home.root, model=QUICK, **GENERATED)
    (home.inbox / "visits.csv").unlink()
    assert soil_pipeline.train(home) == 2
    assert Tracker(home).champion("soil-flux").number == 1
    assert set(soil_pipeline.totals(home)["origin"]) == {"simulated"}


def test_a_first_visit_ends_the_simulation_and_generated_weather_is_not_called_measured(tmp_path, caplog):
    home = measured_home(tmp_path, sites=(), model=QUICK | {"input_mode": "era5"}, **GENERATED)
    site_table(["north"]).to_csv(home.site_table, index=False)
    soil_pipeline.run(home, "champion")
    VISITS.to_csv(home.inbox / "visits.csv", index=False)
    soil_pipeline.run(home, "predictions")
    assert "its simulation ends" in caplog.text
    assert {present_traces(home).traces.origin, *soil_pipeline.totals(home)["origin"]} == {"mixed"}
    assert Tracker(home).champion("soil-flux").number == 2
