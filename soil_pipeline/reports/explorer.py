"""The data behind the report's choice of a site and of months. explorer.js shows them."""

import base64
import gzip
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.flux.calibration.totals import Sums, interval

MOST_POINTS = 400_000  # Of all sites' series. With more steps than this, they are drawn as means.
MEAN_HOURS = (3, 6, 24, 72, 168, 720)
LEVELS = 2000  # A site's highest flux is drawn to this many parts.


class Explorer(NamedTuple):
    packed: str  # JSON, in gzip and base64.


def explorer(sums: Sums, series: Iterable[pd.DataFrame], steps: int, step_minutes: int) -> Explorer:
    """From the sums by month, and each site's predictions in their order, which have so many `steps` in all."""
    spans = [step_minutes, *(60 * hours for hours in MEAN_HOURS if 60 * hours > step_minutes)]
    minutes = next((span for span in spans if steps * step_minutes / span <= MOST_POINTS), spans[-1])
    note = (
        ""
        if minutes == step_minutes
        else f"These are means over {minutes // 60} hours. predictions.parquet has every step."
    )
    sites = [
        {
            "name": site,
            "stretches": [_stretch(own, sums.draws[own.index]) for _, own in cells.groupby("stretch")],
            "series": _series(rows, minutes) | {"note": note},
        }
        for (site, cells), rows in zip(sums.cells.groupby("site", sort=False), series, strict=True)
    ]
    text = json.dumps(sites, separators=(",", ":"))
    return Explorer(base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode())


def _stretch(cells: pd.DataFrame, draws: np.ndarray) -> dict[str, Any]:
    """Months' errors are correlated, so every range of them has its own interval: [first month, further months]."""
    lows, highs, amounts = [], [], cells[["total", "measured", "steps"]].to_numpy()
    for first in range(len(cells)):
        total, measured, steps = amounts[first:].cumsum(axis=0).T
        bounds = interval("total", total, draws[first:].cumsum(axis=0), positive=measured < steps / 2)
        lows.append(_as_shown(bounds["total_lo"]))
        highs.append(_as_shown(bounds["total_hi"]))
    days = {edge: cells[edge].dt.strftime("%Y-%m-%d").tolist() for edge in ("from", "to")}
    return days | {"totals": cells["total"].round(4).tolist(), "lows": lows, "highs": highs}


def _as_shown(values: np.ndarray) -> list[float]:
    """With no more digits than the page shows, which keeps it small."""
    scale = 10.0 ** (3 - np.digitize(np.abs(values), [1, 10, 100]))
    return (np.round(values * scale) / scale).tolist()


def _series(rows: pd.DataFrame, minutes: int) -> dict[str, Any]:
    """On a regular step from `start`, in multiples of `unit`. The `pieces` of it lie between gaps."""
    step = rows["time"].to_numpy("datetime64[m]").view(np.int64) // minutes
    first, step, measured = step[0], step - step[0], rows["measured"].to_numpy()
    unit = float(max(rows["flux_hi"].max(), 1e-6)) / LEVELS

    def means(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        return np.round(np.bincount(at, values) / np.maximum(np.bincount(at), 1) / unit).astype(int)

    columns = {"flux": "flux", "low": "flux_lo", "high": "flux_hi"}
    drawn, read = np.bincount(step) > 0, np.unique(step[measured])
    return {name: means(rows[column].to_numpy(), step).tolist() for name, column in columns.items()} | {
        "start": int(60_000 * minutes * first),
        "step": 60_000 * minutes,
        "unit": unit,
        "pieces": np.flatnonzero(np.diff(drawn, prepend=False, append=False)).reshape(-1, 2).tolist(),
        "read": read.tolist(),
        "readings": means(rows["flux"].to_numpy()[measured], step[measured])[read].tolist(),
    }
