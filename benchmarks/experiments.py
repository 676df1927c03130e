"""Surveys thinned from real collars, and soils of a known Q10, through the code of `totals`, `contrast` and `scenario`.

python -m benchmarks.experiments [--seed N]

Needs SOIL_TEST_DATA. Seed 0 was used in development.
"""

import argparse
import logging
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.formula.api import mixedlm
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from benchmarks.skill import DATA, VISITS, Hourly, show, straight_lines
from soil_pipeline.config.data import DataSettings
from soil_pipeline.drivers.sources import SOIL
from soil_pipeline.flux.base.series import daytime_visits
from soil_pipeline.sites import no_deployments
from soil_pipeline.traces.merging import Part, merged
from soil_pipeline.traces.record import Caveats, Tables, make_record
from soil_pipeline.workflow.model.base_model import base_model
from soil_pipeline.workflow.predict.contrast import contrast_of
from soil_pipeline.workflow.predict.question import Question
from soil_pipeline.workflow.predict.responses import scenario_of
from soil_pipeline.workflow.predict.totals import totals_of

SURVEYS, DESIGNS = 20, 300
EFFECTS = (1.0, 1.2, 1.5)
MINUTES_APART = 6
READING_ERROR = 0.15


class Field:
    """A measured site: its probes, and its untreated collars at the hours that all of them have."""

    def __init__(self, hourly: Hourly, site: str, collars: pd.DataFrame) -> None:
        self.row, self.probes = hourly.rows.loc[site], hourly.soil(site).filter(SOIL)
        flux = collars.pivot_table("flux", "time", "collar").tz_convert(None)
        self.flux = flux.asfreq("h").ffill(limit=1).dropna()  # A round of eight chambers can take two hours.
        self.flux.index = self.flux.index.as_unit("s")
        self.probes = self.probes.loc[self.flux.index[0] : self.flux.index[-1]]

    def visits(self, rng: np.random.Generator) -> pd.DatetimeIndex:
        return daytime_visits(self.probes.assign(flux=self.flux.mean(axis=1)), self.row["lon"], VISITS, rng)

    def question(self, flux: Tables) -> Question:
        """About plots in this field, which share its probes."""
        sites = pd.DataFrame([self.row] * len(flux)).assign(site=list(flux)).reset_index(drop=True)
        layers = [flux, dict.fromkeys(flux, self.probes)]
        record = make_record(sites, no_deployments(), layers, DataSettings())
        return Question(None, base_model("sensor", 60), record.traces, Caveats())

    def total(self, readings: pd.DataFrame, first_minute: int) -> pd.Series:
        """Of [visit, collar], read one after the other."""
        rows = [
            pd.DataFrame({"time": flux.index + np.timedelta64(60 * (first_minute + MINUTES_APART * turn), "s")})
            .assign(site="plot", port=str(collar), flux=flux.to_numpy())
            .dropna()
            for turn, (collar, flux) in enumerate(readings.items())
        ]
        table = merged([Part(pd.concat(rows), False)], 60)
        return totals_of(self.question({"plot": table}), "all", None, None).iloc[0]


def surveys(field: Field, rng: np.random.Generator) -> Iterator[dict]:
    for _ in range(SURVEYS):
        readings = field.flux.loc[field.visits(rng), rng.permutation(field.flux.columns)[:4]]
        minute, lost = int(rng.integers(60)), readings.copy()
        usual = field.total(readings, minute)["total"]
        lost.loc[lost.index[VISITS // 2 :], readings.mean().idxmax()] = np.nan
        yield {
            "25 minutes later": field.total(readings, minute + 25)["total"] / usual - 1,
            "highest collar lost": field.total(lost, minute)["total"] / usual - 1,
        }


def design(field: Field, effect: float, rng: np.random.Generator) -> dict[str, tuple[float, float]]:
    """Half of the collars, chosen at random, are treated. Gives each method's 90% interval for the ratio."""
    readings = field.flux.loc[field.visits(rng), rng.permutation(field.flux.columns)].rename(columns=str)
    treated = np.arange(readings.shape[1]) % 2 == 1
    readings = readings * np.where(treated, effect, 1)
    plots = pd.DataFrame({"treatment": np.where(treated, "treated", "control")}, readings.columns)
    plots = plots.assign(block=None, treatment_start=pd.NaT, timezone=None, ra_fraction=np.nan)
    question = field.question({plot: flux.to_frame("flux").astype("float32") for plot, flux in readings.items()})
    ours = contrast_of(question, plots, "control", None, None)[0].iloc[0]

    totals = np.array([straight_lines(flux, field.probes.index).sum() for _, flux in readings.items()])
    difference = stats.ttest_ind(totals[treated], totals[~treated]).confidence_interval(0.9)
    visits = readings.clip(lower=0.05).rename_axis(index="visit", columns="plot").stack().rename("flux").reset_index()
    visits["treated"] = visits["plot"].isin(readings.columns[treated]).astype(float)
    mixed = mixedlm("np.log(flux) ~ treated + C(visit)", visits, groups="plot").fit(method="powell")
    return {
        "soil-pipeline": (ours["ratio_lo"], ours["ratio_hi"]),
        "t-test": tuple(1 + np.array(difference) / totals[~treated].mean()),
        "mixed model": tuple(np.exp(mixed.conf_int(0.1).loc["treated"])),
    }


def warmed(field: Field, rng: np.random.Generator) -> pd.Series:
    """A soil with a Q10 of 2, whose roots add a season of their own."""
    days = field.probes.index.day_of_year - rng.uniform(150, 250)
    flux = 2 ** (field.probes["t_soil"] / 10) * np.exp(rng.uniform(0, 0.3) * np.cos(2 * np.pi * days / 365))
    flux = flux[field.visits(rng)] * rng.lognormal(0, READING_ERROR, VISITS)
    return scenario_of(field.question({"plot": flux.to_frame("flux")}), 2, 0, None, None).iloc[0]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=1)
    rng, hourly = np.random.default_rng(parser.parse_args().seed), Hourly()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", ConvergenceWarning)
    collars = pd.read_parquet(DATA / "flux" / "collars.parquet").query("treatment == 'control'")
    fields = {site: Field(hourly, site, rows) for site, rows in collars.groupby("site")}

    changes = pd.DataFrame(row for field in fields.values() for row in surveys(field, rng))
    show(
        "Change of a total",
        pd.DataFrame({"mean": changes.mean(), "mean size": changes.abs().mean(), "largest": changes.abs().max()}),
    )

    large, rows = [field for field in fields.values() if field.flux.shape[1] >= 8], []
    for number in range(DESIGNS):
        effect = EFFECTS[number % len(EFFECTS)]
        for method, (low, high) in design(large[number % len(large)], effect, rng).items():
            rows.append({"method": method, "effect": effect, "holds": low <= effect <= high, "finds": low > 1})
    show(f"{DESIGNS} designs", pd.DataFrame(rows).pivot_table(["holds", "finds"], "method", "effect", margins=True))

    rises = pd.DataFrame(warmed(field, rng) for field in fields.values() for _ in range(SURVEYS))
    rises["holds"] = (rises["ratio_lo"] <= 2**0.2) & (rises["ratio_hi"] >= 2**0.2)
    show("2 °C at a Q10 of 2", rises[["ratio", "holds"]].astype(float).agg(["min", "mean", "max"]))


if __name__ == "__main__":
    main()
