"""The two peers of the measured-flux benchmark: a response curve and boosted trees."""

import lightgbm
import numpy as np
import pandas as pd

from soil_pipeline.flux.network.features import season_and_hour
from soil_pipeline.flux.validation.baseline import poisson_fit, rescaled
from soil_pipeline.traces.traceset import TraceSet

MEMORY_HOURS = (6, 24, 168, 720)
TREES = {"objective": "poisson", "num_leaves": 15, "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
POOLED_READINGS_PER_SITE = 3000
VISIT_RIDGE = 1  # The best of five, from 1 to 100.


class Peers:
    """Each method gives a prediction for all steps, from the `readings` that it may see."""

    def __init__(self, traces: TraceSet) -> None:
        self.traces, self.flux = traces, traces.channel("flux").clip(min=0)
        self.sites = [steps for _, steps in traces.site_steps()]
        self.drivers = np.column_stack([traces.channel("t_soil"), traces.channel("theta_soil")]).astype(float)
        waves = np.column_stack(season_and_hour(traces))
        self.features = np.column_stack([np.concatenate([self._history(steps) for steps in self.sites]), waves])

    def pooled(self, readings: np.ndarray) -> dict[str, np.ndarray]:
        """Each group is predicted by a fit to the other groups, in which every site has as many rows."""
        rng, group = np.random.default_rng(0), self.traces.per_step(self.traces.about["group"])
        rows = np.concatenate([rng.choice(steps[readings[steps]], POOLED_READINGS_PER_SITE) for steps in self.sites])
        predicted = {name: np.full(len(group), np.nan) for name in ("curve", "trees")}
        for name in np.unique(self.traces.about["group"]):
            train, test = rows[group[rows] != name], np.flatnonzero(group == name)
            predicted["curve"][test] = self._curve(train, test, ridge=1e-3)
            predicted["trees"][test] = self._trees(self.features, train, test)
        return predicted

    def from_visits(self, readings: np.ndarray, pooled: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The pooled curve with a ridge fit to each site's visits, and the pooled trees at the visits' mean."""
        curve = np.concatenate(
            [self._curve(steps[readings[steps]], steps, VISIT_RIDGE, pooled["curve"]) for steps in self.sites]
        )
        return {"curve": curve, "trees": rescaled(pooled["trees"], self.traces, readings)}

    def at_each_site(self, readings: np.ndarray) -> dict[str, np.ndarray]:
        """Both are fitted to the site's own record, the trees with time as a feature."""
        with_time = np.column_stack([self.features, self.traces.time.astype(float)])
        return {
            "curve": np.concatenate([self._curve(steps[readings[steps]], steps, 1e-3) for steps in self.sites]),
            "trees": np.concatenate([self._trees(with_time, steps[readings[steps]], steps) for steps in self.sites]),
        }

    def _history(self, steps: np.ndarray) -> np.ndarray:
        drivers = pd.DataFrame(self.drivers[steps])
        means = [drivers.ewm(halflife=hours * np.log(2)).mean() for hours in MEMORY_HOURS]
        low, high = drivers[1].quantile([0.02, 0.98])
        relative = (drivers[1] - low) / (high - low)
        return np.column_stack([drivers, *means, *(drivers - mean for mean in means), relative])

    def _curve(self, train: np.ndarray, test: np.ndarray, ridge: float, base: np.ndarray | None = None) -> np.ndarray:
        base = np.ones(len(self.flux)) if base is None else base
        drivers = self.drivers[np.union1d(train, test)]

        def design(steps: np.ndarray) -> np.ndarray:
            scaled = (self.drivers[steps] - np.nanmean(drivers, axis=0)) / np.nanstd(drivers, axis=0)
            return np.column_stack([np.ones(len(steps)), scaled, scaled**2])

        ratios, weights = self.flux[train] / base[train], base[train] / self.flux[train].mean()
        fitted = poisson_fit(design(train), ratios, weights, ridge * (np.arange(5) > 0), np.zeros(5))
        return base[test] * np.exp(design(test) @ fitted)

    def _trees(self, features: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        booster = lightgbm.train(TREES, lightgbm.Dataset(features[train], self.flux[train]), num_boost_round=200)
        return np.asarray(booster.predict(features[test], num_threads=1))
