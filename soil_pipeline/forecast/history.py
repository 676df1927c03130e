"""What has really happened at the sites: the record that forecasts are fitted to, start from and are scored on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.drivers.hourly import hourly
from soil_pipeline.land.past import SOIL, WEATHER
from soil_pipeline.traces.align import about_trace
from soil_pipeline.traces.record import Record
from soil_pipeline.traces.traceset import TraceSet

PROBES, ERA5 = SOIL, tuple(f"{name}_era5" for name in SOIL)
CALIBRATION_DAYS = 730
WARM_UP_DAYS = 30
YOUNG_DAYS = 112  # A biosensor's state depends on all its past for this long.
DAY = np.timedelta64(1, "D")
_NO_RECORD = pd.DataFrame(index=pd.DatetimeIndex([], dtype="datetime64[s]"), columns=[*WEATHER, *SOIL], dtype="float32")


@dataclass(frozen=True)
class History:
    """A record, as forecasts read it."""

    whole: Record

    @cached_property
    def rows(self) -> dict[str, dict[str, Any]]:
        return {row["site"]: row for row in self.whole.sites.to_dict("records")}

    @property
    def step(self) -> np.timedelta64:
        return np.timedelta64(60 * self.whole.settings.step_minutes, "s")

    def record(self, site: str) -> pd.DataFrame:
        return self.whole.tables.get(site, _NO_RECORD)

    def has(self, site: str, names: Iterable[str]) -> bool:
        return any(name in self.record(site) and self.record(site)[name].notna().any() for name in names)

    def hourly(self, site: str, soil: Sequence[str]) -> pd.DataFrame:
        """The record as `Past.of` takes it. Its soil is the channels `soil`, or the other pair if it lacks those."""
        if site not in self.whole.tables:
            return _NO_RECORD
        if not self.has(site, soil):
            soil = ERA5 if tuple(soil) == PROBES else PROBES
        table = self.record(site).reindex(columns=[*WEATHER, *soil]).set_axis([*WEATHER, *SOIL], axis=1)
        step, lon = pd.Timedelta(self.step), self.rows[site]["lon"]
        hours = pd.DataFrame({name: hourly(table[name], name, step, lon) for name in table}, dtype="float32")
        return hours.dropna(how="all")

    def pieces(self, site: str, first: np.datetime64, steps: int) -> list[dict[str, Any]]:
        """The `about` of the traces that cover these steps at a site. Each deployment starts a new one."""
        own = self.whole.deployments[self.whole.deployments["site"] == site]
        undisturbed = {"deployed_at": pd.NaT, "colonized_at": pd.NaT} | ({"mbc_init": np.nan} if len(own) else {})
        edges = [0, *((own["deployed_at"].to_numpy("datetime64[s]") - first) // self.step).clip(0, steps), steps]
        rows = (self.rows[site] | deployment for deployment in [undisturbed, *own.to_dict("records")])
        return [
            about_trace(row) | {"start": first + begin * self.step, "length": end - begin}
            for row, begin, end in zip(rows, edges[:-1], edges[1:], strict=True)
            if end > begin
        ]

    def at_steps(self, traces: TraceSet, names: Collection[str]) -> dict[str, np.ndarray]:
        """The recorded channels at each step of the traces, NaN where there is no record."""
        found = {name: np.full(traces.bounds[-1], np.nan, np.float32) for name in names}
        for site, steps in traces.site_steps():
            record = self.record(site)
            rows = record.index.get_indexer(pd.DatetimeIndex(traces.time[steps]))
            for name in record.columns.intersection(list(names)):
                found[name][steps[rows >= 0]] = record[name].to_numpy()[rows[rows >= 0]]
        return found

    def warmed_up(self, traces: TraceSet) -> TraceSet:
        """Forecast traces, each led in by the record of the weeks before it."""
        start, deployed = traces.about["start"], traces.about["deployed_at"]
        age = np.where(np.isnat(deployed), np.inf, (start - deployed) / DAY).clip(min=0)
        extra = (np.where(age < YOUNG_DAYS, age, WARM_UP_DAYS) * (DAY / self.step)).round().astype(int)
        about = traces.about | {"start": start - extra * self.step, "length": traces.about["length"] + extra}
        longer = replace(traces, about=about, interpolated=np.zeros(about["length"].sum(), bool))
        channels, ahead = self.at_steps(longer, traces.channels), longer.time >= longer.per_step(start)
        for name, values in channels.items():
            values[ahead] = traces.channels[name]
        return replace(longer, channels=channels)

    def before(self, starts: Mapping[str, np.datetime64]) -> TraceSet | None:
        """Each site's last years before its start, as traces."""
        cut = {site: self.record(site).loc[at - CALIBRATION_DAYS * DAY : at - self.step] for site, at in starts.items()}
        records = {site: record for site, record in cut.items() if len(record)}
        return replace(self.whole, tables=records, only=None).traces if records else None
