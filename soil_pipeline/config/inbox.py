from dataclasses import dataclass

from soil_pipeline.config.section import Section


@dataclass(frozen=True)
class InboxSettings(Section):
    """How the files in the inbox are read."""
