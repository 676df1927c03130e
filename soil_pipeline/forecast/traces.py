"""A forecast as traces that the flux network can read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from soil_pipeline.channels import DRIVER_SETS, InputMode
from soil_pipeline.forecast.case import Case
from soil_pipeline.forecast.downscaling import Downscaled, downscale_cases
from soil_pipeline.forecast.history import ERA5, PROBES, History
from soil_pipeline.land.past import HOUR, SOIL
from soil_pipeline.traces.align import about_columns
from soil_pipeline.traces.traceset import TraceSet

LABELS = ("flux", "mbc", "soc")


def forecast_traces(cases: Sequence[Case], history: History, archive: Sequence[Case], mode: InputMode) -> TraceSet:
    """A trace for each site, start and member, cut where a biosensor is deployed, with the mode's drivers.

    Each also has its `forecast_start`, its `member`, and the channels that were `derived`.
    """
    rows: list[dict[str, Any]] = []
    series = []
    for result, channels in _drivers(cases, history, archive, mode):
        case = result.case
        first, stepped = _on_step(case.start, channels, history.step)
        members, steps = stepped["t_air"].shape
        pieces = history.pieces(case.site, first, steps)
        shared = {"forecast_start": case.start, "derived": " ".join(result.derived)}
        rows += [
            piece | shared | {"member": member, "trace": f"{case.site}@{case.start}/{member}/{number}"}
            for member in range(members)
            for number, piece in enumerate(pieces)
        ]
        series.append(stepped)
    about = about_columns(rows)
    return TraceSet(
        about,
        {name: np.concatenate([case[name].ravel() for case in series]) for name in series[0]},
        np.zeros(about["length"].sum(), bool),
        history.whole.settings.step_minutes,
        history.whole.origin,
    )


def with_labels(traces: TraceSet, history: History) -> TraceSet:
    """Adds what was then measured, where a forecast's hours have passed."""
    labels = history.at_steps(traces, LABELS)
    return replace(traces, channels=traces.channels | {n: v for n, v in labels.items() if np.isfinite(v).any()})


def soils_of(mode: InputMode) -> list[tuple[str, ...]]:
    """The pairs of soil temperature and moisture that the mode reads."""
    return [names[:2] for names in DRIVER_SETS[mode]]


def _drivers(
    cases: Sequence[Case], history: History, archive: Sequence[Case], mode: InputMode
) -> Iterator[tuple[Downscaled, dict[str, np.ndarray]]]:
    """Probes and reanalysis see different soil, so each that the mode reads is continued by its own fit."""
    soils = soils_of(mode)
    for results in zip(*(downscale_cases(cases, history, archive, soil) for soil in soils), strict=True):
        channels = {name: values for name, values in results[0].channels.items() if name not in SOIL}
        for soil, result in zip(soils, results, strict=True):
            unprobed = soil == PROBES and ERA5 in soils and not history.has(result.case.site, PROBES)
            for name, own in zip(soil, SOIL, strict=True):
                channels[name] = np.full_like(result.channels[own], np.nan) if unprobed else result.channels[own]
        yield results[0], channels


def _on_step(
    start: np.datetime64, hourly: dict[str, np.ndarray], step: np.timedelta64
) -> tuple[np.datetime64, dict[str, np.ndarray]]:
    """The first whole step, and [member, step] means over each step; for rain, sums."""
    first, hours = start + (np.datetime64(0, "s") - start) % step, len(hourly["t_air"])
    parts = int(np.ceil(step / HOUR))
    middles = (np.arange((start + hours * HOUR - first) // step * parts) + 0.5) * (step / HOUR) / parts
    rows = ((first - start) / HOUR + middles).astype(int).reshape(-1, parts)
    stepped = {name: values[rows].mean(axis=1).T for name, values in hourly.items()}
    return first, stepped | {"precip": stepped["precip"] * np.float32(step / HOUR)}
