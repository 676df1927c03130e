"""Air temperature from a station's daily minimum and maximum."""

import numpy as np

from soil_pipeline.channels import AIR_RANGE, CHANNELS
from soil_pipeline.sources.loggers.names import BARE_TEMPERATURE, EXTREMES, HIGHEST, LOWEST
from soil_pipeline.sources.loggers.probes import mapping
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.units import FAHRENHEIT, unit_of
from soil_pipeline.sources.loggers.values import Values


def with_daily_air(table: Table, found: list[Values]) -> list[tuple[str, np.ndarray]]:
    """Each channel and its values, with the day's mean and range in place of its extremes."""
    by_channel = {each.probe.channel: each for each in found}
    others = [each for each in found if each.probe.channel not in EXTREMES]
    if not {LOWEST, HIGHEST} <= by_channel.keys():
        return [(each.probe.channel, each.values) for each in others]
    rain = by_channel.get("precip")
    if rain and not rain.probe.unit and unit_of("t_air", by_channel[HIGHEST].probe.unit) == FAHRENHEIT:
        others = [each for each in others if each.probe.channel != "precip"]
        remedy = table.request.remedy([mapping(rain.probe, unit="in") + '  # or "mm"'], "columns")
        table.account.doubt(f"The column '{rain.probe.column.name}' is left out: beside °F it may be inches. {remedy}")
    lows, highs = by_channel[LOWEST].values, by_channel[HIGHEST].values
    sound = (CHANNELS["t_air"].low <= lows) & (lows <= highs) & (highs <= CHANNELS["t_air"].high)
    table.account.mask("t_air impossible", np.count_nonzero(~sound & ~np.isnan(lows) & ~np.isnan(highs)))
    lows, highs = np.where(sound, lows, np.nan), np.where(sound, highs, np.nan)
    means = (lows + highs) / 2
    if given := by_channel.get("t_air", by_channel.get(BARE_TEMPERATURE)):
        means = np.where(np.isfinite(given.values), given.values, means)
    table.account.note(
        f"t_air is the day's mean, and {AIR_RANGE} its range. The record gets an hourly curve that keeps both."
    )
    rest = [(each.probe.channel, each.values) for each in others if each.probe.channel != "t_air"]
    return [*rest, ("t_air", means), (AIR_RANGE, highs - lows)]
