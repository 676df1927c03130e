"""Reads any soil table: one file, a folder of files, or a release."""

from pathlib import Path

import pandas as pd

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import with_mixed_as_text
from soil_pipeline.soilformer import lucas, release
from soil_pipeline.soilformer.features import SoilTable, describe
from soil_pipeline.soilformer.names import match_columns

TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet")


def ingest(path: Path, settings: SoilFormerSettings) -> SoilTable:
    """The table at `path`, with a description of each feature."""
    if files := _release_files(path, settings):
        photo_map = files.get("photo_map_file") if settings.photos else None
        return release.read_release(files["table_file"], files["meta_file"], photo_map, settings.group)
    if not path.is_dir():
        return describe(_read_tidily(path), path, settings.group)
    return describe(_stacked(path), path, settings.group)


def source_files(path: Path, settings: SoilFormerSettings) -> list[Path]:
    """The files that `ingest` reads."""
    return list(_release_files(path, settings).values()) or (_table_files(path) if path.is_dir() else [path])


def _release_files(path: Path, settings: SoilFormerSettings) -> dict[str, Path]:
    """Nothing, unless the path is a release's folder or its table."""
    if not path.exists():
        raise SoilError(f"{path} does not exist. Name a CSV, xlsx or Parquet file, or a folder.")
    if path.name == settings.table_file and path.with_name(Path(settings.meta_file).name).exists():
        path = path.parent
    present = [file.relative_to(path).as_posix() for file in _files_under(path)]
    names = {Path(file).name for file in present}
    if not names & {Path(settings.table_file).name, Path(settings.meta_file).name} and not any(
        "meta" in name and name.endswith(".json") for name in names
    ):
        return {}
    return {key: path / file for key, file in release.find_files(present, settings, path).items()}


def _files_under(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
    ]


def _table_files(folder: Path) -> list[Path]:
    files = _files_under(folder)
    if tables := [file for file in files if file.suffix.lower() in TABLE_ENDINGS]:
        return tables
    found = listed(file.name for file in files) or "no files"
    raise SoilError(f"{folder} has no CSV, xlsx or Parquet file. It has {found}. Name the folder of the tables.")


def _read_tidily(path: Path) -> pd.DataFrame:
    table = release.read_table_file(path)
    return lucas.tidy(table) if lucas.is_lucas(table) else table


def _stacked(folder: Path) -> pd.DataFrame:
    """The folder's tables one below the other, with each column under the first name that it was given."""
    tables = {file: lucas.with_usual_names(_read_tidily(file)) for file in _table_files(folder)}
    for densities in [tables.pop(file) for file in list(tables) if lucas.is_bulk_density_file(tables[file])]:
        for file, table in tables.items():
            if lucas.is_lucas(table) and "Ox_Al" in table:  # Only the 2018 survey has oxalate aluminium.
                tables[file] = lucas.with_bulk_density(table, densities)
    if not tables:
        raise SoilError(f"{folder} has LUCAS bulk densities alone. Add the 2018 topsoil file.")
    names: list[str] = []
    for file, table in tables.items():
        renamed = table.rename(columns={column: name for name, column in match_columns(names, table.columns).items()})
        tables[file] = renamed.set_axis([f"{row} of {file.name}" for row in table.index])
        names += renamed.columns.difference(names, sort=False).tolist()
    return with_mixed_as_text(pd.concat(tables.values()))
