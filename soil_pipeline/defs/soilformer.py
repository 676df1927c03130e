import dagster as dg
import pandas as pd

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import TRAINING_POOL
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.soilformer.estimates import stored_table, table_description, train_and_register
from soil_pipeline.workflow.stored import SOIL_TABLES, SOILFORMERS


@dg.asset(group_name="soilformer", kinds={"parquet"}, code_version=SOIL_TABLES.version)
def lucas_mega(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The soil table that SoilFormer learns from, as Parquet with a typed description of each feature."""
    metadata.note_inputs(context, home)
    folder = stored_table(home)
    about = table_description(folder)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(folder.name),
        metadata={
            "dagster/row_count": about["rows"],
            "origin": about["origin"],
            "path": dg.MetadataValue.path(folder),
            "features": metadata.table(pd.DataFrame(about["features"], columns=["name", "kind", "length"])),
            "left out": metadata.table(pd.DataFrame(about["left_out"].items(), columns=["column", "reason"])),
        },
    )


@dg.asset(
    group_name="soilformer",
    deps=[lucas_mega],
    pool=TRAINING_POOL,
    code_version=SOILFORMERS.version,
    kinds={"pytorch", "mlflow"},
)
def soilformer(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The transformer that fills any soil property from any others, registered in MLflow."""
    tracker = Tracker(home, context.run.run_id)
    version, findings = train_and_register(home, tracker)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(version.fingerprint),
        metadata={
            "version": version.number,
            **metadata.mlflow_run(tracker, version.run_id),
            "scores at held-out sites": metadata.table(findings.scores.reset_index()),
        },
    )


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[] if settings.soilformer.source == "none" else [lucas_mega, soilformer])
