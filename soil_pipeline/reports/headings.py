"""Turns a table of the pipeline's into one for a reader: words with units, and each interval beside its value."""

from typing import Any

import pandas as pd

from soil_pipeline.reports.drawing import FLUX_UNIT

CARBON_UNIT = "g C/m²"
SCHEME_TITLES = {"random": "Random split", "loyo": "Leave one year out", "loso": "Leave one site out"}
_HEADINGS = {
    "total": f"Total, {CARBON_UNIT}",
    "control_total": f"Control, {CARBON_UNIT}",
    "common_total": f"Under common weather, {CARBON_UNIT}",
    "scenario_total": f"In the scenario, {CARBON_UNIT}",
    "difference": f"Difference, {CARBON_UNIT}",
    "carbon": f"Carbon, {CARBON_UNIT}",
    "flux": f"Flux, {FLUX_UNIT}",
    "root_share": "Roots' share",
    "q10": "Apparent Q10",
    "direct_q10": "Direct Q10",
    "r10": f"Flux at 10 °C, {FLUX_UNIT}",
    "covered": "Share of the year with own drivers",
    "measured": "Share with a reading",
    "in_interval": "Inside the interval",
    "outside": "Outside its range",
    "against_training": "Outside training",
    "colonized_at": "Colonized",
    "scheme": "Test",
    "n": "Readings",
    "r2": "R²",
    "rmse": f"RMSE, {FLUX_UNIT}",
    "rmse_of_mean": f"RMSE of their mean, {FLUX_UNIT}",
    "mean_flux": f"Mean flux, {FLUX_UNIT}",
    "crps": f"CRPS, {FLUX_UNIT}",
    "origin": "Data",
}
_PERCENTAGES = ("covered", "measured", "in_interval", "root_share")
_TASKS = {"": "", "_spot": ", 12 visits", "_gap": ", in gaps", "_tail": ", the last quarter"}
_MODELS = {"lstm": "Model", "network": "Its network alone", "curve": "Simple curve"}
_VALUES = {
    "model": {model + task: name + words for model, name in _MODELS.items() for task, words in _TASKS.items()},
    "scheme": SCHEME_TITLES,
    "stage": {"zero_shot": "Network as trained", "fine_tuned": "Network, fine-tuned", "calibrated": "Calibrated model"},
}


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text. Columns that are blank throughout are left out."""
    columns = {}
    for name in table.columns:
        if str(name).endswith(("_lo", "_hi")) and name[:-3] in table:
            continue
        text = percent if name in _PERCENTAGES else format_cell
        cells = [text(value) for value in table[name].replace(_VALUES.get(name, {}))]
        if f"{name}_lo" in table:
            bounds = zip(cells, table[f"{name}_lo"], table[f"{name}_hi"], strict=True)
            cells = [cell and f"{cell} ({text(low)} to {text(high) or 'later'})" for cell, low, high in bounds]
        if any(cells):
            columns[heading(str(name))] = cells
    return pd.DataFrame(columns)


def heading(name: str) -> str:
    """A name like `median_r2` is its words, with that of its last part."""
    if name in _HEADINGS:
        return _HEADINGS[name]
    first, _, last = name.rpartition("_")
    words = f"{first} {_HEADINGS[last]}" if last in ("r2", "rmse") else name
    return (words[:1].upper() + words[1:]).replace("_", " ")


def format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    if pd.api.types.is_float(value):
        return f"{value:,.{decimals(value)}f}"
    return {"True": "yes", "False": "no"}[str(value)] if pd.api.types.is_bool(value) else str(value)


def decimals(value: float) -> int:
    return 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3


def percent(share: float) -> str:
    if pd.isna(share):
        return ""
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
