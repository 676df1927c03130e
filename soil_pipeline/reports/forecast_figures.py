"""Figures of the outlook and of the transfer test."""

from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.reports.drawing import ACCENT, BASELINE, FLUX_UNIT, OBSERVED, OURS, new_figure, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SITES = 4
_SOURCES = {"forecast": "", "stand-in": ", stand-in forecast"}
_LINES = {
    "forecast_rmse": ("forecast", {"color": OURS, "marker": "o"}),
    "crps": ("forecast's CRPS", {"color": OURS, "linestyle": ":"}),
    "climatology_rmse": ("climatology", {"color": BASELINE}),
    "persistence_rmse": ("persistence", {"color": ACCENT}),
    "observed_rmse": ("observed drivers", {"color": OBSERVED, "linestyle": "--"}),
}


def _label(origin: str, source: str) -> str:
    return f"{origin} flux" + _SOURCES.get(source, ", no weather forecast")


@picture
def fan_chart(outlook: pd.DataFrame) -> tuple["Figure", str]:
    """A few sites' last starts, from the highest total to the lowest."""
    outlook = outlook[outlook["start"] == outlook.groupby("site")["start"].transform("max")]
    ranked = outlook.groupby("site")["carbon"].max().sort_values(ascending=False).index
    count, first = min(MOST_SITES, len(ranked)), outlook.iloc[0]
    figure = new_figure(0.6 + 1.7 * count)
    one_day = outlook["start"].dt.floor("D").nunique() == 1
    title = f"Outlook from {first['start']:%Y-%m-%d}" if one_day else "Outlook"
    figure.suptitle(f"{title} ({_label(first['origin'], first['source'])})")
    grid = figure.subplots(count, 2, squeeze=False, sharex=one_day, width_ratios=[2, 1])
    for number, (flux, carbon) in enumerate(grid):
        site = ranked[number * (len(ranked) - 1) // max(count - 1, 1)]
        rows = outlook[outlook["site"] == site]
        _fan(flux, rows, "flux").set(title=site, ylabel=FLUX_UNIT)
        _fan(carbon, rows, "carbon").set(title="Carbon since the start", ylabel="g C/m²")
        if "colonized_at" in rows:
            for date in rows.loc[rows["colonized_at"] >= rows["start"], "colonized_at"].unique():
                flux.axvline(date, color=ACCENT, linewidth=1)
    shown = f" These are {count} of {len(ranked)} sites, from the highest total to the lowest." * (count < len(ranked))
    marked = " A red line marks the expected colonization." * ("colonized_at" in outlook)
    return figure, f"The ensemble's mean and its 90% interval.{marked}{shown}"


def _fan(axes: "Axes", rows: pd.DataFrame, name: str) -> "Axes":
    time = rows["time"].to_numpy("datetime64[s]")
    axes.fill_between(time, rows[f"{name}_lo"], rows[f"{name}_hi"], color=OURS, alpha=0.25, linewidth=0)
    axes.plot(time, rows[name], color=OURS, linewidth=0.8)
    axes.set_ylim(bottom=0)
    return axes


@picture
def lead_week_lines(weeks: pd.DataFrame, origin: str, source: str) -> tuple["Figure", str]:
    figure, variables = new_figure(3.2), weeks["variable"].unique()
    figure.suptitle(f"Error of daily means by lead week ({_label(origin, source)})")
    for axes, variable in zip(figure.subplots(1, len(variables), squeeze=False)[0], variables, strict=True):
        rows = weeks[weeks["variable"] == variable]
        for column, (label, style) in _LINES.items():
            axes.plot(rows["week"].to_numpy(), rows[column].to_numpy(), label=label, markersize=3, **style)
        axes.set(title=f"{variable}\n{CHANNELS[variable].unit}", xlabel="week", xticks=rows["week"], ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(_LINES))
    return figure, "RMSE of the ensemble's mean, and the ensemble's CRPS. Lower is better."
