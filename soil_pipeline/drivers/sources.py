"""Where a step's soil temperature and moisture came from."""

from enum import IntEnum

SOIL = ("t_soil", "theta_soil")


class DriverSource(IntEnum):
    """From the best to the worst."""

    PROBES = 0
    INTERPOLATED = 1  # Across a gap of a few hours.
    NEIGHBOUR = 2
    ERA5 = 3
    WEATHER = 4  # The land surface, under a station's weather.
    SEASON = 5  # The site's own readings, joined through the season's usual course.
    CLIMATE = 6  # What is usual at the latitude.
    NONE = 7


def source_channel(name: str) -> str:
    return f"{name}_source"


def error_channel(name: str) -> str:
    """Holds the standard error of a derived value, and zero for a reading."""
    return f"{name}_error"


def describe(temperature: DriverSource, moisture: DriverSource) -> str:
    """As the column `drivers` has it."""
    word = temperature.name.lower()
    if moisture == DriverSource.NONE:
        return f"{word}; no moisture"
    return word if moisture == temperature else f"{word}; moisture: {moisture.name.lower()}"
