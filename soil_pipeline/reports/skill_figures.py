"""Figures of cross-validation."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import Origin
from soil_pipeline.reports.drawing import ACCENT, BASELINE, FLUX_UNIT, OBSERVED, OURS, new_figure, picture
from soil_pipeline.reports.headings import SCHEME_TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS = 40


@picture
def predicted_against_observed(predictions: Mapping[str, pd.DataFrame], origin: Origin) -> tuple["Figure", str]:
    figure = new_figure(3.4, 3.4 * len(predictions))
    for axes, (scheme, table) in zip(
        figure.subplots(1, len(predictions), squeeze=False)[0], predictions.items(), strict=True
    ):
        pairs = table[["observed", "flux"]].dropna().to_numpy()
        top = np.quantile(pairs, 0.999)
        counts, _, _ = np.histogram2d(pairs[:, 0], pairs[:, 1], bins=70, range=[(0, top)] * 2)
        axes.imshow(
            np.log(np.where(counts > 0, counts, np.nan)).T,
            origin="lower",
            extent=(0, top, 0, top),
            cmap="YlGnBu",
        )
        axes.axline((0, 0), slope=1, color=ACCENT, linewidth=0.8)
        axes.set(title=SCHEME_TITLES[scheme], xlabel=f"{origin} flux, {FLUX_UNIT}", ylabel="predicted")
    return (
        figure,
        f"Predicted against {origin} flux on the test steps. Darker cells hold more steps; the line is 1:1.",
    )


@picture
def fold_bars(metrics: pd.DataFrame, origin: Origin) -> tuple["Figure", str]:
    """Takes the rows of one scheme."""
    ours, curve = (metrics[metrics["model"] == model].set_index("fold") for model in ("lstm", "curve"))
    shown = ours.index[:: -(-len(ours) // MOST_BARS)]
    figure = new_figure(1.0 + 0.26 * len(shown))
    left, right = figure.subplots(1, 2, sharey=True)
    rows = np.arange(len(shown))
    for table, shift, color, label in ((ours, -0.2, OURS, "model"), (curve, 0.2, BASELINE, "simple curve")):
        left.barh(rows + shift, table["r2"][shown].clip(lower=-1), 0.4, color=color)
        right.barh(rows + shift, table["rmse"][shown], 0.4, color=color, label=label)
    left.axvline(0, color=OBSERVED, linewidth=0.8)
    left.axvline(max(ours["r2"].median(), -1), color=OURS, linestyle="--", linewidth=0.8)
    left.set(yticks=rows, yticklabels=shown.str[:40], ylim=(len(shown) - 0.4, -0.6), xlabel=f"R² on {origin} flux")
    right.set(xlabel=f"RMSE, {FLUX_UNIT}")
    figure.legend(loc="outside upper right", ncols=2)
    title = SCHEME_TITLES[metrics["scheme"].iloc[0]]
    return (
        figure,
        f"{title}: {len(shown)} of {len(ours)} folds. R² is cut off at -1; the dashed line is our median.",
    )


@picture
def site_map(scores: pd.DataFrame, origin: Origin) -> tuple["Figure", str]:
    from matplotlib.collections import LineCollection

    figure = new_figure(4.4)
    axes = figure.subplots()
    coasts = json.loads(files(__package__).joinpath("coastlines.json").read_text())["lines"]
    axes.add_collection(LineCollection(coasts, colors=BASELINE, linewidths=0.6))
    dots = axes.scatter(
        scores["lon"], scores["lat"], c=scores["r2"], s=90, vmin=0, vmax=1, edgecolors=OBSERVED, zorder=2
    )
    failed = scores[scores["r2"] < 0]
    axes.scatter(failed["lon"], failed["lat"], marker="x", color=ACCENT, zorder=3)
    margin = max(0.15 * np.ptp(scores["lon"]), 0.3 * np.ptp(scores["lat"]), 0.01)
    axes.set(
        xlim=(scores["lon"].min() - margin, scores["lon"].max() + margin),
        ylim=(scores["lat"].min() - margin / 2, scores["lat"].max() + margin / 2),
        xlabel="longitude",
        ylabel="latitude",
        aspect=1 / max(np.cos(np.radians(scores["lat"].mean())), 0.2),
    )
    figure.colorbar(dots, label=f"R² on {origin} flux", shrink=0.7)
    return (
        figure,
        "Each site's R² when its group was left out. A cross marks R² below 0. Coasts: Natural Earth.",
    )


@picture
def trace_with_attention(
    trace: pd.DataFrame, title: str, origin: Origin, marks: Mapping[str, np.datetime64] | None = None
) -> tuple["Figure", str]:
    series = trace.set_index("time").select_dtypes("number")
    series = series.asfreq(series.index.to_series().diff().min()) if len(series) > 1 else series
    attends = "attention" in series
    figure = new_figure(4.2)
    drivers, *middle, flux = figure.subplots(2 + attends, sharex=True, height_ratios=[2, *[1] * attends, 4])
    drivers.plot(series["t_soil"], color=ACCENT, linewidth=0.8)
    drivers.set_ylabel("soil °C", color=ACCENT)
    drivers.set_title(title)
    moisture = drivers.twinx()
    moisture.plot(series["theta_soil"], color=OURS, linewidth=0.8)
    moisture.set_ylabel("m³/m³", color=OURS)
    for axes in middle:
        axes.fill_between(series.index, series["attention"] / series["attention"].max(), color=BASELINE)
        axes.set(ylabel="attention", yticks=[])
    flux.fill_between(
        series.index,
        series["flux_lo"],
        series["flux_hi"],
        color=OURS,
        alpha=0.2,
        linewidth=0,
        label="90% interval",
    )
    flux.plot(series["observed"], ".", color=OBSERVED, markersize=1.5, label=origin)
    flux.plot(series["flux"], color=OURS, linewidth=0.9, label="predicted")
    for (label, time), color in zip((marks or {}).items(), (OBSERVED, ACCENT), strict=False):
        if series.index[0] <= pd.Timestamp(time, tz="UTC") <= series.index[-1]:
            flux.axvline(pd.Timestamp(time, tz="UTC"), color=color, linestyle="--", linewidth=1, label=label)
    flux.set_ylabel(FLUX_UNIT)
    figure.legend(*flux.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure, f"{title}. Attention is the weight that later steps give to each step."
