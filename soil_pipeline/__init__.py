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
    "sweep": "runner",
    "ui": "ui_servers",
    "inspect": "workflow.record.inspection",
    "predict": "workflow.predict.from_files",
    "totals": "workflow.predict.totals",
    "contrast": "workflow.predict.contrast",
    "response": "workflow.predict.responses",
    "scenario": "workflow.predict.responses",
    "estimate": "workflow.predict.in_memory",
    "compare": "workflow.model.champion",
    "promote": "runner",
    "prune": "workflow.pruning",
    "downscale": "workflow.forecast.downscaling",
    "outlook": "workflow.forecast.outlook",
    "train_soilformer": "workflow.soilformer.commands",
    "fill_table": "workflow.soilformer.commands",
}


def __getattr__(name: str) -> Any:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)


def __dir__() -> list[str]:
    return ["SoilError", *_FUNCTIONS]
