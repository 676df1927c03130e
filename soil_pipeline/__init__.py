"""A digital twin of living soil. Each command of `soil-pipeline` is a function of this package."""

from importlib import import_module
from typing import Any

from soil_pipeline.errors import SoilError as SoilError

__version__ = "0.1.0"

# Imported on first use, so that the networks run where only torch and NumPy are installed.
_FUNCTIONS = {
    "init": "workflow.templates",
    "run": "runner",
    "train": "runner",
    "cv": "runner",
    "ui": "ui_servers",
    "inspect": "workflow.inspection",
    "predict": "workflow.prediction",
    "totals": "workflow.totals",
    "compare": "workflow.champion",
    "promote": "workflow.champion",
    "prune": "workflow.pruning",
    "downscale": "workflow.downscaling",
    "outlook": "workflow.outlook",
    "train_soilformer": "workflow.table_filling",
    "fill_table": "workflow.table_filling",
}


def __getattr__(name: str) -> Any:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)


def __dir__() -> list[str]:
    return ["SoilError", *_FUNCTIONS]
