"""The report's answers, and the sections that they rest on."""

import pandas as pd

from soil_pipeline.flux.validation.visits import MOST_ROUNDS, visit_scores
from soil_pipeline.home import Home
from soil_pipeline.reports.answer_figures import contrast_figure, response_figure, scenario_figure
from soil_pipeline.reports.answers import contrast_sentences, total_sentences, trust_sentences
from soil_pipeline.reports.drawing import Picture
from soil_pipeline.reports.explorer import explorer
from soil_pipeline.reports.page import Block, Section
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.predict.findings import Finding, kinds_of
from soil_pipeline.workflow.predict.limits import limits_of
from soil_pipeline.workflow.predict.series import MOST_SITES_WITH_VISITS, Series
from soil_pipeline.workflow.record.trace_store import present_traces

MOST_YEARLY_ROWS = 300
_WHAT_IT_IS = (
    "Totals are soil respiration, by roots and microbes. They are not a net loss of carbon, since plants add some. "
    "Brackets hold 90% intervals."
)
_FINDINGS = {
    "contrast": (
        "Treatments",
        "Plots are the replicates, and blocks pair them. What all plots share, such as the weather, cancels. So an "
        "effect can be clear where the plots' own intervals overlap.",
        ["treatment", "plots", "total", "control_total", "difference", "ratio", "root_share", "design", "note"],
    ),
    "response": (
        "Response to temperature",
        "Q10 is the factor by which flux rises over 10 °C. The apparent one follows the seasons, with their roots and "
        "moisture. The direct one is that of temperature alone.",
        ["site", "q10", "direct_q10", "r10", "note"],
    ),
    "scenario": (
        "What if",
        "The same days in another soil climate. This is the soil's prompt response. Over years, plants and microbes "
        "adapt, and the model knows nothing of that.",
        ["site", "total", "scenario_total", "difference", "outside", "note"],
    ),
}


def sections(home: Home, tracker: Tracker) -> list[Section]:
    champion, notes = tracker.champion(home.settings.tracking.model_name), present_traces(home).caveats.notes
    if champion is None or not (series := Series.of(home, champion)).exists:
        return [Section("Answers", ["There is no model yet. `soil-pipeline run` makes one.", notes])]
    findings = [finding for kind in kinds_of(home) if (finding := Finding.of(home, champion, kind)).exists]
    sites, visits = series.table("sites"), series.table("visits")
    return [
        _answers(series, findings, notes),
        Section(
            "Any site, any months",
            [explorer(series.sums, series.by_site(), sites["steps"].sum(), int(sites["step_minutes"][0]))],
        ),
        _years(series.table("totals")),
        *filter(None, map(_finding, findings)),
        *([_visits(visits)] if len(visits) else []),
    ]


def answer_sentences(series: Series, findings: list[Finding]) -> list[str]:
    contrasts = [finding for finding in findings if finding.kind == "contrast"]
    return [
        *total_sentences(series.table("totals").query("by == 'all'")),
        *(sentence for finding in contrasts for sentence in contrast_sentences(finding.table())),
        *(text for finding in contrasts for text in finding.table("obstacle").get("text", [])),
    ]


def figure_of(finding: Finding) -> Picture | None:
    if (table := finding.table()).empty or (finding.kind == "response" and table["q10"].isna().all()):
        return None
    if finding.kind == "scenario":
        return scenario_figure(table)
    return (contrast_figure if finding.kind == "contrast" else response_figure)(table, finding.table("points"))


def _answers(series: Series, findings: list[Finding], notes: list[str]) -> Section:
    sites, totals = series.table("sites"), series.table("totals").query("by == 'all'")
    advice = sites["advice"].where(sites["narrower"] >= 0.02, "")
    about = pd.DataFrame({"site": sites["site"], "days read": sites["days_read"], "would narrow it most": advice})
    blocks: list[Block] = [
        answer_sentences(series, findings),
        _shown(totals, ["site", "total", "from", "to"]).merge(about, on="site"),
        _WHAT_IT_IS,
        "How far to trust them:",
        [*trust_sentences(sites, series.table("visits")), *limits_of(sites), *notes],
    ]
    return Section("Answers", blocks)


def _years(totals: pd.DataFrame) -> Section:
    years = totals[totals["by"] == "year"].rename(columns={"period": "year"})
    first, last = (pd.to_datetime(years[edge]).dt.strftime("%d\N{NO-BREAK SPACE}%b") for edge in ("from", "to"))
    years = years.assign(days=("only " + first + " to " + last).where(years["partial"], "all"))
    text = "A total holds every hour of its days. Where the site's own probes had no value, the drivers were derived."
    if "common_total" in years:
        text += " Under common weather, each month has the site's usual drivers. What then differs is the soil."
    if len(years) > MOST_YEARLY_ROWS:
        text += f" These are the first {MOST_YEARLY_ROWS} rows. totals.csv has them all."
    columns = ["site", "year", "total", "common_total", "days", "covered", "measured"]
    return Section("Year by year", [text, _shown(years, columns).head(MOST_YEARLY_ROWS)])


def _finding(finding: Finding) -> Section | None:
    title, text, columns = _FINDINGS[finding.kind]
    if not (figure := figure_of(finding)):
        return None
    table = _shown(finding.table(), columns)
    if table["note"].nunique() == 1:
        text, table = f"{text} {table['note'].iloc[0]}", table.drop(columns="note")
    return Section(title, [text, figure, table])


def _visits(visits: pd.DataFrame) -> Section:
    text = (
        "Each visit's flux, predicted from the site's other visits, beside the plain mean of those. A site with more "
        f"than {MOST_ROUNDS} visits has them left out in {MOST_ROUNDS} sets. This is done at up to "
        f"{MOST_SITES_WITH_VISITS} sites. visits.csv has each visit."
    )
    return Section("Error between visits", [text, visit_scores(visits)])


def _shown(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Those of the columns that it has, with their intervals."""
    return table.filter([name + end for name in names for end in ("", "_lo", "_hi")])
