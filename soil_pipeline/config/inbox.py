from dataclasses import dataclass, field
from typing import Literal

from soil_pipeline.channels import CHANNELS, INPUT
from soil_pipeline.config.section import Section, setting
from soil_pipeline.errors import listed

DateOrder = Literal["dmy", "mdy", "ymd"]
MAX_FILE_MB = 2000.0
DAILY_EXTREMES = ("t_air_min", "t_air_max")


@dataclass(frozen=True)
class ColumnRule(Section):
    """What a column holds. Its values times `scale`, plus `offset`, are in `unit`. With no channel it is left out."""

    channel: str = ""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    site: str = ""  # For a file whose columns belong to different sites or collars.
    collar: str = ""

    def __post_init__(self) -> None:
        if self.channel not in ("", *CHANNELS, *DAILY_EXTREMES) and not self.channel.startswith(INPUT):
            raise ValueError(f"channel must be one of {listed([*CHANNELS, *DAILY_EXTREMES], most=20)}")


@dataclass(frozen=True)
class FileRule(Section):
    """What a file does not say about itself. docs/sensors.md explains each key."""

    site: str | list[str] | None = None
    timezone: str | None = None
    clock: Literal["standard", "local"] | None = None
    date_order: DateOrder | None = None
    year: int | None = field(default=None, metadata={"ge": 1950, "le": 2100})
    stamp: Literal["start", "end"] | None = None
    interval_minutes: float | None = field(default=None, metadata={"gt": 0, "le": 44640})
    time_column: str | None = None
    port_column: str | None = None
    plot_column: str | None = None
    treatment_column: str | None = None
    layer_cm: float | None = field(default=None, metadata={"gt": 0})
    bulk_density: float | None = field(default=None, metadata={"gt": 0, "le": 2.65})
    sheets: list[str] | None = None
    rows: dict[str, str | float] = field(default_factory=dict)
    columns: dict[str, ColumnRule] = field(default_factory=dict)
    sites: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class InboxSettings(Section):
    """How the files in the inbox are read."""

    depth_cm: float = setting(5.0, "Of probes whose names give a depth, the nearest to this one is read.", ge=0)
    inputs: list[str] = setting(
        [], 'Further columns that the model is to read, by their names in the files, such as ["LAI", "Ts 20 cm"].'
    )
    max_file_mb: float = setting(MAX_FILE_MB, "A larger file is refused unread.", gt=0)
    settle_seconds: float = setting(2.0, "A file is read once it has not changed for this long.", ge=0, le=600)
    files: dict[str, FileRule] = setting(
        {},
        'Names, units, ports and clocks of the files that match a pattern, as tables like [inbox.files."north/*.dat"]. '
        "The message about a file that needs one prints the lines to paste.",
    )
