"""Chooses the columns that hold each channel, and converts them to its unit."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.formats import Header
from soil_pipeline.sources.loggers.names import Name, role_of, understand
from soil_pipeline.sources.loggers.request import Request, quoted
from soil_pipeline.sources.loggers.units import PERCENT, Unit, likelier_units, unit_of, usual_units
from soil_pipeline.tables import numbers

_MOST_LINES = 60
_SAMPLE_ROWS = 20_000


class Probe(NamedTuple):
    at: int
    column: str
    channel: str
    unit: str  # Blank where nothing states it.
    trusted: bool  # Whether the unit holds whatever the values are.
    calibration: Unit = Unit()


def choose_probes(header: Header, request: Request) -> list[Probe]:
    """The columns that soil.toml maps, and for each other channel the best that its name gives away."""
    rules = {name.strip().casefold(): rule for name, rule in request.rule.columns.items()}
    mapped, known = [], []
    for at, column in enumerate(header.names):
        plain = re.sub(header.format.qualifiers, "", column, flags=re.I) if header.format.qualifiers else column
        name = understand(plain, header.unit(at), header.format.aliases)
        if (rule := rules.get(column.casefold())) is None:
            if name and name.channel not in header.format.unread and column != request.rule.time_column:
                own = "" if name.unit else header.format.own_units.get(name.channel, "")
                probe = Probe(at, column, name.channel, name.unit or own, name.channel == "flux" and bool(own))
                known.append((_rank(name, column, plain, request.settings.depth_cm), probe))
        elif rule.channel:
            unit = rule.unit or (name.unit if name else _stated_unit(rule.channel, column, header.unit(at)))
            mapped.append(Probe(at, column, rule.channel, unit, bool(rule.unit), Unit(rule.scale, rule.offset)))
    best = {probe.channel: rank for rank, probe in sorted(known, reverse=True)}
    taken = {probe.channel for probe in mapped}
    return mapped + [probe for rank, probe in known if rank == best[probe.channel] and probe.channel not in taken]


def _rank(name: Name, column: str, plain: str, depth_cm: float) -> tuple[float, ...]:
    """Lower is better. Columns of equal rank are replicates."""
    # In TS_2_1_1 the second number is the layer, and in TS_1 the only one.
    layer = name.indices[len(name.indices) > 1] if name.indices and name.channel != "flux" else 0
    distance = 0 if name.depth_cm is None else abs(name.depth_cm - depth_cm)
    unreadable = bool(name.unit) and not unit_of(name.channel, name.unit)
    second_best = plain != column or column.lower().startswith("lin")
    return unreadable, distance, name.depth_cm or 0, layer if name.depth_cm is None else 0, second_best


def _stated_unit(channel: str, column: str, unit_row: str) -> str:
    """The unit in the heading of a column whose name means nothing to us."""
    return next((text for text in (unit_row, *re.split(r"[()\[\],]", column)[1:]) if unit_of(channel, text)), "")


def ask_for_channels(header: Header, example: list[str], request: Request) -> SoilError:
    lines = [
        f'{quoted(column)} = {{ channel = "", unit = {quoted(header.unit(at))} }}'
        + (f"  # such as {quoted(example[at][:30])}" if at < len(example) else "")
        for column, at in {column: at for at, column in enumerate(header.names)}.items()
        if column and not role_of(column)
    ]
    problem = (
        f"{request.path} has no column that is known to hold a channel ({listed(CHANNELS, most=20)}). "
        "Rename the columns, or give a channel to those that should be read."
    )
    return request.ask(problem, lines[:_MOST_LINES], "columns")


def converted(probe: Probe, cells: pd.Series, placed: pd.DataFrame, request: Request) -> pd.Series:
    """The probe's values in its channel's unit. `placed` has each row's site and time."""
    values = probe.calibration.applied_to(numbers(cells, request.path))
    unit = unit_of(probe.channel, probe.unit) if probe.unit else Unit()
    if unit is None:
        problem = f"'{probe.unit}' is not a unit of {CHANNELS[probe.channel].long_name} that is understood."
        hint = " A mass must say whether it is of CO2 or of C." if probe.channel == "flux" else ""
        raise _ask_for_unit(probe, problem + hint, list(usual_units(probe.channel)), request)
    if not probe.trusted:
        every = 1 + len(values) // _SAMPLE_ROWS
        sample = placed.iloc[::every].assign(value=values.iloc[::every]).dropna(subset="value")
        # Only our own name for moisture promises a fraction, and no fraction exceeds 1.
        if probe.channel == "theta_soil" != probe.column.lower() and not probe.unit and sample["value"].median() > 1:
            unit = PERCENT
        _refuse_contradiction(probe, unit, sample, request)
    with np.errstate(over="ignore"):
        return unit.applied_to(values).astype("float32")


def _refuse_contradiction(probe: Probe, unit: Unit, sample: pd.DataFrame, request: Request) -> None:
    values, months = sample["value"].to_numpy(), sample["time"].dt.month.to_numpy()
    for site, rows in sample.groupby("site").indices.items():
        if likelier := likelier_units(probe.channel, unit, values[rows], months[rows]):
            stated = "%" if unit == PERCENT else probe.unit or CHANNELS[probe.channel].unit
            problem = (
                f"the values at site '{site}' lie around {np.median(values[rows]):.3g}, which contradicts the unit "
                f"{stated}. They would fit {' or '.join(likelier)}. State the right unit in the header."
            )
            raise _ask_for_unit(probe, problem, likelier, request)


def _ask_for_unit(probe: Probe, problem: str, units: list[str], request: Request) -> SoilError:
    line = f"{quoted(probe.column)} = {{ channel = {quoted(probe.channel)}, unit = {quoted(units[0])} }}"
    others = f"  # or {', '.join(map(quoted, units[1:]))}" if units[1:] else ""
    return request.ask(f"{request.path}, column '{probe.column}': {problem}", [line + others], "columns")
