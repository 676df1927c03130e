from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting

Ablation = Literal["attention", "input_mode", "static_inputs", "site_embedding"]


@dataclass(frozen=True)
class ExperimentSettings(Section):
    """The field experiment's control, and ablations, each of which changes one thing in the model's settings."""

    control: str | None = setting(
        None, 'The treatment that the others are compared with. Unset, one called like "control".'
    )
    ablations: tuple[Ablation, ...] = setting(
        ("attention",), "Any of: attention, input_mode, static_inputs, site_embedding."
    )
    schemes: tuple[Literal["random", "loyo", "loso"], ...] = setting(("random",), "Any of: random, loyo, loso.")
    seeds: int = setting(1, "How many seeds each is repeated with.", ge=1, le=20)
