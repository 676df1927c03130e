"""Columns of labels, as categories."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd


def labels(cells: pd.Series | None, index: pd.Index) -> pd.Series:
    """A blank cell, or a missing column, gives the empty label."""
    if cells is None:
        return categories(np.zeros(len(index), np.int8), [""], index)
    found = pd.Categorical(cells)
    names = [f"{name:.15g}" if isinstance(name, float) else str(name).strip() for name in found.categories.tolist()]
    return categories(found.codes, [*names, ""], index)  # A blank's code is -1.


def categories(codes: np.ndarray, names: Sequence[str], index: pd.Index) -> pd.Series:
    """The name of each code. Several codes may have one name."""
    distinct = {name: code for code, name in enumerate(dict.fromkeys(names))}
    merged = np.array([distinct[name] for name in names], np.min_scalar_type(-len(names)))
    return pd.Series(
        pd.Categorical.from_codes(merged[codes], dtype=_kind(*distinct), validate=False), index, copy=False
    )


@lru_cache(64)
def _kind(*names: str) -> pd.CategoricalDtype:
    """Making one takes longer than reading a small file's column."""
    return pd.CategoricalDtype(pd.Index(names, dtype="str"))


def plain_label(label: str) -> str:
    """Programs write collar 3 as 03 and as 3.0, too."""
    match = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", label)
    return match[1] if match else "" if label in ("NA", "NaN", "nan", "#N/A", "-9999") else label


def has_decimals(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", label))


def plain_labels(found: pd.Series) -> pd.Series:
    """With one spelling for each: of those that differ only in letter case, the first in the alphabet."""
    names = [plain_label(name) for name in found.array.categories.tolist()]
    spellings = {name.casefold(): name for name in sorted(names, reverse=True)}
    return categories(found.array.codes, [spellings[name.casefold()] for name in names], found.index)


def present(found: pd.Series) -> list[str]:
    """The labels that some row has, without the empty one."""
    return [name for name in found.unique() if name]


def where(found: pd.Series, test: Callable[[str], object]) -> np.ndarray:
    """Flags the rows whose label passes a test."""
    return np.array([bool(test(name)) for name in found.array.categories.tolist()])[found.array.codes]


def combinations(columns: Sequence[pd.Series]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """A code for each row, and the labels that each code stands for."""
    codes, found = np.zeros(len(columns[0]), np.int8), [tuple[str, ...]()]
    for column in columns:
        names, own = column.array.categories.tolist(), column.array.codes
        if len(names) > 1:
            codes, pairs = pd.factorize(codes.astype(np.int64) * len(names) + own if found[1:] else own)
        else:
            pairs = range(len(found))
        found = [(*found[pair // len(names)], names[pair % len(names)]) for pair in map(int, pairs)]
    return codes, found
