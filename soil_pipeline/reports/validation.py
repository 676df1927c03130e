"""The report's sections on skill and on the data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS, Origin
from soil_pipeline.flux.validation.tasks import TASKS
from soil_pipeline.reports.drawing import Picture
from soil_pipeline.reports.headings import SCHEME_TITLES, percent
from soil_pipeline.reports.page import Section
from soil_pipeline.reports.skill_figures import (
    fold_bars,
    predicted_against_observed,
    site_map,
    trace_with_attention,
)

GOOD_R2, SMALL_ERROR = 0.5, 0.25
SHOWN_DAYS = 42


def validation_sections(
    metrics: pd.DataFrame,
    summary: pd.DataFrame,
    site_scores: pd.DataFrame,
    predictions: Mapping[str, pd.DataFrame],
    origin: Origin,
) -> list[Section]:
    ours = site_scores[site_scores["model"] == "lstm"]
    introduction = (
        "These are not scores of the model that made the answers. Each test trains that kind of model anew, without "
        "some weeks, a year or a site, and scores it there. Where the site has other readings, they calibrate it. R² "
        "and RMSE are computed for each site, then averaged. The simple curve is a regression on soil temperature, "
        "moisture and their squares."
    )
    in_task = summary["model"].str.endswith(tuple(f"_{task}" for task in TASKS))
    folds = [fold_bars(metrics[metrics["scheme"] == scheme], origin) for scheme in predictions if scheme != "random"]
    sections = [
        Section(
            "Skill",
            [introduction, summary[~in_task].drop(columns="origin"), predicted_against_observed(predictions, origin)],
        ),
        Section(
            "Folds",
            [
                *folds,
                metrics[metrics["model"].isin(["lstm", "curve"])].filter(
                    ["scheme", "fold", "model", "n", "r2", "rmse"]
                ),
            ],
        ),
    ]
    if in_task.any():
        sections.insert(1, _calibrated(summary[in_task].drop(columns=["scheme", "origin"])))
    if "loso" in predictions:
        sections.append(_unseen_sites(ours[ours["scheme"] == "loso"], predictions["loso"], origin))
    examples = [
        _example(table, ours[ours["scheme"] == scheme], scheme, origin)
        for scheme, table in predictions.items()
        if scheme != "loyo"
    ]
    return [*sections, Section("Example weeks", examples)] if examples else sections


def data_section(coverage: pd.DataFrame) -> Section:
    shares = coverage.columns.difference(["site", "first", "last", "steps"])
    table = coverage.assign(**{name: coverage[name].map(percent) for name in shares})
    table = table.rename(columns={name: about.long_name for name, about in CHANNELS.items()})
    return Section("Data", ["Each site's period, and the share of its time steps that have a value.", table])


def diagnose(scores: pd.DataFrame) -> np.ndarray:
    """Why each site scores as it does, from its `r2`, `rmse`, `mean_flux`, `bias` and what lies `outside` training."""
    reasons = {
        "good": scores["r2"] >= GOOD_R2,
        "steady flux": scores["rmse"] <= SMALL_ERROR * scores["mean_flux"],
        "outside training": scores["outside"] != "",
        "wrong level": scores["bias"] ** 2 >= scores["rmse"] ** 2 / 2,
    }
    return np.select(list(reasons.values()), list(reasons), "unexplained")


def _calibrated(summary: pd.DataFrame) -> Section:
    explanation = (
        "The sites that were left out, once the calibration sees some of their flux, scored on the rest. It sees "
        "twelve daytime visits; or all but gaps of one fortnight in five; or all but the last quarter. The simple "
        "curve is scaled to the mean of the same readings."
    )
    return Section("What readings buy", [explanation, summary])


def _unseen_sites(scores: pd.DataFrame, predictions: pd.DataFrame, origin: Origin) -> Section:
    means = predictions.dropna(subset="observed").groupby("site", observed=True)[["observed", "flux"]].mean()
    scores = scores.join(
        pd.DataFrame({"mean_flux": means["observed"], "bias": means["flux"] - means["observed"]}), "site"
    )
    explanations = [
        f"Steady flux: R² is low, but there is little to explain: RMSE is under {SMALL_ERROR:.0%} of the mean.",
        "Outside training: the model never saw such a soil or such weather.",
        "Wrong level: most of the error is in the site's mean, which a few visits would mend.",
    ]
    table = scores.assign(diagnosis=diagnose(scores)).sort_values("r2")
    table = table.filter(["site", "r2", "rmse", "mean_flux", "diagnosis", "against_training"])
    return Section(
        "Unseen sites",
        [site_map(scores, origin), "With no reading of their own, the worst first.", table, explanations],
    )


def _example(predictions: pd.DataFrame, scores: pd.DataFrame, scheme: str, origin: Origin) -> Picture:
    """The best-measured weeks of the site with the median score."""
    site = scores.sort_values("r2").iloc[(len(scores) - 1) // 2]
    rows = predictions[predictions["site"] == site["site"]]
    span = pd.Timedelta(days=SHOWN_DAYS)
    end = rows.set_index("time")["observed"].sort_index().rolling(span).count().idxmax()
    title = f"{SCHEME_TITLES[scheme]}: {site['site']}, the median site (R² {site['r2']:.2f}, RMSE {site['rmse']:.2f})"
    return trace_with_attention(rows[(rows["time"] > end - span) & (rows["time"] <= end)], title, origin)
