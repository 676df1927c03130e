"""Cells that make no sense in their column, such as "see notes" among numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError


class Stray(NamedTuple):
    first: str  # Where the first one is, and what is wrong with it.
    cells: int

    def __str__(self) -> str:
        return f"{self.first}, and is left out" + (f", like {self.cells - 1:,} more." if self.cells > 1 else ".")


_collected: ContextVar[list[Stray] | None] = ContextVar("strays", default=None)


@contextmanager
def collecting_strays() -> Iterator[list[Stray]]:
    """Within it, `pass_over_cells` notes what it would otherwise refuse. Readings can spare a cell; settings cannot."""
    strays: list[Stray] = []
    token = _collected.set(strays)
    try:
        yield strays
    finally:
        _collected.reset(token)


def pass_over_cells(column: pd.Series, bad: pd.Series | np.ndarray, path: Path | str, problem: str) -> None:
    """For cells that the caller leaves blank. Where they are most of the column, it is misread, and is refused."""
    if not (count := int(bad.sum())):
        return
    if (strays := _collected.get()) is None or 2 * count > column.count():
        refuse_cells(column, bad, path, problem)
    else:
        strays.append(Stray(f"{_first(column, bad)} {problem.partition('.')[0]}".replace("row", "Row", 1), count))


def refuse_cells(column: pd.Series, bad: pd.Series | np.ndarray, path: Path | str, problem: str) -> None:
    """Names the first bad cell of a column whose index is the file's row number."""
    if bad.any():
        raise SoilError(f"{path}, {_first(column, bad)} {problem}.")


def _first(column: pd.Series, bad: pd.Series | np.ndarray) -> str:
    first = int(np.argmax(bad))
    return f"row {column.index[first]}, column '{column.name}': '{str(column.iloc[first])[:60]}'"
