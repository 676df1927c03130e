import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs.partitions import ONE_RUN, SITES, as_key, selected_names
from soil_pipeline.home import Home
from soil_pipeline.workflow.readings import inbox_records
from soil_pipeline.workflow.site_table import load_sites


@dg.asset(group_name="sources", deps=["sites"], partitions_def=SITES, backfill_policy=ONE_RUN)
def field_readings(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """A site's readings from the inbox, checked and put on the time step."""
    records = inbox_records(home, load_sites(home), home.settings.data.step_minutes)
    for site in records.keys() & selected_names(context):
        counts = {str(name): int(count) for name, count in records[site].count().items()}
        context.add_asset_metadata(counts, partition_key=as_key(site))


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[field_readings])
