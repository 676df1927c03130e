"""The two peers of the measured-flux benchmark: a response curve and boosted trees."""

import sys

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from soil_pipeline.flux.network.features import season_and_hour
from soil_pipeline.flux.validation.baseline import poisson_fit
from soil_pipeline.traces.traceset import TraceSet

MEMORY_HOURS = (6, 24, 168, 720)
TREES = {"objective": "poisson", "num_leaves": 15, "learning_rate": 0.05, "verbose": -1, "num_threads": 1}


class Peers:
    """Each method gives a prediction for all steps, from the `readings` that it may see."""

    def __init__(self, traces: TraceSet) -> None:
        self.traces, self.flux = traces, traces.channel("flux").clip(min=0)
        self.sites = [steps for _, steps in traces.site_steps()]
        self.drivers = np.column_stack([traces.channel("t_soil"), traces.channel("theta_soil")]).astype(float)
        waves = np.column_stack(season_and_hour(traces))
        self.features = np.column_stack(
            [np.concatenate([_history(pd.DataFrame(self.drivers[steps])) for steps in self.sites]), waves]
        )

    def at_each_site(self, readings: np.ndarray) -> dict[str, np.ndarray]:
        """Both are fitted to the site's own record, the trees with time as a feature."""
        with_time = np.column_stack([self.features, self.traces.time.astype(float)])
        return {
            "curve": np.concatenate([self._curve(steps[readings[steps]], steps) for steps in self.sites]),
            "trees": np.concatenate([self._trees(with_time, steps[readings[steps]], steps) for steps in self.sites]),
        }

    def _curve(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        drivers = np.nan_to_num(self.drivers)

        def design(steps: np.ndarray) -> np.ndarray:
            scaled = (drivers[steps] - drivers.mean(axis=0)) / (drivers.std(axis=0) + 1e-9)
            return np.column_stack([np.ones(len(steps)), scaled, scaled**2])

        fitted = poisson_fit(
            design(train), self.flux[train], np.ones(len(train)), 1e-3 * (np.arange(5) > 0), np.zeros(5)
        )
        return np.exp(design(test) @ fitted)

    def _trees(self, features: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        booster = lightgbm.train(TREES, lightgbm.Dataset(features[train], self.flux[train]), num_boost_round=200)
        return np.asarray(booster.predict(features[test], num_threads=1))


def _history(drivers: pd.DataFrame) -> np.ndarray:
    """Of temperature and moisture."""
    means, moisture = [drivers.ewm(halflife=hours * np.log(2)).mean() for hours in MEMORY_HOURS], drivers.iloc[:, 1]
    low, high = moisture.quantile([0.02, 0.98])
    return np.column_stack([drivers, *means, *(drivers - mean for mean in means), (moisture - low) / (high - low)])


def _filled(rows: pd.DataFrame) -> np.ndarray:
    """One site's hourly rows, with the same features as `Peers` has, and pandas alone."""
    drivers, days = rows[["t_soil", "theta_soil"]], (rows["time"] - rows["time"].iloc[0]) / pd.Timedelta(days=1)
    waves = [wave(2 * np.pi * days / period) for wave in (np.sin, np.cos) for period in (1, 365.25)]
    features, read = np.column_stack([_history(drivers), *waves, days]), rows["flux"].notna()
    booster = lightgbm.train(TREES, lightgbm.Dataset(features[read], rows.loc[read, "flux"]), num_boost_round=200)
    return np.asarray(booster.predict(features, num_threads=1))


if __name__ == "__main__":  # Fills the gaps of one Parquet file, and writes another.
    table = pd.read_parquet(sys.argv[1])
    filled = Parallel(-1, "threading")(delayed(_filled)(rows) for _, rows in table.groupby("site", sort=False))
    table.assign(flux=np.concatenate(filled)).to_parquet(sys.argv[2])
