import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import register_sites
from soil_pipeline.defs.sources import survey_assets
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.workflow.record import site_table
from soil_pipeline.workflow.stored import SITE_CONTEXT


def sites(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The checked site table. Each site becomes a partition."""
    metadata.note_inputs(context, home)
    table = site_table.load_sites(home)
    register_sites(context.instance, home)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(fingerprint(table.to_csv())),
        metadata={"dagster/row_count": len(table), "sites": metadata.table(table.dropna(axis=1, how="all"))},
    )


def site_context(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """Each site's soil properties, which are the network's static inputs, and the source of each value."""
    site_table.build_site_context(home)
    context.add_asset_metadata({"context": metadata.table(site_table.site_context(home).dropna(axis=1, how="all"))})


def build(settings: Settings) -> dg.Definitions:
    fillers = survey_assets(settings) + ([] if settings.soilformer.source == "none" else ["soilformer"])
    return dg.Definitions(
        assets=[
            dg.asset(sites, group_name="sites", deps=["cosore"] if settings.cosore.enabled else []),
            dg.asset(site_context, group_name="sites", deps=["sites", *fillers], code_version=SITE_CONTEXT.version),
        ]
    )
