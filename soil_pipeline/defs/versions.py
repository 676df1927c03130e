"""Each asset's code version, which covers its code and the settings that it reads."""

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs.readings import refused_files
from soil_pipeline.storage import fingerprint
from soil_pipeline.workflow.stored import package_version

_READING_GROUPS = ("sites", "sources", "soilformer", "traces")
_TRAINING_TABLES = {
    "flux_model": {"model"},
    "random_split": {"model"},
    "loyo_fold": {"model"},
    "loso_fold": {"model"},
    "ablations": {"model", "experiments"},
    "dlesym_transfer": {"model", "forecast"},
}


def versioned(spec: dg.AssetSpec, settings: Settings) -> dg.AssetSpec:
    """An asset that names no stage's version takes that of the whole package."""
    if spec.key == refused_files.key:  # It passes on what the reader found, and has no result of its own.
        return spec
    code = spec.code_version or package_version()
    return spec.replace_attributes(code_version=under_settings(code, spec.key, spec.group_name, settings))


def under_settings(code_version: str, key: dg.AssetKey, group: str | None, settings: Settings) -> str:
    """The code version, with its second half renewed. Any asset that is not named above reads every table."""
    tables = vars(settings).keys() - {"automation", "cluster", "tracking"}  # These say when and where, not what.
    if group in _READING_GROUPS:
        tables -= {"model", "experiments", "forecast"}
    read = {name: getattr(settings, name) for name in _TRAINING_TABLES.get(key.to_user_string(), tables)}
    registry = settings.tracking.uri, settings.tracking.experiment, settings.tracking.model_name
    return f"{code_version.partition('-')[0]}-{fingerprint(read, settings.model.input_mode, registry)[:8]}"
