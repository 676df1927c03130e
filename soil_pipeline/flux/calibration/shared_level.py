"""What a home's measured sites say of the level of another: they share a method and, if near, a soil and a climate.

With e = log(measured / base) at each site, the estimate is that of simple kriging, k (K + OWN · I)⁻¹ e, under

    cov(e, e') = HOME + NEARBY · exp(-distance / RANGE_KM)

NEARBY and OWN fit the sites within published studies. HOME is kept small, since a home may pool unrelated sites.
"""

import numpy as np
import pandas as pd

from soil_pipeline.sites import kilometres_between

HOME, NEARBY, OWN = 0.02, 0.14, 0.055
RANGE_KM = 100
LARGEST_ERROR = 2.0  # A site that lies farther off, such as a flooded one, counts as this far.


def kriging_weights(sites: pd.DataFrame, errors: np.ndarray) -> list[list[float]]:
    """Each measured site's latitude, longitude and element of (K + OWN · I)⁻¹ e."""
    covariance = _covariance(sites, sites) + OWN * np.eye(len(sites))
    weights = np.linalg.solve(covariance, errors.clip(-LARGEST_ERROR, LARGEST_ERROR))
    return np.column_stack([sites["lat"], sites["lon"], weights]).tolist()


def shared_level(weights: list[list[float]], lat: float, lon: float) -> float:
    """The e that is expected at a place."""
    sites, place = pd.DataFrame(weights, columns=["lat", "lon", "weight"]), pd.DataFrame({"lat": [lat], "lon": [lon]})
    return float(_covariance(place, sites)[0] @ sites["weight"].to_numpy(float))


def _covariance(these: pd.DataFrame, those: pd.DataFrame) -> np.ndarray:
    return HOME + NEARBY * np.exp(-kilometres_between(these, those) / RANGE_KM)
