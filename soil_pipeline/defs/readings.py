from collections.abc import Iterator
from typing import Any

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import ONE_RUN, SITES, as_key, note_site_inputs, selected_names
from soil_pipeline.errors import listed
from soil_pipeline.home import Home
from soil_pipeline.workflow.inputs import inputs_of
from soil_pipeline.workflow.record.inbox import Inbox, read_inbox, stored_inbox
from soil_pipeline.workflow.record.site_readings import file_table, inbox_readings
from soil_pipeline.workflow.stored import READINGS


@dg.asset(
    group_name="sources", deps=["sites"], partitions_def=SITES, backfill_policy=ONE_RUN, code_version=READINGS.version
)
def field_readings(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """A site's readings from the inbox, checked and put on the time step."""
    inbox, selected = read_inbox(home), selected_names(context)
    records = inbox_readings(home, inbox, only=set(selected))
    for site in selected:
        if own := [file for file in inbox.files if site in file.rows_of or site == file.site]:
            steps = records[site].count().to_dict() if site in records else {}
            counts = {
                "rows": sum(file.rows_of[site][1] for file in own if site in file.rows_of),
                "refused files": sum(bool(file.problem) for file in own),
                "files": metadata.table(file_table(own)),
            }
            context.add_asset_metadata(counts | steps, partition_key=as_key(site))
    return dg.MaterializeResult(data_version=note_site_inputs(context, home, inbox))


@dg.asset_check(asset=field_readings)
def files_readable(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
    """Every file in the inbox can be read. One that cannot stays where it is, and holds up no other."""
    files = sorted((stored_inbox(home) or read_inbox(home)).files, key=lambda file: not file.problem)
    problems = [file.problem for file in files if file.problem]
    return dg.AssetCheckResult(
        passed=not problems,
        description=metadata.as_written(problems),
        metadata={"refused": len(problems), "files": metadata.table(file_table(files))},
    )


@dg.asset(group_name="sources")
def refused_files(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> Iterator[Any]:
    """Fails while a file in the inbox cannot be read, since the catalog shows no checks. Nothing waits for it."""
    refused = (stored_inbox(home) or Inbox()).refused
    yield dg.AssetObservation(context.asset_key, metadata={metadata.INPUTS: inputs_of(home, "refused_files")})
    if refused:
        raise dg.Failure(
            f"Cannot read {listed(f'inbox/{file.name}' for file in refused)}. The other files are read as usual.",
            {"remedies": dg.MarkdownMetadataValue(metadata.as_written(str(file.problem) for file in refused))},
        )
    yield dg.MaterializeResult()


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[field_readings, refused_files], asset_checks=[files_readable])
