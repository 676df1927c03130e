"""Several models in one pass. These run on a GPU where there is one, and need only torch, NumPy and pytest."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from soil_pipeline import SoilError
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.device import best_device
from soil_pipeline.flux import inference
from soil_pipeline.flux.network import feed, layers, passes, recurrence, training
from soil_pipeline.flux.network.features import make_examples
from soil_pipeline.flux.network.layers import FluxNetwork
from soil_pipeline.flux.network.loss import loss_terms
from soil_pipeline.flux.network.recurrence import lstm_layer
from soil_pipeline.flux.network.replay import tensor_cores
from soil_pipeline.flux.network.schedule import (
    CREWS,
    Column,
    pieces_of,
    reading_plan,
    stack_plans,
    training_plan,
    whole_traces,
)
from soil_pipeline.flux.network.shape import Shape
from soil_pipeline.flux.network.training import Task, train
from soil_pipeline.simulation.demo_sites import demo_sites
from soil_pipeline.simulation.twin import generated_weather, simulate

DEVICE = best_device()
SETTINGS = ModelSettings(input_mode="era5", steps=8)
needs_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="there is no GPU")


@pytest.fixture(scope="module")
def examples():
    """Six traces of different lengths, with gaps in their drivers and labels."""
    simulation = SimulationSettings(years=1, deployments_per_year=2)
    sites = {name: values[:3] for name, values in demo_sites().items()}
    traces = simulate(generated_weather(sites, simulation, 180), simulation)
    traces = replace(traces, about=traces.about | {"length": traces.about["length"] + [-99, 99, 5, -5, -200, 200]})
    traces.channels["ssrd"][50:70] = traces.channels["flux"][400:500] = np.nan
    return make_examples(traces, SETTINGS, sites["site"].tolist())


def shape_of(examples):
    return Shape(examples.inputs.shape[1], examples.statics.shape[1], sites=3, attention_steps=8)


def task_on(examples, site, seed=0):
    own = np.repeat(examples.site == site, np.diff(examples.bounds))
    validation = own & (np.arange(len(own)) % 200 < 20)
    return Task(own & ~validation, validation, seed)


def fitted(examples, tasks, device=DEVICE):
    return [trained.weights for trained in train(examples, tasks, shape_of(examples), SETTINGS, device)]


def torch_lstm(inputs, input_weight, hidden_weight, bias, hidden, cell):
    """`lstm_layer` by way of torch.nn.LSTM."""
    module, results = torch.nn.LSTM(inputs.shape[-1], 64), []
    for x, w_x, w_h, b, h, c in zip(inputs, input_weight, hidden_weight, bias, hidden, cell, strict=True):
        weights = {"weight_ih_l0": w_x, "weight_hh_l0": w_h, "bias_ih_l0": b, "bias_hh_l0": torch.zeros_like(b)}
        results.append(torch.func.functional_call(module, weights, (x, (h[None], c[None]))))
    return torch.stack([outputs for outputs, _ in results]), torch.cat([state[1] for _, state in results])


def relative_error(ours, exact):
    return ((ours.cpu() - exact).norm() / exact.norm().clamp(min=1e-30)).item()


@pytest.mark.parametrize(("models", "steps", "lanes"), [(1, 1, 1), (3, 40, 19), (2, 200, 32)])
def test_outputs_and_gradients_agree_with_torchs_lstm_in_float64(models, steps, lanes):
    torch.manual_seed(0)
    shapes = [(steps, lanes, 9), (256, 9), (256, 64), (256,), (lanes, 64), (lanes, 64)]
    exact = [
        torch.randn(models, *shape).double() * scale
        for shape, scale in zip(shapes, [1, 0.3, 0.12, 1, 0.5, 1], strict=True)
    ]
    probe = torch.randn(models, steps, lanes, 64)

    def results(layer, tensors):
        hidden, cell = layer(*(tensor.requires_grad_() for tensor in tensors))
        return [hidden, cell, *torch.autograd.grad((hidden * probe.to(hidden)).sum() + cell.sin().sum(), tensors)]

    expected, single = results(torch_lstm, exact), [tensor.detach().float().to(DEVICE) for tensor in exact]
    assert max(map(relative_error, results(lstm_layer, single), expected)) < 1e-5
    with tensor_cores():
        assert max(map(relative_error, results(lstm_layer, single), expected)) < 5e-3


def test_without_a_c_compiler_the_recurrence_is_not_fused(monkeypatch):
    monkeypatch.setattr(recurrence, "find_spec", lambda name: name)
    monkeypatch.setenv("CC", "cc")
    assert recurrence.can_fuse.__wrapped__()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", "")
    assert not recurrence.can_fuse.__wrapped__()


def test_a_ragged_masked_batch_agrees_too(examples, monkeypatch):
    weights = layers.stack_weights(fitted(examples, [task_on(examples, 0), task_on(examples, 2)]))
    plan = reading_plan(examples, whole_traces(examples), 7, 600)

    def results(dtype, device):
        typed = replace(examples, rows=examples.rows.astype(dtype), statics=examples.statics.astype(dtype))
        source = feed.Feed(typed, 600, device)
        model = FluxNetwork.of(shape_of(examples), weights).to(device, source.rows.dtype)
        outputs, labels = source.run(model, *next(source.batches(stack_plans([plan, plan]))), model.zero_state(7))
        sums, _ = loss_terms(model, outputs, labels, source.rows.new_ones(2, 7))
        return [outputs.log_flux, *torch.autograd.grad(sums.sum(), list(model.parameters()))]

    ours = results(np.float32, DEVICE)
    monkeypatch.setattr(layers, "lstm_layer", torch_lstm)
    assert max(map(relative_error, ours, results(np.float64, torch.device("cpu")))) < 1e-3


@pytest.mark.parametrize("poison", [1000, np.inf])
def test_one_models_data_never_reach_anothers_weights(examples, poison):
    tasks = [task_on(examples, 0), task_on(examples, 1), task_on(examples, 2)]
    others = np.repeat(examples.site != 1, np.diff(examples.bounds))
    spoilt = replace(examples, rows=np.where(others[:, None], examples.rows + np.float32(poison), examples.rows))
    with np.errstate(invalid="ignore"):
        before, after = fitted(examples, tasks), fitted(spoilt, tasks)
    np.testing.assert_equal(after[1], before[1])
    assert not np.allclose(after[0]["heads.weight"], before[0]["heads.weight"])


def test_a_model_learns_the_same_in_company_as_alone_on_a_cpu(examples):
    tasks = [task_on(examples, 0), task_on(examples, 2, seed=1)]
    together, (alone,) = fitted(examples, tasks)[1], fitted(examples, tasks[1:], torch.device("cpu"))
    fluxes = [
        inference.infer(FluxNetwork.of(shape_of(examples), weights), examples)["flux"] for weights in (together, alone)
    ]
    np.testing.assert_allclose(*(flux[tasks[1].train] for flux in fluxes), rtol=0.03)


def test_each_model_has_its_own_stopping_point(examples, monkeypatch):
    monkeypatch.setattr(training, "default_steps", lambda labelled, _: 8 if labelled < 400 else 16)
    whole = task_on(examples, 2)
    tasks = [replace(whole, train=whole.train & (np.arange(len(whole.train)) % 2 == 0)), whole]
    results = train(examples, tasks, shape_of(examples), replace(SETTINGS, steps=None), DEVICE)
    assert [result.curve[-1].step for result in results] == [8, 16]


def test_models_with_their_own_rates_and_loss_weights_share_a_pass(examples):
    own = replace(SETTINGS, learning_rate=0.001, colonization_weight=0, steps=SETTINGS.steps // 2)
    plain, varied = task_on(examples, 2), replace(task_on(examples, 2), settings=own)
    together, (alone,) = fitted(examples, [plain, varied]), train(examples, [plain], shape_of(examples), own, DEVICE)
    np.testing.assert_allclose(together[1]["heads.weight"], alone.weights["heads.weight"], atol=1e-4)
    assert not np.allclose(together[0]["heads.weight"], together[1]["heads.weight"], atol=1e-3)


def test_a_lane_continues_where_its_last_turn_ended(examples):
    everything = np.ones(len(examples.rows), bool)
    plan = training_plan(examples, pieces_of(examples, everything, everything), (100, 3, 32), np.random.default_rng(0))
    earlier, later = plan[:-CREWS], plan[CREWS:]
    continues = later[..., Column.CONTINUES] == 1
    assert continues.mean() > 0.8
    np.testing.assert_array_equal(later[continues][:, Column.START], earlier[continues][:, Column.START] + 32)


def test_running_out_of_memory_means_fewer_models_in_a_pass(examples, monkeypatch):
    def small_card(examples, tasks, *rest):
        if len(tasks) > room:
            raise torch.OutOfMemoryError
        return [task.seed for task in tasks]

    monkeypatch.setattr(passes, "train", small_card)
    arguments = examples, [task_on(examples, 0, seed) for seed in range(7)], shape_of(examples), SETTINGS
    room = 2
    assert list(passes.train_in_passes(*arguments)) == [(seed, seed) for seed in range(7)]
    room = 0
    with pytest.raises(SoilError, match="no room"):
        list(passes.train_in_passes(*arguments))


@needs_gpu
def test_a_card_that_is_really_too_small_still_finishes(examples):
    tasks = [task_on(examples, 0, seed) for seed in range(64)]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 4e8) / torch.cuda.mem_get_info()[1])
    sizes = set()
    try:
        results = list(
            passes.train_in_passes(examples, tasks, shape_of(examples), SETTINGS, lambda net, _: sizes.add(net.models))
        )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(results) == 64
    assert max(sizes) < 64


@needs_gpu
def test_streamed_traces_give_the_same_weights(examples, monkeypatch):
    tasks = [task_on(examples, 0), task_on(examples, 2)]
    resident = fitted(examples, tasks)
    monkeypatch.setattr(feed, "RESIDENT_SHARE", 0)
    np.testing.assert_allclose(fitted(examples, tasks)[1]["trunk.weight"], resident[1]["trunk.weight"], atol=1e-5)


@needs_gpu
def test_a_training_step_never_waits_for_the_card(examples, monkeypatch):
    step = training._Learner._learn_step

    def strict(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(training._Learner, "_learn_step", strict)
    assert np.isfinite(fitted(examples, [task_on(examples, 0)])[0]["trunk.weight"]).all()
