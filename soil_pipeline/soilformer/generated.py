"""A simulated soil table, for the demo and for tests. Its relations are textbook ones, with invented constants."""

import numpy as np
import pandas as pd

LAYERS_CM = ((0, 10), (10, 30), (30, 60))
COVER_CARBON = {"cropland": 0.0, "grassland": 0.35, "forest": 0.5, "shrubland": -0.2}
BLANK_SHARE = 0.15


def generated_table(sites: int = 200, seed: int = 0) -> pd.DataFrame:
    """Three layers at each of so many places in and around the contiguous United States, with blanks."""
    rng = np.random.default_rng(seed)

    def by_site(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, len(LAYERS_CM), axis=0)

    def noise(between_sites: float, within: float) -> np.ndarray:
        return by_site(rng.normal(0, between_sites, sites)) + rng.normal(0, within, sites * len(LAYERS_CM))

    lat, lon = by_site(rng.uniform(24, 50, sites)), by_site(rng.uniform(-125, -67, sites))
    top, bottom = np.tile(np.array(LAYERS_CM, float), (sites, 1)).T
    depth, wetness = (top + bottom) / 2, np.tanh((lon + 98) / 10) + noise(0.3, 0)
    cover = by_site(rng.choice(list(COVER_CARBON), sites))
    parts = np.exp([-0.7 + depth / 150 + noise(0.5, 0.1), noise(0.4, 0.1), noise(0.8, 0.1)])
    clay, silt, sand = 100 * parts / parts.sum(axis=0)
    richness = pd.Series(cover).map(COVER_CARBON).to_numpy() + 0.02 * clay + 0.03 * (lat - 37) + 0.3 * wetness
    carbon = np.exp(richness - depth / 40 + noise(0.25, 0.1))
    ph = (6.7 - 0.9 * wetness + depth / 150 + noise(0.4, 0.1)).clip(3.5, 9.5)
    laboratory = {
        "clay": clay,
        "silt": silt,
        "sand": sand,
        "organic_carbon": carbon,
        "nitrogen": carbon / 11 * np.exp(noise(0.12, 0.05)),
        "bulk_density": 1 / (0.62 + 0.06 * carbon) + 0.001 * sand + noise(0.05, 0.03),
        "ph_h2o": ph,
        "ph_cacl2": ph - 0.6 + noise(0.1, 0.05),
        "cec": (0.45 * clay + 3 * carbon) * np.exp(noise(0.15, 0.05)),
    }
    measured = pd.DataFrame(laboratory).round(3)
    place = {"site": by_site(np.array([f"simulated-{number}" for number in range(sites)])), "lat": lat, "lon": lon}
    context = pd.DataFrame(place | {"land_cover": cover, "top": top, "bottom": bottom}).round(4)
    return context.join(measured.mask(rng.random(measured.shape) < BLANK_SHARE))
