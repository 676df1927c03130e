from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class DataSettings(Section):
    """Where the traces come from, and their time step. The inbox is always read."""

    weather: Literal["none", "era5", "generated"] = setting("none", "The source of weather at the sites.")
    step_minutes: int = setting(60, "The time step. It must divide a day.", ge=5, le=1440)
    made_up: bool = setting(False, "Marks every result as made up. Remove it once the inbox holds your own files.")
    max_gap_hours: float = setting(3.0, "Gaps in drivers up to this long are filled by a straight line.", ge=0, le=72)

    def __post_init__(self) -> None:
        if 1440 % self.step_minutes:
            raise ValueError("step_minutes must divide a day, as 15, 30 and 60 do")
