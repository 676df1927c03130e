"""From traces and splits to finished models. All that is fitted is fitted inside the split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from soil_pipeline.channels import PROPERTIES, drivers_of, own_inputs
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.flux.base.model import packaged_base
from soil_pipeline.flux.calibration.blend import fit_blend
from soil_pipeline.flux.calibration.conditions import conditions_of
from soil_pipeline.flux.calibration.estimate import base_flux
from soil_pipeline.flux.inference import infer
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.network.features import Examples, make_examples, require_channels
from soil_pipeline.flux.network.layers import FluxNetwork, stack_weights
from soil_pipeline.flux.network.shape import Shape
from soil_pipeline.flux.network.training import Listener, Task, Trained, renumbered, unheard
from soil_pipeline.flux.validation.splits import Split
from soil_pipeline.traces.traceset import TraceSet

MOST_VALIDATION_READINGS = 50_000


class Trainer(Protocol):
    def __call__(
        self, examples: Examples, tasks: Sequence[Task], shape: Shape, settings: ModelSettings, listen: Listener = ...
    ) -> Iterator[tuple[int, Trained]]:
        """Trains the tasks somewhere, and yields each one's position and result as it finishes."""


def fit_models(
    traces: TraceSet, splits: Sequence[Split], settings: ModelSettings, trainer: Trainer
) -> Iterator[tuple[Split, FluxModel]]:
    """One ensemble for each split, as it finishes."""
    require_channels(traces, settings.input_mode)
    for number, model in fit_variants(traces, [(split, settings) for split in splits], trainer):
        yield splits[number], model


def fit_variants(
    traces: TraceSet, variants: Sequence[tuple[Split, ModelSettings]], trainer: Trainer, listen: Listener = unheard
) -> Iterator[tuple[int, FluxModel]]:
    """Each variant's position and ensemble, as it finishes. Their settings may differ only in `PER_MODEL`.

    `listen` is told a variant's position, with each check of each of its members.
    """
    _, settings = variants[0]
    sites, examples, shape = lay_out(traces, settings)
    networks = [(number, member) for number, (_, own) in enumerate(variants) for member in range(own.members)]
    tasks = [
        Task(split.train, split.validation, seed=1000 * own.seed + member, settings=own)
        for split, own in variants
        for member in range(own.members)
    ]
    heard = renumbered(listen, [number for number, _ in networks])
    conditions = list(conditions_of(traces, settings.input_mode))
    base = base_flux(traces, conditions, packaged_base())
    finished: dict[int, dict[int, Trained]] = defaultdict(dict)
    for position, trained in trainer(examples, tasks, shape, settings, heard):
        number, member = networks[position]
        split, settings = variants[number]
        _refuse_divergence(trained, split, settings)
        finished[number][member] = trained
        if len(finished[number]) == settings.members:
            members = [result for _, result in sorted(finished.pop(number).items())]
            weights = stack_weights([result.weights for result in members])
            held = _validation_sample(examples, split)
            network = infer(FluxNetwork.of(shape, weights), examples, held)["flux"] if held.any() else base
            model = FluxModel(
                weights=weights,
                shape=shape,
                settings=settings,
                sites=sites,
                origin=traces.origin,
                step_minutes=traces.step_minutes,
                ranges=_ranges(traces, split.train & np.isfinite(examples.labels[:, 0]), settings),
                curves=[[list(check) for check in result.curve] for result in members],
                own_inputs=own_inputs(traces.channels),
                blend=fit_blend(traces, conditions, base, network, split.train, held),
            )
            yield number, model


def lay_out(traces: TraceSet, settings: ModelSettings) -> tuple[list[str], Examples, Shape]:
    """The sites of the embedding, the examples, and the shape of a network that reads them."""
    sites = sorted(set(traces.about["site"])) if settings.site_embedding else []
    examples = make_examples(traces, settings, sites, own_inputs(traces.channels))
    window = traces.steps_in(settings.attention_hours) if settings.attention else 0
    inputs, statics = examples.inputs.shape[1], examples.statics.shape[1]
    return sites, examples, Shape(inputs, statics, len(sites), window, settings.width, settings.depth)


def _validation_sample(examples: Examples, split: Split) -> np.ndarray:
    """The validation readings; where there are very many, those of every few stretches."""
    held = split.validation & np.isfinite(examples.labels[:, 0])
    every = -(-held.sum() // MOST_VALIDATION_READINGS)
    return held & (np.cumsum(held) // 1000 % every == 0) if every > 1 else held


def _refuse_divergence(trained: Trained, split: Split, settings: ModelSettings) -> None:
    if not all(np.isfinite(values).all() for values in trained.weights.values()):
        raise SoilError(
            f"The loss turned NaN while training {split.title}, and that model was not stored. Lower "
            f"model.learning_rate in soil.toml (now {settings.learning_rate:g}), and check the inbox's units."
        )


def _ranges(traces: TraceSet, steps: np.ndarray, settings: ModelSettings) -> dict[str, list[float]]:
    rows = np.flatnonzero(steps)[:: max(1, steps.sum() // 50_000) | 1]
    samples = {name: traces.channel(name)[rows] for name in drivers_of(settings.input_mode)}
    ranges = {
        name: np.nanquantile(values, [0.002, 0.998]) for name, values in samples.items() if np.isfinite(values).any()
    }
    if settings.static_inputs:
        properties = {name: traces.about[name][traces.traces_with(steps)] for name in PROPERTIES}
        ranges |= {
            name: np.nanquantile(values, [0, 1]) for name, values in properties.items() if np.isfinite(values).any()
        }
    return {name: limits.tolist() for name, limits in ranges.items()}
