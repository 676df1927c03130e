"""Where a prediction rests on little."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from soil_pipeline.channels import LEAST_READ_SHARE, PADDING, READ_SHARE
from soil_pipeline.drivers.sources import DriverSource
from soil_pipeline.errors import listed
from soil_pipeline.flux.provenance import driver_sources, has_own_drivers

if TYPE_CHECKING:
    from soil_pipeline.flux.calibration.estimate import Estimate
    from soil_pipeline.flux.model import FluxModel

log = logging.getLogger(__name__)

MOST_WILD, MOST_NAMED = 20, 3
_SOURCES = {
    DriverSource.NEIGHBOUR: "a neighbour's probes",
    DriverSource.ERA5: "ERA5",
    DriverSource.WEATHER: "the weather",
    DriverSource.SEASON: "the season's course",
    DriverSource.CLIMATE: "what is usual at its latitude",
}


def facts_of(model: "FluxModel", site: str, estimate: "Estimate") -> dict[str, Any]:
    """What the user should know of one site's estimate."""
    traces = estimate.target.traces
    read = np.isfinite(traces.channel("flux"))
    wild = read & ~estimate.outputs["measured"] & ~(traces.channel(READ_SHARE) < LEAST_READ_SHARE)
    is_derived = ~has_own_drivers(traces, estimate.mode) & estimate.driven & np.isnan(traces.channel(PADDING))
    sources = np.concatenate([codes[is_derived] for codes in driver_sources(traces, estimate.mode)])
    counts = np.bincount(sources, minlength=len(DriverSource))
    solar_days = (traces.time[read] + np.timedelta64(round(240 * traces.about["lon"][0]), "s")).astype("datetime64[D]")
    known = estimate.known and estimate.known.traces
    is_read = np.isfinite(known.select(known.about["site"] == site).channel("flux")).any() if known else read.any()
    return {
        "site": site,
        "steps": len(read),
        "step_minutes": traces.step_minutes,
        "readings": int(read.sum()),
        "days_read": len(np.unique(solar_days)),
        "collars": int(traces.about["collars"][0]) if "collars" in traces.about else 0,
        "guessed": not is_read and site not in model.blend.trained,
        "wild": [] if known else traces.time[wild][:MOST_WILD].astype(str).tolist(),
        "derived": float(is_derived.mean()),
        "derived_from": _SOURCES[max(_SOURCES, key=counts.__getitem__)],
        "outside": "; ".join(model.outside_training(traces)[site].values()),
        "packaged": model.packaged,
    }


def limits_of(sites: pd.DataFrame) -> list[str]:
    """From a row of `facts_of` for each site."""
    notes = []
    if len(blind := sites.loc[sites["guessed"], "site"]):
        notes.append(f"Site {listed(blind)} is new to the model and has no flux reading, so its level is a guess.")
    if wild := [
        f"{site} at {time} UTC" for site, times in zip(sites["site"], sites["wild"], strict=True) for time in times
    ]:
        notes.append(f"These readings were set aside, as far from what the site's others predict: {_named(wild)}.")
    if len(derived := sites[sites["derived"] >= 0.01]):
        shares = (
            f"{row.site} ({row.derived:.0%} of the hours, from {row.derived_from})" for row in derived.itertuples()
        )
        notes.append(
            f"Soil temperature or moisture had to be derived, which widens the intervals, at {_named(shares)}."
        )
    if len(outside := sites[sites["outside"] != ""]):
        names = outside["site"] + " has " + outside["outside"]
        notes.append(f"Some conditions lie outside those that the model was trained on: {_named(names)}.")
    return notes


def tell_limits(sites: pd.DataFrame) -> None:
    if sites["packaged"].any():
        log.info("The model is the packaged base model, calibrated on the sites' own readings.")
    for note in limits_of(sites):
        log.warning("%s", note)


def _named(things: Iterable[str]) -> str:
    every = list(things)
    more = f"; and {len(every) - MOST_NAMED} more" if len(every) > MOST_NAMED else ""
    return "; ".join(every[:MOST_NAMED]) + more
