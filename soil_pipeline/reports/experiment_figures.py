"""Figures of the ablations and of the simulated twin."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS, Origin
from soil_pipeline.reports.drawing import ACCENT, BASELINE, FLUX_UNIT, OBSERVED, OURS, new_figure, picture
from soil_pipeline.reports.skill_figures import SCHEME_TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@picture
def schemes_and_variants(scores: pd.DataFrame, origin: Origin) -> tuple["Figure", str]:
    """Takes one row for each variant, scheme, seed and fold."""
    figure = new_figure(3)
    variants = list(scores["variant"].unique())
    schemes = [scheme for scheme in SCHEME_TITLES if scheme in set(scores["scheme"])]
    width = 0.8 / len(variants)
    for axes, metric, label in zip(figure.subplots(1, 2), ("r2", "rmse"), ("R²", f"RMSE, {FLUX_UNIT}"), strict=True):
        for number, variant in enumerate(variants):
            values = (
                scores[scores["variant"] == variant].groupby("scheme")[metric].agg(["mean", "std"]).reindex(schemes)
            )
            places = np.arange(len(schemes)) + (number - (len(variants) - 1) / 2) * width
            color = [OURS, BASELINE][number] if number < 2 else f"C{number}"
            bars = axes.bar(places, values["mean"], width, yerr=values["std"], color=color, label=variant)
            axes.bar_label(bars, fmt=lambda value: f"{value:.3f}" if np.isfinite(value) else "", fontsize=7)
        axes.set(xticks=range(len(schemes)), xticklabels=[SCHEME_TITLES[scheme] for scheme in schemes], ylabel=label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(variants))
    return figure, f"Mean test scores on {origin} flux. The whiskers are one standard deviation over folds and seeds."


@picture
def driver_traces(table: pd.DataFrame, title: str) -> tuple["Figure", str]:
    """Takes channels indexed by time."""
    figure = new_figure(0.5 + 0.95 * table.shape[1])
    for axes, name in zip(figure.subplots(table.shape[1], sharex=True), table, strict=True):
        axes.plot(table[name], color=OURS, linewidth=0.7)
        axes.set(title=CHANNELS[name].long_name.removeprefix("reanalysis "), ylabel=CHANNELS[name].unit)
    return figure, f"The drivers of {title}."


@picture
def side_by_side(traces: Mapping[str, pd.DataFrame], origin: Origin) -> tuple["Figure", str]:
    figure = new_figure(3.6)
    for (above, below), (title, trace) in zip(
        figure.subplots(2, 2, sharex="col", height_ratios=[1, 2]).T, traces.items(), strict=False
    ):
        above.plot(trace["time"], trace["theta_soil"], color=BASELINE)
        above.set(title=title, ylabel="m³/m³")
        below.plot(trace["time"], trace["observed"], color=OBSERVED, linewidth=0.6, label=origin)
        below.plot(trace["time"], trace["flux"], color=ACCENT, linewidth=0.6, label="predicted")
        below.set(ylabel=FLUX_UNIT)
    figure.legend(*figure.axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure, "One network in two worlds: soil moisture and flux of the wettest and the driest test trace."
