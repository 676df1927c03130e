"""Times `soilformer train` and `fill`, as commands and in Python, on a usual generated table and on ten times that.

python -m benchmarks.soil_table_speed
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from soil_pipeline import fill_table, train_soilformer
from soil_pipeline.soilformer.generated import generated_table

SITES = (1000, 10_000)  # Of three layers each.


def cpu_seconds(work: Callable[[], object]) -> float:
    """Those of this process and of its children."""
    start = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - start


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "soil_pipeline", "soilformer", *map(str, arguments)], check=True)


def measure(sites: int, folder: Path) -> dict[str, float]:
    table, model, out = folder / "table.csv", folder / "model", folder / "filled.csv"
    generated_table(sites).to_csv(table, index=False)
    works = {
        "train, command": partial(command, "train", table, "--out", model),
        "train, Python": partial(train_soilformer, table, model),
        "fill, command": partial(command, "fill", table, "--model", model, "--out", out),
        "fill, Python": partial(fill_table, table, model, out),
        "fill to xlsx, Python": partial(fill_table, table, model, out.with_suffix(".xlsx")),
    }
    return {name: cpu_seconds(work) for name, work in works.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = {f"{3 * sites:,} rows": measure(sites, Path(scratch)) for sites in SITES}
    print("CPU seconds", pd.DataFrame(seconds).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
