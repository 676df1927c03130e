"""The settings of a home: one dataclass for each table of soil.toml."""

from dataclasses import dataclass, field

from soil_pipeline.config.data import DataSettings
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.config.section import Section
from soil_pipeline.config.tracking import TrackingSettings


@dataclass(frozen=True)
class Settings(Section):
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
