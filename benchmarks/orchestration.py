"""What Dagster and MLflow add to twenty LOSO folds, from `cv` and from a backfill in the UI.

    python -m benchmarks.orchestration

Each side has a new home with the article's traces and the demo's short training, against which overhead shows most.
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dagster as dg
import psutil
import requests
from joblib.externals.loky import get_reusable_executor

from benchmarks.homes import protocol_home, timed_command
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.flux.fitting import fit_models
from soil_pipeline.flux.network.workers import train_all
from soil_pipeline.flux.validation.evaluation import evaluate
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.home import Home
from soil_pipeline.workflow.record.trace_store import build_traces
from soil_pipeline.workflow.templates import TEMPLATES

BACKFILL = """mutation {
  launchPartitionBackfill(backfillParams: {assetSelection: [{path: ["loso_fold"]}], allPartitions: true}) {
    ... on LaunchBackfillSuccess { backfillId }
  }
}"""


def main() -> None:
    seconds = {}
    for name, side in {"bare": bare, "cv": command, "UI backfill": backfill}.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds[name], busy = side(protocol_home(Path(folder), **TEMPLATES["demo"]["model"]))
        added = seconds[name] / seconds["bare"] - 1
        print(f"{name:12} {seconds[name]:6.1f} s, {added:+.0%}; cores {busy:.0f}% busy", flush=True)


def measured(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and how busy the machine's cores were."""
    psutil.cpu_percent()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started, psutil.cpu_percent()


def bare(home: Home) -> tuple[float, float]:
    """Trains and scores the folds, with the libraries imported and the traces in memory. Nothing is stored."""
    traces, settings = build_traces(home).traces, home.settings.model
    splitter = Splitter(traces, settings)
    splits = [splitter.split("loso", fold) for fold in splitter.folds("loso")]
    cost = measured(
        lambda: [evaluate(model, traces, split) for split, model in fit_models(traces, splits, settings, train_all)]
    )
    get_reusable_executor().shutdown()
    return cost


def command(home: Home) -> tuple[float, float]:
    return measured(lambda: timed_command("cv", "--scheme", "loso", "--home", home.root))


def backfill(home: Home) -> tuple[float, float]:
    """From the start of the backfill's run to its end."""
    timed_command("run", "--select", "traces", "--home", home.root)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [sys.executable, "-m", "soil_pipeline", "ui", "--home", str(home.root), "--port", str(port)]
    with (
        subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ui,
        open_instance(home) as instance,
    ):
        try:
            ui.stdout.readline()
            reply = requests.post(f"http://127.0.0.1:{port}/graphql", json={"query": BACKFILL}, timeout=60).json()
            ours = dg.RunsFilter.for_backfill(reply["data"]["launchPartitionBackfill"]["backfillId"])

            def wait_for(field: str) -> float:
                while not (records := instance.get_run_records(ours)) or not getattr(records[0], field):
                    time.sleep(0.5)
                assert not records[0].dagster_run.is_failure
                return getattr(records[0], field)

            started = wait_for("start_time")
            _, busy = measured(lambda: wait_for("end_time"))
            return wait_for("end_time") - started, busy
        finally:
            ui.terminate()


if __name__ == "__main__":
    main()
