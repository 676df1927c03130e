"""The two `soilformer` commands. They need no home."""

import logging
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.channels import Origin
from soil_pipeline.config.soilformer import Size, SoilFormerSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import TABLES_AND_WORKBOOKS, output_path, write_table
from soil_pipeline.home import PathLike
from soil_pipeline.soilformer import spelling
from soil_pipeline.soilformer.features import SoilTable
from soil_pipeline.soilformer.findings import CARD, FILES, Findings
from soil_pipeline.soilformer.given import read_to_fill, with_own_types
from soil_pipeline.soilformer.ingestion import ingest, source_files
from soil_pipeline.soilformer.names import context_columns
from soil_pipeline.storage import MANIFEST, file_digest, fingerprint, sealed

if TYPE_CHECKING:
    from soil_pipeline.soilformer.model import SoilFormer

log = logging.getLogger(__name__)

REPORT = "report.html"
STANDARD_OUTPUT = "-"


def train_soilformer(
    table: PathLike,
    out: PathLike,
    group: str | None = None,
    *,
    size: Size = "small",
    members: int = SoilFormerSettings.members,
    steps: int | None = None,
    seed: int = 0,
    photos: bool = True,
    photo_encoder: str = SoilFormerSettings.photo_encoder,
    origin: Origin = "measured",
) -> pd.DataFrame:
    """Trains on a table, a folder of tables or a release, and writes the model and its report into `out`.

    `group` is the column that names each row's site. Returns each feature's scores at held-out sites.
    """
    path, folder = Path(table).expanduser(), Path(out).expanduser()
    settings = SoilFormerSettings(
        "local",
        None,
        group,
        photos=photos,
        photo_encoder=photo_encoder,
        size=size,
        members=members,
        steps=steps,
        seed=seed,
    )
    _refuse_to_overwrite(folder)
    soil_table = replace(ingest(path, settings), origin=origin)
    log.info("%s", account_of(soil_table))
    from soil_pipeline.soilformer.fitting import fit

    folder.mkdir(parents=True, exist_ok=True)
    model, findings = fit(soil_table, settings, fingerprint(*map(file_digest, source_files(path, settings))))
    _write(folder, model, findings, path.name)
    log.info("The model is in %s, and %s shows what it learned.", folder, folder / REPORT)
    return findings.scores.reset_index()


def fill_table(
    table: PathLike | pd.DataFrame,
    model: PathLike,
    out: PathLike | None = None,
    *,
    columns: Sequence[str] | str | None = None,
    mean: bool = False,
    from_context: bool = False,
) -> pd.DataFrame:
    """The same rows with their blanks filled, written to `out` if it is given. `-` is standard output.

    A number gets its median, or with `mean` its mean, and a 90% interval in `<column>_lo` and `<column>_hi`. A class
    gets `<column>_probability`. `columns` are those to fill: by default, all but places, dates, depths and codes.
    Sites without any laboratory value are filled only with `from_context`.
    """
    inputs = [Path(each).expanduser() for each in (table, model) if isinstance(each, str | os.PathLike)]
    target = None if out == STANDARD_OUTPUT else output_path(out, inputs=inputs, endings=TABLES_AND_WORKBOOKS)
    from soil_pipeline.soilformer.filling import fill
    from soil_pipeline.soilformer.model_files import load_model

    trained = load_model(Path(model).expanduser())
    if trained.origin == "simulated":
        log.warning("This model was trained on a simulated table, so what it fills in is simulated.")
    chosen = [columns] if isinstance(columns, str) else columns
    if isinstance(table, pd.DataFrame):
        given = table.reset_index(drop=True)
        filled = fill(trained, given, Path("the table"), chosen, mean, from_context)
        typed = filled.set_axis(table.index)
    else:
        given = read_to_fill(path := Path(table).expanduser(), trained.photo_columns)
        filled = fill(trained, given, path, chosen, mean, from_context)
        typed = with_own_types(filled, path).reset_index(drop=True)
    if out is not None:
        is_text_file = target is None or target.suffix.lower() == ".csv"
        write_table(spelling.as_spelled(filled, given) if is_text_file else typed, target)
    return typed


def account_of(table: SoilTable) -> str:
    """What was read, in a few lines."""
    sites = f"by '{table.group}'" if table.group else "by their coordinates, if they have any"
    reasons = pd.Series(table.left_out, dtype="str")
    left_out = [f"Left out ({reason}): {listed(names.index)}." for reason, names in reasons.groupby(reasons)]
    context = context_columns(feature.name for feature in table.features if feature.length)
    read_only = [f"Context, which is filled only on request: {listed(context, 20)}."] if context else []
    size = f"{len(table.cells):,} rows and {len(table.features):,} features, in sites {sites}."
    return "\n".join([size, *read_only, *left_out])


def _refuse_to_overwrite(folder: Path) -> None:
    """An earlier SoilFormer may be replaced, and nothing else."""
    if folder.is_file():
        raise SoilError(f"{folder} is a file. Name a folder for the model.")
    taken = [name for name in (MANIFEST, REPORT, *FILES) if (folder / name).exists()]
    if taken and not (folder / CARD).exists():
        raise SoilError(f"{folder} already has {listed(taken)}, which the model would replace. Name another folder.")


def _write(folder: Path, model: "SoilFormer", findings: Findings, title: str) -> None:
    from soil_pipeline.reports.page import render_page
    from soil_pipeline.reports.soilformer import soilformer_section
    from soil_pipeline.soilformer.model_files import save_model

    page = render_page(f"SoilFormer: {title} ({model.origin})", [soilformer_section(findings, model.origin)])
    with tempfile.TemporaryDirectory(dir=folder) as aside:
        with sealed(whole := Path(aside) / "model") as draft:
            save_model(model, draft)
            findings.save(draft)
        (whole / REPORT).write_text(page, encoding="utf-8")
        for file in sorted(whole.iterdir(), key=lambda file: file.name != CARD):
            file.replace(folder / file.name)
