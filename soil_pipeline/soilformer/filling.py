"""Gives a table back with its blanks filled. Registered models name this module."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import cells, lucas, photos
from soil_pipeline.soilformer.encoding import raw_values, spans
from soil_pipeline.soilformer.features import Feature, without_zero_texture
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.names import match_columns, site_column
from soil_pipeline.soilformer.physics import Filled
from soil_pipeline.soilformer.release import PHOTO_COLUMN

log = logging.getLogger(__name__)

FAR_OUTSIDE = 0.5  # A share of a column's values. With more out of bounds, its unit has probably changed.


def fill(model: SoilFormer, table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The table's rows and columns in their order, then the features that it lacks, then the uncertainties.

    `path` is where the table came from: messages name it, and photos are looked for beside it.
    """
    features = model.encoding.features
    columns = match_columns([feature.name for feature in features], table.columns)
    photo_columns = list(match_columns(model.photo_columns, table.columns).values())
    if not columns and not photo_columns:
        known = listed(feature.name for feature in features)
        raise SoilError(f"{path} has none of the model's columns, {known}. It has {listed(table.columns)}.")
    if absent := [feature.name for feature in features if feature.name not in columns]:
        log.info("%s has no column %s: it is estimated in every row.", path, listed(absent))
    table = without_zero_texture(table)
    raw = raw_values(table, features, path)
    _warn_of_strange_values(model, raw, path)
    embeddings = photos.embed_rows(
        photos.photo_files(table[photo_columns], path.parent), len(table), model.settings.photo_encoder
    )
    filled = model.complete(raw, _sites(model, table), photos.project(embeddings, model.photo_projection))

    result = dict(table.drop(columns=PHOTO_COLUMN, errors="ignore").items())
    uncertainties: dict[str, ArrayLike] = {}
    for feature, span in spans(features):
        name = columns.get(feature.name, feature.name)
        given = table[name] if feature.name in columns else pd.Series(None, table.index, dtype="str")
        result[name], extra = _columns_of(feature, given, Filled(*(array[:, span] for array in filled)))
        uncertainties |= {f"{name}_{suffix}": values for suffix, values in extra.items()}
    if taken := [name for name in uncertainties if name in result]:
        raise SoilError(f"{path} already has column {listed(taken)}, which filling would write. Rename or remove it.")
    return pd.DataFrame(result | uncertainties, table.index)


def _sites(model: SoilFormer, table: pd.DataFrame) -> np.ndarray:
    group = match_columns([model.group], table.columns).get(model.group) if model.group else None
    return site_codes(lucas.tidy(table) if lucas.is_lucas(table) else table, group or site_column(table.columns))


def _columns_of(feature: Feature, given: pd.Series, filled: Filled) -> tuple[ArrayLike, dict[str, ArrayLike]]:
    """A feature's filled column, and those of its uncertainty by their suffix."""
    if feature.kind == "vector":
        low, value, high = (cells.as_lists(array, given.index) for array in filled)
        return value, {"lo": low, "hi": high}
    low, value, high = (array[:, 0] for array in filled)
    if feature.kind == "scalar":
        limits = cells.detection_limits(given, feature.detection_limit)
        kept = given if pd.api.types.is_integer_dtype(given) and np.array_equal(given.astype(float), value) else value
        return kept, {"lo": np.where(np.isnan(limits), low, 0), "hi": np.where(np.isnan(limits), high, limits)}
    blank, guesses = cells.labels(given).isna(), pd.Series(np.array(feature.classes)[value.astype(int)], given.index)
    if pd.api.types.infer_dtype(given) == "boolean":
        classes = given.mask(blank, guesses.str.lower() == "true")
    else:
        classes = given.astype("str").mask(blank, guesses)
    return classes, {"probability": np.where(blank, low, 1)}


def _warn_of_strange_values(model: SoilFormer, raw: np.ndarray, path: Path) -> None:
    low, high = model.encoding.bounds
    outside, known = ((raw < low) | (raw > high)).sum(axis=0), np.isfinite(raw).sum(axis=0)
    strange = outside > FAR_OUTSIDE * known
    if found := [feature.name for feature, span in spans(model.encoding.features) if strange[span].any()]:
        log.warning(
            "%s: most values of %s lie far from those that the model was trained on, so its intervals may not hold. "
            "Check the units.",
            path,
            listed(found),
        )


class ServedSoilFormer:
    """What `mlflow.pyfunc.load_model` gives."""

    def __init__(self, folder: Path) -> None:
        self.model = SoilFormer.load(folder)

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        return fill(self.model, model_input.reset_index(drop=True), Path("the input"))


def _load_pyfunc(path: str) -> ServedSoilFormer:
    return ServedSoilFormer(Path(path))
