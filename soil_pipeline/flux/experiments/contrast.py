"""Each treatment against the control. Plots are the replicates:

    log total(plot) = block(plot) + effect(treatment) + error(plot)

What all plots share, such as the weather and the base model's error, is in the first term, and cancels. With a start
date, the plot's log total before it is taken off first (before-after-control-impact; Stewart-Oaten et al. 1986).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.flux.calibration.totals import QUANTILES, Sums, interval
from soil_pipeline.flux.validation.baseline import poisson_fit

USUAL_PLOT_SPREAD = 0.25  # Of log totals between plots that were treated alike.
LEAST_FREEDOM = 2  # With fewer degrees of freedom than this, the usual spread makes up the rest.
UNREPLICATED = "With one plot of a treatment, its effect cannot be told from that of its place."


class Effect(NamedTuple):
    log_ratio: float
    error: float  # Its standard error.
    freedom: int
    note: str


def plot_totals(sums: Sums) -> tuple[pd.DataFrame, np.ndarray]:
    """Each plot's `total, from, to` and [plot, draw], over the days that all have. `sums` is by day."""
    days = sums.cells["from"]
    common = sums.where(days.groupby(days).transform("size") == sums.cells["site"].nunique())
    if common.cells.empty:
        spans = sums.cells.groupby("site")["from"].agg(["min", "max"])
        late, early = spans["min"].idxmax(), spans["max"].idxmin()
        raise SoilError(
            f"The plots have no day in common: '{early}' ends on {spans.at[early, 'max']:%F}, and '{late}' begins on "
            f"{spans.at[late, 'min']:%F}. Clear the treatment of those that do not belong in sites.csv."
        )
    plots = common.cells.groupby("site", sort=False).agg(
        total=("total", "sum"), **{"from": ("from", "min"), "to": ("to", "max")}
    )
    if len(empty := plots.index[plots["total"] <= 0]):
        raise SoilError(
            f"Plot {listed(empty)} gave off no carbon in that period, so it has no ratio. Choose a longer one."
        )
    return plots, common.draws.reshape(len(plots), -1, common.draws.shape[1]).sum(axis=1)


def contrasts(plots: pd.DataFrame, draws: np.ndarray, control: str) -> pd.DataFrame:
    """From each plot's `treatment, block, total, from, to`, and its total `before` the treatments if it has one."""
    from scipy.special import stdtrit

    rows, is_control = [], (plots["treatment"] == control).to_numpy()
    for treatment, effect in _effects(plots, control).items():
        treated = (plots["treatment"] == treatment).to_numpy()
        ratio, total = np.exp(effect.log_ratio), plots.loc[treated, "total"].mean()
        shares = (np.arange(draws.shape[1]) + 0.5) / draws.shape[1]
        ratios = ratio * np.exp(effect.error * stdtrit(effect.freedom, shares))
        # T − C = √(TC) × (√r − 1/√r). The first factor carries what the plots share, and the second their scatter.
        size = total / np.sqrt(ratio) * (shared := draws[treated | is_control].mean(axis=0)) / shared.mean()
        differences = size * (np.sqrt(ratios) - 1 / np.sqrt(ratios))[:, None]
        low, high = ratio * np.exp(effect.error * stdtrit(effect.freedom, QUANTILES))
        rows.append(
            {"treatment": treatment, "control": control, "plots": int(treated.sum())}
            | {
                name: float(value)
                for name, value in interval("difference", total * (1 - 1 / ratio), differences.ravel()).items()
            }
            | {"ratio": ratio, "ratio_lo": low, "ratio_hi": high, "control_plots": int(is_control.sum())}
            | {"total": total, "control_total": plots.loc[is_control, "total"].mean()}
            | {edge: f"{plots[edge].iloc[0]:%F}" for edge in ("from", "to")}
            | {"design": _design_name(plots), "note": effect.note}
        )
    return pd.DataFrame(rows)


def _effects(plots: pd.DataFrame, control: str) -> dict[str, Effect]:
    treatments = pd.get_dummies(plots["treatment"], dtype=float).drop(columns=control)
    design = np.column_stack([np.ones(len(plots)), treatments, *_block_columns(plots)])
    before = plots["before"].to_numpy() if "before" in plots else np.ones(len(plots))
    change = plots["total"].to_numpy() / before
    # The ratio is one of means, so that it agrees with the difference. Its error comes from the logarithms.
    scaled = change / change.mean()
    log_ratios = poisson_fit(
        design, scaled, before / before.mean(), np.zeros(design.shape[1]), np.zeros(design.shape[1])
    )
    residuals = np.log(change) - design @ np.linalg.lstsq(design, np.log(change))[0]
    freedom = len(plots) - design.shape[1]
    borrowed = max(LEAST_FREEDOM - freedom, 0)
    variance = (residuals @ residuals + borrowed * USUAL_PLOT_SPREAD**2) / (freedom + borrowed)
    errors, counts = np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal()), plots["treatment"].value_counts()
    return {
        name: Effect(log_ratios[at], errors[at], freedom + borrowed, UNREPLICATED * (min(counts[[name, control]]) == 1))
        for at, name in enumerate(treatments.columns, 1)
    }


def _block_columns(plots: pd.DataFrame) -> list[np.ndarray]:
    """None, unless every plot has a block and the blocks do not hide a treatment."""
    if plots["block"].isna().any():
        return []
    blocks = pd.get_dummies(plots["block"], dtype=float, drop_first=True).to_numpy()
    design = np.column_stack([pd.get_dummies(plots["treatment"], dtype=float), blocks])
    return list(blocks.T) if np.linalg.matrix_rank(design) == design.shape[1] else []


def _design_name(plots: pd.DataFrame) -> str:
    return ("blocks" if _block_columns(plots) else "plots") + (", before and after" if "before" in plots else "")
