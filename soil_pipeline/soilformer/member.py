"""One member of the ensemble. All that it holds was fitted without its held-out sites."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soil_pipeline.soilformer import photos
from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.gaussian_process import Inputs, Process
from soil_pipeline.soilformer.inference import SUPPORTED, Estimates, estimate
from soil_pipeline.soilformer.intervals import margin_outside
from soil_pipeline.soilformer.network import Network
from soil_pipeline.soilformer.samples import Samples

PROCESS_WEIGHT = 0.6


@dataclass(frozen=True)
class Member:
    encoding: Encoding
    photo_projection: np.ndarray
    network: Network
    processes: Sequence[Process]

    def estimate(self, table: Samples, asked: np.ndarray) -> tuple[Estimates, np.ndarray]:
        """For blank cells of a table in its own units. A slot that the member never saw gets no answer.

        Beside the estimates comes each row's margin for its intervals, which is 0 within the training range.
        """
        samples = standardized(table, self.encoding, self.photo_projection)
        estimates = estimate(self.network, samples, asked & self.encoding.seen)
        quantiles = estimates.quantiles + self._shifts(samples, estimates)
        return estimates._replace(quantiles=quantiles), margin_outside(self.encoding.distance_outside(samples.values))

    def _shifts(self, samples: Samples, estimates: Estimates) -> np.ndarray:
        """[row, slot] moves towards the Gaussian processes, where these see all that the network does."""
        median = estimates.quantiles[1]
        shifts = np.zeros_like(median)
        waiting = np.isfinite(median) & (estimates.situations != SUPPORTED) & ~samples.photos.any(axis=1, keepdims=True)
        inputs = Inputs.of(samples, self.encoding.slots)
        for process in self.processes:
            slot, lacks_unread = int(process.target), np.isnan(samples.values[:, process.unread.numpy()]).all(axis=1)
            if len(rows := np.flatnonzero(waiting[:, slot] & lacks_unread)):
                shifts[rows, slot] = PROCESS_WEIGHT * (process.predict(inputs, rows) - median[rows, slot])
                waiting[rows, slot] = False
        return shifts


def standardized(table: Samples, encoding: Encoding, photo_projection: np.ndarray) -> Samples:
    """A table as a network takes it."""
    values = encoding.slots.standardize(table.values)
    values[:, ~encoding.seen] = np.nan
    return Samples(values, table.sites, photos.project(table.photos, photo_projection))
