"""`run` does what is due, and no more."""

import subprocess
import sys

import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow import receipt
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline_tests.homes import configure, measured_home, site_table

SITES = ("north", "south")
MODEL = {"steps": 2, "members": 1}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Each test leaves it up to date."""
    home = measured_home(tmp_path_factory.mktemp("fresh"), SITES, model=MODEL)
    soil_pipeline.run(home, "predictions")
    return home


def new_runs(home, select="predictions", **options):
    with open_instance(home) as instance:
        before = instance.get_runs_count()
        soil_pipeline.run(home.root, select, **options)
        return instance.get_runs()[::-1][before:]


def assets(runs):
    return {key.to_user_string() for run in runs for key in run.asset_selection}


def test_with_nothing_to_do_it_loads_no_framework_and_gives_the_same_table(finished_home):
    expected = soil_pipeline.run(finished_home)
    code = "import sys, soil_pipeline; print(soil_pipeline.run(sys.argv[1]).to_csv(), *sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, finished_home.root], capture_output=True, text=True).stdout
    assert len(expected) and printed.startswith(expected.to_csv())
    assert not {"dagster", "torch", "mlflow"} & set(printed.split())


def test_a_visit_costs_one_run_for_its_own_site(home):
    (home.inbox / "visit.csv").write_text("site,time,flux\nsouth,2023-03-01 10:00,2.5\n")
    (run,) = new_runs(home, training=False)
    assert assets([run]) == {"field_readings", "traces", "predictions"}
    assert {run.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end")} == {"south"}
    assert assets(new_runs(home)) == {"flux_model", "champion", "predictions"}
    (home.inbox / "visit.csv").touch()
    assert not new_runs(home)


def test_a_time_zone_reaches_the_totals(home):
    table = pd.read_csv(home.inbox / "readings.csv", dtype=str)
    table.assign(time=table["time"] + "Z").to_csv(home.inbox / "readings.csv", index=False)
    (home.inbox / "visit.csv").unlink(missing_ok=True)
    soil_pipeline.run(home, "predictions")
    before = pd.read_csv(home.reports / "totals.csv")
    site_table(SITES).assign(timezone="Asia/Tokyo").to_csv(home.site_table, index=False)
    soil_pipeline.run(home, "traces")
    soil_pipeline.run(home, "predictions")
    assert not pd.read_csv(home.reports / "totals.csv").equals(before)


def test_a_lost_output_is_made_again_even_after_a_run_for_another(home):
    totals = (home.reports / "totals.csv").read_bytes()
    (home.reports / "totals.csv").unlink()
    soil_pipeline.run(home, "sites")
    soil_pipeline.run(home, "predictions")
    assert (home.reports / "totals.csv").read_bytes() == totals
    assert not new_runs(home)


def test_verify_finds_damage_that_left_no_mark(home):
    chunk = present_traces(home).path / "flux/c/0"
    whole = chunk.read_bytes()
    with receipt.changing_outputs(home):
        chunk.write_bytes(whole[::-1])
    soil_pipeline.run(home, "traces", verify=True)
    assert chunk.read_bytes() == whole
    soil_pipeline.run(home, "predictions")


def test_settings_code_and_the_registry_count(home, monkeypatch):
    configure(home.root, model=MODEL, automation={"quiet_seconds": 1})
    assert not new_runs(home)
    configure(home.root, model=MODEL | {"seed": 1})
    assert assets(new_runs(home)) == {"flux_model", "champion", "predictions"}
    for module in ("runner", "defs.versions"):
        monkeypatch.setattr(f"soil_pipeline.{module}.package_version", lambda: "newer")
    assert "traces" in assets(new_runs(home))
    Tracker(home).client.delete_registered_model("soil-flux")
    soil_pipeline.run(home.root, "predictions")
    assert Tracker(home).champion("soil-flux").number == 1


def test_pruning_is_no_damage(home):
    soil_pipeline.run(home.root, "predictions")
    assert len(soil_pipeline.prune(home.root))
    assert not new_runs(home)
