import logging

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import register_folds
from soil_pipeline.errors import listed
from soil_pipeline.flux.network.features import has_drivers
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.traces.store import schema_faults
from soil_pipeline.traces.summary import coverage, out_of_range
from soil_pipeline.workflow.record.trace_store import build_traces, present_traces
from soil_pipeline.workflow.stored import TRACES

log = logging.getLogger(__name__)


def traces(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """Every source on one regular time step, in a zarr store with CF units."""
    metadata.note_inputs(context, home)
    stored = build_traces(home)
    register_folds(context.instance, home)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(fingerprint(stored.sources, stored.caveats)),
        metadata={
            "path": dg.MetadataValue.path(stored.path),
            "origin": stored.traces.origin,
            "traces": len(stored.traces),
            "dagster/row_count": int(stored.traces.bounds[-1]),
            "coverage": metadata.table(coverage(stored.traces)),
            **metadata.caveats(stored.caveats),
        },
    )


@dg.asset_check(asset="traces", blocking=True)
def schema(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
    """The store has the variables and units that its readers rely on."""
    faults = schema_faults(present_traces(home).path)
    return dg.AssetCheckResult(passed=not faults, description="; ".join(faults))


@dg.asset_check(asset="traces", blocking=True)
def ranges(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
    """Every stored value is physically possible."""
    counts = out_of_range(present_traces(home).traces)
    return dg.AssetCheckResult(passed=not counts, metadata=counts)


@dg.asset_check(asset="traces")
def driver_coverage(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
    """Every site has steps with all the drivers of the input mode."""
    stored, mode = present_traces(home).traces, home.settings.model.input_mode
    driven = has_drivers(stored, mode)
    lacking = [site for site, steps in stored.site_steps() if not driven[steps].any()]
    problem = f"Site {listed(lacking)} lacks the drivers of mode '{mode}', and is left out." if lacking else None
    if problem:
        log.warning("%s", problem)
    return dg.AssetCheckResult(passed=not lacking, severity=dg.AssetCheckSeverity.WARN, description=problem)


def build(settings: Settings) -> dg.Definitions:
    upstream = ["site_context", "field_readings", *(["era5_weather"] if settings.data.weather == "era5" else [])]
    asset = dg.asset(traces, group_name="traces", deps=upstream, code_version=TRACES.version, kinds={"zarr"})
    return dg.Definitions(assets=[asset], asset_checks=[schema, ranges, driver_coverage])
