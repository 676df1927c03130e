"""Spreads training tasks over the hardware."""

import json
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.device import best_device
from soil_pipeline.flux.network.features import Examples
from soil_pipeline.flux.network.layers import FluxNetwork
from soil_pipeline.flux.network.passes import train_in_passes
from soil_pipeline.flux.network.shape import Shape
from soil_pipeline.flux.network.training import Check, Listener, Task, Trained, train, unheard

_BAR = "Training |{bar:30}| {n:.0f} of {total} networks, {elapsed} gone, {remaining} left"
RELAY_SECONDS = 0.5


def train_all(
    examples: Examples, tasks: Sequence[Task], shape: Shape, settings: ModelSettings, listen: Listener = unheard
) -> Iterator[tuple[int, Trained]]:
    """Each task's position and result, as it finishes."""
    with _one_thread(), tqdm(total=len(tasks), bar_format=_BAR, mininterval=1, leave=False) as bar:

        def advance(network: FluxNetwork, share: float) -> None:
            bar.update(min(network.models * share, bar.total - bar.n))

        if best_device().type == "cuda" or len(tasks) == 1:
            yield from train_in_passes(examples, tasks, shape, settings, advance, listen)
            return
        parallel = Parallel(min(cpu_count(), len(tasks)), return_as="generator_unordered", mmap_mode="c")
        with _relayed_to(listen) as journal:
            work = delayed(_train_one)
            with _deaf_to_ctrl_c():
                results = parallel(work(at, examples, task, shape, settings, journal) for at, task in enumerate(tasks))
            for result in results:
                bar.update()
                yield result


def _train_one(
    position: int, examples: Examples, task: Task, shape: Shape, settings: ModelSettings, journal: Path
) -> tuple[int, Trained]:
    with _one_thread(), journal.open("a", buffering=1) as lines:

        def note(_: int, check: Check) -> None:
            lines.write(json.dumps([position, *check]) + "\n")

        return position, train(examples, [task], shape, settings, torch.device("cpu"), listen=note)[0]


@contextmanager
def _relayed_to(listen: Listener) -> Iterator[Path]:
    """A file that workers append their checks to. A thread reads it, while this one waits for their results."""
    done = threading.Event()
    with tempfile.NamedTemporaryFile("r") as journal:

        def relay() -> None:
            unfinished = ""
            while not done.wait(RELAY_SECONDS):
                *lines, unfinished = (unfinished + journal.read()).split("\n")
                for position, *check in map(json.loads, lines):
                    listen(position, Check(*check))

        relaying = threading.Thread(target=relay, daemon=True)
        relaying.start()
        try:
            yield Path(journal.name)
        finally:
            done.set()
            relaying.join()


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
    """Cores take a network each. Threads within so small a one gain little, and on a busy machine lose tenfold.

    That holds for NumPy's too, with which the caller scores each network while the next ones train.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)
