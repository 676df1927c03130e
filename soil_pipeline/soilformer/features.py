"""A soil table with a typed description of each feature."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from soil_pipeline.channels import Origin
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import cells, names, spelling
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline.soilformer.spelling import MOSTLY
from soil_pipeline.tables.numerals import as_text, is_number

Kind = Literal["scalar", "vector", "class", "photo"]

FEWEST_VALUES = 5
FEW_CLASSES, MOST_CLASSES = 10, 100
LONGEST_VECTOR = 256
BASIS_COLUMN, OUTSIDE_COLUMN = "fill_basis", "fill_outside_range"  # The flags of a filled table.
PHOTO_ENDINGS = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?([-/.])\d\d?\1\d{2,4}")
_VECTOR = re.compile(r"\[.*\]|\(.*,.*\)", re.DOTALL)


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    length: int = 1  # The slots that it takes. A photo takes none.
    classes: tuple[str, ...] = ()  # The commonest first.
    detection_limit: float = 0.0  # What a cell like `< LOD` is taken to lie below.

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Feature":
        return cls(**{**entry, "classes": tuple(entry["classes"])})

    def read(self, column: pd.Series, path: Path) -> np.ndarray:
        """[row, slot] values."""
        if self.kind == "vector":
            return cells.vectors(column, path, self.length)
        if self.kind == "class":
            return cells.class_indices(column, self.classes)[:, None]
        return cells.scalars(column, path, self.detection_limit)[:, None]


@dataclass(frozen=True)
class SoilTable:
    cells: pd.DataFrame  # The features, typed, and the column of sites.
    features: Sequence[Feature]
    group: str | None  # The column of sites. Without one, coordinates tell them apart.
    source: Path
    origin: Origin = "measured"
    left_out: Mapping[str, str] = field(default_factory=dict)  # The reason for each other column.

    def save(self, folder: Path) -> None:
        self.cells.to_parquet(folder / "table.parquet", index=False)
        about = {"rows": len(self.cells), "group": self.group, "source": str(self.source), "origin": self.origin}
        columns = {"left_out": self.left_out, "features": [asdict(feature) for feature in self.features]}
        (folder / "features.json").write_text(json.dumps({**about, **columns}, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "SoilTable":
        about = json.loads((folder / "features.json").read_text())
        table, features = pd.read_parquet(folder / "table.parquet"), list(map(Feature.of, about["features"]))
        return cls(table, features, about["group"], Path(about["source"]), about["origin"], about["left_out"])


class _NoFeature(Exception):
    """Why a column is left out."""


def describe(table: pd.DataFrame, path: Path, group: str | None, kinds: Mapping[str, Kind] | None = None) -> SoilTable:
    """Types a table's columns as `kinds` says, or else by their names and cells."""
    if BASIS_COLUMN in table:
        raise SoilError(
            f"{path} was written by `fill`, and estimates are no measurements. Train on the original table."
        )
    if group is not None and group not in (found := names.match_columns([group], table.columns)):
        raise SoilError(f"{path} has no column '{group}' to group by. It has {listed(table.columns, 20)}.")
    group = names.site_column(table.columns) if group is None else found[group]
    table, sites = without_zero_texture(table), site_codes(table, group)
    typed, features, left_out = {}, [], {}
    for name, column in table.items():
        try:
            if name == group and name not in names.coordinate_columns(table.columns):
                typed[name] = cells.labels(column)
            elif kinds is not None and name not in kinds:
                raise _NoFeature("not a feature of the release")
            else:
                feature, typed[name] = _typed(column, kinds[name] if kinds else _kind_of(column), sites, path)
                features.append(feature)
        except _NoFeature as reason:
            left_out[str(name)] = str(reason)
    return SoilTable(pd.DataFrame(typed), features, group, path, left_out=left_out)


def without_zero_texture(table: pd.DataFrame) -> pd.DataFrame:
    """Blanks clay, silt and sand where all three are 0, which is how LUCAS and GIS exports say "not measured"."""
    table = table.copy(deep=False)
    for parts in map(list, names.texture_sets(table.columns)):
        zeros = [pd.to_numeric(table[part], errors="coerce").astype(float) == 0 for part in parts]
        if (unmeasured := np.logical_and.reduce(zeros)).any():
            table[parts] = table[parts].mask(pd.Series(unmeasured, table.index), axis=0)
    return table


def _kind_of(column: pd.Series) -> Kind:
    name, known = str(column.name), column.dropna()
    if known.empty:
        raise _NoFeature("empty")
    if isinstance(known.iloc[0], list | np.ndarray):
        return "photo" if any(isinstance(element, str) for element in known.iloc[0]) else "vector"
    if pd.api.types.is_bool_dtype(column):
        return "class"
    sample = as_text(known.iloc[:: 1 + len(known) // 300]).dropna()
    if sample.str.lower().str.endswith(PHOTO_ENDINGS).mean() > MOSTLY:
        return "photo"
    if names.is_record_name(name) or (names.is_key(name) and known.nunique() > min(MOST_CLASSES, len(known) / 2)):
        raise _NoFeature("an identifier")
    if names.is_remark(name) or sample.map(_DATE.fullmatch).notna().mean() > MOSTLY:
        raise _NoFeature("a date or a remark")
    if sample.map(_VECTOR.fullmatch).notna().mean() > MOSTLY:
        return "vector"
    if _meant_as_codes(name, sample) or not _meant_as_numbers(sample):
        return "class"
    if len(known) == len(column) and sample.str.isdigit().all() and _counts_rows(pd.to_numeric(known, "coerce")):
        raise _NoFeature("an identifier")
    return "scalar"


def _meant_as_codes(name: str, sample: pd.Series) -> bool:
    """Numbers that only name something: by the column's name, or as cells of one width like `01003` and `1E5`."""
    if names.is_key(name) or names.is_region(name):
        return True
    is_quantity = names.is_measure(name) or names.context_columns([name])
    return not is_quantity and spelling.is_code(sample).any() and sample.str.len().nunique() == 1


def _meant_as_numbers(sample: pd.Series) -> bool:
    """Also true of `12%`, or of numbers among many `n.d.`: as classes they would be misread without a word."""
    numeric = sample.str.strip("()%- ").map(is_number) | sample.str.contains(cells.CENSORED)
    distinct = numeric[~sample.duplicated()]
    return numeric.mean() > MOSTLY or (len(distinct) > FEW_CLASSES and distinct.mean() > MOSTLY)


def _counts_rows(values: pd.Series) -> bool:
    return values.is_unique and values.max() - values.min() < 1.5 * len(values)


def _typed(column: pd.Series, kind: Kind, sites: np.ndarray, path: Path) -> tuple[Feature, pd.Series]:
    name = str(column.name)
    if kind == "photo":
        return Feature(name, kind, 0), column
    if kind == "class":
        feature, typed = Feature(name, kind, classes=_classes(cells.labels(column), sites)), cells.labels(column)
    elif kind == "vector":
        matrix = cells.vectors(column, path)
        if matrix.shape[1] > LONGEST_VECTOR:
            raise _NoFeature(f"a vector of over {LONGEST_VECTOR} numbers")
        feature, typed = Feature(name, kind, matrix.shape[1]), cells.as_lists(matrix, column.index)
    else:
        limit = cells.least_positive(cells.scalars(column, path, usual_limit=0))
        feature = Feature(name, kind, detection_limit=limit)
        typed = pd.Series(feature.read(column, path)[:, 0], column.index)
    if typed.count() < FEWEST_VALUES:
        raise _NoFeature(f"fewer than {FEWEST_VALUES} values")
    return feature, typed


def _classes(labels: pd.Series, sites: np.ndarray) -> tuple[str, ...]:
    """The commonest classes. Text that seldom recurs at a second site is a name, and says nothing of a new site."""
    rows = pd.DataFrame({"label": labels, "site": sites if sites.max() >= 10 else np.arange(len(sites))}).dropna()
    classes = rows.groupby(rows["label"].str.lower()).agg(
        label=("label", "first"), rows=("site", "size"), sites=("site", "nunique")
    )
    kept = classes.sort_values("rows", ascending=False, kind="stable").head(MOST_CLASSES)
    if kept.loc[kept["sites"] > 1, "rows"].sum() < len(rows) / 2:
        raise _NoFeature("names or free text")
    return tuple(kept["label"])
