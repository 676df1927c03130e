"""Reads each channel from the best of its columns that is alive."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS, INPUT
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.conversion import UnusableColumn, converted, raw_values
from soil_pipeline.sources.loggers.names import HIGHEST, SOIL_CHANNELS, quantity_of
from soil_pipeline.sources.loggers.probes import Choice, Probe, are_replicates, is_on_a_port, mapping
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.units import unit_of

_FAR_CM = 15
_AGREEMENT = {"t_soil": 0.5, "t_air": 0.5, "theta_soil": 0.01}  # Others agree within 2%.


class Values(NamedTuple):
    probe: Probe
    values: np.ndarray


def read_values(table: Table, choice: Choice, rows: pd.DataFrame) -> list[Values]:
    """Each channel's values at these rows. Replicates repeat the channel."""
    found, unusable = [], {}
    for channel, tiers in _with_units(table, choice, rows.index).items():
        if channel.startswith(INPUT):  # Any unit serves, since only its departure from the site's usual counts.
            numbers = raw_values(table, tiers[0][0], rows.index).replace([np.inf, -np.inf], np.nan)
            found.append(Values(tiers[0][0], numbers.to_numpy(np.float32)))
            continue
        try:
            found += _best_alive(table, tiers, rows)
        except UnusableColumn as error:
            unusable[channel] = f"column '{tiers[0][0].column.name}'", str(error)
    for channel, (column, problem) in unusable.items():
        if channel == "flux" or not found:
            raise SoilError(f"{table.path}, {column}: {problem}")
        table.account.doubt(f"The {column} is left out: {problem}")
    return found


def _with_units(table: Table, choice: Choice, rows: pd.Index) -> Choice:
    """Gives a station's columns that state no unit the one that their values show, or that their fellows state."""
    best = {channel: tiers[0][0] for channel, tiers in choice.items()}
    units = {}
    if HIGHEST in best:
        units["t_air"] = next((p.unit for p in best.values() if quantity_of(p.channel) == "t_air" and p.unit), "")
    if table.format.units_by_values and not any(units.values()):
        numbers = {channel: table.numbers(probe.column, rows) for channel, probe in best.items()}
        units = dict(table.format.units_by_values(numbers))
        table.account.note(f"By their digits, the values are taken to be in {' and '.join(units.values())}.")
    return {
        channel: [[p if p.unit else p.in_unit(units.get(quantity_of(channel), "")) for p in tier] for tier in tiers]
        for channel, tiers in sorted(choice.items(), key=lambda item: item[0] != HIGHEST)
    }


def _best_alive(table: Table, tiers: list[list[Probe]], rows: pd.DataFrame) -> list[Values]:
    for tier in tiers:
        if tier is not tiers[0]:
            table.preload(probe.column for each in tiers for probe in each)
            if tier[0].unit and not unit_of(quantity_of(tier[0].channel), tier[0].unit):
                break
        read = [Values(probe, converted(table, probe, raw_values(table, probe, rows.index), rows)) for probe in tier]
        if alive := [each for each in read if _possible(each).any()]:
            _refuse_disagreement(table, alive)
            _tell_of_choice(table, [each.probe for each in alive], tiers)
            return alive
        if tier is tiers[0]:
            dead = read
    return dead  # To be masked and counted.


def _possible(read: Values) -> np.ndarray:
    quantity = CHANNELS[quantity_of(read.probe.channel)]
    return (read.values >= quantity.low) & (read.values <= quantity.high)


def _refuse_disagreement(table: Table, tied: list[Values]) -> None:
    probes = [each.probe for each in tied]
    if are_replicates(probes) or all(_agree(tied[0], other) for other in tied[1:]):
        return
    channel = probes[0].channel
    problem = (
        f"{table.path}: the columns {listed(probe.column.name for probe in probes)} could each be {channel}, and they "
        "disagree. Choose one. If they are replicates, list them all"
        + (', and give each its own `collar = "1"`.' if channel == "flux" else ".")
    )
    raise table.request.ask(problem, [mapping(probes[0]), *(f"# {mapping(probe)}" for probe in probes[1:])], "columns")


def _agree(first: Values, second: Values) -> bool:
    both = _possible(first) & _possible(second)
    ours, theirs = first.values[both], second.values[both]
    if not both.any():
        return True
    tolerance = _AGREEMENT.get(quantity_of(first.probe.channel), 0.02 * np.abs(ours).mean())
    return bool(np.abs(ours - theirs).mean() <= tolerance)


def _tell_of_choice(table: Table, probes: list[Probe], tiers: list[list[Probe]]) -> None:
    account, first, names = table.account, probes[0], [probe.column.name for probe in probes]
    if names != [first.channel]:
        account.note(f"{first.channel} is {'the mean of' if names[1:] else 'from'} {listed(names, len(names))}.")
    tried = next(at for at, tier in enumerate(tiers) if first in tier)
    if dead := [probe.column.name for tier in tiers[: tried + 1] for probe in tier if probe not in probes]:
        account.note(f"{listed(dead)} has no possible value, and is passed over.")
    if first.channel not in SOIL_CHANNELS:
        return
    others = [probe for tier in tiers[tried + 1 :] for probe in tier]
    if first.name.depth_cm is not None:
        tell_of_depth(table, first.channel, first.name.depth_cm, chosen=first.mapped)
    elif is_on_a_port(first) and others:
        problem = f"The file does not say how deep its ports' probes lie, so {first.channel} is from the first."
        lines = [mapping(first), *(f"# {mapping(probe)}" for probe in others)]
        account.doubt(f"{problem} You can confirm that, or choose another. {table.request.remedy(lines, 'columns')}")
    elif not table.column("depth"):
        how = "the lowest number is taken for the top layer" if others else "it is taken to be near the surface"
        account.note(f"The file gives no depth for {first.channel}, so {how}.")


def tell_of_depth(table: Table, channel: str, depth_cm: float, chosen: bool = False) -> None:
    account, wanted_cm = table.account, table.request.settings.depth_cm
    account.off_depth_cm = max(account.off_depth_cm, depth_cm - wanted_cm, key=abs)
    if abs(depth_cm - wanted_cm) > _FAR_CM and not chosen:
        account.doubt(f"{channel} is from {depth_cm:g} cm deep, far from the {wanted_cm:g} cm that are wanted.")
    else:
        account.note(f"{channel} is from {depth_cm:g} cm deep.")
