"""Which steps train, which choose the stopping point, and which test."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.network.features import has_drivers
from soil_pipeline.traces.traceset import TraceSet

Scheme = Literal["random", "loyo", "loso"]

BLOCK_DAYS = 14
KEPT_OUT_DAYS = 21
LONGEST_WHOLE_TRACE_DAYS = 60
HELD_OUT_SHARE = 0.1
MIN_TRAINING_READINGS = 100
MIN_TEST_READINGS = 10
MIN_GROUPS_IN_YEAR = 3


class TooLittleData(Exception):
    """A fold cannot be made. The message says why."""


@dataclass(frozen=True)
class Split:
    """Three disjoint sets of steps, as boolean arrays."""

    scheme: str
    fold: str
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def title(self) -> str:
        return "the model" if self.scheme == "final" else f"{self.scheme} fold '{self.fold}'"


def kept_out(time: np.ndarray) -> np.ndarray:
    """Three weeks in every twenty-one, the same for every model, on which registered models are compared.

    They are long enough to ask for more than interpolation, and they move through the seasons from year to year.
    """
    return time.astype("datetime64[D]").astype(np.int64) // KEPT_OUT_DAYS % 7 == 4


class Splitter:
    """Makes the splits of one set of traces."""

    def __init__(self, traces: TraceSet, settings: ModelSettings) -> None:
        self.traces, self.seed = traces, settings.seed
        self.readings = has_drivers(traces, settings.input_mode) & np.isfinite(traces.channel("flux"))

    def folds(self, scheme: Scheme) -> list[str]:
        """The folds that the data allow, though a fold may still be too small."""
        if scheme == "random":
            return ["all"]
        if scheme == "loso":
            return self._groups_in(self.readings)
        groups = {year: self._groups_in(self.readings & (self._year == year)) for year in self._years}
        needed = min(MIN_GROUPS_IN_YEAR, len(self._groups_in(self.readings)))
        return [str(year) for year in groups if len(groups[year]) >= needed]

    def split(self, scheme: Scheme, fold: str) -> Split:
        if scheme == "random":
            test = self._draw(np.ones_like(self.readings), salt=1)
        elif scheme == "loyo":
            if len(self._years) < 2:
                raise TooLittleData("leaving out a year needs flux readings in two years or more")
            test = self._year == int(fold)
        else:
            if len(groups := self._groups_in(self.readings)) < 2:
                raise TooLittleData(
                    f"leaving out a site needs two groups with flux readings, and only '{''.join(groups)}' has "
                    "any. Add a site, or give the sites different groups in sites.csv"
                )
            test = self.traces.per_step(self.traces.about["group"] == fold)
        if (count := int((test & self.readings).sum())) < MIN_TEST_READINGS:
            raise TooLittleData(f"it has {count} flux readings with drivers to test on, and needs {MIN_TEST_READINGS}")
        return self.around(scheme, fold, test)

    def why_no_fold(self, scheme: Scheme) -> str:
        """For a scheme that gave no result."""
        try:
            for fold in self.folds(scheme):
                self.split(scheme, fold)
        except TooLittleData as reason:
            return str(reason)
        return f"no {'year has flux readings in enough groups' if scheme == 'loyo' else 'site has flux readings'}"

    def final(self) -> Split:
        """The split of a model that is to be registered."""
        return self.around("final", "all", kept_out(self.traces.time))

    def around(self, scheme: str, fold: str, test: np.ndarray) -> Split:
        """Divides what is not `test` between training and validation."""
        validation = self._draw(~test, salt=0)
        train = ~test & ~validation
        if (count := int((train & self.readings).sum())) < MIN_TRAINING_READINGS:
            raise TooLittleData(
                f"it has {count} flux readings with drivers to train on, and needs {MIN_TRAINING_READINGS}"
            )
        return Split(scheme, fold, train, validation, test)

    def _draw(self, allowed: np.ndarray, salt: int) -> np.ndarray:
        """A tenth of the allowed blocks that hold readings, or none if there are under three."""
        blocks = np.flatnonzero(np.bincount(self._block[allowed & self.readings]))
        count = max(1, round(HELD_OUT_SHARE * len(blocks))) if len(blocks) >= 3 else 0
        chosen = np.zeros(self._block[-1] + 1, bool)
        chosen[np.random.default_rng([self.seed, salt]).choice(blocks, count, replace=False)] = True
        return allowed & chosen[self._block]

    def _groups_in(self, steps: np.ndarray) -> list[str]:
        return sorted(set(self.traces.about["group"][self.traces.traces_with(steps)]))

    @cached_property
    def _block(self) -> np.ndarray:
        """Numbers the units that are drawn whole: short traces, and the fortnights of long ones."""
        traces = self.traces
        long = traces.about["length"] > traces.steps_in(24 * LONGEST_WHOLE_TRACE_DAYS)
        fortnight = traces.time.astype(np.int64) // (BLOCK_DAYS * 86400)
        starts = traces.per_step(long | (len(traces) < 3)) & (np.diff(fortnight, prepend=fortnight[0]) != 0)
        starts[traces.bounds[:-1]] = True
        return np.cumsum(starts) - 1

    @cached_property
    def _year(self) -> np.ndarray:
        return (self.traces.time.astype("datetime64[Y]").astype(np.int64) + 1970).astype(np.int16)

    @cached_property
    def _years(self) -> list[int]:
        return np.flatnonzero(np.bincount(self._year[self.readings])).tolist()
