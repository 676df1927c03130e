"""A whole season's total from whatever drivers a site has."""

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline_tests.fields import SEASON, VISITS, estimated, only_at, total_of, true_total
from soil_pipeline_tests.homes import GRAMS_PER_HOUR, measured_home, site_table, traces_of

SOIL = ["t_soil", "theta_soil"]
VISITED = only_at(SEASON, VISITS, "flux")
PROBED = VISITED[["time", *SOIL, "flux"]]
SUMMER = SEASON["time"].between("2023-06-01", "2023-08-31 23:00")
CASES = {
    "probes": PROBED,
    "probes; no moisture": PROBED.drop(columns="theta_soil"),
    "season": only_at(PROBED, ~SUMMER, *SOIL),
    "weather": VISITED.drop(columns=SOIL),
    "weather; no moisture": VISITED[["time", "t_air", "flux"]],
}


@pytest.mark.parametrize("drivers", CASES)
def test_every_hour_has_a_row_and_the_total_holds_the_truth(drivers):
    result = estimated(CASES[drivers])
    assert result.series["time"].dt.tz_convert(None).tolist() == SEASON["time"].tolist()
    assert result.series.loc[SUMMER, "drivers"].mode().item() == drivers
    total = result.totals("all").iloc[0]
    assert total["total_lo"] < true_total() < total["total_hi"]
    assert total["total"] == pytest.approx(true_total(), rel=0.15)
    assert (total["from"], total["to"]) == ("2023-04-01", "2023-10-31")


def test_derived_drivers_widen_the_interval_and_do_not_count_as_covered():
    whole, dead = (estimated(CASES[name]) for name in ("probes", "season"))
    widths = [(each.series["flux_hi"] / each.series["flux"])[SUMMER].mean() for each in (whole, dead)]
    assert widths[1] > widths[0]
    assert dead.totals("all")["covered"].item() == pytest.approx(1 - SUMMER.mean(), abs=0.01)


def test_a_hand_held_probe_gives_the_whole_span_of_its_visits():
    total = estimated(PROBED.iloc[VISITS]).totals().iloc[0]
    assert total["total"] == pytest.approx(true_total(total["from"], total["to"]), rel=0.15)
    assert total["partial"]
    assert total["covered"] < 0.01


def test_a_reading_counts_without_its_drivers():
    table = only_at(SEASON[["time", *SOIL, "flux"]], ~SUMMER, *SOIL)
    assert estimated(table).series["measured"].all()
    assert total_of(table) == pytest.approx(SEASON["flux"].sum() * GRAMS_PER_HOUR, rel=1e-4)


def test_a_daily_station_serves_as_an_hourly_one_does():
    days = SEASON.set_index("time").resample("D").agg({"t_air": "mean", "precip": "sum"}).reset_index()
    table = pd.concat([days, VISITED[["time", "flux"]].dropna()])
    assert total_of(table, lon=0) == pytest.approx(total_of(CASES["weather"], lon=0), rel=0.08)


def test_a_neighbours_probes_are_fitted_to_the_sites_own():
    shaded = PROBED.assign(site="shaded", t_soil=0.8 * PROBED["t_soil"] + 1)
    table = pd.concat([only_at(shaded, ~SUMMER, *SOIL), PROBED.assign(site="sunny")])
    traces = traces_of(table, site_table(["shaded", "sunny"]).assign(lat=[45, 45.1]))
    assert np.abs(traces.channel("t_soil")[: len(SEASON)] - shaded["t_soil"])[SUMMER].mean() < 0.3


def test_one_station_serves_the_sites_near_it(tmp_path):
    home = measured_home(tmp_path, sites=())
    site_table(["station", "near", "far"]).assign(lat=[45, 45.05, 48]).to_csv(home.site_table, index=False)
    visits = [VISITED[["time", "flux"]].dropna().assign(site=site) for site in ("near", "far")]
    pd.concat([SEASON[["time", "t_air", "precip"]].assign(site="station"), *visits]).to_csv(home.inbox / "all.csv")
    soil_pipeline.run(home, "predictions")
    drivers = pd.read_parquet(home.reports / "predictions.parquet").groupby("site")["drivers"].first()
    assert drivers[["near", "far"]].tolist() == ["weather", "climate; no moisture"]


@pytest.mark.parametrize(("days", "stretches"), [(260, 1), (280, 2)])
def test_a_winter_is_bridged_and_a_longer_gap_splits_the_record(days, stretches):
    later = PROBED.assign(time=PROBED["time"] + pd.Timedelta(days=214 + days))
    result = estimated(pd.concat([PROBED, later]))
    assert len(result.totals("all")) == stretches
    assert len(result.series) == 2 * len(SEASON) + 24 * days * (stretches == 1)
