"""Model settings as run config. A run whose config differs from soil.toml is a trial."""

from dataclasses import Field, fields
from functools import cache
from typing import Any, Literal, get_args, get_origin

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import TRAINING_POOL
from soil_pipeline.defs.runs import explain_mistake
from soil_pipeline.flux.validation.splits import Scheme
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.sweeps import best_of, run_sweep


def model_config(settings: Settings) -> dict[str, dg.Field]:
    """With soil.toml's values as the defaults, which the Launchpad then shows."""
    model = {
        each.name: _field(each, _type(each.type), getattr(settings.model, each.name)) for each in fields(ModelSettings)
    }
    return {"model": dg.Field(model, description="Change any of these for a trial, which is logged in MLflow.")}


def as_configured(context: dg.AssetExecutionContext, home: Home) -> Home:
    return home.trying(context.op_execution_context.op_config["model"])


def observed(
    context: dg.AssetExecutionContext, home: Home, entries: dict[str, Any], partition: str | None = None
) -> dg.AssetObservation:
    """A trial is no materialization: the asset stays as it was, and nothing downstream runs."""
    return dg.AssetObservation(context.asset_key, f"Trial: {home.trial}", {"trial": home.trial} | entries, partition)


def build(settings: Settings) -> dg.Definitions:
    grid = {
        each.name: _field(each, [_type(each.type)], [getattr(settings.model, each.name)])
        for each in fields(ModelSettings)
    }
    config = {
        "grid": dg.Field(grid, description="Give a setting several values to sweep over them."),
        "scheme": dg.Field(_type(Scheme), default_value="random", description="What each fold leaves out."),
    }

    @dg.op(config_schema=config, pool=TRAINING_POOL)
    def train_grid(context: dg.OpExecutionContext, home: dg.ResourceParam[Home]) -> None:
        given, tracker = context.op_config["grid"], Tracker(home, context.run.run_id)
        swept = {name: values for name, values in given.items() if values != [getattr(home.settings.model, name)]}
        table, run_id = run_sweep(home, tracker, swept, context.op_config["scheme"])
        context.add_output_metadata(
            {"best": best_of(table, swept), "scores": metadata.table(table), **metadata.mlflow_run(tracker, run_id)}
        )

    @dg.job(hooks={explain_mistake})
    def sweep() -> None:
        """Cross-validates every combination of a grid of model settings on the present traces, and names the best."""
        train_grid()

    return dg.Definitions(jobs=[sweep])


def _field(setting: Field[Any], kind: Any, default: Any) -> dg.Field:
    return dg.Field(kind, default_value=default, description=setting.metadata["description"])


def _type(annotation: Any) -> Any:
    """Dagster's config type for a setting's annotation."""
    if get_origin(annotation) is Literal:
        return _choice(get_args(annotation))
    return dg.Noneable(get_args(annotation)[0]) if get_args(annotation) else annotation


@cache
def _choice(values: tuple[str, ...]) -> dg.Enum:
    """Dagster takes one type of each name."""
    return dg.Enum("_or_".join(values).replace("-", "_"), [dg.EnumValue(value) for value in values])
