import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline import SoilError
from soil_pipeline.traces.align import fill_short_gaps, on_step
from soil_pipeline_tests.homes import readings, site_table, traces_of


def test_a_step_averages_states_and_sums_rain():
    time = pd.to_datetime(["2024-01-01 00:10", "2024-01-01 00:50", "2024-01-01 02:00"])
    table = on_step(pd.DataFrame({"time": time, "t_soil": [1, 3, 5], "precip": [1, 2, np.nan]}), 60)
    assert table.index.hour.tolist() == [0, 2]
    np.testing.assert_array_equal(table[["t_soil", "precip"]], [[2, 3], [5, np.nan]])


def test_short_driver_gaps_are_filled_and_flux_never_is():
    traces = traces_of(readings("a", days=2).drop([5, 6, 20, 21, 22, 23]))
    assert np.flatnonzero(traces.interpolated).tolist() == [5, 6]
    assert np.flatnonzero(np.isnan(traces.channel("t_soil"))).tolist() == [20, 21, 22, 23]
    assert np.isnan(traces.channel("flux")).sum() == 6


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(0, 5))
def test_filling_restores_a_line_and_touches_nothing_else(known, longest):
    line = np.arange(len(known), dtype=np.float32)
    values = np.where(known, line, np.nan)
    filled = fill_short_gaps(values, longest)
    text = "".join("x" if present else " " for present in known)
    assert filled.sum() == sum(len(gap) for gap in text.strip().split("x") if len(gap) <= longest)
    np.testing.assert_allclose(values, np.where(filled | known, line, np.nan), atol=1e-5)


def test_a_deployment_starts_a_trace():
    sites = site_table(["a"]).assign(deployed_at="2022-11-22 00:30", mbc_init=4)
    traces = traces_of(readings("a", days=5), sites)
    assert traces.about["length"].tolist() == [48, 72]
    np.testing.assert_array_equal(traces.about["mbc_init"], [np.nan, 4])


def test_a_stray_century_is_refused():
    with pytest.raises(SoilError, match="Correct the wrong date"):
        traces_of(pd.concat([readings("a", days=1), readings("a", start="1900-01-01", days=1)]))


@given(st.sampled_from([5, 15, 30, 45, 60, 90, 180, 1440]), st.lists(st.floats(0, 50), min_size=2, max_size=30))
def test_hourly_rain_keeps_its_total_on_any_step(step_minutes, rain):
    hourly = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(rain), freq="h"), "precip": rain})
    table = on_step(hourly, step_minutes)
    assert table["precip"].sum() == pytest.approx(sum(rain), abs=1e-3)
    assert len(table) == -(-60 * len(rain) // step_minutes)


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
def test_a_stations_days_keep_their_mean_range_and_rain_through_a_clock_change(start):
    midnights = pd.date_range(start, periods=5, tz="Europe/Berlin")
    days = pd.DataFrame({"t_air": [3, 8, 5, 9, 1], "t_air_range": [4, 10, 7, 0, 12], "precip": [0, 1, 24, 2, 5]})
    hours = on_step(days.assign(time=midnights.tz_convert(None)), 60)
    local = hours.index.tz_localize("UTC").tz_convert("Europe/Berlin")
    by_day = hours.groupby(local.date)
    assert hours.notna().all(axis=None) and (np.diff(hours.index) == np.timedelta64(1, "h")).all()
    found = [by_day["t_air"].mean(), by_day["t_air"].agg(np.ptp), by_day["precip"].sum()]
    np.testing.assert_allclose(np.transpose(found), days, atol=1e-4)
    assert local[hours["t_air"][:24].argmax()].hour == 15
    for step_minutes in (30, 180):
        table = on_step(days.assign(time=midnights.tz_convert(None)), step_minutes)
        assert table["t_air"].mean() == pytest.approx(hours["t_air"].mean(), abs=0.15)


def test_daily_means_stay_daily():
    table = on_step(pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3), "t_air": [1, 2, 3]}), 60)
    assert table["t_air"].tolist() == [1, 2, 3]


def test_hourly_weather_is_spread_over_a_shorter_step_and_flux_is_not():
    time = pd.date_range("2024-01-01", periods=2, freq="h")
    table = on_step(pd.DataFrame({"time": time, "t_air": [0, 2], "ssrd": [10, 30], "precip": [4, 0], "flux": 1}), 30)
    np.testing.assert_array_equal(table.T, [[0, 1, 2, 2], [10, 10, 30, 30], [2, 2, 0, 0], [1, np.nan, 1, np.nan]])
