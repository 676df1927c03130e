"""What a home's own model and inputs add to the base model.

python -m benchmarks.own_models [month] [level] [leaves] [budget]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.campaigns import ASIDE
from benchmarks.skill import DATA, DRAWS, Hourly, scores, show
from soil_pipeline.channels import INPUT
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.flux.base.model import blind_member
from soil_pipeline.flux.base.series import campaigns, only_at, traces_of
from soil_pipeline.flux.calibration.shared_level import kriging_weights, shared_level
from soil_pipeline.flux.fitting import fit_models
from soil_pipeline.flux.network.workers import train_all
from soil_pipeline.flux.validation.evaluation import evaluate
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.simulation.demo_sites import demo_sites
from soil_pipeline.simulation.twin import generated_weather, simulate
from soil_pipeline.workflow.model.base_model import base_model

LEAST_MONTHS = 9


def month() -> None:
    """Each site with most of a year trains on the flux of one July, or else of its best-read month."""
    hourly, rows, settings = Hourly(), [], ModelSettings()
    for site in hourly.tables:
        truth = hourly.truth(site)
        counts = truth.groupby(truth.index.to_period("M")).size().sort_values(ascending=False)
        read = min(counts.index, key=lambda period: period.month != 7 or counts[period] < 300)
        truth = truth[abs(truth.index - read.start_time) < pd.Timedelta(days=183)]
        if truth.index.month.nunique() < LEAST_MONTHS:
            continue
        table, seen = (
            hourly.soil(site).loc[truth.index[0] : truth.index[-1]],
            truth.index[truth.index.to_period("M") == read],
        )
        traces = traces_of(hourly.sites, {site: only_at(table, seen, ("flux",))})
        ((_, own),) = fit_models(traces, [Splitter(traces, settings).final()], settings, train_all)
        for name, model in {"its own model": own, "the base model": None}.items():
            rows.append({"model": name, **scores(hourly.estimate(site, table, seen, model), truth)})
    show(f"One month of flux at {len(rows) // 2} sites", pd.DataFrame(rows).groupby("model").agg(["mean", "median"]))


def level() -> None:
    """A campaign with no reading, whose study's other campaigns stand for the rest of its home."""
    (sites, tables), model = campaigns(DATA), base_model("sensor", 60)
    levels = {}
    for site, table in tables.items():
        traces, flux = traces_of(sites, {site: table.assign(flux=np.nan)}), table["flux"].dropna()
        expected = pd.Series(model.predict(traces, blind=True)["flux"], traces.time)
        levels[site] = np.log(flux.sum() / expected[flux.index].sum())
    rows = []
    for _, study in sites.groupby("study"):
        for site, lat, lon in study[["site", "lat", "lon"]].to_numpy():
            if len(others := study[study["site"] != site]):
                shared = shared_level(kriging_weights(others, others["site"].map(levels).to_numpy()), lat, lon)
                alone, at_home = abs(np.expm1(np.array([0, shared]) - levels[site]))
                rows.append({"set aside": blind_member(lat, lon) in ASIDE, "alone": alone, "in its home": at_home})
    show("Error of the level", pd.DataFrame(rows).groupby("set aside").agg(["mean", "size"]))


def leaves() -> None:
    """The alfalfa, with and without its leaf area as an input."""
    hourly, site, rows = Hourly(), "US-Bi1", []
    plain, truth = hourly.soil(site), hourly.truth(site)
    area = pd.read_parquet(DATA / "flux" / "alfalfa.parquet").set_index("time").tz_convert(None)["lai"]
    fortnight = (truth.index - truth.index[0]).days // 14 % 5
    tasks = [(f"{count} visits", hourly.visits(site, draw, count)) for count in (12, 48) for draw in range(DRAWS)]
    for task, seen in [*tasks, *(("gap", truth.index[fortnight != choice]) for choice in range(5))]:
        for name, table in {"without": plain, "with": plain.assign(**{INPUT + "lai": area})}.items():
            rows.append(
                {"task": task, "leaf area": name, **scores(hourly.estimate(site, table, seen), truth.drop(seen))}
            )
    show("Alfalfa", pd.DataFrame(rows).groupby(["task", "leaf area"]).mean())


def budget() -> None:
    """500 simulated site-years that count as measured, under the default budget and under more steps."""
    sites = {name: np.resize(values, 100) for name, values in demo_sites().items()}
    sites["site"] = np.array([f"plot {number}" for number in range(100)], object)
    settings = SimulationSettings(years=5)
    traces = replace(simulate(generated_weather(sites, settings, 60), settings), origin="measured")
    for steps in (None, 6000):
        model_settings = ModelSettings(steps=steps)
        split = Splitter(traces, model_settings).split("random", "all")
        ((_, model),) = fit_models(traces, [split], model_settings, train_all)
        table = evaluate(model, traces, split).scores.groupby("model")[["r2", "rmse"]].mean()
        show(f"{model.curves[0][-1][0]:.0f} steps", table)


if __name__ == "__main__":
    for benchmark in (month, level, leaves, budget):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark()
