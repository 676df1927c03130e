"""A real Dask scheduler and workers, each a process on loopback."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from distributed import Client

import soil_pipeline
from soil_pipeline import SoilError
from soil_pipeline.config.cluster import ClusterSettings
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.fitting import fit_models, fit_variants
from soil_pipeline.flux.network import cluster as cluster_module
from soil_pipeline.flux.network.cluster import ClusterTrainer
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.validation import metrics_table
from soil_pipeline_tests.homes import measured_home, readings, traces_of
from soil_pipeline_tests.processes import Processes, free_port

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, processes):
        port = free_port()
        self.processes, self.address = processes, f"tcp://127.0.0.1:{port}"
        processes.start("scheduler", ["dask", "scheduler", "--port", port, *LOOPBACK])
        self.client = Client(self.address, timeout=120, set_as_default=False)

    def workers(self):
        return {worker["name"]: address for address, worker in self.client.scheduler_info()["workers"].items()}

    def add(self, name, *flags):
        command = ["dask", "worker", self.address, "--name", name, "--nthreads", 1, "--no-nanny", *LOOPBACK, *flags]
        self.processes.start(name, command)
        self.processes.wait_until(lambda: name in self.workers())

    def fill(self):
        while len(self.workers()) < 2:
            self.add(f"worker-{len(self.processes.started)}")

    def kill(self, name):
        self.processes.started[name].kill()
        self.processes.wait_until(lambda: name not in self.workers())

    def training(self):
        """The names of the workers that have a network to train."""
        processing = self.client.processing()
        return [name for name, address in self.workers().items() if "train" in str(processing.get(address))]

    def count(self, attribute):
        counts = self.client.run(lambda dask_worker: getattr(dask_worker.state, attribute))
        return {name: counts[address] for name, address in self.workers().items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        cluster = Cluster(processes)
        with cluster.client:
            yield cluster


def fit(scheduler, members=2, steps=5, **waits):
    traces, settings = traces_of(readings("a")), ModelSettings(steps=steps, members=members)
    trainer = ClusterTrainer(ClusterSettings(scheduler, **waits))
    ((_, model),) = fit_models(traces, [Splitter(traces, settings).final()], settings, trainer)
    return model


def test_an_unreachable_scheduler_is_named(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    home = measured_home(tmp_path, ["north"], cluster={"scheduler": address, "connect_seconds": 0.2})
    with pytest.raises(SoilError, match=f"{address} does not answer.*cluster.scheduler"):
        soil_pipeline.train(home)
    (run,) = Tracker(home).client.search_runs([Tracker(home).experiment_id])
    assert run.info.status == "FAILED" and address in run.data.tags["error"]


def test_a_cluster_without_workers_is_given_up(cluster):
    for name in cluster.workers():
        cluster.kill(name)
    with pytest.raises(SoilError, match="has no worker"):
        fit(cluster.address, worker_wait_seconds=0.3)


def test_both_workers_train_and_the_traces_travel_once(cluster):
    cluster.fill()
    before = cluster.count("executed_count"), cluster.count("transfer_incoming_count_total")
    assert len(fit(cluster.address, members=8, steps=20).curves) == 8
    assert all(count > before[0][name] for name, count in cluster.count("executed_count").items())
    assert sum(cluster.count("transfer_incoming_count_total").values()) - sum(before[1].values()) == 1


def test_the_workers_checks_arrive_while_they_train(cluster):
    cluster.fill()
    traces, settings, heard = traces_of(readings("a")), ModelSettings(steps=400, members=1), []
    variants, trainer = (
        [(Splitter(traces, settings).final(), settings)],
        ClusterTrainer(ClusterSettings(cluster.address)),
    )
    ((_, model),) = fit_variants(traces, variants, trainer, lambda _, check: heard.append(list(check)))
    assert heard[1:] and heard[1:] == model.curves[0][: len(heard) - 1]


def test_a_worker_of_another_release_is_refused(cluster, monkeypatch):
    cluster.fill()
    monkeypatch.setattr(cluster_module, "__version__", "99.0")
    with pytest.raises(SoilError, match=f"a worker has soil-pipeline {soil_pipeline.__version__}"):
        fit(cluster.address)


def test_a_backfill_outlives_a_worker_and_scores_as_one_machine_does(cluster, finished_home, tmp_path):
    cluster.fill()
    home = measured_home(tmp_path, cluster={"scheduler": cluster.address})
    with ThreadPoolExecutor() as threads:
        killed = threads.submit(lambda: cluster.kill(cluster.processes.wait_until(cluster.training, 60)[0]))
        scores = soil_pipeline.cv("loso", home)
        killed.result()
    alone = metrics_table(finished_home).query("scheme == 'loso'").reset_index(drop=True)
    pd.testing.assert_frame_equal(scores, alone, check_exact=True)


def test_a_worker_that_declares_a_gpu_gets_every_network_in_one_pass(cluster, recwarn):
    cluster.add("gpu", "--resources", "GPU=1")
    before = cluster.count("executed_count")
    assert len(fit(cluster.address, members=3).curves) == 3
    assert cluster.count("executed_count") == before | {"gpu": 2}  # The traces, and the pass.
    cluster.kill("gpu")


def test_a_scheduler_that_dies_is_named(cluster):
    """Last, because it ends the cluster."""
    if not cluster.workers():
        cluster.add("last")

    def kill_scheduler():
        cluster.processes.wait_until(cluster.training, 60)
        cluster.client.close()
        cluster.processes.started["scheduler"].kill()

    with ThreadPoolExecutor() as threads, pytest.raises(SoilError, match="stopped answering"):
        threads.submit(kill_scheduler)
        fit(cluster.address, steps=5000, connect_seconds=1)
