"""The few lines with which a run ends."""

import pandas as pd

from soil_pipeline.errors import listed
from soil_pipeline.home import Home
from soil_pipeline.tracking import Version
from soil_pipeline.workflow.forecast.transfer import stored_transfer
from soil_pipeline.workflow.model.validation import summarize
from soil_pipeline.workflow.predict.findings import Finding, kinds_of
from soil_pipeline.workflow.predict.section import answer_sentences
from soil_pipeline.workflow.predict.series import Series
from soil_pipeline.workflow.record.inbox import Inbox, stored_inbox

# From the test that says most about a new site to the one that says least.
_TESTS = {
    "loso": "at sites that it never saw (loso)",
    "loyo": "in years that it never saw (loyo)",
    "random": "on a random split",
}


def summary_lines(home: Home, champion: Version | None, metrics: pd.DataFrame, with_transfer: bool) -> list[str]:
    lines = [*_answers(home, champion), f"Model: {champion}."] if champion else []
    lines += _skill(metrics)
    lines += _transfer(home) if with_transfer else []
    if refused := (stored_inbox(home) or Inbox()).refused:
        lines.append(f"Files in inbox/ that cannot be read: {listed(file.name for file in refused)}.")
    return lines


def _answers(home: Home, champion: Version) -> list[str]:
    if not (series := Series.of(home, champion)).exists:
        return []
    findings = [finding for kind in kinds_of(home) if (finding := Finding.of(home, champion, kind)).exists]
    origin = series.table("sites")["origin"][0]
    return [f"The data are {origin}."] * (origin != "measured") + answer_sentences(series, findings)


def _skill(metrics: pd.DataFrame) -> list[str]:
    if metrics.empty:
        return []
    scheme = next(scheme for scheme in _TESTS if (metrics["scheme"] == scheme).any())
    rows = metrics[metrics["scheme"] == scheme]
    ours, curve = summarize(rows).set_index("model").reindex(["lstm", "curve"]).itertuples()
    outdated = " This is from before the latest changes." if "outdated" in rows and rows["outdated"].any() else ""
    return [
        f"Skill {_TESTS[scheme]}, on {ours.origin} flux: R² {ours.median_r2:.2f} and RMSE {ours.mean_rmse:.2f}. "
        f"A simple curve has {curve.median_r2:.2f} and {curve.mean_rmse:.2f}.{outdated}"
    ]


def _transfer(home: Home) -> list[str]:
    if not (transfer := stored_transfer(home)) or not transfer.verdicts:
        return []
    verdict, failed = transfer.verdicts[-1], [each.stage for each in transfer.verdicts if each.result == "failed"]
    forecast = "the stand-in forecast" if transfer.source == "stand-in" else "the forecast"
    if failed:
        meaning = f"That is more loss of skill than the article's test allows ({', '.join(failed).replace('_', ' ')})."
    elif verdict.result == "inconclusive":
        meaning = "It does as well with its days shuffled, so this shows only the season."
    else:
        meaning = "That is within what the article's test allows."
    return [
        f"Finding: under {forecast}, R² is {verdict.forecast_r2:.2f}, against {verdict.observed_r2:.2f} under the "
        f"weather that came. {meaning}"
    ]
