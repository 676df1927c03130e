"""Which model is the champion, with real training and a real MLflow."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.flux.validation.splits import kept_out
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import choose_champion
from soil_pipeline.workflow.model.decisions import history
from soil_pipeline.workflow.model.promotion_section import sections
from soil_pipeline.workflow.model.training import final_result, train_and_register
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.trace_store import build_traces, present_traces
from soil_pipeline_tests.homes import command, configure, measured_home, readings

SITES = ("north", "south")


def retrain(home, seed=0, mode="sensor", **tables):
    """Trains with these settings, and returns the number of the champion after that."""
    model = {"steps": 20, "members": 1, "seed": seed, "input_mode": mode}
    home = configure(home.root, model=model, inbox={"settle_seconds": 0}, **tables)
    read_inbox(home)
    build_traces(home)
    train_and_register(home, Tracker(home))
    return choose_champion(home, Tracker(home)).number


def write_inbox(home, table):
    """With a reanalysis that says nothing of these sites, so that a model of it does worse."""
    other = readings("elsewhere").iloc[::-1].reset_index(drop=True)
    table = table.assign(t_soil_era5=other["t_soil"], theta_soil_era5=other["theta_soil"], ssrd=0)
    table.to_csv(home.inbox / "readings.csv", index=False)


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    """Version 1 reads the reanalysis, and version 2 the probes."""
    home = measured_home(tmp_path_factory.mktemp("two"), SITES)
    write_inbox(home, pd.concat(map(readings, SITES)))
    for mode in ("era5", "sensor"):
        retrain(home, mode=mode)
    return Home.open(home.root)


@pytest.fixture
def home(two_versions, tmp_path):
    return Home.open(shutil.copytree(two_versions.root, tmp_path / "home"))


def test_a_better_model_becomes_the_champion(two_versions):
    first, second = history(Tracker(two_versions))
    assert (first.challenger, first.champion, first.promoted) == (1, None, True)
    assert (second.challenger, second.champion, second.promoted) == (2, 1, True)
    assert second.metrics["challenger_rmse"] < second.metrics["champion_rmse"]
    assert Tracker(two_versions).champion("soil-flux").number == 2


def test_the_score_is_the_mean_of_the_sites_rmse_in_the_kept_out_weeks(two_versions):
    tracker, tested = Tracker(two_versions), final_result(two_versions).predictions()
    weeks = kept_out(present_traces(two_versions).traces.time)
    expected = np.sqrt(((tested["flux"] - tested["observed"]) ** 2).groupby(tested["site"]).mean()).mean()
    compared = soil_pipeline.compare("v1", "champion", two_versions).set_index("version")
    assert compared.loc[2, "rmse"] == pytest.approx(expected, rel=1e-4)
    assert compared.loc[2, "rmse"] == pytest.approx(history(tracker)[-1].metrics["challenger_rmse"])
    assert compared["champion"].tolist() == [False, True]
    assert compared["n"].tolist() == [weeks.sum()] * 2


def test_the_report_shows_the_comparison_and_the_decision(two_versions):
    (section,) = sections(two_versions, Tracker(two_versions))
    assert "Version 2 becomes the champion" in section.blocks[1]
    assert section.blocks[2]["model"].tolist() == ["version 2 (challenger)", "version 1 (champion before)", "curve"]


def test_a_worse_model_is_judged_once_and_the_champion_stays(home):
    assert [retrain(home, 1, "era5") for _ in range(2)] == [2, 2]
    assert [(decision.challenger, decision.promoted) for decision in history(Tracker(home))[2:]] == [(3, False)]


def test_the_users_choice_yields_only_to_a_new_model(home):
    assert soil_pipeline.promote(1, home) == 1
    assert retrain(home) == 1
    assert retrain(home, seed=1) == 3


def test_an_alias_moved_in_mlflow_is_the_users_choice(home):
    Tracker(home).client.set_registered_model_alias("soil-flux", "champion", "1")
    assert retrain(home) == 1


def refuse_version_3(home):
    assert retrain(home, 1, "era5") == 2


def test_a_refusal_is_called_one_and_no_decision_touches_a_description(home):
    tracker = Tracker(home)
    tracker.client.update_model_version("soil-flux", "1", "The one for the paper")
    refuse_version_3(home)
    assert tracker.client.get_run(history(tracker)[-1].run_id).info.run_name == "refusal of version 3"
    soil_pipeline.promote(1, home)
    versions = [tracker.client.get_model_version("soil-flux", number) for number in "123"]
    assert versions[0].description == "The one for the paper"
    assert [version.tags["standing"].partition(":")[0] for version in versions] == [
        "Promoted",
        "Replaced by version 1",
        "Lost to version 2",
    ]


def test_the_history_outlives_its_experiments_name(home):
    refuse_version_3(home)
    tracker = Tracker(home)
    before = history(tracker)
    tracker.client.rename_experiment(tracker.experiment_id, "last year")
    assert retrain(home, 1, "era5") == retrain(home, 1, "era5", tracking={"experiment": "another"}) == 2
    assert history(Tracker(Home.open(home.root))) == before


def test_a_refused_model_never_takes_a_deleted_champions_place_unjudged(home):
    client = Tracker(home).client
    retrain(home, seed=1)
    assert soil_pipeline.promote(3, home) == retrain(home, 1, "era5") == 3
    for number in "13":
        client.delete_model_version("soil-flux", number)
    assert retrain(home, 1, "era5") == 2
    assert [(each.challenger, each.promoted) for each in history(Tracker(home))[-2:]] == [(2, True), (4, False)]
    client.delete_model_version("soil-flux", "2")
    with pytest.raises(SoilError, match=r"champion was deleted.*promote 4"):
        retrain(home, 1, "era5")
    assert soil_pipeline.promote(4, home) == retrain(home, 1, "era5") == 4


def test_a_model_that_is_registered_anew_has_no_history(home):
    Tracker(home).client.delete_registered_model("soil-flux")
    assert retrain(home) == 1
    assert [decision.reason for decision in history(Tracker(home))] == ["it is the first model"]


def test_with_too_few_kept_out_readings_the_champion_stays(home):
    table = pd.concat(readings(site, level=6) for site in SITES)
    write_inbox(home, table.assign(flux=table["flux"].mask(kept_out(table["time"].to_numpy()))))
    assert retrain(home) == 2
    assert "needs 10 flux readings" in history(Tracker(home))[-1].reason
    assert soil_pipeline.compare(2, 3, home)["n"].tolist() == [0, 0]


def test_the_base_model_stays_until_a_trained_one_is_shown_to_do_as_well(tmp_path):
    home, table = measured_home(tmp_path, ["north"]), readings("north")
    write_inbox(home, table.assign(flux=table["flux"][:5]))
    assert retrain(home) == 1
    assert str(Tracker(home).champion("soil-flux")) == "version 1, the packaged base model"
    assert "base model" in Tracker(home).client.get_model_version("soil-flux", "1").description
    write_inbox(home, table.assign(flux=table["flux"].mask(kept_out(table["time"].to_numpy()))))
    assert retrain(home) == 1
    assert "needs 10 flux readings" in history(Tracker(home))[-1].reason


def test_a_champion_that_cannot_run_is_replaced(home):
    assert retrain(home, data={"step_minutes": 120}) == 3
    assert "step of 60 minutes" in history(Tracker(home))[-1].reason
    assert soil_pipeline.compare(2, 3, home.root)["rmse"].isna().tolist() == [True, False]
    assert retrain(home) == 2  # An earlier model challenges again.


def test_the_command_compares_by_site(two_versions):
    printed = command("compare", 1, "latest", "--by-site", "--home", two_versions.root)
    table = pd.read_csv(io.StringIO(printed.stdout))
    assert table[["site", "version"]].to_numpy().tolist() == [["north", 1], ["north", 2], ["south", 1], ["south", 2]]
    assert table[["r2", "rmse", "curve_rmse"]].notna().all(axis=None)


def test_an_unknown_version_is_refused(two_versions, tmp_path):
    with pytest.raises(SoilError, match=r"no model version '7'\. Choose from 'champion', 'latest', '2', '1'"):
        soil_pipeline.promote(7, two_versions)
    with pytest.raises(SoilError, match="no model yet"):
        soil_pipeline.compare(1, 2, measured_home(tmp_path))
