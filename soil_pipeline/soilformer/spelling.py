"""What the text of a cell stands for. `NA` may be a blank or North America, and `1E5` a number or a code."""

from collections.abc import Collection, Mapping

import pandas as pd

from soil_pipeline.tables.numerals import MISSING, as_text, is_number

MOSTLY = 0.8
_SAMPLED_CELLS = 200
# A leading zero, or an exponent as no program writes it: without a sign.
_CODE = r"0\d+|\d+[eE]\d+"
_INTEGER = r"0|-?[1-9]\d{0,17}"
_DECIMAL = r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]\d+)?"
_PLAIN_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


def is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def is_code(column: pd.Series) -> pd.Series:
    """Which cells of text look like numbers, but would lose their spelling as numbers."""
    return column.str.fullmatch(_CODE, na=False)


def number_columns(table: pd.DataFrame) -> list[str]:
    """The columns of text that hold more numbers than words."""
    samples = {name: as_text(_sample(column)).dropna() for name, column in table.items() if is_text(column)}
    return [str(name) for name, sample in samples.items() if 2 * sum(map(is_number, sample)) >= len(sample)]


def with_blanks(table: pd.DataFrame, numbers: Collection[str], classes: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """The table without the marks that stand for a missing value, such as `NA` and `-`.

    In the columns of `numbers` every such mark does. Among words, only a mark that is also used among those numbers,
    and not if it is one of the column's known `classes`, nor `NA` among codes of two letters.
    """
    marks = {name: column[column.isin(MISSING)].unique() for name, column in table.items() if is_text(column)}
    used = {"", *(mark for name in numbers for mark in marks.get(name, ()))}
    blanked = table.copy(deep=False)
    for name in [name for name in marks if len(marks[name])]:
        kept = set(classes.get(name, ()))
        others = pd.Series([*_sample(as_text(table[name])), *kept], dtype="str")
        if name == "site" or others.str.fullmatch("[A-Z]{2}").mean() > MOSTLY:
            kept.add("NA")
        blanked[name] = table[name].mask(table[name].isin(used - kept))
    return blanked


def _sample(column: pd.Series) -> pd.Series:
    known = column.dropna()
    return known.iloc[:: 1 + len(known) // _SAMPLED_CELLS]


def as_numbers(column: pd.Series) -> pd.Series:
    """Text that stands for quantities as numbers, unless a cell is more than that, as `<0.5` and `007` are."""
    if not is_text(column):
        return column
    text = as_text(column)
    if not (text.isna() | text.str.fullmatch(_PLAIN_NUMBER)).all() or is_code(text).any():
        return column
    return text.astype("int64" if text.str.fullmatch(_INTEGER).all() else float)


def with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """For the cells of a text file: makes numbers of the columns in which no cell would lose by it."""
    return pd.DataFrame({name: _if_numbers(column) if is_text(column) else column for name, column in table.items()})


def _if_numbers(column: pd.Series) -> pd.Series:
    known = column.dropna()
    if len(known) and known.str.fullmatch(_INTEGER).all():
        return column.astype("Int64" if column.hasnans else "int64")
    if len(known) and known.str.fullmatch(_DECIMAL).all():
        # `1.1` and `1.10` may be two plots.
        return numbers if (numbers := column.astype(float)).nunique() == known.nunique() else column
    return column


def as_spelled(filled: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """For a text file: each number that was given as text is that text again, so `6.50` keeps its zero."""
    spelled = filled.copy(deep=False)
    for name, text in given.items():
        if name in filled and is_text(text) and pd.api.types.is_numeric_dtype(numbers := filled[name]):
            unchanged = numbers.isna() | (text.where(text.str.fullmatch(_PLAIN_NUMBER)).astype(float) == numbers)
            spelled[name] = text.mask(~unchanged, numbers[~unchanged].astype("str"))
    return spelled
