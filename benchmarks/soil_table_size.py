"""Ingests and trains on a generated release of LUCAS-MEGA's size: 72,552 rows and 1,017 features, mostly blank.

python -m benchmarks.soil_table_size [--steps N]
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.soilformer.ingestion import ingest
from soil_pipeline.workflow.soilformer.commands import train_soilformer

ROWS, SCALARS, CLASSES, VECTORS, VECTOR_LENGTH = 72_552, 817, 160, 40, 6
SURVEYS = 30


def write_release(folder: Path) -> None:
    """Each row comes from one survey, and each feature was measured by about 15% of the surveys."""
    rng = np.random.default_rng(0)
    factors, survey = rng.normal(size=(ROWS, 8)), rng.integers(SURVEYS, size=ROWS)
    columns, meta = {"sample_id": pa.array(np.arange(ROWS)), "site": pa.array(np.arange(ROWS) // 3)}, {}
    for number in range(SCALARS + CLASSES + VECTORS):
        blank = (rng.random(SURVEYS) > 0.15)[survey] & (survey != number % SURVEYS)
        signal = factors @ rng.normal(0, 0.35, 8) + rng.normal(0, 0.3, ROWS)
        if number < SCALARS:
            cells, about = np.exp(signal).round(3), {"dataclass": "numeric"}
        elif number < SCALARS + CLASSES:
            cells, about = np.array(list("ABCDEFGH"))[(signal + 4).clip(0, 7).astype(int)], {"dataclass": "categorical"}
        else:
            cells = np.full(ROWS, "", object)
            cells[~blank] = list(map(str, (signal[~blank, None] + np.arange(VECTOR_LENGTH)).round(3).tolist()))
            about = {"dataclass": "numeric", "is_array_valued": True, "array_length": VECTOR_LENGTH}
        columns[f"feature_{number}"], meta[f"feature_{number}"] = pa.array(cells, mask=blank), about
    pyarrow.csv.write_csv(pa.table(columns), folder / "tabular_data.csv")
    (folder / "tabular_meta.json").write_text(json.dumps(meta))


def ingest_release(release: Path, out: Path) -> str:
    table = ingest(release, SoilFormerSettings())
    table.save(out)
    return f"{len(table.features):,} features, {table.cells.isna().to_numpy().mean():.0%} blank"


def train_on_release(release: Path, out: Path, steps: int | None) -> str:
    scores = train_soilformer(release, out, steps=steps)
    return f"error {(scores['error_alone'] / scores['baseline_error']).mean():.2f} of the baseline's"


def measure(work: Callable[..., str], *arguments: object) -> str:
    start = time.perf_counter()
    result, usage = work(*arguments), resource.getrusage(resource.RUSAGE_SELF)
    seconds = f"{time.perf_counter() - start:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU)"
    return f"{seconds}, {usage.ru_maxrss / 1e6:.1f} GB at the peak; {result}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="Optimizer steps. Memory does not depend on them.")
    steps = parser.parse_args().steps
    fresh_processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, fresh_processes as processes:
        out, release = Path(scratch), Path(scratch, "release")
        release.mkdir()
        processes.submit(write_release, release).result()
        print("Ingestion:", processes.submit(measure, ingest_release, release, out).result(), flush=True)
        print("Ingestion and training:", processes.submit(measure, train_on_release, release, out, steps).result())


if __name__ == "__main__":
    main()
