"""How a home's sites respond to temperature, and what a warmer or wetter soil would give."""

import logging
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.reports.answer_figures import response_figure, scenario_figure
from soil_pipeline.reports.drawing import CHART_ENDINGS, save_chart
from soil_pipeline.workflow.predict.question import Day, Question, period_of

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)

MOST_WARMING, MOST_WETTING = 15, 0.5


def response(home: HomeLike = None, out: PathLike | None = None, chart: PathLike | None = None) -> pd.DataFrame:
    """Each site's apparent Q10, its flux at 10 °C and its direct Q10, with 90% intervals.

    The table is also written to `out`, and the curves over the readings to `chart`, if those are given.
    """
    target, chart_path = output_path(out, home := Home.open(home)), output_path(chart, home, endings=CHART_ENDINGS)
    table, points = response_of(Question.of(home))
    log.info("q10 is the apparent one, through the seasons. direct_q10 is that of temperature alone.")
    save_chart(chart_path, lambda kind: response_figure.as_file(kind, table, points))
    return saved(table, target)


def response_of(question: Question) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and the points of its figure."""
    from soil_pipeline.flux.experiments.response import response_points, response_row

    answers = question.of_each_site(lambda _, estimate: (response_row(estimate), response_points(estimate)))
    table = pd.DataFrame({"site": site} | row for site, (row, _) in answers.items())
    return question.labelled(table), pd.concat(points.assign(site=site) for site, (_, points) in answers.items())


def scenario(
    home: HomeLike = None,
    warming: float = 0,
    wetting: float = 0,
    start: Day = None,
    end: Day = None,
    out: PathLike | None = None,
    chart: PathLike | None = None,
) -> pd.DataFrame:
    """Each site's total from `start` to `end` in a soil that is `warming` °C warmer and `wetting` m³/m³ wetter.

    The difference in g C/m² and the ratio have 90% intervals. The table is also written to `out`, and a figure to
    `chart`, if those are given.
    """
    target, chart_path = output_path(out, home := Home.open(home)), output_path(chart, home, endings=CHART_ENDINGS)
    first, last = period_of(start, end)
    table = scenario_of(Question.of(home), warming, wetting, first, last)
    save_chart(chart_path, lambda kind: scenario_figure.as_file(kind, table))
    return saved(table, target)


def scenario_of(
    question: Question, warming: float, wetting: float, first: np.datetime64 | None, last: np.datetime64 | None
) -> pd.DataFrame:
    if not (abs(warming) <= MOST_WARMING and abs(wetting) <= MOST_WETTING):
        raise SoilError(
            f"--warming may be up to {MOST_WARMING} °C and --wetting {MOST_WETTING} m³/m³, either way. 5% is 0.05."
        )
    if not warming and not wetting:
        raise SoilError("A scenario needs a change. Give --warming in °C, or --wetting in m³/m³, or both.")
    row_of = partial(scenario_at, question.model, warming, wetting, first, last)
    if not (rows := list(filter(None, question.of_each_site(row_of).values()))):
        raise question.no_such_days()
    table = pd.DataFrame(rows)
    if len(outside := table[table["outside"] != ""]):
        log.warning(
            "The scenario lies outside all that the site has had: %s.",
            listed(outside["site"] + ": " + outside["outside"]),
        )
    return question.labelled(table)


def scenario_at(
    model: "FluxModel",
    warming: float,
    wetting: float,
    first: np.datetime64 | None,
    last: np.datetime64 | None,
    site: str,
    estimate: "Estimate",
) -> dict[str, object] | None:
    from soil_pipeline.flux.experiments.scenario import scenario_row

    row = scenario_row(estimate, partial(model.estimate, known=estimate.target.traces), warming, wetting, first, last)
    return row and {"site": site} | row | {"warming": warming, "wetting": wetting}
