"""One start of a forecast at one site, whether it came from a grid, a table or the site's own earlier years."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

Kind = Literal["forecast", "stand-in", "earlier years", "typical season"]
LONGEST_LEAD_DAYS = 366
RATES = ("precip", "ssrd")


class Samples(NamedTuple):
    """A channel's means from each begin to its end, in hours from the start. Where the two are equal, its state."""

    begins: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # [sample, member]. `precip` is in mm an hour.


@dataclass(frozen=True)
class Case:
    site: str
    start: np.datetime64
    hours: int
    members: int
    source: Kind
    channels: dict[str, Samples] = field(default_factory=dict)  # Without a forecast there are none.
    maker: tuple[str, ...] = ()  # The same for forecasts that may share a bias.


def grid_cases(forecast: xr.Dataset) -> list[Case]:
    """Of what `read_forecast` gives. A site lacks the channels that are blank there."""
    leads, source = forecast["lead"].values, forecast.attrs["source"]
    maker = (source, forecast.attrs["grid"], *sorted(array.attrs["variable"] for array in forecast.values()))
    arrays = {str(name): (leads - array.attrs["hours"], array.values) for name, array in forecast.items()}
    cases = []
    for place, site in enumerate(forecast["site"].values):
        for number, start in enumerate(forecast["start"].values):
            channels = {
                name: Samples(begins, leads, values[number, ..., place].T)
                for name, (begins, values) in arrays.items()
                if not np.isnan(values[number, 0, 0, place])
            }
            cases.append(Case(str(site), start, int(leads[-1]), forecast.sizes["member"], source, channels, maker))
    return cases


def each_start_once(cases: Iterable[Case]) -> list[Case]:
    """By site, then start. Of two with the same site and start, the later in `cases` stays."""
    sites: dict[str, dict[np.datetime64, Case]] = {}
    for case in cases:
        sites.setdefault(case.site, {})[case.start] = case
    return [starts[start] for starts in sites.values() for start in sorted(starts)]
