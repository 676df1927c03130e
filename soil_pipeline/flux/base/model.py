"""The base model: five members, each of which has never seen a fifth of the world."""

import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from soil_pipeline.flux.base.atlas import atlas_at
from soil_pipeline.flux.base.site_prior import SitePrior, traits_of
from soil_pipeline.flux.calibration.conditions import Climate

PACKAGED = Path(__file__).parents[2] / "base_model"
FILE = "base.safetensors"
MEMBERS = 5
SQUARE_DEGREES = 2


def square_of(lat: float, lon: float) -> str:
    return "_".join(str(int(degrees // SQUARE_DEGREES * SQUARE_DEGREES)) for degrees in (lat, lon))


def blind_member(lat: float, lon: float) -> int:
    """The member that was trained on nothing in this square or near it."""
    return zlib.crc32(square_of(lat, lon).encode()) % MEMBERS


@dataclass(frozen=True)
class BaseModel:
    matrices: np.ndarray  # [member, trait, number of a `SitePrior`]
    atlases: np.ndarray  # [member, number of an atlas]
    log_microbial_share: np.ndarray  # Of the flux, where there are roots.

    def prior(self, climate: Climate, blind: bool = False) -> SitePrior[np.ndarray]:
        """The members' mean. A score must be `blind`: it takes the one member that cannot have seen the site."""
        lat, lon, cover = (climate.about.get(name, np.nan) for name in ("lat", "lon", "cover"))
        members = [blind_member(lat, lon)] if blind else slice(None)
        atlas = atlas_at(self.atlases[members].mean(axis=0), lat, lon, cover)
        prior = SitePrior.of(traits_of(climate, atlas) @ self.matrices[members].mean(axis=0))
        rootless = climate.about.get("ra_fraction") == 0
        return prior._replace(level=prior.level + self.log_microbial_share) if rootless else prior

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        save_file(vars(self), folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> "BaseModel":
        from safetensors.numpy import load_file

        return cls(**load_file(folder / FILE))


@cache
def packaged_base() -> BaseModel:
    return BaseModel.load(PACKAGED)
