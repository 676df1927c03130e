"""Times the reading of one large file in the inbox against a bare `pandas.read_csv`.

python -m benchmarks.ingest [--rows N] [--european]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import soil_pipeline
from soil_pipeline.home import Home
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_readings import inbox_readings
from soil_pipeline.workflow.record.site_table import load_sites

SITES = [f"plot {number}" for number in range(20)]
ZONE = "Europe/Berlin"
NAMES = ["site", "time", "t_soil", "theta_soil", "flux"]


def write_readings(path: Path, rows: int, european: bool) -> None:
    """Readings every five minutes, in local time with its clock changes."""
    rng, count = np.random.default_rng(0), rows // len(SITES)
    moments = pd.date_range("2015-01-01", periods=count, freq="5min", tz=ZONE, unit="s").tz_localize(None)
    stamps = pc.strftime(pa.array(moments), _spelling(european))
    separator, day = _dialect(european)["sep"], np.sin(np.arange(count) * 2 * np.pi / 288)
    with path.open("wb") as file:
        file.write(f"{separator.join(NAMES)}\n".encode())
        for site in SITES:
            noisy = (level * (1 + 0.3 * day + rng.normal(0, 0.02, count)) for level in (12, 0.25, 3))
            cells = [pa.array(values.round(3)).cast(pa.string()) for values in noisy]
            cells = [pc.replace_substring(column, ".", ",") for column in cells] if european else cells
            options = pa.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
            pa.csv.write_csv(pa.table([pa.repeat(site, count), stamps, *cells], NAMES), file, options)


def bare_pandas(path: Path, european: bool) -> str:
    return f"{len(pd.read_csv(path, **_dialect(european))):,} rows"


def pandas_to_hours(path: Path, european: bool) -> str:
    """The least that a script must do to get hourly means in UTC. It checks nothing and keeps nothing."""
    table = pd.read_csv(path, **_dialect(european))
    shown = pd.to_datetime(table.pop("time"), format=_spelling(european))
    hours = shown.dt.tz_localize(ZONE, ambiguous="infer").dt.tz_convert(None).dt.floor("h")
    return f"{len(table.groupby(['site', hours]).mean()):,} hours"


def ingest(home: Home, sites: pd.DataFrame) -> str:
    return f"{sum(map(len, inbox_readings(home, read_inbox(home)).values())):,} hours"


def _dialect(european: bool) -> dict[str, str]:
    return {"sep": ";", "decimal": ","} if european else {"sep": ",", "decimal": "."}


def _spelling(european: bool) -> str:
    return "%d.%m.%Y %H:%M" if european else "%Y-%m-%d %H:%M:%S"


def measured(work: Callable[[], str]) -> tuple[float, float, float, str]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.perf_counter() - wall, time.process_time() - cpu, peak_gb, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--european", action="store_true", help="semicolons, decimal commas and 31.05.2024")
    options = parser.parse_args()
    # Each measurement has a process of its own, for its peak memory.
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        home = Home.open(soil_pipeline.init(folder, "measured"), {"inbox": {"settle_seconds": 0}})
        pd.DataFrame({"site": SITES, "lat": 52, "lon": 10, "timezone": ZONE}).to_csv(home.site_table, index=False)
        path, ours = home.inbox / "large.csv", partial(ingest, home, load_sites(home))
        pool.apply(write_readings, (path, options.rows, options.european))
        print(f"{path.stat().st_size / 1e6:,.0f} MB, pandas {pd.__version__}")
        results = {
            "bare read_csv": pool.apply(measured, (partial(bare_pandas, path, options.european),)),
            "pandas to hours": pool.apply(measured, (partial(pandas_to_hours, path, options.european),)),
            "ingest": pool.apply(measured, (ours,)),
        }
        (home.inbox / "small.csv").write_text(f"site,time,flux\n{SITES[0]},2015-01-01 14:00,2\n")
        results["one more file"] = pool.apply(measured, (ours,))
    peer_wall, peer_cpu, *_ = results["bare read_csv"]
    for name, (wall, cpu, peak_gb, result) in results.items():
        print(
            f"{name:16} {wall:5.1f} s ({wall / peer_wall:.1f} x)  CPU {cpu:5.1f} s ({cpu / peer_cpu:.1f} x)  "
            f"peak {peak_gb:.2f} GB  {result}"
        )


if __name__ == "__main__":
    main()
