from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class DataSettings(Section):
    """Where the traces come from, and their time step. The inbox is always read."""

    weather: Literal["none", "era5", "generated"] = setting("none", "The source of weather at the sites.")
    step_minutes: int = setting(60, "The time step. It must divide a day.", ge=5, le=1440)
    max_gap_hours: float = setting(
        3.0, "Gaps in drivers up to this long are interpolated and flagged. Flux never is.", ge=0, le=72
    )

    def __post_init__(self) -> None:
        if 1440 % self.step_minutes:
            raise ValueError("step_minutes must divide a day, as 15, 30 and 60 do")
