"""What `downscale` and `forecast` are asked for: a file's forecast, or else the sites' earlier years."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.forecast.case import LONGEST_LEAD_DAYS, Case
from soil_pipeline.forecast.history import History
from soil_pipeline.home import Home, PathLike
from soil_pipeline.workflow.forecast.files import read_with_archive

DAYS = 42


@dataclass(frozen=True)
class ForecastRequest:
    path: Path | None
    start: np.datetime64 | None
    days: int

    @classmethod
    def of(cls, file: PathLike | None, start: str | date | None, days: int | None) -> "ForecastRequest":
        if file is not None and (start, days) != (None, None):
            raise SoilError(f"{file} has its own start and length. Leave out the file, or `start` and `days`.")
        if days is not None and not 1 <= days <= LONGEST_LEAD_DAYS:
            raise SoilError(f"`days` is {days}. It must lie between 1 and {LONGEST_LEAD_DAYS}.")
        path = None if file is None else Path(file).expanduser()
        return cls(path, None if start is None else _in_utc(start), days or DAYS)

    @property
    def inputs(self) -> list[Path]:
        return [self.path] if self.path else []

    def cases(self, home: Home, history: History, soils: Sequence[Sequence[str]]) -> tuple[list[Case], list[Case]]:
        """The cases, and the archive that tells their bias."""
        from soil_pipeline.forecast.earlier_years import cases_without_forecast

        if self.path:
            return read_with_archive(home, self.path)
        return cases_without_forecast(history, soils, self.start, self.days), []


def _in_utc(start: str | date) -> np.datetime64:
    moment = pd.to_datetime(start, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(moment):
        raise SoilError(f"The start '{start}' is not a date like 2026-05-01. Write it so.")
    return moment.floor("h").tz_convert(None).as_unit("s").to_datetime64()
