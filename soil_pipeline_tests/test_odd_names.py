"""A site's name is data, from the inbox to the report."""

import csv
import html

import dagster as dg
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.tracking import Tracker
from soil_pipeline_tests.homes import measured_home, readings

NAMES = ("../x", "a|b", "<script>", "=1+1", "Müller Nord", "NA", "007", "it's $a_$, [1...2] 5%7C")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = measured_home(tmp_path_factory.mktemp("odd") / "home", NAMES, model={"steps": 2, "members": 1})
    soil_pipeline.run(home)
    return home


def test_no_name_becomes_a_path(home):
    assert [path.name for path in home.root.parent.iterdir()] == ["home"]
    assert not {path.stem for path in home.root.rglob("*")} & {"x", *NAMES}


@pytest.mark.parametrize("asset", ["field_readings", "loso_fold"])
def test_each_name_has_its_partition(home, asset):
    with open_instance(home) as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey(asset))) == len(NAMES)


def test_each_name_has_its_mlflow_run(home):
    tracker = Tracker(home)
    assert set(NAMES) <= {run.data.params.get("fold") for run in tracker.client.search_runs([tracker.experiment_id])}


def test_the_report_shows_names_as_text(home):
    page = (home.reports / "report.html").read_text(encoding="utf-8")
    assert page.count("<script") == page.count("</script>")  # The site's name would open one more.
    assert [name for name in NAMES if name not in html.unescape(page)] == []


def test_tables_keep_the_names_and_hold_no_formula(home, tmp_path):
    pd.concat(readings(name, days=2) for name in NAMES).to_csv(tmp_path / "new.csv", index=False)
    predicted = soil_pipeline.predict(tmp_path / "new.csv", home, out=tmp_path / "predicted.csv")
    totals = soil_pipeline.totals(home=home, by="all", out=tmp_path / "totals.csv")
    stored = pd.read_parquet(home.reports / "predictions.parquet")
    assert set(predicted["site"]) == set(totals["site"]) == set(stored["site"]) == set(NAMES)
    for path in (tmp_path / "predicted.csv", tmp_path / "totals.csv", *home.reports.glob("*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]
    assert "'=1+1" in (home.reports / "metrics.csv").read_text(encoding="utf-8")
