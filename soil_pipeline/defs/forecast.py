"""From the files in forecasts/ to the transfer test and the outlook."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
import pandas as pd

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import TRAINING_POOL
from soil_pipeline.forecast.outlook import summary_of
from soil_pipeline.forecast.skill import TOLERANCES, Verdict
from soil_pipeline.home import Home
from soil_pipeline.reports.forecast_figures import lead_week_lines
from soil_pipeline.storage import fingerprint
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.forecast import files as forecasts
from soil_pipeline.workflow.forecast.downscaling import build_forecast_traces
from soil_pipeline.workflow.forecast.outlook import log_outlook, write_outlook
from soil_pipeline.workflow.forecast.transfer import StoredTransfer, build_transfer, log_transfer
from soil_pipeline.workflow.stored import FORECAST_TRACES, FORECASTS, OUTLOOKS, TRANSFERS

_GROUP = "forecast"
_NO_FORECAST = "there is no file in forecasts/"


def _dlesym_forecasts(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The files in forecasts/, checked and regridded to the sites."""
    metadata.note_inputs(context, home)
    forecasts.renew_stand_in(home)
    files = pd.DataFrame(forecasts.describe(home, path) for path in forecasts.forecast_paths(home))
    return dg.MaterializeResult(
        data_version=dg.DataVersion(fingerprint(forecasts.forecast_sources(home))),
        metadata={"files": metadata.table(files)} if len(files) else {"skipped": _NO_FORECAST},
    )


@dg.asset(group_name=_GROUP, deps=["dlesym_forecasts", "traces"], kinds={"zarr"}, code_version=FORECAST_TRACES.version)
def dlesym_traces(home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """Every forecast, downscaled to the model's drivers, as a trace store."""
    if not forecasts.forecast_paths(home):
        return dg.MaterializeResult(data_version=dg.DataVersion("none"), metadata={"skipped": _NO_FORECAST})
    path = build_forecast_traces(home)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(path.parent.name),
        metadata={"path": dg.MetadataValue.path(path), "source": forecasts.source_of(home)},
    )


@dg.asset(
    group_name=_GROUP,
    deps=[dlesym_traces, "loso_fold"],
    pool=TRAINING_POOL,
    code_version=TRANSFERS.version,
    kinds={"pytorch", "mlflow"},
    check_specs=[
        dg.AssetCheckSpec(
            stage,
            asset="dlesym_transfer",
            description=f"The median R² under the forecast is within {tolerance} of that under observed drivers, "
            "and that of the shuffled control is not.",
        )
        for stage, tolerance in TOLERANCES.items()
    ],
)
def dlesym_transfer(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """Each LOSO model at its held-out sites, under forecast and under observed drivers."""
    transfer = build_transfer(home)
    if transfer is None or transfer.skipped:
        reason = transfer.skipped if transfer else _NO_FORECAST
        return dg.MaterializeResult(metadata={"skipped": reason}, check_results=list(_criteria(None, reason)))
    tracker = Tracker(home, context.run.run_id)
    return dg.MaterializeResult(
        metadata={
            "source": transfer.source,
            "origin": transfer.origin,
            "verdicts": metadata.table(pd.DataFrame(transfer.verdicts)),
            "skill by lead week": metadata.plot(lead_week_lines(transfer.weeks, transfer.origin, transfer.source)),
            **metadata.mlflow_run(tracker, log_transfer(home, tracker, transfer)),
        },
        check_results=list(_criteria(transfer, "too few forecasts cover a flux reading")),
    )


def _criteria(transfer: StoredTransfer | None, why_not: str) -> Iterator[dg.AssetCheckResult]:
    """A stage that could not run has not passed."""
    verdicts = {verdict.stage: verdict for verdict in (transfer.verdicts if transfer else [])}
    for stage in TOLERANCES:
        verdict = verdicts.get(stage)
        yield dg.AssetCheckResult(
            check_name=stage,
            passed=verdict is not None and verdict.result == "passed",
            severity=dg.AssetCheckSeverity.WARN,
            description=verdict.told(transfer.source) if transfer and verdict else f"Not tested: {why_not}.",
            metadata=_rounded(verdict) if verdict else {"result": "not tested"},
        )


def _rounded(verdict: Verdict) -> dict[str, Any]:
    return {name: metadata.rounded(each) if name.endswith("_r2") else each for name, each in verdict._asdict().items()}


@dg.asset(
    group_name=_GROUP, deps=["champion", "dlesym_forecasts", "traces"], kinds={"parquet"}, code_version=OUTLOOKS.version
)
def outlook(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The champion's flux, carbon and colonization under the latest forecast, with 90% intervals."""
    tracker = Tracker(home, context.run.run_id)
    if (found := write_outlook(home, tracker)) is None:
        return dg.MaterializeResult(metadata={"skipped": _NO_FORECAST})
    return dg.MaterializeResult(
        metadata={
            "source": forecasts.source_of(home),
            "sites": metadata.table(summary_of(found.table)),
            "fan chart": metadata.plot(found.chart),
            **metadata.mlflow_run(tracker, log_outlook(home, tracker, found)),
        }
    )


renew_outlook = dg.define_asset_job(
    "renew_outlook",
    dg.AssetSelection.assets("dlesym_forecasts", "outlook", "report"),
    description="Reads new forecasts, and gives the champion's outlook from the latest.",
)


def has_forecasts(home: Home) -> bool:
    return home.settings.forecast.stand_in or bool(forecasts.users_forecasts(home.forecasts))


def build(settings: Settings) -> dg.Definitions:
    made_from = ["sites", "traces"] if settings.forecast.stand_in else ["sites"]
    dlesym_forecasts = dg.asset(
        name="dlesym_forecasts", group_name=_GROUP, deps=made_from, code_version=FORECASTS.version
    )(_dlesym_forecasts)
    return dg.Definitions(
        assets=[dlesym_forecasts, dlesym_traces, dlesym_transfer, outlook],
        jobs=[renew_outlook],
    )
