"""A home's soil table, its SoilFormer, and what that estimates at the home's sites."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home
from soil_pipeline.soilformer import photos, release
from soil_pipeline.soilformer.features import SoilTable, describe
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.soilformer.generated import generated_table
from soil_pipeline.soilformer.ingestion import ingest, source_files
from soil_pipeline.storage import Source, file_digest, fingerprint
from soil_pipeline.tracking import Run, Tracker, Version
from soil_pipeline.workflow.soilformer.commands import account_of
from soil_pipeline.workflow.stored import SOIL_TABLES, SOILFORMERS, get_or_build

log = logging.getLogger(__name__)

ESTIMATED = ["clay_pct", "sand_pct", "bulk_density", "soc_initial", "ph"]
_TRAINING_SETTINGS = ("photos", "photo_encoder", "size", "members", "steps", "seed")


def stored_table(home: Home) -> Path:
    """The folder of the table as Parquet with its description. A release is downloaded if it is not here."""
    settings, path = home.settings.soilformer, _source_path(home)
    files = [] if path is None else [(file.name, file_digest(file)) for file in source_files(path, settings)]

    def write(draft: Path) -> None:
        if path:
            table = ingest(path, settings)
        else:
            table = replace(describe(generated_table(), Path("generated table"), "site"), origin="simulated")
        log.info("%s", account_of(table))
        table.save(draft)

    with home.lock("soilformer"):
        folder = get_or_build(SOIL_TABLES.folder(home, settings.source, files, settings.group, settings.photos), write)
        SOIL_TABLES.make_present(home, folder)
    return folder


def table_description(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "features.json").read_text())


def model_folder(home: Home, table: Path) -> Path:
    return SOILFORMERS.folder(home, table.name, _training_settings(home), photos.has_extra())


def stored_model(home: Home, table: Path) -> Path:
    """The folder of the model of that stored table, which is trained unless it is there."""

    def write(draft: Path) -> None:
        from soil_pipeline.soilformer.fitting import fit
        from soil_pipeline.soilformer.model_files import save_model

        model, findings = fit(SoilTable.load(table), home.settings.soilformer, table.name)
        save_model(model, draft)
        findings.save(draft)

    with home.lock("soilformer"):
        return get_or_build(model_folder(home, table), write)


def train_and_register(home: Home, tracker: Tracker) -> tuple[Version, Findings]:
    table = present_table(home) or stored_table(home)
    folder, about = stored_model(home, table), table_description(table)
    findings = Findings.load(folder)
    run = Run(
        "soilformer",
        folder.name,
        [Source(f"soil table ({home.settings.soilformer.source})", table.name)],
        params=_training_settings(home) | {"origin": about["origin"], "rows": about["rows"]},
        metrics=findings.metrics,
        curves={"train_loss": list(findings.losses["loss"].items())},
        files=[folder / "scores.parquet", folder / "interactions.parquet"],
    )
    name = f"{home.settings.tracking.model_name}-soilformer"
    return tracker.register(name, folder, "soil_pipeline.soilformer.filling", tracker.log(run)), findings


def estimate_properties(model: Path | None, sites: pd.DataFrame, settings: SoilFormerSettings) -> pd.DataFrame:
    """`<name>`, `<name>_lo` and `<name>_hi` (90%) for the properties that `sites` lacks, with the index of `sites`.

    A property that no site needs, or that the table does not have, has no columns.
    """
    known = sites.reindex(columns=["site", "lat", "lon", "land_cover", *ESTIMATED]).reset_index(drop=True)
    if model is None or known[ESTIMATED].notna().all(axis=None):
        return pd.DataFrame(index=sites.index)
    from soil_pipeline.soilformer.model_files import load_model
    from soil_pipeline.soilformer.site_properties import estimate

    return estimate(load_model(model), known, settings).set_axis(sites.index)


def present_table(home: Home) -> Path | None:
    """The table that `lucas_mega` stored last, if the home uses SoilFormer."""
    return None if home.settings.soilformer.source == "none" else SOIL_TABLES.present(home)


def _training_settings(home: Home) -> dict[str, object]:
    return {name: value for name, value in asdict(home.settings.soilformer).items() if name in _TRAINING_SETTINGS}


def _source_path(home: Home) -> Path | None:
    settings = home.settings.soilformer
    if settings.source == "lucas-mega":
        wanted = (
            settings.table_file,
            settings.meta_file,
            settings.photo_map_file,
            settings.photos and photos.has_extra(),
        )
        folder = home.state("soil_downloads") / fingerprint(settings.repository, settings.revision, wanted)
        release.download(settings, folder)
        return folder
    if settings.source != "local":
        return None
    if not settings.path:
        raise SoilError(f'{home.root / SETTINGS_FILE}: soilformer.source is "local". Set soilformer.path to the table.')
    return home.root / Path(settings.path).expanduser()
