"""Time and memory of each command and asset, on a usual home and on two with ten times the data.

    python -m benchmarks.scale [SITESxYEARS ...]

Training is held to a few steps, so that all the other work shows. Sites come in groups of a twentieth.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import soil_pipeline
from benchmarks.homes import Cost, timed_command
from soil_pipeline.config.file import render_settings
from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.home import SETTINGS_FILE, Home
from soil_pipeline.simulation.demo_sites import demo_sites
from soil_pipeline.simulation.twin import generated_weather, simulate
from soil_pipeline.traces.store import as_table


def main() -> None:
    table = {}
    for size in sys.argv[1:] or ["20x1", "200x1", "20x10"]:
        with tempfile.TemporaryDirectory() as folder:
            table[size] = costs(make_home(Path(folder), *map(int, size.split("x"))))
    print(pd.DataFrame(table).fillna("").to_string())


def make_home(root: Path, sites: int, years: int) -> Home:
    """A measured home with a CSV for each site, and no gaps."""
    table = {name: np.resize(values, sites) for name, values in demo_sites().items()}
    table |= {"group": table["site"], "site": np.array([f"plot {number}" for number in range(sites)], object)}
    settings = SimulationSettings(first_year=2012, years=years)
    traces = simulate(generated_weather(table, settings, 60), settings)
    home = soil_pipeline.init(root)
    (root / SETTINGS_FILE).write_text(render_settings({"model": {"steps": 16}}), encoding="utf-8")
    pd.DataFrame(table)[["site", "group", "lat", "lon", "timezone"]].to_csv(home.site_table, index=False)
    readings = as_table(traces, {name: traces.channels[name] for name in ("t_soil", "theta_soil", "flux")})
    for site, rows in readings.groupby("site"):
        rows.to_csv(home.inbox / f"{site}.csv", index=False)
    return home


def costs(home: Home) -> dict[str, str]:
    def cost(*arguments: object) -> Cost:
        return timed_command(*arguments, "--home", home.root)

    commands = {"run": cost("run")}
    with open_instance(home) as instance:
        steps = [step for run in instance.get_runs()[::-1] for step in instance.get_run_step_stats(run.run_id)]
    commands |= {
        "run again": cost("run"),
        "totals": cost("totals"),
        "train --no-attention": cost("train", "--no-attention"),
        "predict, all files": cost("predict", *home.inbox.iterdir(), "--out", home.root / "flux.parquet"),
        "totals --by day": cost("totals", "--by", "day"),
        "response": cost("response"),
        "scenario": cost("scenario", "--warming", 2),
        "forecast": cost("forecast", "--out", home.root / "outlook.parquet"),
        "compare": cost("compare", 1, 2),
        "promote": cost("promote", 2),
        "prune": cost("prune"),
        "inspect, one file": timed_command("inspect", home.inbox / "plot 0.csv"),
    }
    return {name: f"{seconds:.1f} s, {peak:.1f} GB" for name, (seconds, peak) in commands.items()} | {
        f"asset {step.step_key}": f"{step.end_time - step.start_time:.1f} s"
        for step in steps
        if step.end_time - step.start_time > 1
    }


if __name__ == "__main__":
    main()
