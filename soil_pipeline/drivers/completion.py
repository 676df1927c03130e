"""Gives every step from a site's first row to its last a soil temperature and, if it can be known, a moisture."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS, PADDING, own_inputs
from soil_pipeline.config.data import DataSettings
from soil_pipeline.drivers.from_weather import Case, soil_under_weather
from soil_pipeline.drivers.hourly import DAY, HOUR, are_daily_means, held, hourly, median_spacing
from soil_pipeline.drivers.joining import join
from soil_pipeline.drivers.sources import SOIL, DriverSource, error_channel, source_channel
from soil_pipeline.land.gaps import fill_short_gaps, run_lengths
from soil_pipeline.land.past import WEATHER
from soil_pipeline.land.soil import TYPICAL
from soil_pipeline.land_cover import COVERS, cover_of
from soil_pipeline.sites import kilometres_between
from soil_pipeline.tables.clocks import local_days, zone_of

LONGEST_GAP_DAYS = 270  # With no driver at all for longer than this, the record splits.
NEIGHBOUR_KM = 30  # A station serves the sites within this, and so do probes that can be fitted to the site's own.
SAME_FIELD_KM = 2  # Within this, a site with no readings of its own takes a neighbour's probes as they are.
MOST_NEIGHBOURS = 3
LEAST_OVERLAP = 5  # Readings that a site and its neighbour have at the same steps.
LEAD_IN_DAYS = 60  # The land surface starts this early, where the weather allows.
BRIEF_GAP_HOURS = 48  # Not worth a fit of the land surface.


class Memo(Protocol):
    """Keeps the land surface's results, which are slow to make, under a digest of their inputs."""

    def get(self, digest: str, /) -> pd.DataFrame | None: ...

    def __setitem__(self, digest: str, table: pd.DataFrame, /) -> None: ...


def neighbours(sites: pd.DataFrame, names: Collection[str]) -> set[str]:
    """The sites whose readings may complete those of the named ones, which are among them."""
    near = kilometres_between(sites[sites["site"].isin(names)], sites) <= NEIGHBOUR_KM
    return set(sites.loc[near.any(axis=0), "site"])


def complete(
    tables: Mapping[str, pd.DataFrame],
    sites: pd.DataFrame,
    settings: DataSettings,
    only: Collection[str] | None = None,
    memo: Memo | None = None,
    simulated: bool = False,
) -> dict[str, pd.DataFrame]:
    """The tables of all sites, or of `only` some, with a row for every step but those where a record splits.

    They run over whole local days, so that a total can. A source that is blank is the probes.
    """
    area = _Area(tables, sites[sites["site"].isin(tables.keys())], settings, simulated)
    plots = [_Site(area, name) for name in tables if only is None or name in only]
    for site in plots:
        for source, guides in site.measured_guides():
            site.take(source, guides)
    memo = {} if memo is None else memo
    # A simulation has weather only where it has soil too.
    cases = {} if simulated else {site.name: case for site in plots if (case := site.land_case())}
    digests = {name: _digest(case) for name, case in cases.items()}
    soils = {digest: soil for digest in digests.values() if (soil := memo.get(digest)) is not None}
    due = {digests[name]: case for name, case in cases.items() if digests[name] not in soils}
    for digest, soil in zip(due, soil_under_weather(list(due.values())), strict=True):
        soils[digest] = memo[digest] = soil
    for site in plots:
        if site.name in cases:
            site.take(DriverSource.WEATHER, site.on_steps(soils[digests[site.name]]))
    return {site.name: site.finished() for site in plots}


class _Area:
    """All sites' readings, and who is near whom."""

    def __init__(
        self, tables: Mapping[str, pd.DataFrame], sites: pd.DataFrame, settings: DataSettings, simulated: bool
    ) -> None:
        self.tables, self.sites, self.settings = tables, sites, settings
        # A simulation's seasons are separate runs, which begin and end where they do.
        self.longest_gap, self.whole_days = DAY * (30 if simulated else LONGEST_GAP_DAYS), not simulated
        self.rows: dict[str, dict[str, Any]] = {row["site"]: row for row in sites.to_dict("records")}
        self.step = pd.Timedelta(minutes=settings.step_minutes)
        self._loggers: dict[str, pd.DataFrame] = {}

    def logs(self, name: str, channel: str) -> bool:
        return channel in self.tables[name] and _is_logged(self.tables[name][channel])

    def loggers_near(self, name: str, channel: str) -> list[tuple[str, float]]:
        """The nearest other sites that log the channel at least daily, each with its distance in km."""
        if channel not in self._loggers:
            self._loggers[channel] = self.sites[[self.logs(other, channel) for other in self.rows]]
        loggers = self._loggers[channel]
        km = kilometres_between(pd.DataFrame([self.rows[name]]), loggers)[0] if len(loggers) else np.empty(0)
        near = [(loggers["site"].iloc[at], km[at]) for at in np.argsort(km, kind="stable")[: MOST_NEIGHBOURS + 1]]
        return [(other, apart) for other, apart in near if other != name and apart <= NEIGHBOUR_KM]

    def series(self, name: str, channel: str, steps: pd.DatetimeIndex) -> np.ndarray:
        """A site's readings at regular steps."""
        if channel not in self.tables[name]:
            return np.full(len(steps), np.nan, np.float32)
        return self.tables[name][channel].reindex(steps).to_numpy(np.float32, copy=True)

    def bridged(self, values: np.ndarray) -> np.ndarray:
        """Interpolates short gaps in place, and flags them."""
        return fill_short_gaps(values, int(self.settings.max_gap_hours * 60 / self.settings.step_minutes))


class _Site:
    """One site's soil while it is being completed. Each source fills only what the better ones left."""

    def __init__(self, area: _Area, name: str) -> None:
        self.area, self.name, self.row, own = area, name, area.rows[name], area.tables[name]
        margin = DAY * int(area.whole_days)
        steps = pd.date_range(own.index[0] - margin, own.index[-1] + margin, freq=area.step, unit="s", name="time")
        day = local_days(steps.to_numpy(), area.settings.step_minutes, zone_of(self.row["timezone"]))
        first, last = day[steps.searchsorted(own.index[[0, -1]])]
        self.steps, self.day = steps[(day >= first) & (day <= last)], day[(day >= first) & (day <= last)]
        self.read, self.values, self.sources, self.errors = {}, {}, {}, {}
        for channel in SOIL:
            read = area.series(name, channel, self.steps)
            if area.step < DAY and are_daily_means(self.steps[np.isfinite(read)], self.row["lon"]):
                self.read[channel], read = (
                    held(pd.Series(read), DAY // area.step).to_numpy(),
                    np.full_like(read, np.nan),
                )
            interpolated = area.bridged(read)
            self.read.setdefault(channel, read)
            self.values[channel], self.errors[channel] = read.copy(), np.zeros_like(read)
            self.sources[channel] = np.where(np.isnan(read), DriverSource.NONE, interpolated).astype(np.float32)

    def lacks(self, channel: str) -> np.ndarray:
        return np.isnan(self.values[channel])

    def measured_guides(self) -> Iterator[tuple[DriverSource, dict[str, np.ndarray]]]:
        """Neighbours' probes, and then ERA5's soil, for as long as anything is lacking."""
        for channel in SOIL:
            for other, km in self.area.loggers_near(self.name, channel) if self.lacks(channel).any() else []:
                guide = self.area.series(other, channel, self.steps)
                self.area.bridged(guide)
                if km <= SAME_FIELD_KM or np.isfinite(guide + self.read[channel]).sum() >= LEAST_OVERLAP:
                    yield DriverSource.NEIGHBOUR, {channel: guide}
            if f"{channel}_era5" in self.area.tables[self.name]:
                yield DriverSource.ERA5, {channel: self.area.series(self.name, f"{channel}_era5", self.steps)}

    def take(self, source: DriverSource, guides: Mapping[str, np.ndarray | None]) -> None:
        for channel, guide in guides.items():
            if not (wanted := self.lacks(channel) & (True if guide is None else np.isfinite(guide))).any():
                continue
            read = self.read[channel]
            value, error = join(channel, pd.Series(read, self.steps), guide, self.row["lat"], self.row["lon"])
            low, high = CHANNELS[channel].low, CHANNELS[channel].high
            if channel == "theta_soil" and np.isfinite(read).any():
                low, high = 0.7 * np.nanmin(read), min(np.nanmax(read) + 0.1, high)
            self.values[channel][wanted], self.errors[channel][wanted] = value[wanted].clip(low, high), error[wanted]
            self.sources[channel][wanted] = source

    def land_case(self) -> Case | None:
        """The site's weather or its neighbours', if the soil has gaps that the land surface could fill."""
        brief = pd.Timedelta(hours=BRIEF_GAP_HOURS) // self.area.step
        gaps = {channel: run_lengths(self.lacks(channel)).max() > brief for channel in SOIL}
        if not any(gaps.values()):
            return None
        stations = {channel: self._stations(channel) for channel in WEATHER}
        if not stations["t_air"] or not (gaps["t_soil"] or stations["precip"]):
            return None
        began = min(self.area.tables[name].index[0] for name in stations["t_air"])
        first = min(max(began, self.steps[0] - LEAD_IN_DAYS * DAY), self.steps[0]).floor("D")
        hours = pd.date_range(first, self.steps[-1].floor("D") + DAY, freq="h", inclusive="left", unit="s")
        table = pd.DataFrame(np.nan, hours, [*WEATHER, *SOIL], "float32")
        for channel, names in stations.items():
            for name in names:
                station = hourly(self.area.tables[name][channel], channel, self.area.step, self.row["lon"])
                table[channel] = table[channel].fillna(station.reindex(hours).astype("float32"))
        for channel in SOIL:
            read = pd.Series(self.read[channel], self.steps)
            table[channel] = hourly(read, channel, self.area.step, self.row["lon"]).reindex(hours)
        if table["t_air"].isna().all():
            return None
        cover = cover_of(self.row["land_cover"])
        soil = {name: self.row[name] for name in TYPICAL}
        return Case(
            table.astype("float32"),
            self.row["lat"],
            self.row["lon"],
            soil,
            "" if np.isnan(cover) else COVERS[int(cover)],
        )

    def _stations(self, channel: str) -> list[str]:
        own = [self.name] if self.area.logs(self.name, channel) else []
        return own + [name for name, _ in self.area.loggers_near(self.name, channel)]

    def on_steps(self, hours: pd.DataFrame) -> dict[str, np.ndarray]:
        means = hours.resample(self.area.step).mean() if self.area.step > HOUR else hours
        return {channel: means[channel].reindex(self.steps, method="ffill").to_numpy(float) for channel in SOIL}

    def finished(self) -> pd.DataFrame:
        """Fills what is left from the season's course, and drops the steps where the record splits."""
        table = self.area.tables[self.name].reindex(self.steps)
        own = self.area.tables[self.name].index
        blank = self.lacks("t_soil") & self.lacks("theta_soil") & ~self.steps.isin(own)
        within = run_lengths(blank) <= self.area.longest_gap / self.area.step
        within &= (self.steps >= own[0]) & (self.steps <= own[-1])
        kept = np.isin(self.day, self.day[within]) if self.area.whole_days and not within.all() else within
        columns = {} if within.all() else {PADDING: np.where(within, np.nan, 1).astype(np.float32)}
        for name in own_inputs(table.columns):
            columns[name] = table[name].interpolate(limit_direction="both").to_numpy()
        for channel in SOIL:
            if not self.lacks(channel).all() or np.isfinite(self.read[channel]).any():
                if np.isnan(self.read[channel]).all():  # What a guide gave is all that is known of the site.
                    self.read[channel] = self.values[channel].copy()
                self.take(DriverSource.SEASON, {channel: None})
            elif channel == "t_soil":
                self.take(DriverSource.CLIMATE, {channel: None})
            columns[channel] = self.values[channel]
            if self.sources[channel].any() and not self.lacks(channel).all():
                columns |= {
                    source_channel(channel): self.sources[channel],
                    error_channel(channel): self.errors[channel],
                }
        table = table.assign(**columns)
        return table if kept.all() else table[kept]


def _is_logged(values: pd.Series) -> bool:
    times = values.index[values.notna()]
    return len(times) >= 10 and median_spacing(times) <= DAY


def _digest(case: Case) -> str:
    hours = pd.util.hash_pandas_object(case.hours).to_numpy()
    return hashlib.sha256(hours.tobytes() + repr(case[1:]).encode()).hexdigest()[:16]
