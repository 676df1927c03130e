"""Trains many tasks on one device, as many at a time as its memory holds."""

import gc
from collections.abc import Iterator, Sequence

import torch

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.device import best_device
from soil_pipeline.errors import SoilError
from soil_pipeline.flux.network.features import Examples
from soil_pipeline.flux.network.shape import Shape
from soil_pipeline.flux.network.training import Listener, Task, Trained, Watcher, renumbered, train, unheard

MOST_MODELS = 128  # About one for each multiprocessor of a large card.


def train_in_passes(
    examples: Examples,
    tasks: Sequence[Task],
    shape: Shape,
    settings: ModelSettings,
    watch: Watcher | None = None,
    listen: Listener = unheard,
) -> Iterator[tuple[int, Trained]]:
    """Each task's position and result. A pass that runs out of memory is tried again with half the models."""
    done, size = 0, min(len(tasks), MOST_MODELS)
    while done < len(tasks):
        heard = renumbered(listen, range(done, len(tasks)))
        try:
            results = train(examples, tasks[done : done + size], shape, settings, best_device(), watch, heard)
        except torch.OutOfMemoryError as error:
            if size == 1:
                raise SoilError(
                    "The GPU has no room for even one model. Free it, or train on the CPU with CUDA_VISIBLE_DEVICES=''."
                ) from error
            results, size = [], size // 2
        yield from enumerate(results, done)
        done += len(results)
        gc.collect()  # A pass's graphs and its learner refer to each other, and hold the card's memory.
