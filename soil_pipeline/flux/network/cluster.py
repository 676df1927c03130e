"""Trains on a Dask cluster. Arrays go out and weights come back, so workers need no disk of ours."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass

import dask
import torch
from distributed import Client, Future, KilledWorker, Queue, wait, warn
from tqdm import tqdm

from soil_pipeline import __version__
from soil_pipeline.config.cluster import ClusterSettings
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.device import best_device
from soil_pipeline.errors import SoilError
from soil_pipeline.flux.network.features import Examples
from soil_pipeline.flux.network.passes import train_in_passes
from soil_pipeline.flux.network.shape import Shape
from soil_pipeline.flux.network.training import Check, Listener, Task, Trained, train, unheard

log = logging.getLogger(__name__)

GPU = "GPU"  # The resource that a worker declares: `dask worker --resources GPU=1`.


@dataclass(frozen=True)
class ClusterTrainer:
    cluster: ClusterSettings

    def __call__(
        self,
        examples: Examples,
        tasks: Sequence[Task],
        shape: Shape,
        settings: ModelSettings,
        listen: Listener = unheard,
    ) -> Iterator[tuple[int, Trained]]:
        """Each task's position and result, as it finishes. A CPU takes one task at a time, a GPU its whole share."""
        with self._connected() as client:
            gpus = self._wait_for_workers(client, with_gpu=False)
            log.info("Training on %s of %s.", "the GPUs" if gpus else "the CPUs", self.cluster.scheduler)
            passes = min(gpus or len(tasks), len(tasks))
            resources = {GPU: 1} if gpus else None
            # Scattered data dies with the workers that hold it. The result of a task is made again.
            shared = client.submit(_as_is, examples, key=f"traces-{uuid.uuid4().hex}", resources=resources)
            pending, checks = {}, Queue(client=client)

            def relay() -> None:
                for position, *check in checks.get(batch=True):
                    listen(position, Check(*check))

            for first in range(passes):
                positions = range(first, len(tasks), passes)
                work = (shared, tasks[first::passes], shape, settings, bool(gpus), __version__, checks, positions)
                future = client.submit(_train_on_worker, *work, pure=False, priority=-first, resources=resources)
                pending[future] = positions
            with tqdm(total=len(tasks), unit="network", mininterval=1, leave=False) as bar:
                while pending:
                    for future in self._next_finished(client, list(pending), bool(gpus), relay):
                        positions = pending.pop(future)
                        yield from zip(positions, future.result(), strict=True)
                        bar.update(len(positions))

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """For other work than training, which finds the cluster through Dask's current client."""
        with self._connected() as client, client.as_current():
            self._wait_for_workers(client, with_gpu=False)
            yield

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        try:
            client = Client(self.cluster.scheduler, timeout=self.cluster.connect_seconds, set_as_default=False)
        except OSError as error:
            raise self._failure("does not answer. Start it, or correct cluster.scheduler in soil.toml") from error
        try:
            with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                yield client
        except KilledWorker as error:
            raise self._failure("lost every worker that tried one of the networks. Give them more memory") from error
        except (CancelledError, OSError) as error:
            raise self._failure("stopped answering. Start it and run again") from error
        except (ImportError, RuntimeError) as error:
            raise self._failure(
                f"failed: {str(error).splitlines()[0].rstrip('.')}. Check that it and its workers have "
                f"soil-pipeline {__version__}"
            ) from error

    def _next_finished(
        self, client: Client, futures: list[Future], with_gpu: bool, meanwhile: Callable[[], None]
    ) -> set[Future]:
        while True:
            meanwhile()
            try:
                with client.as_current():
                    return wait(futures, timeout=1, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                self._wait_for_workers(client, with_gpu)

    def _wait_for_workers(self, client: Client, with_gpu: bool) -> int:
        """Returns, once a worker is there to do the work, the number of workers that declare a GPU."""
        wanted, patience = "worker with a GPU" if with_gpu else "worker", self.cluster.worker_wait_seconds
        deadline = None
        while True:
            workers = client.sync(client.scheduler.identity)["workers"].values()
            gpus = sum(worker["resources"].get(GPU, 0) >= 1 for worker in workers)
            if gpus or (workers and not with_gpu):
                return gpus
            if deadline is None:
                log.info("Waiting up to %g s for a %s at %s.", patience, wanted, self.cluster.scheduler)
                deadline = time.monotonic() + patience
            if time.monotonic() >= deadline:
                raise self._failure(f"has no {wanted}. Start one, or raise cluster.worker_wait_seconds in soil.toml")
            time.sleep(0.2)

    def _failure(self, what: str) -> SoilError:
        return SoilError(f"The Dask scheduler at {self.cluster.scheduler} {what}. Finished folds are kept.")


def _as_is(examples: Examples) -> Examples:
    return examples


def _train_on_worker(
    examples: Examples,
    tasks: Sequence[Task],
    shape: Shape,
    settings: ModelSettings,
    on_gpu: bool,
    release: str,
    checks: Queue,
    positions: Sequence[int],
) -> list[Trained]:
    if release != __version__:
        raise RuntimeError(f"a worker has soil-pipeline {__version__}")
    torch.set_num_threads(1)

    def tell(model: int, check: Check) -> None:
        checks.put([positions[model], *check])

    if not on_gpu:
        return train(examples, tasks, shape, settings, torch.device("cpu"), listen=tell)
    if best_device().type == "cpu":
        warn("A Dask worker declares a GPU, but its torch finds none. It trains on its CPU.")
    return [trained for _, trained in train_in_passes(examples, tasks, shape, settings, listen=tell)]
