"""Keeps a cache of ERA5, one table for each grid cell, and downloads the hours that it lacks."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.config.sources import Era5Settings
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.cache import read_cache, write_cache
from soil_pipeline.sources.era5_channels import ERA5_CHANNELS, HOUR, VARIABLES
from soil_pipeline.sources.era5_files import AtSea, Elsewhere, read_at

log = logging.getLogger(__name__)

DAY = pd.Timedelta(days=1)
USUAL_DELAY, LONGEST_DELAY = 6 * DAY, 14 * DAY  # From an hour to its preliminary data.
FINAL_AFTER_MONTHS = 3  # From the end of a month to its final data.
DATASETS = {"land-timeseries": "reanalysis-era5-land-timeseries", "single-levels": "reanalysis-era5-single-levels"}
_SPACING = {"land-timeseries": 0.1, "single-levels": 0.25}
_TILE_DEGREES = 5  # Gridded requests queue for long and are priced by the hour, so near sites share one.
_COLUMNS = [*ERA5_CHANNELS, "preliminary"]
_AMOUNTS, _STATES = ["ssrd", "precip"], ["t_soil_era5", "theta_soil_era5", "t_air"]


class Need(NamedTuple):
    site: str
    lat: float
    lon: float
    hours: pd.DatetimeIndex


@dataclass(frozen=True, eq=False)
class _Request:
    product: str
    places: Mapping[str, tuple[float, float]]  # By the name of the cell.
    days: pd.DatetimeIndex

    @property
    def dataset(self) -> str:
        return DATASETS[self.product]

    def inputs(self) -> dict[str, Any]:
        first, last = self.days[0], self.days[-1]
        variables = [variable.request_name for variable in VARIABLES.values()]
        if self.product == "land-timeseries":
            ((lat, lon),) = self.places.values()
            # This data set has a name of its own for moisture, and drops a name that it does not know in silence.
            variables = [name.replace("soil_water_layer", "soil_water_level") for name in variables]
            place = {"latitude": lat, "longitude": lon}
            return {"variable": variables, "location": place, "date": [f"{first:%F}/{last:%F}"], "data_format": "csv"}
        lats, lons = _snap(np.array(list(self.places.values())), self.product).T.tolist()
        return {
            "product_type": ["reanalysis"],
            "variable": variables,
            "year": [f"{first:%Y}"],
            "month": [f"{first:%m}"],
            "day": list(self.days.strftime("%d")),
            "time": [f"{hour:02}:00" for hour in range(24)],
            "area": [max(lats), min(lons), min(lats), max(lons)],
            "data_format": "netcdf",
            "download_format": "zip",
        }

    def halves(self) -> list["_Request"]:
        middle = len(self.days) // 2
        return [replace(self, days=self.days[:middle]), replace(self, days=self.days[middle:])] if middle else []


def _snap(degrees: np.ndarray, product: str) -> np.ndarray:
    return (np.round(degrees / _SPACING[product]) * _SPACING[product]).round(2) + 0.0


def utc_now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_localize(None)


def latest_day() -> pd.Timestamp:
    return (utc_now() - USUAL_DELAY).floor("D")


def _final_until() -> pd.Timestamp:
    return (utc_now().to_period("M") - FINAL_AFTER_MONTHS).start_time


class Era5Cache:
    def __init__(self, folder: Path, settings: Era5Settings) -> None:
        self.folder, self.settings = folder, settings
        self._tables: dict[str, pd.DataFrame] = {}

    def hours(self, need: Need) -> pd.DataFrame:
        """The channels and `preliminary` at the hours of the need. What the cache lacks is NaN."""
        return self._read(self._cell(need)).reindex(need.hours.rename("time"))

    def fill(self, needs: Sequence[Need]) -> None:
        """Downloads what is lacking or has become final. If only the latter, a failure is no more than a warning."""
        wanted = [(need, days) for need in needs if len(days := self._days_to_ask(need))]
        faults: dict[str, str] = {}
        try:
            if wanted:
                self._download(list(self._requests(wanted)), faults)
        except SoilError as error:
            if any(len(self.overdue(need)) for need in needs):
                raise
            log.warning("ERA5's newest data were not fetched, so the cache is used as it is. %s", error)
        if problems := [problem for need in needs if (problem := self._problem(need, faults.get(self._cell(need))))]:
            more = f" {len(problems) - 3} more sites lack weather." if len(problems) > 3 else ""
            raise SoilError(" ".join(problems[:3]) + more)

    def _cell(self, need: Need) -> str:
        return "{:+.2f}{:+.2f}".format(*_snap(np.array([need.lat, need.lon]), self.settings.dataset))

    def _path(self, cell: str) -> Path:
        return self.folder / self.settings.dataset / f"{cell}.parquet"

    def _read(self, cell: str) -> pd.DataFrame:
        if cell not in self._tables:
            if (table := read_cache(self._path(cell))) is None:
                table = pd.DataFrame(index=pd.DatetimeIndex([]), columns=_COLUMNS, dtype="float32")
            self._tables[cell] = table.set_axis(table.index.as_unit("s"))
        return self._tables[cell]

    def _days_to_ask(self, need: Need) -> pd.DatetimeIndex:
        table = self.hours(need)
        outdated = table.index[(table["preliminary"] == 1) & (table.index < _final_until())]
        stamps = _lacking_stamps(table)
        if len(stamps) and table[_AMOUNTS].iloc[-1].isna().any():
            stamps = stamps.union(table.index[-1:] + HOUR)
        return stamps.union(outdated).floor("D").unique()

    def overdue(self, need: Need) -> pd.DatetimeIndex:
        """The lacking stamps that the service must have by now."""
        stamps = _lacking_stamps(table := self.hours(need))
        return stamps[stamps < utc_now() - LONGEST_DELAY] if table["t_air"].notna().any() else stamps

    def _requests(self, wanted: Sequence[tuple[Need, pd.DatetimeIndex]]) -> Iterator[_Request]:
        product, gridded = self.settings.dataset, self.settings.dataset == "single-levels"
        areas: dict[object, list[tuple[Need, pd.DatetimeIndex]]] = defaultdict(list)
        for need, days in wanted:
            tile = (need.lat // _TILE_DEGREES, need.lon // _TILE_DEGREES)
            areas[tile if gridded else self._cell(need)].append((need, days))
        for members in areas.values():
            places = {self._cell(need): (float(need.lat), float(need.lon)) for need, _ in members}
            days = pd.Series(np.unique(np.concatenate([days for _, days in members])))
            for _, run in days.groupby(days.dt.to_period("M") if gridded else (days.diff() != DAY).cumsum()):
                yield _Request(product, places, pd.DatetimeIndex(run))

    def _download(self, wanted: list[_Request], faults: dict[str, str]) -> None:
        from soil_pipeline.sources.cds import DataStore

        (tickets := self.folder / "queued").mkdir(parents=True, exist_ok=True)
        for request, reply in DataStore(self.settings, tickets).replies(wanted):
            try:
                for cell, rows in read_at(reply, request.places).groupby("site"):
                    self._add(str(cell), rows)
            except SoilError as error:
                fault = {AtSea: "sea", Elsewhere: "elsewhere"}.get(type(error), str(error).replace(str(reply), "It"))
                faults |= dict.fromkeys(request.places, fault)

    def _add(self, cell: str, rows: pd.DataFrame) -> None:
        new = rows.set_index("time")
        if "preliminary" not in new:  # The time series do not mark it, so it follows from the date.
            has_states = new.filter(_STATES).notna().any(axis=1)
            new["preliminary"] = np.where(has_states, new.index >= _final_until(), np.nan)
        self._tables[cell] = new.reindex(columns=_COLUMNS).astype("float32").combine_first(self._read(cell))
        write_cache(self._tables[cell], self._path(cell))

    def _problem(self, need: Need, fault: str | None) -> str | None:
        moisture, overdue = self._read(self._cell(need))["theta_soil_era5"], self.overdue(need)
        place = f"site '{need.site}' ({need.lat:g}, {need.lon:g})"
        if fault == "sea" or moisture.max() < 1e-4:  # Gridded ERA5 has zeros where ERA5-Land is empty.
            return (
                f"ERA5's cell at {place} is sea. If lat and lon are right, name a point on land "
                f'in soil.toml, under [era5]: points = {{"{need.site}" = [LAT, LON]}}.'
            )
        if not len(overdue):
            return None
        if fault == "elsewhere":
            return f"The Climate Data Store answered for another place than {place}. Check its lat and lon."
        if fault:
            return f"The Climate Data Store's reply for {place} is unusable. {fault} Run again."
        empty = [name for name, count in self.hours(need)[ERA5_CHANNELS].count().items() if not count]
        if 0 < len(empty) < len(ERA5_CHANNELS):
            return f"The Climate Data Store's reply for {place} has no {listed(empty)}. Choose the other era5.dataset."
        return (
            f"The Climate Data Store's reply for {place} is short: it lacks {len(overdue):,} hours from "
            f"{overdue[0]:%F} to {overdue[-1]:%F}. What came is kept. Run again, or narrow era5.start and era5.end."
        )


def _lacking_stamps(table: pd.DataFrame) -> pd.DatetimeIndex:
    """An hour needs its own stamp's states and the next one's amounts. The last hour may do without amounts."""
    states, amounts = (table[names].isna().any(axis=1).to_numpy() for names in (_STATES, _AMOUNTS))
    return table.index[states].union(table.index[:-1][amounts[:-1]] + HOUR)
