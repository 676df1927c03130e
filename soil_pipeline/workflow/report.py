"""Gathers what a home has into reports/report.html."""

from pathlib import Path

from soil_pipeline.export import write_table
from soil_pipeline.home import Home
from soil_pipeline.reports.page import render_page
from soil_pipeline.reports.validation import data_section
from soil_pipeline.storage import published
from soil_pipeline.traces.summary import coverage
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.sections import (
    experiments,
    forecast,
    predictions,
    promotion,
    soilformer,
    sources,
    validation,
)
from soil_pipeline.workflow.trace_store import present_traces
from soil_pipeline.workflow.validation import metrics_table

_PARTS = (predictions, validation, experiments, promotion, forecast, soilformer, sources)


def write_report(home: Home, tracker: Tracker) -> Path:
    traces = present_traces(home).traces
    sections = [section for part in _PARTS for section in part.sections(home, tracker)]
    page = render_page(home.root.name, traces.origin, [*sections, data_section(coverage(traces))])
    write_table(metrics_table(home), home.reports / "metrics.csv")
    with published(home.reports / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return home.reports / "report.html"
