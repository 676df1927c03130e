"""Scores a fold's model on the fold's test steps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.network.features import soil_state
from soil_pipeline.flux.validation.baseline import curve_baseline, rescaled
from soil_pipeline.flux.validation.metrics import Score, site_scores
from soil_pipeline.flux.validation.splits import Split
from soil_pipeline.flux.validation.tasks import hidden_readings
from soil_pipeline.traces.store import as_table
from soil_pipeline.traces.traceset import TraceSet

SCORE_COLUMNS = ["site", "model", *Score._fields, "outside", "against_training"]


class Evaluation(NamedTuple):
    scores: pd.DataFrame
    predictions: pd.DataFrame  # site, time, trace, observed, curve, t_soil, theta_soil, and the model's outputs

    @classmethod
    def empty(cls) -> "Evaluation":
        return cls(pd.DataFrame(columns=SCORE_COLUMNS), pd.DataFrame())


def tested(estimate: Estimate, test: np.ndarray) -> dict[str, np.ndarray]:
    """The outputs at the `test` steps as a user would get them: calibrated on all other readings, if they are real."""
    is_simulated = estimate.target.traces.origin == "simulated"
    return estimate.hiding(test | is_simulated, only=test).outputs


def evaluate(model: FluxModel, traces: TraceSet, split: Split) -> Evaluation:
    """`lstm` is the model, `network` its network alone and `curve` the baseline. None reads any test flux.

    A site that was left out is also scored in each task, such as `lstm_spot`, on the readings that it hides.
    """
    if not split.test.any():  # A short record may miss the weeks that are kept out.
        return Evaluation.empty()
    chosen = np.isin(traces.about["site"], traces.about["site"][traces.traces_with(split.test)])
    chosen = traces.traces_with(split.test) if traces.origin == "simulated" else chosen
    subset, steps = traces.select(chosen), traces.per_step(chosen)
    test = split.test[steps]
    curve = curve_baseline(traces, split.train, model.settings.input_mode, chosen)
    estimate = model.estimate(subset, blind=True)
    outputs = {
        name: values for name, values in tested(estimate, test).items() if name not in ("measured", "sigma", "steady")
    }
    contenders = {"lstm": (outputs["flux"], test), "curve": (curve, test)}
    if "network" in outputs:
        contenders["network"] = outputs.pop("network"), test
    if split.scheme == "loso":
        readings = np.isfinite(subset.channel("flux") + outputs["flux"])
        for task, hidden in hidden_readings(subset, readings).items():
            contenders[f"lstm_{task}"] = estimate.hiding(hidden, hidden).outputs["flux"], hidden
            contenders[f"curve_{task}"] = rescaled(curve, subset, readings & ~hidden), hidden
    outside = model.outside_training(subset)
    rows = [
        (site, name, *score, ", ".join(outside[site]), "; ".join(outside[site].values()))
        for name, (predicted, scored) in contenders.items()
        for site, score in site_scores(subset, predicted, scored).items()
    ]
    scores = pd.DataFrame(rows, columns=SCORE_COLUMNS)
    t_soil, theta_soil = soil_state(subset, model.settings.input_mode)
    trace = pd.Categorical.from_codes(subset.per_step(np.arange(len(subset))), subset.about["trace"])
    columns = {
        "trace": trace,
        "observed": subset.channel("flux"),
        "curve": curve,
        "t_soil": t_soil,
        "theta_soil": theta_soil,
    }
    table = as_table(subset, columns | outputs)
    return Evaluation(scores, table[test & np.isfinite(outputs["flux"])].reset_index(drop=True))
