from dataclasses import replace

import pandas as pd

from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section
from soil_pipeline.reports.validation import validation_sections
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.validation import metrics_table, shown_folds, summarize
from soil_pipeline.workflow.record.trace_store import present_traces

OUTDATED = (
    "The data or the settings have changed since these folds were trained, so they tell of an earlier model. "
    "`soil-pipeline run` trains them again, as does `soil-pipeline ui` after the next retraining."
)


def sections(home: Home, tracker: Tracker) -> list[Section]:
    traces, folds, metrics = present_traces(home).traces, shown_folds(home), metrics_table(home)
    if not folds:
        return [
            Section(
                "Skill",
                ["No cross-validation has been run. It takes a hundred readings or more to train on."],
            )
        ]
    places = pd.DataFrame(traces.about).groupby("site")[["lat", "lon"]].first()
    site_scores = pd.concat(fold.site_scores.assign(scheme=fold.scheme, fold=fold.fold) for fold in folds)
    predictions = {
        scheme: pd.concat(fold.predictions() for fold in folds if fold.scheme == scheme)
        for scheme in dict.fromkeys(fold.scheme for fold in folds)
    }
    skill, *others = validation_sections(
        metrics, summarize(metrics), site_scores.join(places, on="site"), predictions, traces.origin
    )
    return [replace(skill, blocks=[OUTDATED, *skill.blocks]) if "outdated" in metrics else skill, *others]
