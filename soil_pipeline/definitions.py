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
        findings,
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
        trials,
        validation,
        versions,
    )

_PARTS = (sites, sources, soilformer, readings, traces, model, champion, predictions, validation, ablations, trials)
# The report shows these, and every asset that nothing else reads.
_REPORTED = {"soilformer", "traces", "champion", "random_split", "loyo_fold", "loso_fold"}


def build_definitions(home: Home) -> dg.Definitions:
    """The graph that the home's settings call for. Building it reads sites.csv and lists forecasts/, and no more."""
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return _definitions(home)


def _definitions(home: Home) -> dg.Definitions:
    parts = [*_PARTS, forecast] if forecast.has_forecasts(home) else _PARTS
    graph = dg.Definitions.merge(*(part.build(home.settings) for part in parts), findings.build(home))
    specs = [spec for asset in _assets(graph) for spec in asset.specs if spec.key != readings.refused_files.key]
    read = {dep.asset_key for spec in specs for dep in spec.deps}
    reported = [spec.key for spec in specs if spec.key not in read or spec.key.to_user_string() in _REPORTED]
    graph = dg.Definitions.merge(graph, report.build(home.settings, reported), automation.build(home))
    assets = [
        asset.map_asset_specs(lambda spec: versions.versioned(spec, home.settings)).with_hooks({runs.explain_mistake})
        for asset in _assets(graph)
    ]
    return dg.Definitions(
        assets,
        graph.schedules,
        graph.sensors,
        graph.jobs,
        resources={"home": runs.home_resource(home)},
        executor=dg.in_process_executor,
        asset_checks=graph.asset_checks,
    )


def _assets(definitions: dg.Definitions) -> list[dg.AssetsDefinition]:
    return [asset for asset in definitions.assets or () if isinstance(asset, dg.AssetsDefinition)]


@dg.definitions
def defs() -> dg.Definitions:
    """What workspace.yaml loads. Outside a home the graph can be browsed, with the default settings."""
    root = default_root().resolve()
    return build_definitions(Home.open(root) if (root / SETTINGS_FILE).exists() else Home(root, Settings()))
