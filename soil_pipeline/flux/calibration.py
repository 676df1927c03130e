"""Conditions the expected flux on a site's own readings, be they none, twelve or years of them.

The site's departure from what was expected, on `offset_log`'s scale, is a Gaussian process: a regression
on `Regressors`, some of whose weights last and some of which drift from day to day. The drifting weights
form a Markov chain, so the cost is linear in the days and in the readings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.chain import Chain, following
from soil_pipeline.flux.regressors import COLUMNS, DRIFTING, Days, Regressors

OFFSET = 0.3
DRIFTS = len(DRIFTING)
HOURLY_SHARE = 0.4  # Of the drift's deviation: what the columns miss from hour to hour, beside the noise.
DAY_TIE = 0.6  # The correlation of a day's readings, by which a day counts as hardly more than one.
PRIOR_DAYS = 12  # How many days of a site's own readings the training sites' spread is worth.
VISIT_HOURS = 3  # A day with readings for no longer than this is a visit.
WILD_SIGMAS = 2.5
WILD_ROUNDS = 3


class Spread(NamedTuple):
    """How far flux lies from what is expected, as standard deviations on `offset_log`'s scale."""

    level: float  # A site's lasting level.
    drift: float  # Its departure from that level at a given hour.
    noise: float  # A single reading.


def offset_log(flux: np.ndarray, expected: np.ndarray | float, typical: float) -> np.ndarray:
    """The logarithm of the ratio, with both raised by a part of the typical flux. Zero flux is on this scale."""
    return np.log((flux + OFFSET * typical) / (expected + OFFSET * typical))


@dataclass(frozen=True)
class Evidence:
    """The readings of one trace. Arrays have a value for each step."""

    regressors: Regressors
    departure: np.ndarray  # NaN without a reading.
    weight: np.ndarray  # How much an error at this step matters.


class _Readings(NamedTuple):
    """A site's readings in a row, in the order in which `Posterior._days` gives them."""

    residual: np.ndarray
    variance: np.ndarray  # Of the fitted departure.
    precision: np.ndarray  # What the fit gave the reading.
    visit: np.ndarray


class Posterior:
    """What a site's readings say about its departure, on the `days` (counted from 1970) that it spans."""

    def __init__(self, evidence: Sequence[Evidence], spread: Spread, days: range) -> None:
        self.evidence, self.spread, self.span = evidence, spread, days
        self.noise = spread.noise**2 + (HOURLY_SHARE * spread.drift) ** 2
        self.deviations = np.full(COLUMNS, spread.drift)
        self.deviations[0] = np.hypot(spread.level, 0.5 * spread.drift)
        self.trust = [np.ones(len(trace.departure) + 1, np.float32) for trace in evidence]
        readings = self._fit()
        for _ in range(WILD_ROUNDS):
            if not self._doubt_wild(readings):
                break
            readings = self._fit()
        self._match_the_site(readings)

    def at(self, days: Days) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of the departure at each step, without the noise."""
        node = days.day - self.span.start
        mean = days.lasting @ self.lasting + (days.drifting @ _both_ends(self.drifting, node))[..., 0]
        # Drifting weights that are tied to the lasting ones move with them.
        net = days.lasting - days.drifting @ _both_ends(self.tie, node)
        whitened = net.reshape(-1, COLUMNS) @ self.root
        own, across = self.covariances
        covariance = np.block([[own[node], across[node].mT], [across[node], own[node + 1]]])
        variance = np.vecdot(whitened, whitened).reshape(mean.shape)
        return mean, variance + np.vecdot(days.drifting @ covariance, days.drifting)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the weights' errors: the lasting [column, draw] and the drifting [node, column, draw]."""
        lasting = self.root @ rng.standard_normal((COLUMNS, count), np.float32)
        free = self.chain.correlate(rng.standard_normal((len(self.tie), DRIFTS, count), np.float32))
        scale = np.float32(self.inflation**0.5)
        return scale * lasting, scale * (free.astype(np.float32) - self.tie @ lasting)

    def _days(self) -> Iterator[tuple[Days, np.ndarray, np.ndarray, np.ndarray]]:
        """The days with readings, each step's departure and precision, and each day's count of readings."""
        for trace, trust in zip(self.evidence, self.trust, strict=True):
            for days in trace.regressors.days(np.isfinite(trace.departure)):
                read = days.step >= 0
                count = read.sum(axis=1, keepdims=True)
                precision = trust[days.step] * trace.weight[days.step] / (self.noise * (1 + DAY_TIE * (count - 1)))
                departure, precision = np.where(read, [trace.departure[days.step], precision], 0).astype(np.float32)
                yield days, departure, precision, count

    def _fit(self) -> _Readings:
        """Solves the normal equations, by eliminating the drifting weights."""
        diagonal, link = (part[..., None] * np.eye(DRIFTS) for part in self._drift_precision())
        # The departure rides along as one more column.
        coupling, gram = np.zeros((len(link), DRIFTS, COLUMNS + 1)), np.zeros((COLUMNS + 1, COLUMNS + 1))
        for days, departure, precision, _ in self._days():
            node, root = days.day - self.span.start, np.sqrt(precision)[..., None]
            drifting = root * days.drifting
            lasting = root * np.concatenate([days.lasting, departure[..., None]], axis=2)
            own, cross = drifting.mT.astype(float) @ drifting, drifting.mT @ lasting
            diagonal[node] += own[:, :DRIFTS, :DRIFTS]
            diagonal[node + 1] += own[:, DRIFTS:, DRIFTS:]
            link[node] += own[:, DRIFTS:, :DRIFTS]
            coupling[node] += cross[:, :DRIFTS]
            coupling[node + 1] += cross[:, DRIFTS:]
            rows = lasting[days.step >= 0].astype(float)
            gram += rows.T @ rows
        self.chain = Chain(diagonal, link)
        tie = self.chain.solve(coupling)
        gram -= coupling.reshape(-1, COLUMNS + 1).T @ tie.reshape(-1, COLUMNS + 1)
        root = np.linalg.inv(np.linalg.cholesky(gram[:-1, :-1] + np.diag(self.deviations**-2))).T
        lasting = root @ (root.T @ gram[:-1, -1])
        drifting = tie[..., -1] - tie[..., :-1] @ lasting
        self.root, self.lasting, self.tie, self.drifting, *self.covariances = (
            part.astype(np.float32)
            for part in (root, lasting, tie[..., :-1], drifting[..., None], *self.chain.covariances())
        )
        return self._readings()

    def _drift_precision(self) -> tuple[np.ndarray, np.ndarray]:
        """Each drifting weight is an Ornstein-Uhlenbeck process, with a node at each midnight."""
        kept = np.exp([-1 / memory for _, _, memory in DRIFTING])
        scale = 1 / ((1 - kept**2) * self.spread.drift**2)
        diagonal, link = (np.tile(part, (len(self.span) + 1, 1)) for part in ((1 + kept**2) * scale, -kept * scale))
        diagonal[[0, -1]], link[-1] = scale, 0
        return diagonal, link

    def _readings(self) -> _Readings:
        parts = [np.empty((len(_Readings._fields), 0))]
        for days, departure, precision, count in self._days():
            mean, variance = self.at(days)
            visit = np.broadcast_to(count <= max(1, VISIT_HOURS * mean.shape[1] // 24), mean.shape)
            parts.append(np.stack([departure - mean, variance, precision, visit])[:, days.step >= 0])
        return _Readings(*np.concatenate(parts, axis=1))

    def _doubt_wild(self, readings: _Readings) -> bool:
        """Lowers the trust in visits that lie far from what the others predict. Says whether any changed much."""
        if not (visit := readings.visit > 0).any():
            return False
        unexplained = np.maximum(1 - readings.precision * readings.variance, 1e-3)
        expected = readings.variance / unexplained + self.noise
        surprise = np.abs(readings.residual) / unexplained / np.sqrt(expected)
        surprise /= max(1.0, float(np.median(surprise)) / 0.675)
        added = expected * np.maximum((surprise / WILD_SIGMAS) ** 4 - 1, 0)
        trust = np.where(visit, self.noise / (self.noise + added), 1)
        changed, done = False, 0
        for trace, before in zip(self.evidence, self.trust, strict=True):
            steps = np.flatnonzero(np.isfinite(trace.departure))
            after, done = trust[done : done + len(steps)], done + len(steps)
            changed |= bool((np.abs(np.log(after / before[steps])) > 0.5).any())
            before[steps] = after
        return changed

    def _match_the_site(self, readings: _Readings) -> None:
        """Scales the variances to how restless and how noisy the site has shown itself to be (MacKay 1992)."""
        diagonal, link = self._drift_precision()
        path = self.drifting[..., 0]
        energy = np.sum(path * (diagonal * path + 2 * link * following(path))) + np.sum(
            (self.lasting / self.deviations)[1:] ** 2
        )
        leverage = readings.precision * readings.variance
        self.inflation = float((energy + PRIOR_DAYS) / (leverage.sum() + PRIOR_DAYS))
        weight = readings.precision * self.noise
        squares, free = np.sum(weight * readings.residual**2), np.sum(weight * np.maximum(1 - leverage, 0))
        self.site_noise = float((squares + PRIOR_DAYS * self.noise) / (free + PRIOR_DAYS))


def _both_ends(nodes: np.ndarray, day: np.ndarray) -> np.ndarray:
    return np.concatenate([nodes[day], nodes[day + 1]], axis=1)
