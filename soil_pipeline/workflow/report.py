"""Gathers what a home has into reports/report.html."""

from pathlib import Path

from soil_pipeline.export import write_table
from soil_pipeline.home import Home
from soil_pipeline.reports.page import render_page
from soil_pipeline.reports.validation import data_section
from soil_pipeline.storage import published
from soil_pipeline.traces.summary import coverage
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.forecast import section as forecast
from soil_pipeline.workflow.forecast.outlook import stored_outlook, write_outlook
from soil_pipeline.workflow.model import experiments_section, promotion_section, validation_section
from soil_pipeline.workflow.model.champion import sitting_champion
from soil_pipeline.workflow.model.mlflow_runs import data_params
from soil_pipeline.workflow.model.validation import metrics_table
from soil_pipeline.workflow.predict import section as predictions
from soil_pipeline.workflow.predict.findings import Finding, kinds_of, write_finding
from soil_pipeline.workflow.predict.series import Series, write_series
from soil_pipeline.workflow.record import section as sources
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.soilformer import section as soilformer

_PARTS = (predictions, forecast, validation_section, experiments_section, promotion_section, soilformer, sources)
_WARNINGS = {
    "made up": "These data are made up, as an example. No field was measured.",
    "mixed": "This report sets measured flux against generated weather. It says nothing about a field.",
    "simulated": "The flux in this report is simulated. It shows how well the model copies a simulator, not a field.",
}


def write_report(home: Home, tracker: Tracker) -> Path:
    champion, traces = _followed_champion(home, tracker), present_traces(home).traces
    sections = [section for part in _PARTS for section in part.sections(home, tracker)]
    facts = [f"Data up to {data_params(home)['last_day']}", f"Model: {champion or 'none'}"]
    title, warning = f"Soil respiration: {home.root.name}", _WARNINGS.get(traces.origin, "")
    page = render_page(title, [*sections, data_section(coverage(traces))], facts, warning)
    write_table(metrics_table(home), home.reports / "metrics.csv")
    with published(home.reports / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return home.reports / "report.html"


def _followed_champion(home: Home, tracker: Tracker) -> Version | None:
    """Its alias can move at any time, and the report must neither lack its results nor show another version's."""
    if champion := sitting_champion(tracker):
        if not Series.of(home, champion).exists:
            write_series(home, tracker)
        if not stored_outlook(home, tracker):
            write_outlook(home, tracker)
        for kind in kinds_of(home):
            if not Finding.of(home, champion, kind).exists:
                write_finding(home, tracker, kind)
    return champion
