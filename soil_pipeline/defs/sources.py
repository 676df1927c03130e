import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import ONE_RUN, SITES, as_key, note_site_inputs, selected_names
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.workflow.inputs import note_era5
from soil_pipeline.workflow.record.assembly import field_readings
from soil_pipeline.workflow.record.cosore import cosore_table, import_cosore
from soil_pipeline.workflow.record.inbox import read_inbox
from soil_pipeline.workflow.record.site_table import run_survey
from soil_pipeline.workflow.record.weather import download_era5
from soil_pipeline.workflow.stored import COSORE


@dg.asset(group_name="sources", deps=["sites"], partitions_def=SITES, backfill_policy=ONE_RUN)
def era5_weather(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """A site's hourly soil temperature and moisture, sunlight, air temperature and rain, from ERA5."""
    selected, inbox = set(selected_names(context)), read_inbox(home)
    for site, table in download_era5(home, selected, field_readings(home, inbox, selected)).items():
        note_era5(home, site, table)
        hours = table.dropna(how="all").index
        about = {"dagster/row_count": len(hours), "preliminary hours": int(table["preliminary"].sum())}
        context.add_asset_metadata(
            about | {"period": f"{hours.min()} to {hours.max()} UTC"}, partition_key=as_key(site)
        )
    return dg.MaterializeResult(data_version=note_site_inputs(context, home, inbox))


@dg.asset(group_name="sources", code_version=COSORE.version)
def cosore(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The sites and chamber readings of COSORE, with its known faults corrected or left out."""
    metadata.note_inputs(context, home)
    folder, datasets = import_cosore(home), cosore_table(home, "datasets")
    return dg.MaterializeResult(
        data_version=dg.DataVersion(folder.name),
        metadata={str(status): int(count) for status, count in datasets["status"].value_counts().items()}
        | {"data sets": metadata.table(datasets.filter(["dataset", "site_name", "status", "note"]))},
    )


_SURVEYS = {
    "ssurgo": ("ssurgo_properties", "Texture, density, pH and carbon of 0-30 cm from the US soil survey."),
    "soilgrids": ("soilgrids_properties", "Texture, density, pH and carbon of 0-30 cm, where SSURGO leaves a blank."),
    "mlra": ("mlra_regions", "The Major Land Resource Area that each site lies in."),
}


def survey_assets(settings: Settings) -> list[str]:
    surveys = settings.surveys
    return [asset for survey, (asset, _) in _SURVEYS.items() if surveys.enabled and getattr(surveys, survey)]


def _survey_asset(survey: str, settings: Settings) -> dg.AssetsDefinition:
    name, description = _SURVEYS[survey]
    after = ["ssurgo_properties"] if survey == "soilgrids" and settings.surveys.ssurgo else []

    @dg.asset(name=name, description=description, group_name="sites", deps=["sites", *after])
    def asset(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
        metadata.note_inputs(context, home)
        answers = run_survey(home, survey)
        return dg.MaterializeResult(
            data_version=dg.DataVersion(fingerprint(answers.to_csv())),
            metadata={"dagster/row_count": len(answers), "answers": metadata.table(answers)},
        )

    return asset


def build(settings: Settings) -> dg.Definitions:
    assets = [
        _survey_asset(survey, settings) for survey, (name, _) in _SURVEYS.items() if name in survey_assets(settings)
    ]
    assets += [era5_weather] if settings.data.weather == "era5" else []
    assets += [cosore] if settings.cosore.enabled else []
    return dg.Definitions(assets=assets)
