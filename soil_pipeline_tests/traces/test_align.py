import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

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
    assert np.flatnonzero(traces.channel("t_soil_error") > 0).tolist() == [20, 21, 22, 23]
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


def test_a_stray_century_is_not_bridged():
    traces = traces_of(pd.concat([readings("a", days=3), readings("a", start="1900-03-01", days=2)]))
    assert traces.about["length"].tolist() == [48, 72]


def test_daily_means_stay_daily():
    table = on_step(pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3), "t_air": [1, 2, 3]}), 60)
    assert table["t_air"].tolist() == [1, 2, 3]


def test_hourly_weather_is_spread_over_a_shorter_step_and_flux_is_not():
    time = pd.date_range("2024-01-01", periods=2, freq="h")
    table = on_step(pd.DataFrame({"time": time, "t_air": [0, 2], "ssrd": [10, 30], "precip": [4, 0], "flux": 1}), 30)
    np.testing.assert_array_equal(table.T, [[0, 1, 2, 2], [10, 10, 30, 30], [2, 2, 0, 0], [1, np.nan, 1, np.nan]])
