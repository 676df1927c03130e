"""Reads the cells of a soil table: numbers that may lie below a detection limit, vectors and classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from soil_pipeline.tables import numbers
from soil_pipeline.tables.numerals import as_text
from soil_pipeline.tables.strays import refuse_cells

CENSORED = r"(?i)^(?:<.*|bdl|b\.d\.l\.?)$"


def detection_limits(column: pd.Series, usual_limit: float) -> np.ndarray:
    """For each cell like `< 0.5` its limit, for each like `< LOD` the usual one, and NaN for the others."""
    limits = np.full(len(column), np.nan)
    if (censored := _censored(column)).any():
        stated = pd.to_numeric(column[censored].str.lstrip("<= ").str.replace(",", "."), errors="coerce")
        limits[censored] = stated.where(stated > 0, usual_limit)
    return limits


def scalars(column: pd.Series, path: Path, usual_limit: float | None = None) -> np.ndarray:
    """A value below a detection limit counts as half that limit: by default, of the least value measured."""
    if not (censored := _censored(column)).any():
        return numbers(column, path).to_numpy()
    values = numbers(column.mask(censored), path).to_numpy()
    limits = detection_limits(column, least_positive(values) if usual_limit is None else usual_limit)
    return np.where(censored, limits / 2, values)


def least_positive(values: np.ndarray) -> float:
    return float(values[values > 0].min()) if (values > 0).any() else 0.0


def vectors(column: pd.Series, path: Path, length: int | None = None) -> np.ndarray:
    """[row, element] from lists, or from text like `[1.5, 2, nan]`. The default length is the commonest."""
    if column.isna().all():
        return np.full((len(column), length or 0), np.nan)
    if pd.api.types.is_string_dtype(column.dropna()):
        inner = as_text(column).str.strip("[]() ").str.replace("None", "nan")
        lists = pc.split_pattern_regex(pa.array(inner.mask(inner == "")), r"\s*[,;]\s*|\s+")
    else:
        lists = pa.array(column, from_pandas=True)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    length = length or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    refuse_cells(column, (lengths > 0) & (lengths != length), path, f"does not hold {length} numbers. Correct it")
    elements = pc.list_flatten(lists).to_pandas().set_axis(column.index.repeat(lengths)).rename(column.name)
    matrix = np.full((len(column), length), np.nan)
    matrix[lengths > 0] = numbers(elements, path).to_numpy().reshape(np.count_nonzero(lengths), length)
    return matrix


def as_lists(matrix: np.ndarray, index: pd.Index) -> pd.Series:
    cells = pd.Series(None, index, dtype=object)
    known = np.isfinite(matrix).any(axis=1)
    cells[known] = pd.Series(matrix[known].tolist(), index[known], dtype=object)
    return cells


def labels(column: pd.Series) -> pd.Series:
    """Classes as text. The codes 3 and 3.0 are one class."""
    text = column.astype("str").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.mask(text == "")


def with_labels(column: pd.Series, new: pd.Series) -> pd.Series:
    """The column with these labels put in at their rows. Its other cells keep their type."""
    if new.empty:
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        filled = with_labels(column.astype(object), new)
        return filled.astype(
            pd.CategoricalDtype(pd.concat([column.cat.categories.to_series(), filled]).dropna().unique())
        )
    held = pd.api.types.infer_dtype(column.dropna()) if column.notna().any() else "string"
    if held == "boolean":
        new = new.str.lower() == "true"
    elif held in ("integer", "floating") and pd.to_numeric(new, errors="coerce").notna().all():
        new = pd.to_numeric(new)
    elif not pd.api.types.is_string_dtype(column.dtype):
        column = column.astype(object)
    return column.mask(column.index.isin(new.index), new)


def class_indices(column: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
    """Each cell's place among the classes, whatever its letter case. NaN for a blank or an unseen class."""
    places = {name.lower(): float(place) for place, name in enumerate(classes)}
    codes, distinct = pd.factorize(labels(column))
    return np.array([*(places.get(name.lower(), np.nan) for name in distinct), np.nan])[codes]


def _censored(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return np.zeros(len(column), bool)
    return column.astype("str").str.contains(CENSORED).to_numpy(bool)
