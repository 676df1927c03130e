"""The treatments of a home's experiment, each against the control."""

import logging
import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.flux.calibration.totals import Sums
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.reports.answer_figures import contrast_figure
from soil_pipeline.reports.drawing import CHART_ENDINGS, save_chart
from soil_pipeline.tables.clocks import local_days, zone_of
from soil_pipeline.workflow.predict.question import Day, Question, period_of
from soil_pipeline.workflow.record.site_table import load_sites

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate

log = logging.getLogger(__name__)

_CONTROL = re.compile(r"control|ctrl|ctl|ck|ambient|untreated|reference|none", re.IGNORECASE)
_ROOTLESS = re.compile(r"^(?!un|no[nt]?\b).*(trench|root.?(free|less|exclu))", re.IGNORECASE)


def contrast(
    control: str | None = None,
    home: HomeLike = None,
    start: Day = None,
    end: Day = None,
    out: PathLike | None = None,
    chart: PathLike | None = None,
) -> pd.DataFrame:
    """Each treatment's difference from the `control` in g C/m², and its ratio, with 90% intervals.

    The period is the days from `start` to `end` that all plots have. Plots are the replicates, and blocks pair them.
    The table is also written to `out`, and a figure to `chart`, if those are given.
    """
    target, chart_path = output_path(out, home := Home.open(home)), output_path(chart, home, endings=CHART_ENDINGS)
    first, last = period_of(start, end)
    sites = design_of(home)
    control = control_of(sites, control or home.settings.experiments.control)
    table, plots = contrast_of(Question.of(home), sites, control, first, last)
    for note in filter(None, table["note"].unique()):
        log.warning("%s", note)
    save_chart(chart_path, lambda kind: contrast_figure.as_file(kind, table, plots))
    return saved(table, target)


def design_of(home: Home) -> pd.DataFrame:
    """The sites that have a treatment. Spellings that differ only in letter case are one."""
    sites = load_sites(home).dropna(subset="treatment")
    for name in ("treatment", "block"):
        sites[name] = sites[name].groupby(sites[name].str.casefold()).transform("first")
    return sites.set_index("site")


def has_design(home: Home) -> bool:
    try:
        return design_of(home)["treatment"].nunique() > 1
    except SoilError:  # The asset `sites` says what is wrong with the table.
        return False


def control_of(sites: pd.DataFrame, name: str | None) -> str:
    """The treatment of that name; or, without one, the only one that is called something like it."""
    treatments = sites["treatment"].unique()
    if len(treatments) < 2:
        raise SoilError("A contrast needs two treatments. Name each plot's in the column `treatment` of sites.csv.")
    found = [
        each
        for each in treatments
        if (each.casefold() == str(name).strip().casefold() if name else _CONTROL.fullmatch(each))
    ]
    if len(found) != 1:
        problem = f"No plot has the treatment '{name}'" if name else "It is not clear which treatment is the control"
        raise SoilError(
            f"{problem}. Choose from {listed(treatments, 20)}, with --control or experiments.control in soil.toml."
        )
    return found[0]


def contrast_of(
    question: Question, sites: pd.DataFrame, control: str, first: np.datetime64 | None, last: np.datetime64 | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The contrasts, and the plots' totals behind them. Treatments that started together are compared together."""
    traces = question.traces
    read = set(traces.about["site"][traces.traces_with(np.isfinite(traces.channel("flux")))])
    if unread := sites.index.difference(list(read)).tolist():
        log.warning("Plot %s has no flux reading, and is left out of the contrast.", listed(unread))
    sites = sites.drop(unread)
    if control not in set(sites["treatment"]) or sites["treatment"].nunique() < 2:
        raise SoilError(
            f"A contrast needs flux readings in '{control}' and in another treatment. Add them to the inbox."
        )
    found = []
    for began, treated in sites[sites["treatment"] != control].groupby(_starts(sites), dropna=False, sort=False):
        plots = sites[sites.index.isin(treated.index) | (sites["treatment"] == control)]
        own = replace(question, traces=traces.select(np.isin(traces.about["site"], plots.index)))
        found.append(_compared(own, plots, control, None if pd.isna(began) else np.datetime64(began, "D"), first, last))
    table = pd.concat([rows for rows, _ in found], ignore_index=True)
    return question.labelled(_with_root_share(table, sites)), pd.concat([plots for _, plots in found])


def _starts(sites: pd.DataFrame) -> pd.Series:
    """Each site's treatment's first local day, if any of its plots has one."""
    starts = zip(sites["treatment_start"].to_numpy("datetime64[s]"), sites["timezone"], strict=True)
    days = [start if np.isnat(start) else local_days(np.array([start]), 0, zone_of(zone))[0] for start, zone in starts]
    by_treatment = pd.Series(days, sites.index).groupby(sites["treatment"])
    if len(unclear := (dates := by_treatment.nunique()).index[dates > 1]):
        raise SoilError(
            f"The plots of {listed(unclear)} differ in their treatment_start. Give them one date in sites.csv."
        )
    return by_treatment.transform("first")


def _compared(
    question: Question,
    sites: pd.DataFrame,
    control: str,
    began: np.datetime64 | None,
    first: np.datetime64 | None,
    last: np.datetime64 | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    from soil_pipeline.flux.experiments.contrast import contrasts, plot_totals

    def periods(_: str, estimate: "Estimate") -> list[Sums | None]:
        """The period asked for, and the time before the treatment. Each is calibrated on its own readings alone."""
        estimate, traces = replace(estimate, free_level=True), estimate.target.traces
        if began is None:
            return [Sums.of(estimate, "D", first, last), None]
        after = local_days(traces.time, traces.step_minutes, zone_of(traces.about["timezone"][0] or None)) >= began
        read = np.isfinite(traces.channel("flux"))
        return [
            Sums.of(estimate.hiding(~after), "D", began if first is None else max(first, began), last)
            if (read & after).any()
            else None,
            Sums.of(estimate.hiding(after), "D", None, began - np.timedelta64(1, "D"))
            if (read & ~after).any()
            else None,
        ]

    sums = question.of_each_site(periods)
    if lacking := [site for site, (asked, _) in sums.items() if asked is None or asked.cells.empty]:
        raise SoilError(
            f"Plot {listed(lacking)} has no record in that period, or no reading since the treatment began."
        )
    totals, draws = plot_totals(Sums.joined([asked for asked, _ in sums.values() if asked]))
    plots = totals.join(sites[["treatment", "block"]])
    if len(earlier := [before for _, before in sums.values() if before]) == len(sums):
        plots["before"] = plot_totals(Sums.joined(earlier))[0]["total"]
    elif began is not None:
        log.warning("Not every plot was read before %s, so only the time since then is compared.", began)
    return contrasts(plots, draws, control), plots.reset_index()


def _with_root_share(table: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """What a trenched plot lacks is what the roots give."""
    no_roots = (sites["ra_fraction"] == 0).groupby(sites["treatment"]).all()
    rootless = (
        table["treatment"].map(lambda name: no_roots[name] or bool(_ROOTLESS.search(name)))
        & ~no_roots[table["control"][0]]
    )
    if not rootless.any():
        return table
    ends = {"root_share": "ratio", "root_share_lo": "ratio_hi", "root_share_hi": "ratio_lo"}
    return table.assign(**{name: (1 - table[ratio]).where(rootless) for name, ratio in ends.items()})
