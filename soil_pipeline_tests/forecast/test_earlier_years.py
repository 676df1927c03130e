"""Members where there is no forecast."""

import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.errors import SoilError
from soil_pipeline_tests.forecast.stations import SOIL, home_with, made_up_station, rmse
from soil_pipeline_tests.homes import command
from soil_pipeline_tests.test_architecture import loaded_by

START, EVE = pd.Timestamp("2023-09-20"), "2023-09-19 23:00"


@pytest.fixture(scope="module")
def station():
    return made_up_station("2021-06-01", "2023-10-31")


def daily_members(table, name):
    return table.pivot_table(name, table["time"].dt.tz_convert(None).dt.floor("D"), "member")


def assert_follows_the_autumn(table, station):
    members, truth = daily_members(table, "t_soil"), station["t_soil"].resample("D").mean()
    assert rmse(members.mean(axis=1) - truth[START:]) < 0.6 * rmse(truth[START:] - truth[:EVE].iloc[-1])
    assert truth[START:].between(members.min(axis=1), members.max(axis=1)).mean() > 0.8


@pytest.mark.parametrize(
    ("channels", "derived"),
    [
        (["t_air", "ssrd", "precip", *SOIL], ""),
        (SOIL, "t_air ssrd precip"),
        (["t_soil"], "t_air ssrd precip theta_soil"),
    ],
)
def test_earlier_years_start_from_the_last_readings(station, tmp_path, caplog, channels, derived):
    table = soil_pipeline.downscale(home=home_with(tmp_path, station.loc[:EVE, channels]))
    assert "the site's own earlier years (it has 2)" in caplog.text
    assert table.loc[0, ["source", "derived"]].tolist() == ["earlier years", derived]
    assert_follows_the_autumn(table, station)
    members = daily_members(table, "t_soil")
    assert members.iloc[0].std() < 0.3 * members.iloc[-1].std()


def test_a_warm_year_is_remembered_at_first(station, tmp_path):
    warm = station.loc[:EVE, SOIL].copy()
    warm.loc["2023-09-10":, "t_soil"] += 4
    plain, warmer = (
        daily_members(soil_pipeline.downscale(home=home_with(tmp_path / str(number), record)), "t_soil").mean(axis=1)
        for number, record in enumerate([station.loc[:EVE, SOIL], warm])
    )
    assert (warmer - plain).iloc[0] > 3.5 > 1.5 > (warmer - plain).iloc[-1]


def test_new_probes_beside_an_old_station_get_their_soil_from_its_years(station, tmp_path):
    record = station[:EVE].copy()
    record.loc[:"2023-07-31", SOIL] = np.nan
    table = soil_pipeline.downscale(home=home_with(tmp_path, record))
    assert table.loc[0, ["source", "derived"]].tolist() == ["earlier years", "t_soil theta_soil"]
    assert_follows_the_autumn(table, station)


def test_gaps_and_a_sparse_logger_leave_no_hole(station, tmp_path):
    record = station.loc[:EVE, SOIL][2::3].drop(pd.date_range("2022-09-25", "2022-10-05", freq="h"), errors="ignore")
    table = soil_pipeline.downscale(home=home_with(tmp_path, record))
    assert table.notna().all(axis=None)
    assert table.groupby("member")["t_soil"].diff().abs().max() < 3
    assert_follows_the_autumn(table, station)


def test_nothing_after_a_given_start_is_used(station, tmp_path):
    whole, cut = (home_with(tmp_path / str(len(record)), record) for record in (station, station[:EVE]))
    pd.testing.assert_frame_equal(
        soil_pipeline.downscale(home=whole, start="2023-09-20", days=366), soil_pipeline.downscale(home=cut, days=366)
    )


@pytest.mark.parametrize("south", [False, True])
def test_a_young_record_gets_the_season_of_its_latitude(station, tmp_path, caplog, south):
    half_a_year = pd.Timedelta(days=183 * south)
    record = station.loc["2023-08-01":EVE, SOIL].shift(freq=half_a_year)
    table = soil_pipeline.downscale(home=home_with(tmp_path, record, {"lat": -36 if south else 36}))
    assert "has no earlier year of these 42 days. Its members are made-up" in caplog.text
    assert set(table["source"]) == {"typical season"}
    assert_follows_the_autumn(table.assign(time=table["time"] - half_a_year), station)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "2020-01-01"}, "no site has a temperature before the start. Give a table"),
        ({"start": "1/5/2024"}, "is not a date like"),
        ({"days": 0}, "between 1 and 366"),
        ({"file": "f.csv", "days": 3}, "has its own start and length"),
    ],
)
def test_what_cannot_be_had_is_refused(station, tmp_path, arguments, message):
    with pytest.raises(SoilError, match=message):
        soil_pipeline.downscale(home=home_with(tmp_path, station[-48:]), **arguments)


def test_the_command_says_what_its_members_are(station, tmp_path):
    done = command("downscale", "--days", 1, "--home", home_with(tmp_path, station).root)
    assert "earlier years" in done.stderr
    assert done.stdout.splitlines()[-1].endswith(",earlier years")


def test_only_forecasting_loads_the_filters():
    assert not loaded_by("soil_pipeline.definitions") & {"scipy.ndimage", "scipy.signal"}
    assert "scipy.signal" not in loaded_by("soil_pipeline.forecast.traces")
