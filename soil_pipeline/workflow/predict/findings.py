"""The contrast, the responses and the scenario of the present traces, as their assets store them for the report."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.export import write_table
from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole
from soil_pipeline.tracking import Tracker, Version
from soil_pipeline.workflow.model.champion import champion_version, load_version
from soil_pipeline.workflow.predict.contrast import contrast_of, control_of, design_of, has_design
from soil_pipeline.workflow.predict.question import Question
from soil_pipeline.workflow.predict.responses import scenario_at
from soil_pipeline.workflow.predict.site_results import SiteResult, site_results
from soil_pipeline.workflow.record.trace_store import present_traces, traces_to_predict
from soil_pipeline.workflow.stored import FINDINGS, SITE_RESPONSES, get_or_build

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)

Kind = Literal["contrast", "response", "scenario"]


def kinds_of(home: Home) -> list[Kind]:
    """Those that the home has the design for. Under generated weather, no flux is a reading."""
    settings = home.settings.experiments
    wanted: dict[Kind, object] = {
        "contrast": has_design(home),
        "response": True,
        "scenario": settings.warming or settings.wetting,
    }
    return [kind for kind, is_wanted in wanted.items() if is_wanted and home.settings.data.weather != "generated"]


@dataclass(frozen=True)
class Finding:
    """Where one belongs. It may not exist yet."""

    kind: Kind
    folder: Path

    @classmethod
    def of(cls, home: Home, version: Version, kind: Kind) -> "Finding":
        stored, design = present_traces(home), design_of(home).to_csv() if kind == "contrast" else None
        inputs = version.fingerprint, stored.fingerprint, stored.caveats.unread, home.settings.experiments, design
        return cls(kind, FINDINGS.folder(home, kind, inputs))

    @property
    def exists(self) -> bool:
        return keep_if_whole(self.folder)

    def table(self, name: str | None = None) -> pd.DataFrame:
        """Its command's table; or its figure's `points`; or the `obstacle` that there was to it."""
        path = self.folder / f"{name or self.kind}.parquet"
        return pd.read_parquet(path) if path.exists() else pd.DataFrame()


def write_finding(home: Home, tracker: Tracker, kind: Kind) -> Finding:
    """Makes it, unless that is done, and puts its table in reports/."""
    version = champion_version(home, tracker)

    def write(draft: Path) -> None:
        model = load_version(home, tracker, version)
        traces, caveats = traces_to_predict(home.on_step(model.step_minutes)), present_traces(home).caveats
        question = Question(home, model, traces, caveats, limits_are_told=True)
        tables = _contrast(home, question) if kind == "contrast" else _responses(home, question, version)
        for name, table in tables.items():
            table.to_parquet(draft / f"{name}.parquet", index=False)

    with home.lock("predictions"):
        get_or_build((finding := Finding.of(home, version, kind)).folder, write)
        FINDINGS.keep_only(home, (Finding.of(home, version, each).folder.name for each in get_args(Kind)))
    if len(table := finding.table()):
        write_table(table, home.reports / f"{kind}.csv")
    else:
        (home.reports / f"{kind}.csv").unlink(missing_ok=True)
    for text in finding.table("obstacle").get("text", []):
        log.warning("%s", text)
    return finding


def _contrast(home: Home, question: Question) -> dict[str, pd.DataFrame]:
    """A design that cannot be compared yet must not hold up the report."""
    try:
        sites = design_of(home)
        table, plots = contrast_of(question, sites, control_of(sites, home.settings.experiments.control), None, None)
    except SoilError as error:
        return {"obstacle": pd.DataFrame({"text": [f"The treatments are not compared. {error}"]})}
    return {"contrast": table, "points": plots}


def _responses(home: Home, question: Question, version: Version) -> dict[str, pd.DataFrame]:
    """A site's response and its scenario come from one fit."""
    change = home.settings.experiments.warming, home.settings.experiments.wetting
    work = partial(_response_at, question.model, *change)
    rows, stored, _ = site_results(
        home, SITE_RESPONSES, question.model, question.traces, work, lambda _: (version.fingerprint, change)
    )
    tables = {name: table.to_pandas() for name, table in stored.items()} | {"response": rows}
    return {name: table if name == "points" else question.labelled(table) for name, table in tables.items()}


def _response_at(model: "FluxModel", warming: float, wetting: float, site: str, estimate: "Estimate") -> SiteResult:
    from soil_pipeline.flux.experiments.response import response_points, response_row

    scenario = pd.DataFrame([scenario_at(model, warming, wetting, None, None, site, estimate)])
    points = response_points(estimate).assign(site=site)
    return SiteResult.of({"site": site} | response_row(estimate), {"scenario": scenario, "points": points})
