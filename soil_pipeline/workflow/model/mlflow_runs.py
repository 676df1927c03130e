"""What MLflow is told about a flux model: all that shaped it, and how it did."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from soil_pipeline.errors import listed
from soil_pipeline.home import Home
from soil_pipeline.tracking import Run
from soil_pipeline.tracking.records import Curves
from soil_pipeline.workflow.model.folds import SCORES_FILE, Result, metric_name
from soil_pipeline.workflow.record.trace_store import present_traces

MOST_NAMED_SITES = 50


def data_title(home: Home) -> str:
    """What sets the present traces apart, like `3 sites to 2024-05-31`."""
    about = data_params(home)
    return f"{about['sites']} site{'s' * (about['sites'] != 1)} to {about['last_day']}"


def data_params(home: Home) -> dict[str, Any]:
    """The present traces' sites and period, and the settings that made them."""
    traces, settings = present_traces(home).traces, home.settings
    sites, first_steps, last_steps = sorted(set(traces.about["site"])), traces.bounds[:-1], traces.bounds[1:] - 1
    tables = {"data": asdict(settings.data), "inbox": {"depth_cm": settings.inbox.depth_cm}}
    if traces.origin in ("mixed", "simulated"):
        tables["simulation"] = asdict(settings.simulation)
    if settings.data.weather == "era5":
        tables["era5"] = {name: getattr(settings.era5, name) for name in ("dataset", "start", "end")}
    if settings.surveys.enabled:
        tables["surveys"] = {"components": settings.surveys.components}
    if settings.soilformer.source != "none":
        tables["soilformer"] = {
            name: getattr(settings.soilformer, name) for name in ("source", "size", "steps", "seed")
        }
    return {
        "origin": traces.origin,
        "sites": len(sites),
        "site_names": listed(sites, MOST_NAMED_SITES),
        "first_day": traces.time[first_steps].min().astype("datetime64[D]"),
        "last_day": traces.time[last_steps].max().astype("datetime64[D]"),
    } | {f"{table}.{name}": value for table, values in tables.items() for name, value in values.items()}


def run_of(home: Home, result: Result, name: str, parent: str | None = None) -> Run:
    """A result's run, as far as it is known before training."""
    params = asdict(result.settings) | {"scheme": result.scheme, "fold": result.fold} | data_params(home)
    tags = {"trial": home.trial} if home.trial else {}
    return Run(name, result.folder.name, present_traces(home).sources, params, tags=tags, parent=parent)


def with_outcome(run: Run, result: Result) -> Run:
    metrics = {
        metric_name(model, metric): value
        for model, score in result.scores.items()
        for metric, value in score._asdict().items()
    }
    curves = result.curves
    return replace(
        run,
        metrics=metrics | {"optimizer_steps": curves[0][-1][0]},
        curves=mean_curves(curves),
        files=[result.folder / SCORES_FILE],
    )


def mean_curves(members: Sequence[Sequence[Sequence[float]]]) -> Curves:
    """From each member's checks, which are a step and its two losses."""
    steps, train, validation = np.mean(members, axis=0).T
    return {
        "train_loss": list(zip(steps, train, strict=True)),
        "validation_loss": list(zip(steps, validation, strict=True)),
    }
