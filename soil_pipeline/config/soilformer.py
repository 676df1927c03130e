from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class SoilFormerSettings(Section):
    """SoilFormer, which fills soil tables."""

    source: Literal["none", "simulated"] = setting("none", "The table that it is trained on.")
