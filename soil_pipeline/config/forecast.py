from dataclasses import dataclass

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class ForecastSettings(Section):
    """Subseasonal forecasts."""

    stand_in: bool = setting(False, "Make a stand-in forecast from the home's own weather.")
    fine_tune_epochs: int = setting(20, "Epochs of fine-tuning in the transfer test.", ge=1, le=20)
