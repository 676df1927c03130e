import numpy as np
import pandas as pd
import pytest

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.validation.splits import Splitter, TooLittleData
from soil_pipeline_tests.homes import readings, site_table, traces_of


@pytest.fixture(scope="module")
def splitter():
    table = pd.concat([*map(readings, "abcd"), readings("e", "2019-01-01")])
    return Splitter(traces_of(table, site_table(list("abcde")).assign(group=list("xxyzw"))), ModelSettings())


@pytest.mark.parametrize(("scheme", "fold"), [("random", "all"), ("loyo", "2023"), ("loso", "x")])
def test_every_step_has_one_role(splitter, scheme, fold):
    split = splitter.split(scheme, fold)
    roles = np.stack([split.train, split.validation, split.test])
    assert (roles.sum(0) == 1).all()
    assert roles.any(1).all()


def test_a_group_is_held_out_whole(splitter):
    sites = splitter.traces.per_step(splitter.traces.about["site"])
    np.testing.assert_array_equal(splitter.split("loso", "x").test, np.isin(sites, ["a", "b"]))


def test_a_year_needs_three_groups(splitter):
    assert splitter.folds("loyo") == ["2022", "2023"]


def test_one_site_cannot_be_left_out():
    with pytest.raises(TooLittleData, match="needs two groups"):
        Splitter(traces_of(readings("a")), ModelSettings()).split("loso", "a")
