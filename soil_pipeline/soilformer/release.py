"""A release in the layout of SoilFormer's repository: a table, a description of its features, a map of photos."""

import glob
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from tqdm.contrib.concurrent import thread_map

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import cells, photos, spelling
from soil_pipeline.soilformer.features import PHOTO_ENDINGS, Kind, SoilTable, describe
from soil_pipeline.tables import read_table

log = logging.getLogger(__name__)

PHOTO_COLUMN = "site_photos"
_RELEASE_FOLDER = "datasets/fusion/"
_LOOKS = {
    "table_file": r"(?!.*(meta|stats|vocab)).*\.(csv|parquet)",
    "meta_file": r".*meta.*\.json",
    "photo_map_file": r".*photo.*\.json",
}
_KINDS: dict[str, Kind] = {"numeric": "scalar", "categorical": "class", "image": "photo"}


def find_files(present: Sequence[str], settings: SoilFormerSettings, place: object) -> dict[str, str]:
    """For each setting that names a file, the nearest of the `present` paths that ends so. Photos are optional.

    LUCAS-MEGA's release is in its own folder. There, a file is also known as the only one that looks like it.
    """
    found, fused = {}, [path for path in present if path.startswith(_RELEASE_FOLDER)]
    for key, look in _LOOKS.items():
        name = getattr(settings, key)
        matches = [path for path in fused or present if f"/{path}".endswith(f"/{name}")]
        alike = [path for path in fused if re.fullmatch(look, PurePosixPath(path).name, re.IGNORECASE)]
        if matches or (len(alike) == 1 and name == getattr(SoilFormerSettings, key)):
            found[key] = min(matches or alike, key=lambda path: (path.count("/"), path))
        elif key != "photo_map_file":
            likely = sorted(fused or present, key=lambda path: (not path.endswith(PurePosixPath(name).suffix), path))
            raise SoilError(
                f"{place} has no file '{name}'. It has {listed(likely, 20) or 'no files'}. "
                f"Set soilformer.{key} in soil.toml to the right one."
            )
    return found


def download(settings: SoilFormerSettings, folder: Path) -> None:
    """Fetches the release's table, metadata and photos. An interrupted download resumes, and a whole one is kept."""
    done = folder / ".complete"
    if done.exists():
        return
    from huggingface_hub import HfApi

    hub, place = HfApi(settings.endpoint), f"The data set '{settings.repository}'"
    release: dict[str, Any] = {"repo_id": settings.repository, "repo_type": "dataset", "revision": settings.revision}
    try:
        present = hub.list_repo_files(**release)
        found = find_files(present, settings, place)
        log.info("Downloading %s.", settings.repository)
        hub.snapshot_download(**release, local_dir=folder, allow_patterns=list(map(glob.escape, found.values())))
        if "photo_map_file" in found and settings.photos and photos.has_extra():
            named = {PurePosixPath(name).name for name in _photo_names(_read_json(folder / found["photo_map_file"]))}
            within = PurePosixPath(found["photo_map_file"]).parent
            wanted = [path for path in map(PurePosixPath, present) if path.name in named and within in path.parents]
            thread_map(
                lambda path: hub.hf_hub_download(**release, filename=str(path), local_dir=folder), wanted, max_workers=8
            )
    except SoilError:
        raise
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it is built on.
        raise SoilError(
            f"{place} cannot be downloaded: {str(error).strip().splitlines()[0]} Check the network and "
            'soilformer.repository in soil.toml, or set source = "local" and path to a copy.'
        ) from error
    done.touch()


def read_release(table_file: Path, meta_file: Path, photo_map: Path | None, group: str | None) -> SoilTable:
    """The features that the metadata lists, typed as it says."""
    table, meta = read_table_file(table_file), _read_json(meta_file)
    kinds = {name: kind for name, entry in meta.items() if (kind := _kind_of(entry))}
    if not kinds:
        raise SoilError(
            f"{meta_file} describes no feature. It has {listed(meta)}. "
            "Each feature's name must map to its `dataclass`: numeric or categorical."
        )
    if len(absent := [name for name in kinds if name not in table]) == len(kinds):
        raise SoilError(
            f"{table_file} has none of the features of {meta_file.name}, such as {listed(absent, 3)}. "
            f"It has {listed(table.columns)}. Give the two files of one release."
        )
    if photo_map is not None:
        table, kinds = with_photos(table, photo_map), kinds | {PHOTO_COLUMN: "photo"}
        if table[PHOTO_COLUMN].isna().all() and (samples := _read_json(photo_map)):
            raise SoilError(
                f"{photo_map} has no photo of a sample in the table. It names {listed(samples, 3)}. "
                "Correct the map, or train without photos."
            )
    described = describe(table, table_file, group, kinds)
    for feature in described.features:
        if feature.kind == "vector" and (length := meta[feature.name].get("array_length")) not in (
            None,
            feature.length,
        ):
            raise SoilError(
                f"{table_file}, column '{feature.name}' holds {feature.length} numbers a cell, "
                f"and {meta_file.name} says {length}. Correct one of them."
            )
    return replace(described, left_out={**described.left_out, **dict.fromkeys(absent, "not in the table")})


def read_cells(path: Path) -> pd.DataFrame:
    """A table's cells as they stand, `NA` and its like included."""
    _refuse_pointer(path)
    table = read_table(path, keep_case=True, verbatim=True)
    return table.drop(columns=[name for name in table.filter(regex="^Unnamed: ") if table[name].isna().all()])


def read_table_file(path: Path) -> pd.DataFrame:
    table = read_cells(path)
    return spelling.with_blanks(table, spelling.number_columns(table), classes={}).dropna(how="all")


def with_photos(table: pd.DataFrame, photo_map: Path) -> pd.DataFrame:
    """Adds each sample's photos. The map's keys are looked for in every column, and its files under its folder."""
    folder = photo_map.parent.absolute()
    files = pd.Series([file for file in folder.rglob("*") if file.suffix.lower() in PHOTO_ENDINGS], dtype=object)
    by_name = files.set_axis([file.name for file in files])
    only_one = by_name[~by_name.index.duplicated(keep=False)].to_dict()
    mapped = {
        key: [str(only_one.get(name, folder / name)) for name in _photo_names(entry)]
        for key, entry in _read_json(photo_map).items()
    }
    hits = {
        name: column.dropna().astype("str").drop_duplicates().map(mapped.__contains__).sum()
        for name, column in table.items()
    }
    samples = cells.labels(table[max(hits, key=hits.__getitem__)])
    return table.assign(**{PHOTO_COLUMN: [mapped.get(sample) or None for sample in samples]})


def _photo_names(entry: Any) -> list[str]:
    if isinstance(entry, dict | list):
        return [name for part in (entry.values() if isinstance(entry, dict) else entry) for name in _photo_names(part)]
    return [entry] if isinstance(entry, str) and entry.lower().endswith(PHOTO_ENDINGS) else []


def _kind_of(entry: Any) -> Kind | None:
    kind = _KINDS.get(str(entry.get("dataclass")).lower()) if isinstance(entry, dict) else None
    return "vector" if kind == "scalar" and entry.get("is_array_valued") else kind


def _read_json(path: Path) -> dict[str, Any]:
    _refuse_pointer(path)
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise SoilError(f"{path} is not a JSON object: {error}. Restore it from the release.") from error


def _refuse_pointer(path: Path) -> None:
    if path.is_file() and path.stat().st_size < 200 and path.read_bytes().startswith(b"version https://git-lfs"):
        raise SoilError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in its folder.")
