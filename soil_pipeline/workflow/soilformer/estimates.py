"""A home's soil table, its SoilFormer, and what that estimates at the home's sites."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from soil_pipeline import __version__
from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home
from soil_pipeline.soilformer import photos, release
from soil_pipeline.soilformer.features import SoilTable, describe
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.soilformer.generated import generated_table
from soil_pipeline.soilformer.ingestion import ingest, source_files
from soil_pipeline.storage import file_digest, fingerprint, keep_if_whole, sealed
from soil_pipeline.tracking import Run, Source, Tracker, Version
from soil_pipeline.workflow.soilformer.commands import account_of

log = logging.getLogger(__name__)

ESTIMATED = ["clay_pct", "sand_pct", "bulk_density", "soc_initial", "ph"]
_TRAINING_SETTINGS = ("photos", "photo_encoder", "size", "members", "steps", "seed")


def table_folder(home: Home) -> Path:
    """Where the present source's table belongs. A release is downloaded if it is not here."""
    settings, path = home.settings.soilformer, _source_path(home)
    files = [] if path is None else [(file.name, file_digest(file)) for file in source_files(path, settings)]
    return home.state("soil_tables") / fingerprint(settings.source, files, settings.group, settings.photos, __version__)


def stored_table(home: Home) -> Path:
    """The folder of the table as Parquet with its description, which is made unless it is there."""
    with home.lock("soilformer"):
        if not keep_if_whole(folder := table_folder(home)):
            if path := _source_path(home):
                table = ingest(path, home.settings.soilformer)
            else:
                table = replace(describe(generated_table(), Path("generated table"), "site"), origin="simulated")
            log.info("%s", account_of(table))
            with sealed(folder) as draft:
                table.save(draft)
    return folder


def table_description(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "features.json").read_text())


def model_folder(home: Home, table: Path) -> Path:
    return home.state("soilformers") / fingerprint(table.name, _training_settings(home), photos.has_extra())


def stored_model(home: Home, table: Path) -> Path:
    """The folder of the model of that stored table, which is trained unless it is there."""
    with home.lock("soilformer"):
        if not keep_if_whole(folder := model_folder(home, table)):
            from soil_pipeline.soilformer.fitting import fit

            model, findings = fit(SoilTable.load(table), home.settings.soilformer, table.name)
            with sealed(folder) as draft:
                model.save(draft)
                findings.save(draft)
    return folder


def train_and_register(home: Home, tracker: Tracker) -> tuple[Version, Findings]:
    table = stored_table(home)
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


def estimate_properties(home: Home, sites: pd.DataFrame) -> pd.DataFrame:
    """`<name>`, `<name>_lo` and `<name>_hi` (90%) for the properties that `sites` lacks, with the index of `sites`.

    A property that no site needs, or that the table does not have, has no columns.
    """
    settings = home.settings.soilformer
    known = sites.reindex(columns=["site", "lat", "lon", "land_cover", *ESTIMATED]).reset_index(drop=True)
    if settings.source == "none" or known[ESTIMATED].notna().all(axis=None):
        return pd.DataFrame(index=sites.index)
    model = stored_model(home, stored_table(home))
    name = fingerprint(model.name, known.to_csv(), settings.columns, settings.units, settings.depth_cm)
    if not keep_if_whole(folder := home.state("soil_estimates") / name):
        from soil_pipeline.soilformer.model import SoilFormer
        from soil_pipeline.soilformer.site_properties import estimate

        with sealed(folder) as draft:
            estimate(SoilFormer.load(model), known, settings).to_parquet(draft / "estimates.parquet", index=True)
    return pd.read_parquet(folder / "estimates.parquet").set_axis(sites.index)


def needed_folders(home: Home) -> set[Path]:
    """The stored table and model that the present settings give."""
    if home.settings.soilformer.source == "none" or not any(home.state("soil_tables").iterdir()):
        return set()
    return {table := table_folder(home), model_folder(home, table)}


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
