import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import ONE_RUN, SITES, as_key, selected_names
from soil_pipeline.home import Home
from soil_pipeline.workflow.record.inbox import read_inbox, stored_inbox
from soil_pipeline.workflow.record.site_readings import file_table, inbox_readings
from soil_pipeline.workflow.stored import READINGS


@dg.asset(
    group_name="sources", deps=["sites"], partitions_def=SITES, backfill_policy=ONE_RUN, code_version=READINGS.version
)
def field_readings(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """A site's readings from the inbox, checked and put on the time step."""
    inbox, selected = read_inbox(home), selected_names(context)
    records = inbox_readings(home, inbox, only=set(selected))
    for site in selected:
        if own := [file for file in inbox.files if site in file.rows_of]:
            steps = records[site].count().to_dict() if site in records else {}
            counts = {"rows": sum(file.rows_of[site][1] for file in own), "files": metadata.table(file_table(own))}
            context.add_asset_metadata(counts | steps, partition_key=as_key(site))


@dg.asset_check(asset=field_readings)
def files_readable(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
    """Every file in the inbox can be read. One that cannot stays where it is, and holds up no other."""
    files = sorted((stored_inbox(home) or read_inbox(home)).files, key=lambda file: not file.problem)
    problems = [file.problem for file in files if file.problem]
    return dg.AssetCheckResult(
        passed=not problems,
        description="\n\n".join(problems) or None,
        metadata={"refused": len(problems), "files": metadata.table(file_table(files))},
    )


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[field_readings], asset_checks=[files_readable])
