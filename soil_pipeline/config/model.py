from dataclasses import asdict, dataclass

from soil_pipeline.channels import InputMode
from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class ModelSettings(Section):
    """The flux network and its training."""

    input_mode: InputMode = setting("sensor", "Which channels drive the network.")
    season: bool = setting(False, "Add season and solar hour to the inputs.")
    width: int = setting(64, "Units in each layer of the LSTM.", ge=4, le=1024)
    depth: int = setting(2, "Layers of the LSTM.", ge=1, le=8)
    attention: bool = setting(True, "Attend over the recent past.")
    attention_hours: int = setting(24, "How far back attention looks.", ge=1, le=336)
    static_inputs: bool = setting(True, "Use soil properties, mbc_init and ra_fraction where known.")
    site_embedding: bool = setting(True, "Learn a small vector for each training site.")
    members: int = setting(2, "Networks in the ensemble.", ge=1, le=64)
    steps: int | None = setting(None, "Optimizer steps. Unset, they follow the amount of data.", ge=1)
    learning_rate: float = setting(0.01, "The peak of the learning rate.", gt=0)
    colonization_weight: float = setting(0.5, "Weight of the colonization loss; flux has 1.", ge=0)
    biomass_weight: float = setting(0.05, "Weight of the microbial biomass loss.", ge=0)
    soc_weight: float = setting(0.01, "Weight of the soil organic carbon loss.", ge=0)
    seed: int = setting(0, "Fixes the splits, the first weights and the order of the data.", ge=0)

    def apart_from(self, other: "ModelSettings") -> str:
        """The settings in which these differ, like `width=32 attention=False`."""
        return " ".join(f"{name}={value}" for name, value in asdict(self).items() if value != getattr(other, name))
