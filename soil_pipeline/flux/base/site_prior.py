"""A site's prior: the mean and the spread of every weight in the regression of its log flux.

Each number of it is linear in the site's traits, so the base model is one matrix.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from soil_pipeline.flux.calibration.conditions import Climate
from soil_pipeline.flux.calibration.terms import DRIFTING, LASTING, SCATTER, SMOOTH
from soil_pipeline.land_cover import COVERS

Q10 = 2.0  # Temperature's direct effect, where no reading says otherwise.
Array = TypeVar("Array")  # Of NumPy or of torch.

TRAITS = (
    *("one", "warmth", "warmth_squared", "seasonality", "swing", "winter_share", "latitude", "atlas"),
    *("no_moisture", "moisture", "dryness", "moisture_range"),
    *("logged", "dry_without_moisture"),
    *COVERS,
)


def traits_of(climate: Climate, atlas: float) -> np.ndarray:
    """Each is about zero at a usual site, and about one at an unusual one. `atlas` is what `atlas_at` gives."""
    warmth, has_moisture = (np.clip(climate.temperature, -5, 32) - 13) / 8, np.isfinite(climate.moisture)
    swing = np.log(min(climate.swing, 6) + 0.5) - 0.5
    traits = {
        "one": 1,
        "warmth": warmth,
        "warmth_squared": warmth**2 / 2 - 0.3,
        "seasonality": (min(climate.temperature_range, 24) - 11) / 6,
        "swing": swing,
        "winter_share": 2 * np.clip(climate.winter_share, -0.8, 0.4) + 0.4,
        "latitude": (abs(climate.about["lat"]) - 38) / 15,
        "atlas": atlas / 0.3,
        # A large daily swing marks a bare, dry soil, where no probe tells of that.
        "dry_without_moisture": 0 if has_moisture else 2 * max(swing, 0),
        "logged": climate.logged - 0.5,
        "no_moisture": 0.5 - has_moisture,
    }
    if has_moisture:
        traits["moisture"] = np.clip(climate.moisture - 0.23, -0.2, 0.25) / 0.12
        traits["dryness"] = np.clip(0.18 - climate.moisture, 0, 0.14) / 0.07
        traits["moisture_range"] = (min(climate.moisture_range, 0.4) - 0.2) / 0.12
    if np.isfinite(cover := climate.about.get("cover", np.nan)):
        traits[COVERS[int(cover)]] = 1
    return np.array([traits.get(name, 0) for name in TRAITS], np.float32)


class SitePrior(NamedTuple, Generic[Array]):
    """The last axis follows the names in `terms`. Spreads are standard deviations."""

    level: Array  # The logarithm of flux where every term is zero.
    weights: Array  # Of the lasting terms.
    level_spread: Array
    lasting_spread: Array
    drift_spread: Array
    memory_days: Array
    smooth_spread: Array
    smooth_distance: Array  # How far each of its terms must move to change the smooth function.
    scatter: Array  # The weights of the logarithm of a reading's scatter: on its terms, then on the expected flux.
    correlated: Array  # The ratio of the part of that scatter which lasts for hours to the part which does not.
    correlation_hours: Array

    @classmethod
    def of(cls, numbers: Any, exp: Any = np.exp) -> "SitePrior":
        """From the matrix's output, along its last axis. What must be positive comes as a logarithm."""
        ends = np.cumsum([len(values) for values in START])
        parts = (numbers[..., end - len(values) : end] for values, end in zip(START, ends, strict=True))
        return cls(*(part if name in LINEAR else exp(part) for name, part in zip(cls._fields, parts, strict=True)))


LINEAR = ("level", "weights", "scatter")
# Where training starts, and what it is drawn back to.
START: SitePrior[list[float]] = SitePrior(
    level=[0.7],
    weights=[{"warmth": np.log(Q10), "swing": np.log(Q10) / 2, "log_wetness": 0.3}.get(name, 0) for name in LASTING],
    level_spread=[0.45],
    lasting_spread=[0.1 if name.startswith(("warmth", "wetness")) else 0.05 for name in LASTING],
    drift_spread=[0.3 if name == "driver_error" else 0.1 for name, _ in DRIFTING],
    memory_days=[days for _, days in DRIFTING],
    smooth_spread=[0.12],
    smooth_distance=[2.0] * len(SMOOTH),
    scatter=[np.log(0.12), *[0.0] * len(SCATTER)],
    correlated=[1.5],
    correlation_hours=[4.0],
)
