"""Gathers what a home has into reports/report.html."""

from pathlib import Path

from soil_pipeline.export import write_table
from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section, render_page
from soil_pipeline.reports.validation import data_section
from soil_pipeline.storage import published
from soil_pipeline.traces.summary import coverage
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.forecast import section as forecast
from soil_pipeline.workflow.forecast.outlook import stored_outlook, write_outlook
from soil_pipeline.workflow.model import experiments_section, promotion_section, validation_section
from soil_pipeline.workflow.model.champion import sitting_champion
from soil_pipeline.workflow.model.validation import metrics_table
from soil_pipeline.workflow.predict import section as predictions
from soil_pipeline.workflow.predict.series import Series, write_series
from soil_pipeline.workflow.record import section as sources
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.soilformer import section as soilformer

_PARTS = (predictions, validation_section, experiments_section, promotion_section, forecast, soilformer, sources)


def write_report(home: Home, tracker: Tracker) -> Path:
    _follow_champion(home, tracker)
    traces, notes = present_traces(home).traces, present_traces(home).caveats.notes
    sections = [section for part in _PARTS for section in part.sections(home, tracker)]
    sections = [Section("Read this first", notes), *sections] if notes else sections
    page = render_page(home.root.name, traces.origin, [*sections, data_section(coverage(traces))])
    write_table(metrics_table(home), home.reports / "metrics.csv")
    with published(home.reports / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return home.reports / "report.html"


def _follow_champion(home: Home, tracker: Tracker) -> None:
    """Its alias can move at any time, and the report must neither lack its results nor show another version's."""
    if champion := sitting_champion(tracker):
        if not Series.of(home, champion).exists:
            write_series(home, tracker)
        if not stored_outlook(home, tracker):
            write_outlook(home, tracker)
