"""The report's sections on skill and on the data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from soil_pipeline.channels import Origin
from soil_pipeline.flux.validation.tasks import TASKS
from soil_pipeline.reports.drawing import FLUX_UNIT, Picture
from soil_pipeline.reports.page import Section
from soil_pipeline.reports.skill_figures import (
    SCHEME_TITLES,
    fold_bars,
    predicted_against_observed,
    site_map,
    trace_with_attention,
)

GOOD_R2 = 0.5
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
        f"R² and RMSE ({FLUX_UNIT}) are computed for each site and averaged within a fold. 'lstm' is the model before "
        "it has read any of the test flux, and 'network' its network alone. 'curve' is the baseline: a regression on "
        "soil temperature, moisture and their squares."
    )
    in_task = summary["model"].str.endswith(tuple(f"_{task}" for task in TASKS))
    folds = [fold_bars(metrics[metrics["scheme"] == scheme], origin) for scheme in predictions if scheme != "random"]
    sections = [
        Section("Skill", [introduction, summary[~in_task], predicted_against_observed(predictions, origin)]),
        Section("Folds", [*folds, metrics[metrics["model"].isin(["lstm", "curve"])]]),
    ]
    if in_task.any():
        sections.insert(1, _calibrated(summary[in_task].drop(columns="scheme")))
    if "loso" in predictions:
        sections.append(_unseen_sites(ours[ours["scheme"] == "loso"], origin))
    examples = [
        _example(table, ours[ours["scheme"] == scheme], scheme, origin)
        for scheme, table in predictions.items()
        if scheme != "loyo"
    ]
    return [*sections, Section("Traces", examples)] if examples else sections


def data_section(coverage: pd.DataFrame) -> Section:
    return Section("Data", ["Each site's period, and the share of its steps that each channel covers.", coverage])


def diagnose(scores: pd.DataFrame) -> np.ndarray:
    """Why each site scores as it does, from its `r2`, `rmse` and the inputs that lie `outside` training."""
    small_error = scores["rmse"] <= scores["rmse"].median()
    variance = scores["rmse"] ** 2 / (1 - scores["r2"])
    reasons = {
        "good": scores["r2"] >= GOOD_R2,
        "low variance": small_error & ~(variance > variance.median()),
        "extrapolation": scores["outside"] != "",
    }
    return np.select(list(reasons.values()), list(reasons), "unexplained")


def _calibrated(summary: pd.DataFrame) -> Section:
    explanation = (
        "The sites that were left out, once the calibration sees some of their flux, scored on the rest. In 'spot' "
        "it sees twelve daytime visits, in 'gap' all but one fortnight in five, and in 'tail' the first three "
        "quarters. The curve is scaled to the mean of the same readings."
    )
    return Section("What readings buy", [explanation, summary])


def _unseen_sites(scores: pd.DataFrame, origin: Origin) -> Section:
    explanation = (
        f"A site with R² under {GOOD_R2} is 'low variance' if its RMSE and its flux's variance are both in the lower "
        "half: there is little to explain, so judge it by RMSE. Otherwise it is 'extrapolation' if its soil or "
        "weather lies outside what its model was trained on, and 'unexplained' if the inputs show no reason."
    )
    table = scores.assign(diagnosis=diagnose(scores))[["site", "fold", "n", "r2", "rmse", "diagnosis", "outside"]]
    return Section("Unseen sites", [site_map(scores, origin), explanation, table])


def _example(predictions: pd.DataFrame, scores: pd.DataFrame, scheme: str, origin: Origin) -> Picture:
    """The best-measured weeks of the site with the median score."""
    site = scores.sort_values("r2").iloc[(len(scores) - 1) // 2]
    rows = predictions[predictions["site"] == site["site"]]
    span = pd.Timedelta(days=SHOWN_DAYS)
    end = rows.set_index("time")["observed"].sort_index().rolling(span).count().idxmax()
    title = f"{SCHEME_TITLES[scheme]}: {site['site']}, the median site (R² {site['r2']:.2f}, RMSE {site['rmse']:.2f})"
    return trace_with_attention(rows[(rows["time"] > end - span) & (rows["time"] <= end)], title, origin)
