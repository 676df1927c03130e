from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting

Ablation = Literal["attention", "input_mode", "static_inputs", "site_embedding"]


@dataclass(frozen=True)
class ExperimentSettings(Section):
    """The field experiment's control, the report's scenario, and ablations of the model."""

    control: str | None = setting(
        None, 'The treatment that the others are compared with. Unset, one called like "control".'
    )
    warming: float = setting(2.0, "The scenario of the report: how much warmer the soil is, in °C.", ge=-15, le=15)
    wetting: float = setting(0.0, "And how much wetter, in m³/m³.", ge=-0.5, le=0.5)
    ablations: tuple[Ablation, ...] = setting(
        ("attention",), "Any of: attention, input_mode, static_inputs, site_embedding."
    )
    schemes: tuple[Literal["random", "loyo", "loso"], ...] = setting(("random",), "Any of: random, loyo, loso.")
    seeds: int = setting(1, "How many seeds each is repeated with.", ge=1, le=20)
