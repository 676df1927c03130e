"""The settings of a home: one dataclass for each table of soil.toml."""

from dataclasses import dataclass, field

from soil_pipeline.config.automation import AutomationSettings
from soil_pipeline.config.cluster import ClusterSettings
from soil_pipeline.config.data import DataSettings
from soil_pipeline.config.experiments import ExperimentSettings
from soil_pipeline.config.forecast import ForecastSettings
from soil_pipeline.config.inbox import InboxSettings
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.config.section import Section
from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.config.sources import CosoreSettings, Era5Settings, SurveySettings
from soil_pipeline.config.tracking import TrackingSettings


@dataclass(frozen=True)
class Settings(Section):
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    experiments: ExperimentSettings = field(default_factory=ExperimentSettings)
    simulation: SimulationSettings = field(default_factory=SimulationSettings)
    inbox: InboxSettings = field(default_factory=InboxSettings)
    era5: Era5Settings = field(default_factory=Era5Settings)
    surveys: SurveySettings = field(default_factory=SurveySettings)
    cosore: CosoreSettings = field(default_factory=CosoreSettings)
    automation: AutomationSettings = field(default_factory=AutomationSettings)
    forecast: ForecastSettings = field(default_factory=ForecastSettings)
    soilformer: SoilFormerSettings = field(default_factory=SoilFormerSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
