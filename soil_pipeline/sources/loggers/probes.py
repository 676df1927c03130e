"""Chooses the columns that hold each channel."""

import re
from itertools import groupby
from typing import NamedTuple

from soil_pipeline.channels import CHANNELS, INPUT
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.header import Column
from soil_pipeline.sources.loggers.labels import plain_label
from soil_pipeline.sources.loggers.names import (
    EXTREMES,
    HIGHEST,
    LOWEST,
    SCREEN_HEIGHT_CM,
    SOIL_CHANNELS,
    Name,
    lower,
    quantity_of,
    understand,
    words,
)
from soil_pipeline.sources.loggers.request import quoted
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.units import Unit, masses_of, unit_of

_OF_A_TOWER = {"h", "le", "nee", "ustar", "u", "tau", "qcco2flux"}
_OF_THE_SOIL = re.compile("soil|resp|boden|^rs$|^sr$")
_CONCENTRATION = re.compile(r"(?<![a-z])(co2|cdry)")


class Probe(NamedTuple):
    column: Column
    name: Name
    trusted: bool = False  # Whether its unit holds whatever the values are.
    mapped: bool = False
    calibration: Unit = Unit()

    @property
    def channel(self) -> str:
        return self.name.channel

    @property
    def unit(self) -> str:
        """Blank where nothing states it."""
        return self.name.unit

    def in_unit(self, unit: str, trusted: bool = False) -> "Probe":
        return self._replace(name=self.name._replace(unit=unit), trusted=trusted)


class Owner(NamedTuple):
    """Whose a column is, in a table that has columns for each. Blank where the rows say."""

    site: str = ""
    plot: str = ""
    collar: str = ""


Choice = dict[str, list[list[Probe]]]  # For each channel, best first, the sets of columns that rank the same.


def choose_probes(table: Table) -> dict[Owner, Choice]:
    """The columns that soil.toml maps, and for each other channel those that their names give away."""
    mapped = [_mapped(table, column) for column in table.header.columns if column.at in table.rules]
    mapped = [probe for probe in mapped if probe.channel]
    named = [probe for column in table.roles.get("", []) if (probe := _named(table, column))]
    probes = mapped + [probe for probe in named if probe.channel not in {each.channel for each in mapped}]
    if not {LOWEST, HIGHEST} <= {probe.channel for probe in probes}:
        probes = [probe for probe in probes if probe.channel not in EXTREMES]

    def rank(probe: Probe) -> tuple[float, ...]:
        return () if probe.mapped else _rank(probe, table.request.settings.depth_cm)

    choices: dict[Owner, Choice] = {}
    for _, equals in groupby(sorted(probes, key=rank), rank):
        tiers: dict[tuple[Owner, str], list[Probe]] = {}
        for probe in equals:
            tiers.setdefault((_owner(table, probe), probe.channel), []).append(probe)
        for (owner, channel), tier in tiers.items():
            choices.setdefault(owner, {}).setdefault(channel, []).append(tier)
    return choices


def _mapped(table: Table, column: Column) -> Probe:
    rule, name = table.rules[column.at], understand(column.meaning, column.unit)
    if not rule.channel or rule.channel.startswith(INPUT):
        return Probe(column, Name(rule.channel, "", ""), mapped=True)
    if not name or quantity_of(name.channel) != quantity_of(rule.channel):
        name = Name(rule.channel, _stated_unit(quantity_of(rule.channel), column), "")
    name = name._replace(channel=rule.channel, unit=rule.unit or name.unit)
    return Probe(column, name, bool(rule.unit), True, Unit(rule.scale, rule.offset))


def _stated_unit(channel: str, column: Column) -> str:
    """The unit in the heading of a column whose name means nothing to us."""
    texts = (column.unit, *re.split(r"[()\[\],]", column.written)[1:])
    return next((text for text in texts if unit_of(channel, text) or (channel == "flux" and masses_of(text))), "")


def _named(table: Table, column: Column) -> Probe | None:
    readings = [name for cell in column.under or [""] if (name := understand(column.meaning, cell))]
    if not readings or not understand(column.meaning, column.unit):
        return None
    name = next((each for each in readings if unit_of(quantity_of(each.channel), each.unit)), readings[0])
    if table.format.chamber and quantity_of(name.channel) == "t_air":
        return None
    if name.channel == "flux" and not _OF_THE_SOIL.search(name.stem) and _is_a_towers(table):
        table.account.note(f"'{column.name}' is a tower's flux, of the whole ecosystem, and is not read.")
        return None
    own = "" if name.unit else table.format.own_units.get(name.channel, "")
    return Probe(column, name).in_unit(name.unit or own, trusted=name.channel == "flux" and bool(own))


def _is_a_towers(table: Table) -> bool:
    names = {"".join(words(lower(re.split(r"[(\[]", name)[0]))) for name in table.header.names}
    return table.format.tower or (len(names & _OF_A_TOWER) > 1 and not table.format.chamber)


def _rank(probe: Probe, depth_cm: float) -> tuple[float, ...]:
    """Lower is better."""
    name = probe.name
    unreadable = bool(name.unit) and not unit_of(quantity_of(name.channel), name.unit)
    wanted_cm = depth_cm if name.channel in SOIL_CHANNELS else SCREEN_HEIGHT_CM
    distance = 0 if name.depth_cm is None else abs(name.depth_cm - wanted_cm)
    # In TS_2_1_1 the second number is the layer, and in TS_1 the only one.
    layer = name.indices[len(name.indices) > 1] if name.indices else int(name.place[1] or 0) * is_on_a_port(probe)
    is_layered = name.depth_cm is None and name.channel != "flux"
    second_best = probe.column.derived or bool(re.search("lin|rain", name.stem))  # Rain leaves out snow.
    return unreadable, distance, name.depth_cm or 0, layer * is_layered, second_best


def is_on_a_port(probe: Probe) -> bool:
    return probe.name.place[0] in ("port", "probe", "sensor") and probe.channel != "flux"


def _owner(table: Table, probe: Probe) -> Owner:
    if rule := table.rules.get(probe.column.at):
        return Owner(site=rule.site, collar=plain_label(rule.collar))
    kind, number = probe.name.place
    if not kind or is_on_a_port(probe):
        return Owner()
    return Owner(plot=plain_label(number)) if kind == "plot" else Owner(collar=plain_label(number))


def are_replicates(tier: list[Probe]) -> bool:
    """Whether these are known to measure one thing: by soil.toml, by a stated depth, or as positions like TS_2_1."""
    positions = {(probe.name.indices, probe.name.place) for probe in tier}
    layered = all(probe.name.depth_cm is not None or len(probe.name.indices) > 1 for probe in tier)
    return tier[0].mapped or (layered and len(positions) == len(tier))


def mapping(probe: Probe, **keys: str) -> str:
    """The line of soil.toml that maps this column."""
    channel = probe.channel if probe.channel in (*CHANNELS, LOWEST, HIGHEST) else "t_air"
    pairs = ", ".join(f"{key} = {quoted(value)}" for key, value in ({"channel": channel} | keys).items())
    return f"{quoted(probe.column.name)} = {{ {pairs} }}"


def ask_for_channels(table: Table) -> SoilError:
    columns = [column for column in table.header.columns if column in table.roles.get("", [])]
    gases = [column.name for column in columns if _CONCENTRATION.search(lower(column.name))]
    if gases and not any(re.search("flux|resp|rate|m.?2", lower(each.name + each.unit)) for each in columns):
        return SoilError(
            f"{table.path} holds concentrations ({listed(gases, 3)}), not fluxes. Turn them into fluxes first, with "
            "goFlux, fluxfinder or SoilFluxPro, and give that table."
        )
    problem = f"{table.path} has no column that is known to hold a channel ({listed(CHANNELS, most=20)})."
    if not columns:
        return SoilError(f"{problem} Add one, or remove the file.")
    lines = [
        f'{quoted(column.name)} = {{ channel = "", unit = {quoted(column.unit)} }}'
        + "".join(f"  # such as {quoted(cell[:30])}" for cell in column.cells[:1])
        for column in columns
    ]
    remedy = "Rename the columns, or give a channel to those that should be read."
    return table.request.ask(f"{problem} {remedy}", lines, "columns")
