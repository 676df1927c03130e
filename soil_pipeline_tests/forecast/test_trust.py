"""What is expected of a probe without the land surface, and how far the land surface is trusted against that."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline.land.past import SOIL, WEATHER, Past
from soil_pipeline.land.season import expectation
from soil_pipeline.land.trust import trust
from soil_pipeline.land.weather import through_means

START, HOURS = np.datetime64("2023-05-01", "s"), 24 * 42


def past_of(daily, ends_days_before=0, weather=1.0):
    time = pd.date_range(end=START - np.timedelta64(1 + 24 * ends_days_before, "h"), periods=24 * len(daily), freq="h")
    columns = dict.fromkeys(WEATHER, weather) | dict.fromkeys(SOIL, np.repeat(daily, 24))
    return Past.of(pd.DataFrame(columns, time.as_unit("s")), START, 45, 0)


def wave(days):
    return 10 + 8 * np.sin(2 * np.pi * days / 365.25)


def test_a_season_that_was_seen_is_followed_and_one_that_was_not_is_held():
    seen, unseen = (expectation(past_of(wave(np.arange(-days, 0))), "t_soil", HOURS) for days in (1100, 100))
    assert np.allclose(seen.level, wave(np.arange(HOURS) / 24), atol=0.7)
    assert np.allclose(unseen.level, wave(-1), atol=0.7)
    assert (seen.season_known, unseen.season_known) == (1, 0)


def test_a_reading_of_years_ago_is_forgotten():
    daily = np.append(np.full(200, 0.1), np.full(3, 0.4))
    assert np.allclose(expectation(past_of(daily, 900), "theta_soil", HOURS).level, 0.1, atol=0.015)


@pytest.mark.parametrize(("share", "weather", "right"), [(1, 1.0, 0.95), (0, 1.0, 0.05), (1, np.nan, 0.4)])
def test_trust_follows_the_land_surfaces_record_where_it_had_weather(share, weather, right):
    real, unrelated = 0.25 + 0.03 * np.random.default_rng(0).standard_normal((2, 768)).cumsum(axis=1) / 10
    past, simulated = past_of(real, weather=weather), share * real + (1 - share) * (0.25 + 4 * (unrelated - 0.25))
    found = trust(past, "theta_soil", (real - simulated)[:, None], expectation(past, "theta_soil", HOURS))
    assert found == pytest.approx(right, abs=0.07)


@given(st.lists(st.tuples(st.sampled_from([23, 24, 25, 48]), st.floats(-30, 40)), min_size=2, max_size=20))
def test_a_line_through_daily_means_keeps_them(days):
    lengths, means = map(np.array, zip(*days, strict=True))
    begins, ends = lengths.cumsum() - lengths, lengths.cumsum()
    line = through_means(begins, ends, means[:, None], ends[-1])[:, 0]
    assert np.allclose(np.add.reduceat(line, begins) / lengths, means, atol=0.1)
