"""How a soil holds water, from its texture."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

# What the simulator takes where a site's property is unknown: a cropland loam.
TYPICAL = {"clay_pct": 19.0, "sand_pct": 41.0, "bulk_density": 1.4, "soc_initial": 4500.0}
PARTICLE_DENSITY = 2.65


@dataclass(frozen=True)
class Soil:
    """Each field has one value for each site or trace."""

    clay_pct: np.ndarray
    sand_pct: np.ndarray
    bulk_density: np.ndarray
    soc_initial: np.ndarray

    @classmethod
    def of(cls, table: Mapping[str, np.ndarray]) -> "Soil":
        return cls(
            **{name: np.nan_to_num(np.asarray(table[name], float), nan=value) for name, value in TYPICAL.items()}
        )

    @property
    def porosity(self) -> np.ndarray:
        return np.maximum(1 - self.bulk_density / PARTICLE_DENSITY, 0.2)

    def moisture_at(self, suction_mpa: float) -> np.ndarray:
        """Campbell's retention curve, with the regressions on texture of Cosby et al. (1984)."""
        air_entry_mpa = 10 ** (1.88 - 0.0131 * self.sand_pct) * 9.81e-5
        return self.porosity * (suction_mpa / air_entry_mpa) ** (-1 / (2.91 + 0.159 * self.clay_pct))

    @property
    def field_capacity(self) -> np.ndarray:
        return self.moisture_at(0.033)

    @property
    def wilting_point(self) -> np.ndarray:
        return self.moisture_at(1.5)
