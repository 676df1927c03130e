import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline.soilformer import arithmetic, neighbours, physics
from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.features import Feature
from soil_pipeline.soilformer.fitting import RECIPES, held_out_rows
from soil_pipeline.soilformer.gaussian_process import Inputs, fit_processes
from soil_pipeline.soilformer.intervals import mean_of
from soil_pipeline.soilformer.network import Network, Question
from soil_pipeline.soilformer.samples import Samples, Slots, fit_scale
from soil_pipeline_tests.test_architecture import loaded_by

seeds = st.integers(0, 10_000)


def test_training_needs_only_torch_and_numpy():
    assert not loaded_by("soil_pipeline.soilformer.training") & {"pandas", "pydantic", "scipy", "safetensors"}


@given(seeds, st.floats(0, 3), st.floats(-100, 100), st.sampled_from([1e-6, 1, 1e6]))
def test_standardizing_can_be_undone(seed, skew, shift, unit):
    column = unit * (np.random.default_rng(seed).lognormal(0, skew, 30) + shift)
    slots = Slots(*np.zeros((6, 1), int), *np.array([fit_scale(column)]).T)
    restored = slots.restore(slots.standardize(column[:, None])[:, 0], 0)
    usual = column < column.max()  # The wildest value may be clipped.
    assert restored[usual] == pytest.approx(column[usual], rel=1e-4, abs=1e-4 * unit)


@given(seeds)
def test_texture_adds_up_within_its_intervals_and_observed_parts_stay(seed):
    rng = np.random.default_rng(seed)
    truth, blank = 100 * rng.dirichlet([0.5] * 3, 30), rng.random((30, 3)) < 0.5
    value = np.where(blank, rng.uniform(0, 100, truth.shape), truth)
    filled = physics.Filled(value - blank * rng.uniform(0, 30, truth.shape), value, value + blank * 5)
    physics.add_up(filled, blank, physics.Composition([0, 1, 2], 100, 0.1))
    assert filled.value.sum(axis=1) == pytest.approx(100)
    assert (filled.value[~blank] == truth[~blank]).all()
    assert ((filled.low >= 0) & (filled.low <= filled.value) & (filled.value <= filled.high)).all()


@pytest.mark.parametrize(
    ("name", "values", "bounds"),
    [
        ("SOC", [-0.4, *range(1, 9)], (0, 12.2)),
        ("mat", [-2, *range(1, 9)], (-7, 13)),
        ("pH_H2O", [4, 7, 12], (2, 14)),
        ("Bulk.Density", [0, 1.2, 5], (0.01, 2.65)),
        ("sand", [0, 50, 90], (0, 100)),
    ],
)
def test_bounds(name, values, bounds):
    assert physics.bounds_of(name, np.array(values, float)) == pytest.approx(bounds)


def test_a_sum_is_told_from_a_correlation():
    rng = np.random.default_rng(0)
    organic, carbonate, noise = rng.lognormal(size=(3, 300))
    raw = np.c_[organic, organic + noise, carbonate, organic + 0.5 * carbonate]
    raw[rng.random(raw.shape) < 0.2] = np.nan
    assert arithmetic.linear_triples(raw, np.ones(4, bool)) == [(0, 2, 3)]


def test_columns_that_one_analysis_gives_are_found():
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(400, 5))
    raw[:250, :2] = raw[rng.random(400) < 0.6, 2] = raw[:3, 3:] = np.nan
    assert arithmetic.measured_together(raw, np.ones(5, bool)) == [(0, 1)]


def encoded(values):
    table = Samples(values, np.arange(len(values)), np.zeros((len(values), 0)))
    return Encoding.fit([Feature(f"value_{slot}", "scalar") for slot in range(values.shape[1])], table), table


@pytest.mark.parametrize("spread", [0.2, 0.8])
def test_the_mean_of_a_lognormal_value(spread):
    encoding, _ = encoded(np.random.default_rng(0).lognormal(0, 2, (5000, 1)))
    quantiles = encoding.slots.standardize(np.exp(spread * np.array([[-1.645], [0], [1.645]])))
    assert mean_of(quantiles, np.array([0]), encoding) == pytest.approx(np.exp(spread**2 / 2), rel=0.02)


def test_a_gaussian_process_follows_a_curve_past_blanks_and_wrong_entries():
    rng = np.random.default_rng(0)
    cause, unrelated = rng.uniform(-2, 2, (2, 400))
    curve = np.sin(2 * cause)
    values = np.c_[curve + rng.normal(0, 0.05, 400), cause, cause + rng.normal(0, 0.05, 400), unrelated]
    values[:300:30, 0] += 3
    values[300::4, 1] = np.nan
    encoding, table = encoded(values[:300])
    slots, standard = encoding.slots, encoding.slots.standardize(values)
    process = next(fit_processes(Samples(standard[:300], table.sites, table.photos), slots, 50, rng))
    new = Samples(standard[300:], np.arange(100), table.photos[:100])
    predicted = slots.restore(process.predict(Inputs.of(new, slots), np.arange(100)), 0)
    assert np.abs(predicted - curve[300:]).mean() < 0.07


@given(seeds)
def test_neighbours_are_the_nearest_other_rows_of_the_site(seed):
    rng = np.random.default_rng(seed)
    samples = Samples(rng.normal(size=(300, 3)).astype("f"), rng.geometric(0.05, 300), np.zeros((300, 0), "f"))
    pool = neighbours.Pool(samples, np.zeros(3, bool), np.ones(3), torch.device("cpu"))
    visible = pool.values.clone()
    visible[:, 0] = torch.nan
    found = pool.nearest(torch.arange(300), visible, 1)[:, 0]
    distances = torch.cdist(pool.values[:, 1:], pool.values[:, 1:]).fill_diagonal_(torch.inf)
    nearest = distances.masked_fill(pool.sites[:, None] != pool.sites, torch.inf).min(dim=1).values
    assert torch.equal(found < 0, nearest.isinf())
    assert torch.allclose(distances[torch.arange(300), found][found >= 0], nearest[found >= 0], atol=5e-3)


def test_each_member_holds_out_whole_sites_of_its_own():
    sites = np.random.default_rng(0).integers(0, 40, 500)
    first, second = held_out_rows(sites, members=2, seed=0)
    assert first.any() and not (first & second).any()
    assert not set(sites[first]) & set(sites[~first])


@pytest.mark.parametrize("size", RECIPES)
def test_an_answer_does_not_depend_on_what_else_is_asked(size):
    torch.manual_seed(0)
    network = Network(RECIPES[size].shape, torch.zeros(4, dtype=torch.long), torch.ones(4), 0)
    values = torch.tensor([[0.5, torch.nan, torch.nan, -1]])
    answers = [
        network(Question(values, torch.tensor([asked]), torch.ones(1, 2, 4), torch.zeros(1, 0))).quantiles[0]
        for asked in ([False, True, False, False], [False, True, True, False])
    ]
    assert torch.allclose(*answers, atol=1e-4)
