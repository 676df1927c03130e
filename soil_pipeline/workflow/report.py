"""Gathers what a home has into reports/report.html."""

from pathlib import Path

import pandas as pd

from soil_pipeline.export import write_table
from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section, render_page
from soil_pipeline.reports.validation import data_section, validation_sections
from soil_pipeline.storage import published
from soil_pipeline.traces.summary import coverage
from soil_pipeline.workflow.trace_store import present_traces
from soil_pipeline.workflow.validation import metrics_table, stored_folds, summarize


def write_report(home: Home) -> Path:
    traces = present_traces(home).traces
    sections = [*_validation(home), data_section(coverage(traces))]
    with published(home.reports / "report.html") as draft:
        draft.write_text(render_page(home.root.name, traces.origin, sections), encoding="utf-8")
    return home.reports / "report.html"


def _validation(home: Home) -> list[Section]:
    traces, folds, metrics = present_traces(home).traces, stored_folds(home), metrics_table(home)
    write_table(metrics, home.reports / "metrics.csv")
    if not folds:
        return [Section("Skill", ["No cross-validation fold has been run on these traces and settings."])]
    places = pd.DataFrame(traces.about).groupby("site")[["lat", "lon"]].first()
    site_scores = pd.concat(fold.site_scores.assign(scheme=fold.scheme, fold=fold.fold) for fold in folds)
    predictions = {
        scheme: pd.concat(fold.predictions() for fold in folds if fold.scheme == scheme)
        for scheme in metrics["scheme"].unique()
    }
    return validation_sections(
        metrics, summarize(metrics), site_scores.join(places, on="site"), predictions, traces.origin
    )
