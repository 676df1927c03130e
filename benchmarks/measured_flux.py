"""Scores the product and two peers on measured flux, at sites that the model was not trained on.

python -m benchmarks.measured_flux

Needs SOIL_TEST_DATA. R² is computed for each site and averaged within a group; tables give the groups' median.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.flux_peers import Peers
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.calibration.estimate import CARBON_PER_MINUTE, Estimate, Expected
from soil_pipeline.flux.fitting import fit_models
from soil_pipeline.flux.network.workers import train_all
from soil_pipeline.flux.validation.metrics import site_scores
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.traces.store import as_table
from soil_pipeline.traces.traceset import TraceSet
from soil_pipeline.workflow.model.base_model import read_flux_data

WILD_FACTOR = 10


def main() -> None:
    folder = Path(os.environ["SOIL_TEST_DATA"]) / "flux"
    traces = read_flux_data(folder)
    masks = pd.read_parquet(folder / "masks.parquet").assign(scored=True)
    flags = as_table(traces, {}).astype({"site": "str"}).merge(masks, how="left", on=["site", "time"])
    scored, spot, gap, tail = (flags[name].eq(True).to_numpy() for name in ("scored", "spot", "gap", "tail"))
    tasks = {"unseen": scored, "spot": scored & ~spot, "gap": gap, "tail": tail}

    ours, peers = left_out_estimate(traces).hiding(~scored), Peers(traces)
    pooled = peers.pooled(scored)
    others = {"network": ours.target.outputs["network"], **pooled}
    r2, intervals = {}, {}
    for task, hidden in tasks.items():
        visible, estimate = scored & ~hidden, ours.hiding(hidden)
        if task == "unseen":
            rivals = pooled
        else:
            rivals = peers.from_visits(visible, pooled) if task == "spot" else peers.at_each_site(visible)
        predictions = {"soil-pipeline": estimate.outputs["flux"], **rivals} | {
            f"calibrated {name}": around(estimate, flux).hiding(hidden, hidden).outputs["flux"]
            for name, flux in others.items()
        }
        r2[task] = pd.DataFrame({name: by_group(traces, flux, hidden) for name, flux in predictions.items()})
        intervals[task] = check_intervals(traces, estimate, hidden)

    show("Median R²", pd.DataFrame({task: table.median() for task, table in r2.items()}))
    best = {task: table[table[["curve", "trees"]].median().idxmax()] for task, table in r2.items()}
    show("R² minus the best peer's", pd.DataFrame({task: r2[task]["soil-pipeline"] - best[task] for task in r2}))
    show("Share inside the 90% interval, and errors of the sites' totals", pd.DataFrame(intervals))
    wild = with_a_wild_visit(ours.hiding(tasks["spot"])).outputs["flux"]
    print(f"Spot with one visit in twelve {WILD_FACTOR} times too high: ", end="")
    print(f"median R² {by_group(traces, wild, tasks['spot']).median():.3f}")


def left_out_estimate(traces: TraceSet) -> Estimate:
    """Each group's flux as expected by a model that was trained, with default settings, on the other groups."""
    settings, spreads = ModelSettings(), {}
    splitter = Splitter(traces, settings)
    outputs = {name: np.full(traces.bounds[-1], np.nan, np.float32) for name in ("flux", "network", "sigma")}
    splits = [splitter.split("loso", group) for group in splitter.folds("loso")]
    for split, model in fit_models(traces, splits, settings, train_all):
        left_out = traces.select(traces.traces_with(split.test))
        spreads |= {site: model.prior.blend(site).spread for site in left_out.about["site"]}
        expected = model.estimate(left_out).target.outputs
        for name, values in outputs.items():
            values[split.test] = expected[name]
    return Estimate(Expected(traces, outputs), None, settings.input_mode, spreads.__getitem__)


def around(estimate: Estimate, flux: np.ndarray) -> Estimate:
    """The same calibration around another model's prediction."""
    traces, outputs = estimate.target
    flux = np.where(np.isfinite(outputs["flux"]), flux, np.nan).astype(np.float32)
    return replace(estimate, target=Expected(traces, outputs | {"flux": flux}))


def with_a_wild_visit(estimate: Estimate) -> Estimate:
    traces, outputs = estimate.target
    flux, rng = traces.channel("flux").copy(), np.random.default_rng(0)
    for _, steps in traces.site_steps():
        flux[rng.choice(steps[np.isfinite(flux[steps])])] *= WILD_FACTOR
    return replace(estimate, target=Expected(replace(traces, channels=traces.channels | {"flux": flux}), outputs))


def by_group(traces: TraceSet, predicted: np.ndarray, hidden: np.ndarray) -> pd.Series:
    r2 = pd.Series({site: score.r2 for site, score in site_scores(traces, predicted, hidden).items()})
    return r2.groupby(dict(zip(traces.about["site"], traces.about["group"], strict=True))).mean()


def check_intervals(traces: TraceSet, estimate: Estimate, hidden: np.ndarray) -> dict[str, float]:
    """Totals are sums over the hidden hours of each site's days, months and whole record."""
    flux, outputs = traces.channel("flux")[hidden], estimate.outputs
    found = {"hours": np.mean((outputs["flux_lo"][hidden] <= flux) & (flux <= outputs["flux_hi"][hidden]))}
    site = traces.per_step(np.unique(traces.about["site"], return_inverse=True)[1])[hidden]
    for name, unit in {"daily totals": "D", "monthly totals": "M", "whole totals": "1000Y"}.items():
        period = np.full(len(hidden), -1)
        when = traces.time[hidden].astype(f"datetime64[{unit}]").astype(int)
        period[hidden] = np.unique(site * 10**6 + when, return_inverse=True)[1]
        true = np.bincount(period[hidden], flux) * CARBON_PER_MINUTE * traces.step_minutes
        low, high = np.quantile(estimate.carbon(period), [0.05, 0.95], axis=0)
        found[name] = np.mean((low <= true) & (true <= high))
    errors = np.abs(np.bincount(site, outputs["flux"][hidden]) / np.bincount(site, flux) - 1)
    return found | {"median error of a total": np.median(errors), "largest error of a total": errors.max()}


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.to_string(float_format='{:.3f}'.format)}\n")


if __name__ == "__main__":
    main()
