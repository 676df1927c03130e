"""Times calibrated prediction from hourly records that have all their flux readings.

python -m benchmarks.prediction_speed [--sites N] [--years N]

It prints the seconds of `soil_pipeline.predict`, from Parquet to Parquet, beside those of fitting LightGBM to
one site and predicting it, which is how the better peer fills gaps.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import soil_pipeline
from benchmarks.flux_peers import Peers
from soil_pipeline.workflow.model.base_model import read_flux_data


def record(site: str, hours: int, rng: np.random.Generator) -> pd.DataFrame:
    hour = np.arange(hours)
    t_soil = 12 - 9 * np.cos(hour * 2 * np.pi / 8766) + 3 * np.sin(hour * np.pi / 12) + rng.normal(0, 0.2, hours)
    theta_soil = 0.35 - 0.2 * (hour / rng.uniform(150, 400) % 1)
    flux = 8 * 2.2 ** (t_soil / 10 - 1.2) * theta_soil * rng.lognormal(0, 0.1, hours)
    channels = pd.DataFrame({"t_soil": t_soil, "theta_soil": theta_soil, "flux": flux}, dtype="float32")
    return channels.assign(site=site, time=pd.date_range("2010-01-01", periods=hours, freq="h", tz="UTC"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=1)
    parser.add_argument("--years", type=int, default=10)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    names, hours = [f"site {number}" for number in range(options.sites)], 8766 * options.years
    with tempfile.TemporaryDirectory() as scratch:
        home, large = Path(scratch), Path(scratch) / "large.parquet"
        soil_pipeline.init(home, "measured")
        pd.DataFrame({"site": ["training", *names], "lat": 45, "lon": 0}).to_csv(home / "sites.csv", index=False)
        record("training", 2000, rng).to_parquet(home / "inbox" / "training.parquet")
        soil_pipeline.train(home)
        first = record(names[0], hours, rng)
        first.to_parquet(home / "traces.parquet")
        with pyarrow.parquet.ParquetWriter(large, pa.Schema.from_pandas(first)) as writer:
            for name in names:
                writer.write_table(pa.Table.from_pandas(record(name, hours, rng)))

        wall, cpu = time.perf_counter(), time.process_time()
        soil_pipeline.predict(large, home, out=home / "predicted.parquet")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{options.sites} x {options.years} years: {wall:.1f} s ({cpu:.1f} s of CPU), {peak:.2f} GB at the peak")

        traces, cpu = read_flux_data(home), time.process_time()
        Peers(traces).at_each_site(np.ones(hours, bool))
        print(f"LightGBM, for each site, without intervals: {time.process_time() - cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
