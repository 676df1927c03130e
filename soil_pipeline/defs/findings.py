import dagster as dg

from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.predict.findings import Kind, kinds_of, write_finding
from soil_pipeline.workflow.predict.section import figure_of
from soil_pipeline.workflow.stored import FINDINGS

_DESCRIPTIONS = {
    "contrast": "Each treatment's total against the control's, with plots as the replicates.",
    "response": "Each site's Q10, and its flux at 10 °C.",
    "scenario": "Each site's total in the warmer or wetter soil that [experiments] in soil.toml describes.",
}


def _asset(kind: Kind) -> dg.AssetsDefinition:
    @dg.asset(
        name=kind,
        description=_DESCRIPTIONS[kind],
        group_name="results",
        deps=["champion", "traces", "sites"],
        code_version=FINDINGS.version,
    )
    def finding(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
        found = write_finding(home, Tracker(home, context.run.run_id), kind)
        entries: dict = {kind: metadata.table(found.table() if len(found.table()) else found.table("obstacle"))}
        if figure := figure_of(found):
            entries |= {"path": dg.MetadataValue.path(home.reports / f"{kind}.csv"), "figure": metadata.plot(figure)}
        return dg.MaterializeResult(data_version=dg.DataVersion(found.folder.name), metadata=entries)

    return finding


def build(home: Home) -> dg.Definitions:
    return dg.Definitions(assets=list(map(_asset, kinds_of(home))))
