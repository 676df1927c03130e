"""Turns traces into the arrays that the network reads. Every feature looks only backwards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from soil_pipeline.channels import DRIVER_SETS, PROPERTIES, InputMode, drivers_of
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.drivers.sources import SOIL, DriverSource, source_channel
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.land.soil import TYPICAL, Soil
from soil_pipeline.traces.traceset import TraceSet

HEADS = ("flux", "colonization", "mbc", "soc")
MEMORY_HOURS = (24, 168, 720)
COLONIZATION_WIDTH_DAYS = 1.5
_SKEWED_PROPERTIES = ("soc_initial", "mbc_init")
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Examples:
    """Traces as numbers, in their own units. NaN marks what is missing."""

    rows: np.ndarray  # [step, input + head]: the inputs, then the label of each head.
    driven: np.ndarray  # [step]: whether the step has drivers. Only those steps have labels.
    statics: np.ndarray  # [trace, property]
    site: np.ndarray  # [trace]: a number that the traces of a site share.
    embedded: np.ndarray  # [trace]: the site's position in the model's embedding, or -1.
    deployed: np.ndarray  # [trace]: whether the trace starts with a biosensor's deployment.
    bounds: np.ndarray  # [trace + 1]
    simulated: bool = False

    @property
    def inputs(self) -> np.ndarray:
        return self.rows[:, : -len(HEADS)]

    @property
    def labels(self) -> np.ndarray:
        return self.rows[:, -len(HEADS) :]

    def trace_of(self, steps: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, steps, side="right") - 1


def make_examples(
    traces: TraceSet, settings: ModelSettings, sites: list[str], own_inputs: Sequence[str] = ()
) -> Examples:
    driven = has_drivers(traces, settings.input_mode)
    columns = [column.astype(np.float32, copy=False) for column in _inputs(traces, settings)]
    columns += [traces.channel(name) for name in own_inputs]
    columns += [np.where(driven, label, np.nan).astype(np.float32) for label in _labels(traces)]
    position = {site: number for number, site in enumerate(sites)} if settings.site_embedding else {}
    return Examples(
        rows=np.stack(columns, axis=1),
        driven=driven,
        statics=_statics(traces, settings),
        site=np.unique(traces.about["site"], return_inverse=True)[1],
        embedded=np.array([position.get(site, -1) for site in traces.about["site"]]),
        deployed=~np.isnat(traces.about["deployed_at"]),
        bounds=traces.bounds,
        simulated=traces.origin == "simulated",
    )


def has_drivers(traces: TraceSet, mode: InputMode) -> np.ndarray:
    return np.any(complete_sets(traces, mode), axis=0)


def complete_sets(traces: TraceSet, mode: InputMode) -> list[np.ndarray]:
    return [_complete(traces, names, mode) for names in DRIVER_SETS[mode]]


def require_channels(traces: TraceSet, mode: InputMode) -> None:
    """Refuses to train in a mode whose channels the traces lack."""
    if lacking := [name for name in drivers_of(mode) if name not in {*traces.channels, "theta_soil"}]:
        possible = [other for other in DRIVER_SETS if set(drivers_of(other)) <= {*traces.channels, "theta_soil"}]
        remedy = f"set model.input_mode in soil.toml to {listed(possible)}" if possible else "check their names"
        raise SoilError(
            f"Input mode '{mode}' needs {listed(lacking)}, which no site has. Add those channels, or {remedy}."
        )


def soil_state(traces: TraceSet, mode: InputMode) -> tuple[np.ndarray, np.ndarray]:
    """Soil temperature and moisture: from the first of the mode's sets that is complete, or else the record's."""
    complete = complete_sets(traces, mode)
    temperature, moisture = (
        np.select(complete, [traces.channel(names[which]) for names in DRIVER_SETS[mode]], traces.channel(own))
        for which, own in enumerate(SOIL)
    )
    return temperature, moisture


def trailing_mean(values: np.ndarray, bounds: np.ndarray, window: int) -> np.ndarray:
    """The mean of the known values in the last `window` steps of the same trace."""
    known = np.isfinite(values)
    sums = np.concatenate([[0], np.cumsum(np.where(known, values, 0), dtype=np.float64)])
    counts = np.concatenate([[0], np.cumsum(known)])
    first = np.maximum(np.arange(1, len(values) + 1) - window, np.repeat(bounds[:-1], np.diff(bounds)))
    with np.errstate(invalid="ignore"):
        return (sums[1:] - sums[first]) / (counts[1:] - counts[first])


def season_and_hour(traces: TraceSet) -> list[np.ndarray]:
    """Sine and cosine of the season, turned round south of the equator, and of the solar hour."""
    days = traces.time.astype(np.int64) / 86400
    season = days / 365.2425 + traces.per_step(traces.about["lat"] < 0) / 2
    hour = days + traces.per_step(traces.about["lon"]) / 360
    angles = [(2 * np.pi * (turns % 1)).astype(np.float32) for turns in (season, hour)]
    return [wave(angle) for angle in angles for wave in (np.sin, np.cos)]


def _complete(traces: TraceSet, names: tuple[str, ...], mode: InputMode) -> np.ndarray:
    """Probes can do without moisture. Beside ERA5, only real ones count."""
    if names != SOIL:
        return np.all([np.isfinite(traces.channel(name)) for name in names], axis=0)
    complete = np.isfinite(traces.channel("t_soil"))
    return (
        complete & ~(traces.channel(source_channel("t_soil")) > DriverSource.INTERPOLATED)
        if mode == "hybrid"
        else complete
    )


def _inputs(traces: TraceSet, settings: ModelSettings) -> Iterator[np.ndarray]:
    soil = Soil(**{name: traces.about[name] + (0 if settings.static_inputs else np.nan) for name in TYPICAL})
    for names in DRIVER_SETS[settings.input_mode]:
        complete = _complete(traces, names, settings.input_mode)
        yield complete
        drivers = [np.where(complete, traces.channel(name), np.nan) for name in names]
        yield from drivers
        for capacity in (soil.porosity, soil.field_capacity):  # Unknown, and so masked, without the soil's properties.
            yield drivers[1] / traces.per_step(capacity)
        for values in drivers[:2]:
            for hours in MEMORY_HOURS:
                yield values - trailing_mean(values, traces.bounds, traces.steps_in(hours))
    if settings.season:
        yield from season_and_hour(traces)
    elif settings.input_mode in ("era5-extended", "hybrid"):
        yield from season_and_hour(traces)[:2]
    age_days = (traces.time - traces.per_step(traces.about["deployed_at"])) / _DAY
    yield np.where(np.isnan(age_days), 1, 1 - np.exp(-age_days / 20))  # Undisturbed soil counts as old.


def _labels(traces: TraceSet) -> Iterator[np.ndarray]:
    yield traces.channel("flux")
    days_late = (traces.time - traces.per_step(traces.about["colonized_at"])) / _DAY
    yield np.exp(-0.5 * np.minimum((days_late / COLONIZATION_WIDTH_DAYS) ** 2, 50))
    for stock in ("mbc", "soc"):
        yield np.log1p(traces.channel(stock))


def _statics(traces: TraceSet, settings: ModelSettings) -> np.ndarray:
    columns = [
        np.log(traces.about[name] + 0.01) if name in _SKEWED_PROPERTIES else traces.about[name] for name in PROPERTIES
    ]
    statics = np.stack(columns, axis=1).astype(np.float32)
    return statics if settings.static_inputs else np.full_like(statics, np.nan)
