"""The transfer test: do models that were trained on observed drivers keep their skill under a forecast's?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import InputMode, drivers_of
from soil_pipeline.config.forecast import ForecastSettings
from soil_pipeline.flux.fitting import Trainer
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.network.features import has_drivers, make_examples
from soil_pipeline.flux.network.layers import FluxNetwork, stack_weights
from soil_pipeline.flux.network.shape import Weights
from soil_pipeline.flux.network.training import CHUNK, LANES, Task
from soil_pipeline.flux.validation.metrics import Score, mean_score, site_scores
from soil_pipeline.forecast.arms import Arms, window_numbers
from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.skill import RIVALS, by_lead_week, daily_errors
from soil_pipeline.traces.traceset import TraceSet, concatenate

ARMS = ("observed", "forecast", "shuffled")
FINE_TUNING_RATE = 0.01  # Of the rate that the model was trained at.


class Transfer(NamedTuple):
    scores: pd.DataFrame  # stage, arm, fold, n, r2, rmse
    weeks: pd.DataFrame  # variable, week, each arm's RMSE, crps


def run_transfer(
    models: Mapping[str, FluxModel], traces: TraceSet, history: History, settings: ForecastSettings, trainer: Trainer
) -> Transfer:
    """Tests each group's model, which never saw that group, on the group's forecast traces that have readings."""
    tuned, scores = fine_tune(models, traces, history, settings, trainer), []
    errors: list[pd.DataFrame] = []
    for fold, model in models.items():
        arms = Arms(history.warmed_up(traces.select(traces.about["group"] == fold)), history, model.settings.input_mode)
        flux = {arm: _flux(model, getattr(arms, arm)) for arm in (*ARMS, *RIVALS)}
        for arm in ARMS:
            scores.append(("zero_shot", arm, fold, *_score(arms, *flux[arm])))
            if (fold, arm) in tuned:
                adapted = _flux(replace(model, weights=tuned[fold, arm]), getattr(arms, arm))
                scores.append(("fine_tuned", arm, fold, *_score(arms, *adapted)))
        for arm, calibrated in _calibrated(model, arms).items():
            scores.append(("calibrated", arm, fold, *_score(arms, getattr(arms, arm), calibrated)))
        errors += _daily_errors(arms, {arm: flux[arm] for arm in ("forecast", *RIVALS, "observed")})
    table = pd.DataFrame(scores, columns=["stage", "arm", "fold", *Score._fields])
    return Transfer(table, by_lead_week(pd.concat(errors)))


def scorable(traces: TraceSet, history: History, mode: InputMode) -> TraceSet:
    """The forecast traces that have a flux reading at a step with observed drivers."""
    observed = replace(traces, channels=history.at_steps(traces, drivers_of(mode)))
    return traces.select(traces.traces_with(np.isfinite(traces.channel("flux")) & has_drivers(observed, mode)))


def fine_tune(
    models: Mapping[str, FluxModel], traces: TraceSet, history: History, settings: ForecastSettings, trainer: Trainer
) -> dict[tuple[str, str], Weights]:
    """Weights by fold and arm. Every arm gets the same windows, steps and seeds, and none of the fold's group."""
    first = next(iter(models.values()))
    arms = Arms(history.warmed_up(_sample(traces, settings.fine_tune_windows)), history, first.settings.input_mode)
    group = arms.observed.per_step(arms.observed.about["group"])
    allowed = {fold: steps for fold in models if (steps := arms.scored & (group != fold)).any()}
    if not allowed or first.shape is None:
        return {}
    examples = make_examples(
        concatenate([getattr(arms, arm) for arm in ARMS]), first.settings, first.sites, first.own_inputs
    )
    steps = max(1, settings.fine_tune_epochs * min(int(each.sum()) for each in allowed.values()) // (LANES * CHUNK))
    budget = replace(first.settings, steps=steps, learning_rate=FINE_TUNING_RATE * first.settings.learning_rate)
    networks = {fold: FluxNetwork.of(first.shape, models[fold].weights) for fold in allowed}
    keys, nothing = list(product(allowed, ARMS, range(budget.members))), np.zeros(len(examples.rows), bool)
    tasks = [
        Task(
            np.concatenate([allowed[fold] & (each == arm) for each in ARMS]),
            nothing,
            member,
            networks[fold].weights(member),
        )
        for fold, arm, member in keys
    ]
    members = defaultdict(list)
    for position, trained in sorted(trainer(examples, tasks, first.shape, budget)):
        members[keys[position][:2]].append(trained.weights)
    return {key: stack_weights(weights) for key, weights in members.items()}


def _sample(traces: TraceSet, most: int) -> TraceSet:
    """One member each of at most so many windows, drawn from the groups in turn."""
    table = pd.DataFrame({"window": window_numbers(traces), "group": traces.about["group"]})
    table = table.sample(frac=1, random_state=0).drop_duplicates("window")
    chosen = table.groupby("group").cumcount().sort_values(kind="stable").index[:most]
    return traces.select(np.isin(np.arange(len(traces)), chosen))


def _flux(model: FluxModel, traces: TraceSet) -> tuple[TraceSet, np.ndarray]:
    return traces, model.outputs(traces)["flux"]


def _calibrated(model: FluxModel, arms: Arms) -> dict[str, np.ndarray]:
    """Each arm's flux as the outlook gives it: calibrated on the readings before each start, and on no others."""
    parts = [getattr(arms, arm) for arm in ARMS]
    traces = concatenate(parts)
    traces = replace(traces, channels={name: values for name, values in traces.channels.items() if name != "flux"})
    flux = np.empty(traces.bounds[-1], np.float32)
    for start in np.unique(starts := traces.about["forecast_start"]):
        chosen = starts == start
        known = arms.history.before(dict(zip(traces.about["site"][chosen], starts[chosen], strict=True)))
        flux[traces.per_step(chosen)] = model.predict(traces.select(chosen), known, blind=True)["flux"]
    return dict(zip(ARMS, np.split(flux, np.cumsum([part.bounds[-1] for part in parts])), strict=False))


def _score(arms: Arms, traces: TraceSet, flux: np.ndarray) -> Score:
    return mean_score(list(site_scores(arms.observed, arms.ensemble_mean(traces, flux), arms.scored).values()))


def _daily_errors(arms: Arms, flux: dict[str, tuple[TraceSet, np.ndarray]]) -> Iterator[pd.DataFrame]:
    yield daily_errors(arms, arms.observed.channel("flux"), flux).assign(variable="flux")
    for name in drivers_of(arms.mode):
        guesses = {arm: (flux[arm][0], flux[arm][0].channel(name)) for arm in ("forecast", *RIVALS)}
        yield daily_errors(arms, arms.observed.channel(name), guesses).assign(variable=name)
