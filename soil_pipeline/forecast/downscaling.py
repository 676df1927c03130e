"""Turns a forecast at the sites into hourly channels, from what each site knew at the start."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.forecast.bias import Bias
from soil_pipeline.forecast.case import Case, Samples
from soil_pipeline.forecast.earlier_years import recalled
from soil_pipeline.forecast.history import PROBES, History
from soil_pipeline.forecast.typical_season import typical_members
from soil_pipeline.land import weather
from soil_pipeline.land.ahead import derive_soil, moisture_without_rain
from soil_pipeline.land.past import HOUR, SOIL, WEATHER, Past
from soil_pipeline.land.soil import TYPICAL, Soil
from soil_pipeline.land.surface import LandParameters

BATCH = 64  # Cases that the land surface runs together.


@dataclass(frozen=True)
class Downscaled:
    case: Case
    past: Past
    texture: LandParameters
    sky: np.ndarray
    channels: dict[str, np.ndarray]  # [hour, member], from the start on. `precip` is in mm an hour.
    derived: list[str]  # The channels that the forecast does not have.


def downscale_cases(
    cases: Iterable[Case], history: History, archive: Iterable[Case], soil: Sequence[str] = PROBES
) -> Iterator[Downscaled]:
    """Each case in turn, with soil that continues the history's channels `soil`.

    The bias is taken from the forecasts in `archive`, as far as they had come true or false by each start.
    """
    alike = defaultdict(list)
    for other in archive:
        alike[other.site, other.maker].append(other)
    results = (
        result
        for (site, maker), own in groupby(cases, lambda case: (case.site, case.maker))
        for result in _at_site(list(own), alike[site, maker], history.rows[site], history.hourly(site, soil))
    )
    while batch := list(islice(results, BATCH)):
        shapes = defaultdict(list)
        for result in batch:
            if not result.channels.keys() >= set(SOIL):
                shapes[len(result.past.time), result.case.hours, result.case.members].append(result)
        for same in shapes.values():
            _add_soil(same)
        yield from batch


def _at_site(cases: list[Case], archive: list[Case], row: dict, record: pd.DataFrame) -> Iterator[Downscaled]:
    """With every channel but the soil that the land surface must give."""
    earlier = [other for other in archive if other.start < max(case.start for case in cases)]
    biases = {name: Bias(earlier, record[name]) for name in cases[0].channels if earlier and len(record)}
    texture = LandParameters.from_texture(Soil.of({name: row[name] for name in TYPICAL}))
    for case in cases:
        past = Past.of(record, case.start, row["lat"], row["lon"])
        samples = case.channels | {name: biases[name].corrected(case.start, case.channels[name]) for name in biases}
        if case.source == "earlier years":
            given = recalled(case, record, past)
        elif case.source == "typical season":
            given = typical_members(past, case.hours, case.members)
        else:
            given = {name: _hourly(past, name, each, case.hours) for name, each in samples.items()}
        sky = weather.fit_sky(past)
        derived = [name for name in (*WEATHER, *SOIL) if name not in given or case.source == "typical season"]
        yield Downscaled(case, past, texture, sky, _completed(given, past, texture, sky), derived)


def _hourly(past: Past, name: str, samples: Samples, hours: int) -> np.ndarray:
    begins, ends, values = samples
    if name == "precip":
        return weather.held(ends, values, hours)
    if name == "ssrd":
        return weather.hourly_sunlight(past, begins, ends, values, hours)
    are_means = (begins < ends).all()
    if name == "theta_soil":
        return weather.through_means(*samples, hours) if are_means else weather.between(ends, values, hours)
    if not are_means:
        return weather.hourly_temperature(past, name, ends, values, hours)
    cycle = weather.daily_cycle(past, name, past.start + np.arange(hours) * HOUR).astype(np.float32)
    return weather.through_means(*samples, hours) + cycle[:, None]


def _completed(
    given: dict[str, np.ndarray], past: Past, texture: LandParameters, sky: np.ndarray
) -> dict[str, np.ndarray]:
    """With all the weather, and with moisture where no rain tells it. The soil may stand in for the air."""
    channels = dict(given)
    t_air = channels["t_air"] = given["t_air" if "t_air" in given else "t_soil"]
    if "precip" not in given:
        channels["precip"] = np.full_like(t_air, weather.usual_rain(past))
        if "theta_soil" not in given:
            channels["theta_soil"] = np.broadcast_to(moisture_without_rain(past, texture, len(t_air)), t_air.shape)
    if "ssrd" not in given:
        sun = past.sun_at(past.start + np.arange(len(t_air)) * HOUR)
        channels["ssrd"] = weather.derived_sunlight(sky, sun, t_air, channels["precip"])
    return {name: values.clip(CHANNELS[name].low, CHANNELS[name].high) for name, values in channels.items()}


def _add_soil(results: list[Downscaled]) -> None:
    soil = derive_soil(
        [result.past for result in results],
        [weather.past_weather(result.past, result.sky) for result in results],
        [result.texture for result in results],
        {name: np.stack([result.channels[name] for result in results], axis=1) for name in WEATHER},
    )
    for number, result in enumerate(results):
        for name, values in zip(SOIL, soil, strict=True):
            result.channels.setdefault(name, values[:, number])


def downscaled_table(cases: Sequence[Case], history: History, archive: Iterable[Case]) -> pd.DataFrame:
    """A row for each site, start, member and hour."""
    sizes = [case.members * case.hours for case in cases]
    bounds, derived = np.cumsum([0, *sizes]), []
    member, time = np.empty(bounds[-1], np.int16), np.empty(bounds[-1], "datetime64[ms]")
    channels = {name: np.empty(bounds[-1], np.float32) for name in ("t_air", "ssrd", *SOIL, "precip")}
    for rows, result in zip(map(slice, bounds, bounds[1:]), downscale_cases(cases, history, archive), strict=True):
        case = result.case
        derived.append(" ".join(result.derived))
        member[rows] = np.repeat(np.arange(case.members), case.hours)
        time[rows] = np.tile(case.start + np.arange(case.hours) * HOUR, case.members)
        for name, values in channels.items():
            values[rows] = result.channels[name].T.ravel()

    def utc(times: np.ndarray) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(times.view(np.int64), dtype="datetime64[ms, UTC]", copy=False)

    columns = {
        "site": pd.Categorical([case.site for case in cases]).repeat(sizes),
        "start": utc(np.array([case.start for case in cases], "datetime64[ms]").repeat(sizes)),
        "member": member,
        "time": utc(time),
        **channels,
        "derived": pd.Categorical(derived).repeat(sizes),
        "source": pd.Categorical([case.source for case in cases]).repeat(sizes),
    }
    return pd.DataFrame(columns, copy=False)
