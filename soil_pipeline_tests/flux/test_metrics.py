import numpy as np
import pandas as pd
import pytest

from soil_pipeline.flux.validation.baseline import curve_baseline
from soil_pipeline.flux.validation.metrics import mean_score, score, site_scores
from soil_pipeline_tests.homes import readings, traces_of


def test_a_worked_score():
    assert score(np.array([1, 2, 3]), np.array([1, 2, 5])) == pytest.approx((3, -1, (4 / 3) ** 0.5))


def test_knowing_each_sites_mean_earns_nothing():
    traces = traces_of(pd.concat([readings("a", level=1), readings("b", level=9)]))
    means = traces.per_step(np.array([traces.channel("flux")[span].mean() for span in traces.slices()]))
    scores = site_scores(traces, means, np.ones(len(means), bool))
    assert mean_score(list(scores.values())).r2 == pytest.approx(0, abs=1e-6)


def test_the_curve_finds_a_smooth_response():
    traces = traces_of(readings("a"))
    train = np.arange(traces.bounds[-1]) % 2 == 0
    assert site_scores(traces, curve_baseline(traces, train, "sensor"), ~train)["a"].r2 > 0.95
