from dataclasses import dataclass

from soil_pipeline.config.section import Section


@dataclass(frozen=True)
class AutomationSettings(Section):
    """What `soil-pipeline ui` does by itself."""
