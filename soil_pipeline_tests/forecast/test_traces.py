from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soil_pipeline.config.data import DataSettings
from soil_pipeline.forecast.arms import Arms, lead_days
from soil_pipeline.forecast.case import grid_cases
from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.reading import read_forecast
from soil_pipeline.forecast.skill import by_lead_week, daily_errors
from soil_pipeline.forecast.traces import forecast_traces, with_labels
from soil_pipeline.sites import check_sites, read_deployments
from soil_pipeline.traces.record import Record
from soil_pipeline_tests.forecast.files import forecast, saved
from soil_pipeline_tests.homes import readings, site_table

START, DAYS, MEMBERS = pd.Timestamp("2023-01-20"), 10, 3


@pytest.fixture(scope="module")
def history():
    """A biosensor that is five days old at the start, and one that is deployed on the fourth day after it."""
    table = site_table(["young", "planned"]).assign(deployed_at=["2023-01-15", "2023-01-23"])
    sites = check_sites(table, Path("sites.csv"))
    records = {site: readings(site).set_index("time").drop(columns="site").astype("float32") for site in sites["site"]}
    return History(Record(sites, read_deployments(Path("none"), sites), records, DataSettings()))


@pytest.fixture(scope="module")
def at_sites(tmp_path_factory, history):
    soil = 285 + np.arange(MEMBERS)[:, None, None] + np.arange(4 * DAYS + 1) / 4
    file = forecast(starts=[START], days=DAYS, members=MEMBERS, nside=2, stl1=soil, swvl1=0.3, tp06=0.006)
    return grid_cases(read_forecast(saved(file, tmp_path_factory.mktemp("traces") / "f.nc"), history.whole.sites))


@pytest.fixture(scope="module")
def arms(at_sites, history):
    traces = with_labels(forecast_traces(at_sites, history, [], "sensor"), history)
    return Arms(history.warmed_up(traces), history, "sensor")


def test_traces_start_at_the_deployment_or_a_month_early(arms):
    about = pd.DataFrame(arms.observed.about)
    assert about["start"].astype(str).tolist() == ["2023-01-15", "2022-12-21", "2023-01-23"]
    assert about["length"].tolist() == [24 * 15, 24 * 33, 24 * 7]
    assert about["deployed_at"].notna().tolist() == [True, False, True]
    assert len(set(arms.forecast.about["trace"])) == 3 * MEMBERS


@pytest.mark.parametrize("arm", ["forecast", "shuffled", "climatology", "persistence"])
def test_arms_share_their_hours_readings_and_warm_up(arms, arm):
    traces = getattr(arms, arm)
    same, ahead = arms.aligned(traces), lead_days(traces) >= 0
    assert np.array_equal(traces.time, arms.observed.time[same])
    assert np.array_equal(traces.channel("flux"), arms.observed.channel("flux")[same])
    assert np.array_equal(traces.channel("t_soil") != arms.observed.channel("t_soil")[same], ahead)


def test_the_control_has_the_same_days_in_another_order(arms):
    days, shuffled = (arm.channel("t_soil")[arm.slices()[0]].reshape(-1, 24) for arm in (arms.forecast, arms.shuffled))
    assert not np.array_equal(days, shuffled)
    assert sorted(days.tolist()) == sorted(shuffled.tolist())


def test_the_rivals_know_only_the_past(arms, history):
    past = {site: record[record.index < START] for site, record in history.whole.tables.items()}
    blind = replace(arms, history=History(replace(history.whole, tables=past)))
    for rival in ("climatology", "persistence"):
        assert np.array_equal(getattr(blind, rival).channel("t_soil"), getattr(arms, rival).channel("t_soil"))
    assert np.array_equal(arms.persistence.channel("t_soil")[24 * 14 : 24 * 15], past["young"]["t_soil"][-24:])


def test_skill_is_that_of_the_members_mean_and_spread(arms):
    truth, traces = arms.observed.channel("t_soil"), arms.forecast
    guess = truth[arms.aligned(traces)] + traces.per_step(traces.about["member"]) * (lead_days(traces) // 7 + 1)
    weeks = by_lead_week(daily_errors(arms, truth, {"forecast": (traces, guess)}).assign(variable="t_soil"))
    assert np.allclose(weeks[["week", "forecast_rmse", "crps"]], [[1, 1, 5 / 9], [2, 2, 10 / 9]], atol=1e-4)


@pytest.mark.parametrize("minutes", [30, 60, 360])
def test_rain_and_warmth_are_the_same_on_any_step(at_sites, history, minutes):
    bare = History(replace(history.whole, tables={}, settings=DataSettings(step_minutes=minutes)))
    traces = forecast_traces(at_sites, bare, [], "sensor")
    assert traces.bounds[-1] == 2 * MEMBERS * DAYS * 1440 / minutes
    assert traces.channel("precip").sum() == pytest.approx(2 * MEMBERS * DAYS * 24, rel=1e-4)
    assert traces.channel("t_soil").mean() == pytest.approx(286 + DAYS / 2 - 273.15, abs=0.1)


def test_hybrid_mode_invents_no_probe(at_sites, history):
    traces = forecast_traces(
        at_sites, History(replace(history.whole, tables={"young": history.record("young")})), [], "hybrid"
    )
    assert np.array_equal(np.isfinite(traces.channel("t_soil")), traces.per_step(traces.about["site"] == "young"))
    assert np.isfinite(traces.channel("t_soil_era5")).all()
