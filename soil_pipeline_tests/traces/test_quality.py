import numpy as np
import pandas as pd
import pytest

import soil_pipeline
from soil_pipeline.traces.quality import spikes, stuck
from soil_pipeline_tests.homes import readings

HOURS = 3600 * np.arange(240)
SWING = np.sin(np.arange(240) * np.pi / 12.1)


def with_values(series, start, values):
    series = series.copy()
    series[start : start + len(values)] = values
    return series


@pytest.mark.parametrize(
    ("channel", "series", "values", "flagged"),
    [
        ("t_soil", 15 + 5 * SWING, [45], [100]),
        ("t_soil", 15 + 5 * SWING, [-20, -20], [100, 101]),
        ("t_soil", 15 + 0 * SWING, [45, 15, 45], [100, 102]),
        ("theta_soil", 0.2 + 0 * SWING, [0.0], [100]),
        ("flux", 2 + SWING, [40], [100]),
        ("flux", 0.5 + 0 * SWING, [15, 9, 6, 4, 2], []),
        ("theta_soil", 0.1 + 0 * SWING, [0.35, 0.25, 0.2, 0.18], []),
        ("t_soil", 30 + 20 * SWING, [], []),
        ("t_soil", np.tile([10.0, 20.0], 120), [], []),
    ],
)
def test_spikes_are_flagged_and_pulses_are_not(channel, series, values, flagged):
    assert np.flatnonzero(spikes(channel, HOURS, with_values(series, 100, values))).tolist() == flagged


def test_wetting_or_a_long_gap_vouches_for_a_high_flux():
    flux = with_values(np.ones(240), 100, [20])
    assert not spikes("flux", HOURS, flux, np.where(np.arange(240) < 100, 0.05, 0.2)).any()
    assert not spikes("flux", HOURS * 24 * 14, flux).any()


@pytest.mark.parametrize(
    ("channel", "series", "value", "count"),
    [
        ("t_soil", 15 + 5 * SWING, 14.2, 72),
        ("t_soil", 15 + 5 * SWING, 0, 72),
        ("theta_soil", 0.2 + 0.01 * SWING, 0.3, 72),
        ("flux", 2 + SWING, 2, 72),
        ("t_soil", 1 + SWING, 0, 0),
        ("t_soil", np.round(2 * (6 + SWING)) / 2, 6, 0),
        ("theta_soil", 0.43 + 0.019 * SWING, 0.45, 0),
        ("t_soil", 15 + 0 * SWING, 15, 0),
    ],
)
def test_stuck_sensors_are_flagged_and_resting_soil_is_not(channel, series, value, count):
    assert stuck(channel, HOURS, with_values(series, 100, [value] * 72)).sum() == count


def test_each_port_is_checked_alone_and_the_masks_are_counted(tmp_path):
    first, second = (readings("a", days=10).assign(port=port) for port in (1, 2))
    second["t_soil"] += 15
    first.loc[5, "t_soil"], first.loc[9, "theta_soil"], second.loc[50:99, "t_soil"] = 50, 7, 20
    pd.concat([first, second]).sort_values("time").to_parquet(tmp_path / "a.parquet")
    table = soil_pipeline.inspect(tmp_path / "a.parquet", timezone="UTC")
    assert table.attrs["masked"] == {"t_soil spike": 1, "t_soil stuck": 50, "theta_soil impossible": 1}
    assert table.isna().sum().sum() == 52
    assert "ports of site 'a' disagree" in table.attrs["notes"][-1]


@pytest.mark.parametrize("folder", ["flux", "stations"])
def test_published_records_lose_next_to_nothing(real_data, folder):
    table = soil_pipeline.inspect(real_data / folder / "traces.parquet")
    assert sum(table.attrs["masked"].values()) < len(table) / 5000
