import logging
from collections.abc import Iterator
from typing import Any

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata, trials
from soil_pipeline.defs.partitions import TRAINING_POOL
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import choose_champion
from soil_pipeline.workflow.model.training import final_result, train_and_register, train_final
from soil_pipeline.workflow.stored import MODELS

log = logging.getLogger(__name__)

_REGISTER = dg.Field(bool, default_value=False, description="Register a trial, and let it challenge the champion.")


def flux_model(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> Iterator[Any]:
    """The attention LSTM, trained on all sites and registered in MLflow. The Launchpad's settings make a trial."""
    home = trials.as_configured(context, home)
    tracker = Tracker(home, context.run.run_id)
    if home.trial and not context.op_execution_context.op_config["register"]:
        _, run_id = train_final(home, tracker)
        entries = _scores(home) | metadata.mlflow_run(tracker, run_id)
        if "rmse" in entries:
            told = "Trial %s, in the weeks kept out of training: R² %s and RMSE %s. A simple curve has %s and %s."
            log.info(told, home.trial, *(entries.get(name) for name in ("r2", "rmse", "curve_r2", "curve_rmse")))
        yield trials.observed(context, home, entries)
        return
    version = train_and_register(home, tracker)
    entries = {"model": str(version), "version": version.number}
    entries |= _scores(home) | metadata.mlflow_run(tracker, version.run_id)
    if home.trial:
        choose_champion(home, tracker)
        yield trials.observed(context, home, entries)
    else:
        yield dg.MaterializeResult(data_version=dg.DataVersion(version.fingerprint), metadata=entries)


def _scores(home: Home) -> dict[str, Any]:
    result = final_result(home)
    return metadata.scores(result) if result.scores else {}


def build(settings: Settings) -> dg.Definitions:
    asset = dg.asset(
        flux_model,
        group_name="model",
        deps=["traces"],
        code_version=MODELS.version,
        pool=TRAINING_POOL,
        kinds={"pytorch", "mlflow"},
        config_schema=trials.model_config(settings) | {"register": _REGISTER},
        output_required=False,
    )
    return dg.Definitions(assets=[asset])
