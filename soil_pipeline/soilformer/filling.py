"""Gives a table back with its blanks filled. Registered models name this module."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import cells, lucas, photos, spelling
from soil_pipeline.soilformer.encoding import Encoding, raw_values, slot_names, spans
from soil_pipeline.soilformer.features import BASIS_COLUMN, OUTSIDE_COLUMN, Feature, without_zero_texture
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.model_files import load_model
from soil_pipeline.soilformer.names import match_columns, site_column
from soil_pipeline.soilformer.physics import Filled
from soil_pipeline.soilformer.release import PHOTO_COLUMN
from soil_pipeline.soilformer.samples import Samples
from soil_pipeline.soilformer.selection import basis_of, chosen_features

log = logging.getLogger(__name__)

FAR_OUTSIDE = 0.5  # A share of a column's values. With more out of bounds, its unit has probably changed.


def fill(
    model: SoilFormer,
    given: pd.DataFrame,
    path: Path,
    columns: Sequence[str] | None = None,
    mean: bool = False,
    from_context: bool = False,
) -> pd.DataFrame:
    """The table's rows and columns in their order, then the features that it lacks, the uncertainties and the flags.

    `path` is where the table came from: messages name it, and photos are looked for beside it.
    """
    encoding, chosen = model.encoding, chosen_features(model.encoding, columns)
    found = match_columns([feature.name for feature in encoding.features], given.columns)
    table, samples = _read(model, given, found, chosen, path)
    basis, outside = basis_of(samples, encoding), encoding.is_outside(samples.values)
    asked = np.isnan(samples.values) & np.isin(slot_names(encoding.features), chosen)
    if not from_context:
        asked = _without_context_rows(asked, basis, path)
    _warn_of_strange_values(encoding, samples.values, outside & asked.any(axis=1), path)
    filled = model.complete(samples, asked, mean)

    result = dict(given.drop(columns=PHOTO_COLUMN, errors="ignore").items())
    added: dict[str, ArrayLike] = {}
    for feature, span in spans(encoding.features):
        if feature.name in chosen:
            name, own = found.get(feature.name, feature.name), Filled(*(array[:, span] for array in filled))
            column = table[name] if feature.name in found else pd.Series(None, table.index, dtype="str")
            result[name], extra = _COLUMNS_OF[feature.kind](feature, column, own)
            added |= {f"{name}_{suffix}": values for suffix, values in extra.items()}
        elif feature.kind == "scalar" and feature.name in found:
            result[found[feature.name]] = spelling.as_numbers(given[found[feature.name]])
    added |= {BASIS_COLUMN: basis, OUTSIDE_COLUMN: outside}
    if taken := [name for name in added if name in result]:
        raise SoilError(f"{path} already has column {listed(taken)}, which filling would write. Rename or remove it.")
    return pd.DataFrame(result | added, table.index)


def _read(
    model: SoilFormer, given: pd.DataFrame, found: dict[str, str], chosen: list[str], path: Path
) -> tuple[pd.DataFrame, Samples]:
    """The table with every blank as a missing value, except those that their site settles, and its samples."""
    features = model.encoding.features
    photo_columns = list(match_columns(model.photo_columns, given.columns).values())
    if not found and not photo_columns:
        known = listed(feature.name for feature in features)
        raise SoilError(f"{path} has none of the model's columns, {known}. It has {listed(given.columns)}.")
    if absent := [name for name in chosen if name not in found]:
        log.info("%s has no column %s: it is estimated in every row.", path, listed(absent))
    classes = {found[each.name]: each.classes for each in features if each.classes and each.name in found}
    numbers = [name for name in found.values() if name not in classes]
    table = spelling.with_blanks(given, numbers, classes)
    table = without_zero_texture(table.assign(**{name: spelling.as_numbers(table[name]) for name in numbers}))
    sites = _sites(model, table)
    for feature, span in spans(features):
        if feature.kind != "vector" and model.encoding.by_site[span.start] and feature.name in found:
            table[found[feature.name]] = _shared_within_sites(table[found[feature.name]], sites)
    files = photos.photo_files(table[photo_columns], path.parent)
    embeddings = photos.embed_rows(files, len(table), model.settings.photo_encoder)
    return table, Samples(raw_values(table, features, path), sites, embeddings)


def _sites(model: SoilFormer, table: pd.DataFrame) -> np.ndarray:
    group = match_columns([model.group], table.columns).get(model.group) if model.group else None
    return site_codes(lucas.tidy(table) if lucas.is_lucas(table) else table, group or site_column(table.columns))


def _shared_within_sites(column: pd.Series, sites: np.ndarray) -> pd.Series:
    """A blank takes the value of its site's other rows, where these agree."""
    if not column.hasnans:
        return column
    by_site = column.groupby(sites)
    return column.mask(column.isna() & (by_site.transform("nunique") == 1), by_site.transform("first"))


def _without_context_rows(asked: np.ndarray, basis: np.ndarray, path: Path) -> np.ndarray:
    if (skipped := (basis == "context") & asked.any(axis=1)).any():
        log.warning(
            "%s: %s rows are not filled, because their sites have no laboratory value. "
            "To estimate them from place, depth and classes alone, use --from-context.",
            path,
            f"{skipped.sum():,}",
        )
    return asked & ~skipped[:, None]


Columns = tuple[ArrayLike, Mapping[str, ArrayLike]]  # A filled column, and those of its uncertainty by their suffix.


def _vector_columns(feature: Feature, given: pd.Series, filled: Filled) -> Columns:
    low, value, high = (cells.as_lists(array, given.index) for array in filled)
    return value, {"lo": low, "hi": high}


def _scalar_columns(feature: Feature, given: pd.Series, filled: Filled) -> Columns:
    low, value, high = (array[:, 0] for array in filled)
    limits = cells.detection_limits(given, feature.detection_limit)
    interval = {"lo": np.where(np.isnan(limits), low, 0), "hi": np.where(np.isnan(limits), high, limits)}
    if pd.api.types.is_numeric_dtype(given) and np.array_equal(given.astype(float), value, equal_nan=True):
        return given, interval
    if spelling.is_text(given) and spelling.is_code(given).any():
        return given.fillna(pd.Series(value, given.index).astype("str")), interval
    return value, interval


def _class_columns(feature: Feature, given: pd.Series, filled: Filled) -> Columns:
    probability, index, _ = (array[:, 0] for array in filled)
    blank = cells.labels(given).isna()
    guesses = pd.Series(index, given.index).map(dict(enumerate(feature.classes)))[blank].dropna()
    return cells.with_labels(given, guesses), {"probability": np.where(blank, probability, 1)}


_COLUMNS_OF = {"vector": _vector_columns, "scalar": _scalar_columns, "class": _class_columns}


def _warn_of_strange_values(encoding: Encoding, raw: np.ndarray, outside: np.ndarray, path: Path) -> None:
    low, high = encoding.bounds
    strange = ((raw < low) | (raw > high)).sum(axis=0) > FAR_OUTSIDE * np.isfinite(raw).sum(axis=0)
    if found := [feature.name for feature, span in spans(encoding.features) if strange[span].any()]:
        log.warning(
            "%s: most values of %s lie far from those that the model was trained on, so its intervals may not hold. "
            "Check the units.",
            path,
            listed(found),
        )
    if outside.any():
        log.info("%s filled rows lie outside the training range. See %s.", f"{outside.sum():,}", OUTSIDE_COLUMN)


class ServedSoilFormer:
    """What `mlflow.pyfunc.load_model` gives."""

    def __init__(self, folder: Path) -> None:
        self.model = load_model(folder)

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        return fill(self.model, model_input.reset_index(drop=True), Path("the input"))


def _load_pyfunc(path: str) -> ServedSoilFormer:
    return ServedSoilFormer(Path(path))
