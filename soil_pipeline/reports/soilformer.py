"""The report's section on what SoilFormer has learned."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import Origin
from soil_pipeline.reports.drawing import ACCENT, OBSERVED, OURS, new_figure, picture
from soil_pipeline.reports.page import Section
from soil_pipeline.soilformer.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS = 10
SMALLEST = 3e-3


def soilformer_section(findings: Findings, origin: Origin) -> Section:
    summary = findings.summary
    introduction = (
        f"SoilFormer was trained on a {origin} soil table. Known values at held-out sites were hidden and filled, in "
        "three patterns. 'error' is for single cells, 'error_column' for a column that the whole site lacks, and "
        "'error_alone' for cells of a site's only sample. Each is the mean absolute error in the column's unit, or a "
        f"class's error rate. The 90% intervals cover {summary['coverage']:.0%}, {summary['coverage_column']:.0%} and "
        f"{summary['coverage_alone']:.0%} of the values. The baseline is the column's median, or its commonest class."
    )
    pictures = [error_against_uncertainty(findings.held_out, origin)] if len(findings.held_out) else []
    if len(findings.interactions) > 1:
        pictures.append(interaction_matrix(findings.interactions, origin))
    return Section("SoilFormer", [introduction, *pictures, findings.shown_scores.reset_index()])


@picture
def error_against_uncertainty(cells: pd.DataFrame, origin: Origin) -> tuple["Figure", str]:
    figure = new_figure(4.2, 7)
    axes = figure.subplots()
    widths, errors = cells["standard_half_width"], cells["standard_error"].clip(SMALLEST)
    axes.scatter(widths, errors, s=4, color=OURS, alpha=0.25, linewidths=0, label="hidden values")
    bins = np.ceil(BINS * widths.rank(pct=True))
    ninetieth = errors.groupby(bins).quantile(0.9)
    axes.plot(widths.groupby(bins).median(), ninetieth, "o-", color=ACCENT, label="90% of errors lie below")
    ends = [widths.min(), widths.max()]
    axes.plot(ends, ends, "--", color=OBSERVED, linewidth=1, label="error = uncertainty")
    axes.set(xscale="log", yscale="log", xlabel="Half the width of the 90% interval", ylabel="Absolute error")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.set_title(f"Error against predicted uncertainty ({origin})")
    axes.legend(loc="upper left", markerscale=1.5)
    return figure, (
        "Both axes are in standard deviations of the column, on a logarithmic scale for a skewed one. "
        "It shows the laboratory values of all three patterns. "
        "Where the red line follows the dashed one, the model knows how wrong it may be."
    )


@picture
def interaction_matrix(effects: pd.DataFrame, origin: Origin) -> tuple["Figure", str]:
    side = 2.5 + 0.3 * len(effects)
    figure = new_figure(side, side + 1)
    axes, labels = figure.subplots(), [name[:28] for name in effects.index]
    image = axes.imshow(effects, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_xticks(range(len(labels)), labels, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    for (row, column), effect in np.ndenumerate(effects):
        if abs(effect) >= 0.1:
            colour = "white" if abs(effect) > 0.55 else OBSERVED
            axes.text(column, row, f"{effect:.1f}", ha="center", va="center", size=7, color=colour)
    axes.set(xlabel="When this rises", ylabel="The estimate of this moves", title=f"Feature interactions ({origin})")
    figure.colorbar(image, shrink=0.6, label="Standard deviations")
    return figure, (
        "How far each estimate moves when another feature rises by one standard deviation, with a random quarter of "
        "the other values known. These are associations that help to predict, not causes."
    )
