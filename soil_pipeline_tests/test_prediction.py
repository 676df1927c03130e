"""A user with three fields, a logger file for each, and twelve chamber visits in a spreadsheet."""

import io
import logging

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.flux.validation.metrics import score
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.predict.series import write_series
from soil_pipeline_tests.homes import GRAMS_PER_HOUR, command, measured_home, readings, site_table

FIELDS = {"Müller Nord": readings("Müller Nord", level=6), "b": readings("b", level=1), "c": readings("c", level=3)}
VISITS = np.arange(12) * (24 * 7 + 2) + 18


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    home = measured_home(tmp_path_factory.mktemp("farm"), sites=(), inbox={"settle_seconds": 0})
    site_table([*FIELDS, "new"]).to_csv(home.site_table, index=False)
    for name, table in FIELDS.items():
        (home.inbox / name).mkdir()
        table.drop(columns=["site", "flux"]).to_csv(home.inbox / name / "logger.csv", index=False)
    visits = pd.concat(table.loc[VISITS, ["site", "time", "flux"]] for table in FIELDS.values())
    visits.to_excel(home.inbox / "visits.xlsx", index=False)
    soil_pipeline.run(home)
    return home


def predicted(table, home, folder):
    table.to_csv(folder / "file.csv", index=False)
    return soil_pipeline.predict(folder / "file.csv", home)


def test_the_base_model_gives_a_series_that_shows_the_visits(farm):
    series = pd.read_csv(farm.reports / "predictions.csv")
    for name, rows in series.groupby("site"):
        assert score(FIELDS[name]["flux"].to_numpy(), rows["flux"].to_numpy()).r2 > 0.5
        assert np.flatnonzero(rows["measured"]).tolist() == VISITS.tolist()
    assert set(series["site"]) == set(FIELDS)


def test_the_report_and_mlflow_have_the_error_between_visits(farm):
    page, tracker = (farm.reports / "report.html").read_text(), Tracker(farm)
    assert all(text in page for text in ("packaged base model", "COSORE", "Year by year", "Error between visits"))
    (run,) = tracker.client.search_runs([tracker.experiment_id], "run_name = 'leave one visit out'")
    assert run.data.metrics["rmse"] < run.data.metrics["rmse_of_mean"]
    assert run.data.tags["builds_on"] == "models:/soil-flux/1"


def test_a_series_that_is_up_to_date_is_not_computed_again(farm):
    (stored,) = farm.state("predictions").iterdir()
    written = stored.stat().st_mtime_ns
    assert write_series(farm, Tracker(farm)).folder.stat().st_mtime_ns == written


def test_totals_add_the_series_up_as_the_report_does(farm):
    printed = command("totals", "--by", "year", "--home", farm.root)
    assert "packaged base model" in printed.stderr
    totals, reported = pd.read_csv(io.StringIO(printed.stdout)), pd.read_csv(farm.reports / "totals.csv")
    assert totals.columns.tolist()[:6] == ["site", "period", "total", "total_lo", "total_hi", "covered"]
    series = pd.read_parquet(farm.reports / "predictions.parquet")
    sums = series.groupby(["site", series["time"].dt.year])["flux"].sum() * GRAMS_PER_HOUR
    np.testing.assert_allclose(totals["total"], sums, rtol=1e-4)
    np.testing.assert_allclose(totals["total_hi"], reported.query("by == 'year'")["total_hi"], rtol=1e-4)


def test_a_period_includes_both_its_days(farm):
    days, whole = (soil_pipeline.totals(farm, by, "2022-11-19", "2022-11-22") for by in ("day", "all"))
    assert days.query("site == 'b'")["period"].tolist() == ["2022-11-20", "2022-11-21", "2022-11-22"]
    assert whole["covered"].tolist() == [0.75] * 3
    np.testing.assert_allclose(whole["total"], days.groupby("site")["total"].sum(), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "1/2/2023"}, "--from '1/2/2023' is not a date"),
        ({"start": "2023-02-01", "end": "2023-01-01"}, "Swap them"),
        ({"start": "2030-01-01"}, "run from 2022-11-20 to 2023-02-11"),
        ({"by": "week"}, "Choose from 'day'"),
    ],
)
def test_a_wrong_period_is_explained(farm, options, message):
    with pytest.raises(SoilError, match=message):
        soil_pipeline.totals(farm, **options)


def test_the_inbox_calibrates_a_file_of_drivers(farm, tmp_path):
    table = predicted(FIELDS["b"].iloc[500:900].drop(columns="flux"), farm, tmp_path)
    series = pd.read_parquet(farm.reports / "predictions.parquet").query("site == 'b'").iloc[500:900]
    assert table["time"].tolist() == series["time"].tolist()
    np.testing.assert_allclose(table["flux"], series["flux"], rtol=1e-3)


def test_a_warmer_scenario_is_not_calibrated_away(farm, tmp_path):
    drivers = FIELDS["b"].drop(columns="flux")
    usual, warmer = (predicted(drivers.assign(t_soil=drivers["t_soil"] + by), farm, tmp_path) for by in (0, 5))
    assert warmer["flux"].mean() > 1.1 * usual["flux"].mean()


def test_readings_in_the_file_calibrate_a_new_site(farm, tmp_path, caplog):
    table = readings("new", level=9)
    with caplog.at_level(logging.WARNING):
        blind = predicted(table.drop(columns="flux"), farm, tmp_path)
    assert "'new' is new to the model" in caplog.text
    visited = predicted(table.assign(flux=table["flux"].iloc[VISITS]), farm, tmp_path)
    assert blind["flux"].mean() < 0.5 * table["flux"].mean()
    assert visited["flux"].mean() == pytest.approx(table["flux"].mean(), rel=0.15)


def test_the_registered_base_model_loads_through_mlflow(farm):
    import mlflow

    mlflow.set_tracking_uri(Tracker(farm).uri)
    table = FIELDS["b"].assign(flux=FIELDS["b"]["flux"].iloc[VISITS], lat=41, lon=-90)
    served = mlflow.pyfunc.load_model("models:/soil-flux@champion").predict(table)
    series = pd.read_parquet(farm.reports / "predictions.parquet").query("site == 'b'")
    np.testing.assert_allclose(served["flux"], series["flux"], rtol=1e-3)


def test_a_dataframe_gives_what_its_file_gives_with_or_without_a_home(farm, tmp_path):
    table = FIELDS["b"].assign(flux=FIELDS["b"]["flux"].iloc[VISITS])
    from_file = predicted(table, farm, tmp_path)
    pd.testing.assert_frame_equal(soil_pipeline.predict(table, farm), from_file, rtol=1e-5)
    spelled = table.drop(columns="site").rename(columns={"t_soil": "Soil temp (°C)"}).set_index("time")
    alone = soil_pipeline.estimate(spelled, lat=41, lon=-90, timezone="UTC")
    np.testing.assert_allclose(alone.series["flux"], from_file["flux"], rtol=1e-4)
    np.testing.assert_allclose(
        alone.totals()["total_hi"], soil_pipeline.totals(farm).query("site == 'b'")["total_hi"], rtol=1e-4
    )


def test_a_dataframe_without_a_timezone_is_explained():
    with pytest.raises(SoilError, match="Give `timezone`"):
        soil_pipeline.estimate(FIELDS["b"], lat=41, lon=-90)


def test_a_new_visit_redoes_only_its_site(tmp_path):
    home = measured_home(tmp_path, sites=())
    site_table(list(FIELDS)).to_csv(home.site_table, index=False)
    pd.concat(table.assign(flux=table["flux"].iloc[VISITS]) for table in FIELDS.values()).to_csv(home.inbox / "all.csv")
    soil_pipeline.run(home, "predictions")
    before = set(home.state("site_series").iterdir())
    FIELDS["c"].loc[[100], ["site", "time", "flux"]].to_csv(home.inbox / "visit.csv", index=False)
    soil_pipeline.run(home, "predictions")
    assert len(before & set(home.state("site_series").iterdir())) == 2
    assert pd.read_parquet(home.reports / "predictions.parquet")["measured"].sum() == 37
