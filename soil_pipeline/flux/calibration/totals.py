"""The carbon that left each site's soil, by local days, months or years."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.flux.provenance import has_own_drivers
from soil_pipeline.tables.clocks import local_days, zone_of

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate

Period = Literal["day", "month", "year", "all"]
Day = np.datetime64 | None
CARBON_PER_MINUTE = 60 * 12.011e-6  # g C/m² from a flux of 1 µmol m⁻² s⁻¹.
QUANTILES = (0.05, 0.95)
_ONE_DAY = np.timedelta64(1, "D")
_UNITS = {"day": "D", "month": "M", "year": "Y"}


class Sums(NamedTuple):
    """Carbon in cells: each is a day's or a month's part of an unbroken stretch of one site's record.

    `cells` has `site, stretch, from, to, total, steady`, and the counts `steps, covered, measured`.
    """

    cells: pd.DataFrame
    draws: np.ndarray  # [cell, draw] of `total`, in g C/m².

    @classmethod
    def of(cls, estimate: "Estimate", unit: str = "M", first: Day = None, last: Day = None) -> "Sums":
        """By local days ("D") or months ("M"), from the `first` day to the `last`."""
        traces, outputs = estimate.target.traces, estimate.outputs
        carbon = CARBON_PER_MINUTE * traces.step_minutes
        amounts = {
            "steps": np.ones(traces.bounds[-1]),
            "total": carbon * outputs["flux"],
            "steady": carbon * outputs["steady"],
            "covered": has_own_drivers(traces, estimate.mode),
            "measured": outputs["measured"],
        }
        cell_of_step, tables = np.full(traces.bounds[-1], -1), list[pd.DataFrame]()
        for site, own, span in traces.by_site():
            day = local_days(own.time, traces.step_minutes, zone_of(own.about["timezone"][0] or None))
            inside = estimate.driven[span] & between(day, first, last)
            steps, day = span.start + np.flatnonzero(inside), day[inside]
            if not len(steps):
                continue
            stretch = np.cumsum(np.diff(day, prepend=day[0]) > _ONE_DAY)
            firsts, lasts = _runs(stretch, day.astype(f"datetime64[{unit}]"))
            cell_of_step[steps] = sum(map(len, tables)) + np.repeat(np.arange(len(firsts)), lasts - firsts + 1)
            cells = {"site": site, "stretch": stretch[firsts], "from": day[firsts], "to": day[lasts]}
            sums = {name: np.add.reduceat(values[steps], firsts, dtype=float) for name, values in amounts.items()}
            tables.append(pd.DataFrame(cells | sums))
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["site"])
        return cls(table, estimate.carbon(cell_of_step).T)

    @classmethod
    def joined(cls, parts: Sequence["Sums"]) -> "Sums":
        parts = [part for part in parts if len(part.cells)] or parts[:1]
        return cls(
            pd.concat([part.cells for part in parts], ignore_index=True), np.concatenate([part.draws for part in parts])
        )

    def where(self, chosen: np.ndarray | pd.Series) -> "Sums":
        return Sums(self.cells[chosen].reset_index(drop=True), self.draws[np.asarray(chosen)])

    def totals(self, by: Period, first: Day = None, last: Day = None) -> pd.DataFrame:
        """g C/m² with a 90% interval. A row holds every hour from its day `from` to its day `to`.

        It is `partial` where those are not the whole period, as far as `first` and `last` ask for it.
        """
        cells = {name: column.to_numpy() for name, column in self.cells.items()}
        start, stop = (cells[edge].astype("datetime64[D]") for edge in ("from", "to"))
        period = np.full(len(start), "all") if by == "all" else start.astype(f"datetime64[{_UNITS[by]}]").astype(str)
        firsts, lasts = _runs(cells["site"], period, cells["stretch"])
        site, begin, end = cells["site"][firsts], start[firsts], stop[lasts]
        total, steps, covered, measured, draws = (
            np.add.reduceat(values, firsts)
            for values in (cells["total"], cells["steps"], cells["covered"], cells["measured"], self.draws)
        )
        spanned = (end - begin + _ONE_DAY) / _length_asked_for(site, begin, end, by, first, last)
        columns = {
            "site": site,
            "period": period[firsts],
            **interval("total", total, draws, positive=measured < steps / 2),
            "covered": (spanned * covered / steps).astype("float32"),
            "measured": (spanned * measured / steps).astype("float32"),
            "from": begin.astype(str),
            "to": end.astype(str),
            "partial": spanned < 1,
        }
        if by == "year" and (factor := self._to_common_weather()) is not None:
            common = np.add.reduceat(cells["total"] * factor, firsts)
            columns |= interval("common_total", common, np.add.reduceat(self.draws * factor[:, None], firsts))
        return pd.DataFrame(columns)

    def _to_common_weather(self) -> np.ndarray | None:
        """For each cell: what its site's drivers give in that month of a mean year, over what they gave in this one.

        It is NaN at a site that has no month in two years, and nothing if no site has.
        """
        cells = self.cells.assign(month=self.cells["from"].dt.month, year=self.cells["from"].dt.year)
        month = cells.groupby(["site", "month"])
        repeats = (month["year"].transform("nunique") > 1).groupby(cells["site"]).transform("any")
        usual = month["steady"].transform("sum") / month["steps"].transform("sum")
        return (usual * cells["steps"] / cells["steady"]).where(repeats).to_numpy() if repeats.any() else None


def between(days: np.ndarray, first: Day, last: Day) -> np.ndarray:
    return (days >= (days if first is None else first)) & (days <= (days if last is None else last))


def _runs(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last position of each run of rows in which no key changes."""
    changes = np.flatnonzero(np.any([key[1:] != key[:-1] for key in keys], axis=0))
    return np.append(0, changes + 1), np.append(changes, len(keys[0]) - 1)


def _length_asked_for(
    site: np.ndarray, begin: np.ndarray, end: np.ndarray, by: Period, first: Day, last: Day
) -> np.ndarray:
    """Of each row's period: its calendar unit between `first` and `last`. An open end of "all" is the site's own."""
    if by == "all":
        opens = pd.Series(begin).groupby(site).transform("min").to_numpy() if first is None else first
        closes = pd.Series(end).groupby(site).transform("max").to_numpy() if last is None else last
        return np.asarray(closes - opens + _ONE_DAY)
    unit = begin.astype(f"datetime64[{_UNITS[by]}]")
    following = (unit.view(int) + 1).view(unit.dtype)
    opens, closes = unit.astype("datetime64[D]"), following.astype("datetime64[D]") - _ONE_DAY
    opens = opens if first is None else np.maximum(opens, first)
    return (closes if last is None else np.minimum(closes, last)) - opens + _ONE_DAY


def interval(
    name: str, point: np.ndarray | pd.Series, draws: np.ndarray, positive: np.ndarray | pd.Series | bool = False
) -> dict[str, np.ndarray]:
    """The columns `name`, `name_lo` and `name_hi`, from [row, draw]. Only readings can take a total below zero."""
    low, high = np.quantile(draws, QUANTILES, axis=-1)
    point, low = np.asarray(point), np.where(positive, np.maximum(low, 0), low)
    columns = {name: point, f"{name}_lo": np.minimum(low, point), f"{name}_hi": np.maximum(high, point)}
    return {label: values.astype(np.float32) for label, values in columns.items()}
