"""Figures of treatments, responses and scenarios."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.reports.drawing import ACCENT, BASELINE, FLUX_UNIT, OBSERVED, OURS, new_figure, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES, MOST_ROWS = 4, 40


@picture
def contrast_figure(table: pd.DataFrame, plots: pd.DataFrame) -> tuple["Figure", str]:
    figure = new_figure(max(3, 1.2 + 0.3 * len(table)), 7.2)
    totals, effects = figure.subplots(1, 2)
    plots, control = plots.drop_duplicates("site"), table["control"][0]
    place = {name: at for at, name in enumerate([control, *table["treatment"]])}
    plots = plots.assign(place=plots["treatment"].map(place)).sort_values("place")
    for _, block in plots.groupby("block") if table["design"][0].startswith("blocks") else []:
        totals.plot(block["place"], block["total"], color=BASELINE, linewidth=0.8)
    totals.scatter(plots["place"], plots["total"], color=np.where(plots["place"], OURS, OBSERVED), s=22, zorder=3)
    totals.set_xticks(
        list(place.values()), list(place), rotation=30 * (len(place) > 3), ha="right" if len(place) > 3 else "center"
    )
    totals.set(ylabel="Soil respiration (g C/m²)", xlim=(-0.5, len(place) - 0.5), ylim=(0, 1.1 * plots["total"].max()))
    totals.set_title(f"Each plot, {table['from'][0]} to {table['to'][0]}")
    _changes(effects, table, "treatment", f"Change from {control} (%), with 90% interval")
    return _marked(
        figure, table
    ), "Left: each plot's total, with lines joining a block's plots. Right: each treatment's effect."


@picture
def scenario_figure(table: pd.DataFrame) -> tuple["Figure", str]:
    shown = table[:: -(-len(table) // MOST_ROWS)]
    figure = new_figure(1.2 + 0.25 * len(shown), 6)
    changes = [
        f"{table[name].iloc[0]:+g} {unit}"
        for name, unit in (("warming", "°C"), ("wetting", "m³/m³"))
        if table[name].iloc[0]
    ]
    _changes(
        figure.subplots(), shown, "site", f"Change of the total under {' and '.join(changes)} (%), with 90% interval"
    )
    return _marked(figure, table), f"The scenario at {len(shown)} of {len(table)} sites."


@picture
def response_figure(table: pd.DataFrame, points: pd.DataFrame) -> tuple["Figure", str]:
    told = table.dropna(subset="q10")
    shown = told[:: max(-(-len(told) // MOST_CURVES), 1)]
    figure = new_figure(0.5 + 1.9 * max(len(shown), 1), 7.2)
    panels = figure.subplots(max(len(shown), 1), 2, squeeze=False)
    for (warmth, wetness), row in zip(panels, shown.itertuples(), strict=False):
        own = points[points["site"] == row.site]
        own = own.assign(at_ten=own["flux"] / row.q10 ** ((own["t_soil"] - 10) / 10))
        read, filled = own[own["measured"]], own[~own["measured"]].dropna(subset="theta_soil")
        degrees = np.linspace(own["t_soil"].min(), own["t_soil"].max())
        warmth.plot(degrees, row.r10 * row.q10 ** ((degrees - 10) / 10), color=OURS)
        warmth.set(
            title=f"{row.site}: Q10 {row.q10:.2f} [{row.q10_lo:.2f}, {row.q10_hi:.2f}]", ylabel=f"Flux ({FLUX_UNIT})"
        )
        if filled["theta_soil"].nunique() > 8:
            curve = filled.groupby(pd.qcut(filled["theta_soil"], 8, duplicates="drop"))[["theta_soil", "at_ten"]].mean()
            wetness.plot(curve["theta_soil"], curve["at_ten"], color=OURS)
        wetness.locator_params("x", nbins=5)
        wetness.set(title="" if len(filled) else "No moisture is known", ylabel="Flux at 10 °C")
        for axes, x, y in ((warmth, "t_soil", "flux"), (wetness, "theta_soil", "at_ten")):
            axes.scatter(read[x], read[y], color=ACCENT, s=14 if len(read) < 100 else 4, zorder=3)
            axes.set_ylim(bottom=min(axes.get_ylim()[0], 0))
    panels[-1, 0].set_xlabel("Soil temperature (°C)")
    panels[-1, 1].set_xlabel("Soil moisture (m³/m³)")
    caption = (
        f"Readings at {len(shown)} of {len(table)} sites. The curves are of all hours, so daytime readings may lie "
        "above them. On the right, temperature's effect is taken out."
    )
    return _marked(figure, table), caption


def _changes(axes: "Axes", table: pd.DataFrame, names: str, label: str) -> None:
    change, low, high = (100 * (table[name].to_numpy(float) - 1) for name in ("ratio", "ratio_lo", "ratio_hi"))
    rows = -np.arange(len(table))
    axes.axvline(0, color=OBSERVED, linewidth=0.8)
    axes.hlines(rows, low, high, color=OURS)
    axes.plot(change, rows, "o", color=OURS)
    axes.set_yticks(rows, table[names])
    axes.set(xlabel=label, ylim=(0.4 - len(table), 0.6))


def _marked(figure: "Figure", table: pd.DataFrame) -> "Figure":
    """A figure travels without its table, so it says itself when the data are not real."""
    if (origin := table["origin"].iloc[0]) != "measured":
        figure.suptitle(f"Not measured: these data are {origin}", color=ACCENT, fontsize=9)
    return figure
