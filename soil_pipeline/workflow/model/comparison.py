"""Scores registered models side by side, as they are used, on the stretches that none of them trained on."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import least_real
from soil_pipeline.errors import listed
from soil_pipeline.flux.network.features import has_drivers
from soil_pipeline.flux.validation.baseline import curve_baseline
from soil_pipeline.flux.validation.metrics import Score, mean_score, site_scores
from soil_pipeline.flux.validation.splits import MIN_TEST_READINGS, kept_out
from soil_pipeline.traces.traceset import TraceSet

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

BASELINE = "curve"
SiteScores = dict[str, Score]


def why_it_cannot_run(model: "FluxModel", traces: TraceSet) -> str | None:
    if model.step_minutes != traces.step_minutes:
        return f"it has a step of {model.step_minutes} minutes, and the traces have {traces.step_minutes}"
    if not has_drivers(traces, model.settings.input_mode).any():
        return f"the traces lack the drivers of its input mode, '{model.settings.input_mode}'"
    return None


def kept_out_scores(traces: TraceSet, models: Mapping[str, "FluxModel"]) -> dict[str, SiteScores]:
    """Each model's calibrated scores, and the baseline's, on the kept-out readings that all can predict.

    A model that cannot run on these traces has none.
    """
    from soil_pipeline.flux.validation.evaluation import tested

    able = {name: model for name, model in models.items() if not why_it_cannot_run(model, traces)}
    modes = [model.settings.input_mode for model in able.values()]
    readings = np.all([np.isfinite(traces.channel("flux")), *(has_drivers(traces, mode) for mode in modes)], axis=0)
    scored = readings & kept_out(traces.time)
    predicted = {}
    if able and scored.any():
        predicted = {
            name: tested(model.estimate(traces, blind=True), kept_out(traces.time))["flux"]
            for name, model in able.items()
        }
        if (others := readings & ~scored).any():
            predicted[BASELINE] = curve_baseline(traces, others, modes[0])
    return {
        name: site_scores(traces, predicted[name], scored) if name in predicted else {} for name in (*models, BASELINE)
    }


def judge(traces: TraceSet, challenger: "FluxModel", champion: "FluxModel") -> tuple[bool, str, dict[str, SiteScores]]:
    """Whether the challenger wins, why, and the scores."""
    scores = kept_out_scores(traces, {"challenger": challenger, "champion": champion})
    if obstacle := why_it_cannot_run(challenger, traces):
        return False, f"the challenger cannot run, since {obstacle}", scores
    if challenger.origin != champion.origin:
        wins = least_real(challenger.origin, champion.origin) == champion.origin
        return wins, f"the challenger's training data are {challenger.origin}, the other's {champion.origin}", scores
    if obstacle := why_it_cannot_run(champion, traces):
        return True, f"the old champion can no longer run, since {obstacle}", scores
    if champion.packaged and challenger.packaged:
        return True, "it is this release's base model", scores
    if champion.saw_kept_out:
        return (
            True,
            "an earlier release trained the old champion on the stretches that models are now judged on",
            scores,
        )
    new, old = over_sites(scores["challenger"]), over_sites(scores["champion"])
    if new.n < MIN_TEST_READINGS:
        if champion.packaged and (added := challenger.heads - {"flux"}):
            return True, f"the old champion is the base model, which cannot give {listed(sorted(added))}", scores
        too_few = f"a comparison needs {MIN_TEST_READINGS} flux readings in the stretches kept out of training"
        return False, f"{too_few}, and there are {new.n} that both can predict", scores
    evidence = f"on {new.n:,} {traces.origin} readings that neither trained on"
    return new.rmse <= old.rmse, f"the challenger's RMSE is {new.rmse:.4g} against {old.rmse:.4g}, {evidence}", scores


def over_sites(scores: SiteScores) -> Score:
    return mean_score(list(scores.values()))


def site_table(scores: Mapping[str, SiteScores]) -> pd.DataFrame:
    rows = [(site, name, *score) for name, sites in scores.items() for site, score in sites.items()]
    return pd.DataFrame(rows, columns=["site", "model", *Score._fields]).sort_values("site", kind="stable")
