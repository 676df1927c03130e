"""Figures of the gap-filled flux and its totals."""

from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.reports.drawing import ACCENT, FLUX_UNIT, OBSERVED, OURS, new_figure, picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_HOURLY_DAYS = 60
MOST_VISITS = 200


@picture
def filled_series(predictions: pd.DataFrame) -> tuple["Figure", str]:
    """One panel for each site. A long record is drawn as daily means."""
    sites = predictions.groupby("site")
    figure = new_figure(0.5 + 1.6 * len(sites))
    for axes, (site, rows) in zip(figure.subplots(len(sites), squeeze=False)[:, 0], sites, strict=True):
        rows = rows.set_index("time")
        readings = rows.loc[rows["measured"], "flux"]
        daily = rows.index.max() - rows.index.min() > pd.Timedelta(days=MOST_HOURLY_DAYS)
        step = "D" if daily or len(rows) == 1 else rows.index.to_series().diff().min()
        series = rows[["flux", "flux_lo", "flux_hi"]].resample(step).mean()
        few = len(readings) <= MOST_VISITS
        readings = readings if few else readings.resample(step).mean()
        band = series["flux_lo"], series["flux_hi"]
        axes.fill_between(series.index, *band, color=OURS, alpha=0.2, linewidth=0, label="90% interval")
        axes.plot(series["flux"], color=OURS, linewidth=0.8, label="filled")
        style = {"color": ACCENT, "markersize": 8} if few else {"color": OBSERVED, "markersize": 2}
        axes.plot(readings.index, readings.to_numpy(), ".", label="measured", **style)
        axes.set(title=f"{site}{', daily means' if daily else ''}", ylabel=FLUX_UNIT, ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    origin = predictions["origin"].iloc[0]
    return figure, f"Soil CO₂ flux from a model trained on {origin} flux. The interval is that of a single step."
