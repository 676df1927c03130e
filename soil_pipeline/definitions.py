"""One factory, from a home to its Dagster definitions."""

import warnings

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.home import SETTINGS_FILE, Home, default_root

with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
    from soil_pipeline.defs import (
        ablations,
        automation,
        champion,
        forecast,
        model,
        predictions,
        readings,
        report,
        runs,
        sites,
        soilformer,
        sources,
        traces,
        validation,
    )

_PARTS = (
    sites,
    sources,
    soilformer,
    readings,
    traces,
    model,
    champion,
    predictions,
    validation,
    ablations,
    forecast,
    automation,
)


def build_definitions(home: Home) -> dg.Definitions:
    """The graph that the home's settings call for. Building it reads no data."""
    shared = dg.Definitions(resources={"home": runs.home_resource(home)}, executor=dg.in_process_executor)
    graph = dg.Definitions.merge(shared, *(runs.explained(part.build(home.settings)) for part in _PARTS))
    results = dg.AssetSelection.all().sinks().resolve(graph.resolve_asset_graph())
    return dg.Definitions.merge(graph, runs.explained(report.build(results)))


@dg.definitions
def defs() -> dg.Definitions:
    """What workspace.yaml loads. Outside a home the graph can be browsed, with the default settings."""
    root = default_root().resolve()
    return build_definitions(Home.open(root) if (root / SETTINGS_FILE).exists() else Home(root, Settings()))
