"""What the benchmarks on measured flux share: the sites, the draws of visits, and the scores."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.flux.base import series
from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.calibration.totals import CARBON_PER_MINUTE, QUANTILES
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.validation.metrics import score
from soil_pipeline.workflow.model.base_model import base_model

DATA = Path(os.environ.get("SOIL_TEST_DATA", "SOIL_TEST_DATA is not set"))
DRAWS, VISITS = 8, 12


class Hourly:
    """The hourly sites. `main` are the 21 on which settings were chosen, and `aside` the others."""

    def __init__(self) -> None:
        self.sites, self.tables = series.hourly_sites(DATA)
        self.rows, masks = self.sites.set_index("site"), pd.read_parquet(DATA / "flux" / "masks.parquet")
        self.masks = {site: rows.set_index("time").tz_convert(None) for site, rows in masks.groupby("site")}
        self.main, self.aside = sorted(self.masks), sorted(self.tables.keys() - self.masks.keys())

    def soil(self, site: str) -> pd.DataFrame:
        return self.tables[site].filter(["t_soil", "theta_soil", "flux"])

    def truth(self, site: str) -> pd.Series:
        """The hours that are scored."""
        table = self.soil(site).dropna(subset=["flux", "t_soil"])
        return table.loc[table.index.isin(self.masks[site].index) if site in self.masks else slice(None), "flux"]

    def visits(self, site: str, draw: int, count: int = VISITS) -> pd.DatetimeIndex:
        scored = self.soil(site).loc[self.truth(site).index]
        return series.daytime_visits(
            scored, self.rows.at[site, "lon"], count, np.random.default_rng([draw, *site.encode()])
        )

    def estimate(self, site: str, table: pd.DataFrame, seen: pd.Index, model: FluxModel | None = None) -> Estimate:
        """From those drivers and the `seen` readings, by the member of the base model that never saw the site."""
        traces = series.traces_of(self.sites, {site: series.only_at(table, seen, ("flux",))})
        return (model or base_model("sensor", 60)).estimate(traces, blind=True)


def scores(estimate: Estimate, truth: pd.Series) -> dict[str, float]:
    """Over the hours of `truth`: R², the error of their total, and whether hours and total lie in their intervals."""
    steps = pd.Index(estimate.target.traces.time).get_indexer(truth.index)
    truth, steps = truth[steps >= 0], steps[steps >= 0]
    flux, low, high = (estimate.outputs[name][steps] for name in ("flux", "flux_lo", "flux_hi"))
    period = np.full(len(estimate.driven), -1)
    period[steps] = 0
    least, most = np.quantile(estimate.carbon(period), QUANTILES) / (60 * CARBON_PER_MINUTE)
    inside = {
        "hours inside": truth.clip(lower=0).between(low, high).mean(),
        "totals inside": float(least <= truth.sum() <= most),
    }
    return point_scores(flux, truth) | inside


def point_scores(flux: np.ndarray, truth: pd.Series) -> dict[str, float]:
    return {"R²": score(truth.to_numpy(), flux).r2, "error of total": abs(flux.sum() / truth.sum() - 1)}


def straight_lines(readings: pd.Series, hours: pd.Index) -> np.ndarray:
    return np.interp(hours.to_numpy().astype(float), readings.index.to_numpy().astype(float), readings)


def summary(rows: list[dict], groups: pd.Series) -> pd.DataFrame:
    """By `task`: means within each group of sites; then the groups' median of R², and their mean of the rest."""
    table = pd.DataFrame(rows)
    sites = table.groupby(["task", "site"], sort=False).mean().reset_index()
    by_group = (
        sites.drop(columns="site")
        .groupby(["task", sites["site"].map(groups)], sort=False)
        .mean()
        .groupby("task", sort=False)
    )
    return by_group.mean().assign(**{"R²": by_group["R²"].median(), "mean R²": by_group["R²"].mean()})


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.to_string(float_format='{:.3f}'.format, na_rep='')}\n", flush=True)
