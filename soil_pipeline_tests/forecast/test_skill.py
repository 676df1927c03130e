import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline.forecast.skill import crps, verdicts

values = st.floats(-100, 100)


@given(st.lists(values, min_size=1, max_size=8), values)
def test_crps_matches_its_definition_whatever_the_padding(members, truth):
    x = np.array(members)
    expected = np.abs(x - truth).mean() - np.abs(x[:, None] - x).mean() / 2
    assert crps(np.array([[np.nan, *members, np.nan]]), np.array([truth])) == pytest.approx([expected], abs=1e-9)


@pytest.mark.parametrize(
    ("stage", "forecast", "shuffled", "result"),
    [
        ("zero_shot", 0.76, 0.5, "passed"),
        ("zero_shot", 0.74, 0.5, "failed"),
        ("zero_shot", 0.76, 0.755, "inconclusive"),
        ("zero_shot", 0.5, 0.8, "failed"),
        ("fine_tuned", 0.76, 0.5, "failed"),
        ("fine_tuned", 0.79, 0.76, "passed"),
    ],
)
def test_verdicts_follow_the_medians(stage, forecast, shuffled, result):
    medians = {"observed": 0.8, "forecast": forecast, "shuffled": shuffled}
    rows = [(stage, arm, r2) for arm, median in medians.items() for r2 in (-20, median, 0.99, np.nan)]
    assert [verdict.result for verdict in verdicts(pd.DataFrame(rows, columns=["stage", "arm", "r2"]))] == [result]
