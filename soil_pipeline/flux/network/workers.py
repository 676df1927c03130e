"""Spreads training tasks over the hardware."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.device import best_device
from soil_pipeline.flux.network.features import Examples
from soil_pipeline.flux.network.layers import FluxNetwork, Shape
from soil_pipeline.flux.network.passes import train_in_passes
from soil_pipeline.flux.network.training import Task, Trained, train

_BAR = "Training |{bar:30}| {n:.0f} of {total} networks, {elapsed} gone, {remaining} left"


def train_all(
    examples: Examples, tasks: Sequence[Task], shape: Shape, settings: ModelSettings
) -> Iterator[tuple[int, Trained]]:
    """Each task's position and result, as it finishes."""
    with _one_thread(), tqdm(total=len(tasks), bar_format=_BAR, mininterval=1, leave=False) as bar:

        def advance(network: FluxNetwork, share: float) -> None:
            bar.update(min(network.models * share, bar.total - bar.n))

        if best_device().type == "cuda" or len(tasks) == 1:
            yield from train_in_passes(examples, tasks, shape, settings, advance)
            return
        parallel = Parallel(min(cpu_count(), len(tasks)), return_as="generator_unordered", mmap_mode="c")
        jobs = (delayed(_train_one)(number, examples, task, shape, settings) for number, task in enumerate(tasks))
        with _deaf_to_ctrl_c():
            results = parallel(jobs)
        for result in results:
            bar.update()
            yield result


def _train_one(
    number: int, examples: Examples, task: Task, shape: Shape, settings: ModelSettings
) -> tuple[int, Trained]:
    with _one_thread():
        return number, train(examples, [task], shape, settings, torch.device("cpu"))[0]


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Workers that start meanwhile stay so, and print no traceback. This process ends them when it is interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Cores take a network each. Threads within so small a one gain little, and on a busy machine lose tenfold."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
