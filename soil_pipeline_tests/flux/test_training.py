from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.fitting import fit_models
from soil_pipeline.flux.inference import attention_weights
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.network.colonization import colonization_dates
from soil_pipeline.flux.network.workers import train_all
from soil_pipeline.flux.validation.metrics import site_scores
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline_tests.homes import SITES, readings, site_table, traces_of

SETTINGS = ModelSettings(steps=150, members=1)


@pytest.fixture(scope="module")
def traces():
    return traces_of(pd.concat(map(readings, SITES)))


def fit(traces, **changes):
    settings = replace(SETTINGS, **changes)
    return next(fit_models(traces, [Splitter(traces, settings).split("loso", "east")], settings, train_all))


@pytest.fixture(scope="module")
def model(traces):
    return fit(traces)[1]


def test_it_learns_an_unseen_site(traces, model):
    assert site_scores(traces, model.outputs(traces)["flux"], np.ones(traces.bounds[-1], bool))["east"].r2 > 0.9


def test_a_seed_repeats_and_the_test_site_changes_nothing(traces):
    split, first = fit(traces, steps=10)
    spoilt = {name: np.where(split.test, values * 3, values) for name, values in traces.channels.items()}
    np.testing.assert_equal(fit(replace(traces, channels=spoilt), steps=10)[1].weights, first.weights)
    assert not np.array_equal(fit(traces, steps=10, seed=1)[1].weights["trunk.weight"], first.weights["trunk.weight"])


def test_it_looks_only_backwards(model):
    whole, start = (model.outputs(traces_of(readings("new").head(hours)))["flux"] for hours in (900, 333))
    np.testing.assert_allclose(whole[:333], start[:333], rtol=1e-4)


def test_a_property_that_training_lacked_is_ignored(model):
    table = readings("new", days=3)
    with_clay = model.outputs(traces_of(table, site_table(["new"]).assign(clay_pct=40)))
    np.testing.assert_array_equal(with_clay["flux"], model.outputs(traces_of(table))["flux"])


def test_heads_without_labels_give_nothing(model):
    outputs = model.outputs(traces_of(readings("new", days=3).drop(range(10, 20))))
    assert np.isfinite(outputs["flux"]).all()
    assert not {"colonization", "mbc", "soc"} & set(outputs)


def test_attention_weights_cover_the_past_window(model):
    weights = attention_weights(model.outputs(traces_of(readings("new", days=3)))["attention"], 24)
    np.testing.assert_allclose(weights.sum(1), 1, rtol=1e-5)
    assert (weights > 0).sum(1).tolist() == [min(step + 1, 24) for step in range(72)]


def test_attention_can_be_switched_off(traces):
    assert "attention" not in fit(traces, steps=2, attention=False)[1].outputs(traces)


def test_a_saved_model_predicts_the_same(tmp_path, traces, model):
    model.save(tmp_path)
    np.testing.assert_equal(FluxModel.load(tmp_path).predict(traces), model.predict(traces))


def test_a_mode_without_its_channels_is_refused(traces):
    with pytest.raises(SoilError, match="'era5' needs 't_soil_era5', 'theta_soil_era5', 'ssrd'"):
        next(fit_models(traces, [], replace(SETTINGS, input_mode="era5"), train_all))


def test_a_loss_that_turns_nan_stops_the_run(traces):
    with pytest.raises(SoilError, match=r"turned NaN .* 'east'.*learning_rate"):
        fit(traces, steps=20, learning_rate=1e12)


def test_colonization_is_learned_from_the_users_dates():
    sites = site_table().assign(deployed_at="2022-11-20", colonized_at=["2022-11-30", "2022-11-30", None])
    traces = traces_of(pd.concat(readings(site, days=28) for site in SITES), sites)
    model = fit(traces, steps=300)[1]
    date = colonization_dates(traces, model.outputs(traces))[traces.about["site"] == "east"][0]
    assert abs(date - np.datetime64("2022-11-30")) < np.timedelta64(3, "D")


@pytest.mark.parametrize("seed", range(3))
def test_a_few_lab_samples_scale_their_head(seed):
    table = readings("north", days=1500).assign(mbc=np.nan)
    table.loc[table.index[1000::2400], "mbc"] = np.linspace(80, 120, 15)
    traces, settings = traces_of(table), replace(SETTINGS, steps=40, seed=seed)
    ((_, trained),) = fit_models(traces, [Splitter(traces, settings).final()], settings, train_all)
    mbc = trained.outputs(traces)["mbc"]
    assert 85 < mbc.mean() < 115 and mbc.std() > 0
