"""Conditions the expected flux on a site's own readings, be they none, twelve or years of them.

The site's departure from what was expected, on `offset_log`'s scale, is a Gaussian process: a regression
on `Regressors`, some of whose weights last and some of which drift from day to day. The drifting weights
form a Markov chain, so the cost is linear in the days and in the readings.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.calibration.chain import Chain, following
from soil_pipeline.flux.calibration.regressors import COLUMNS, DRIFTING, Regressors

OFFSET = 0.3
DRIFTS = len(DRIFTING)
HOURLY_SHARE = 0.4  # Of the drift's deviation: what the columns miss from hour to hour, beside the noise.
DAY_TIE = 0.4  # The correlation of a day's readings, by which a whole day counts as only a few.
PRIOR_WORTH = 12  # How many of a site's own readings the training sites' spread is worth.
CALMEST = 0.3  # A calm past shrinks the variances no further than this.
VISIT_HOURS = 3  # A day with readings for no longer than this is a visit.
WILD_SIGMAS = 2.9  # A visit this far from what the others predict is as likely wild as not.
WILD_ROUNDS = 4


class Spread(NamedTuple):
    """How far flux lies from what is expected, as standard deviations on `offset_log`'s scale."""

    level: float  # A site's lasting level.
    drift: float  # Its departure from that level at a given hour.
    noise: float  # A single reading.


def offset_log(flux: np.ndarray, expected: np.ndarray | float, typical: float) -> np.ndarray:
    """The logarithm of the ratio, with both raised by a part of the typical flux. Zero flux is on this scale."""
    return np.log((flux + OFFSET * typical) / (expected + OFFSET * typical))


class Evidence(NamedTuple):
    """The readings of one trace. Arrays have a value for each step."""

    regressors: Regressors
    departure: np.ndarray  # NaN without a reading.
    weight: np.ndarray
    visit: np.ndarray  # Flags the readings of days that have few.

    @classmethod
    def of(cls, regressors: Regressors, flux: np.ndarray, expected: np.ndarray, typical: float) -> "Evidence":
        """A reading counts for more where flux is high, as errors do, and for less where its day has many."""
        departure, trace = offset_log(flux, expected, typical), regressors.trace
        read, day = np.isfinite(departure), trace.day - trace.day[0]
        count = np.bincount(day, read)[day]
        weight = np.minimum((expected / typical + OFFSET) / (1 + OFFSET), 3) ** 1.5 / (1 + DAY_TIE * (count - 1))
        visit = read & (count <= max(1, VISIT_HOURS * trace.steps_per_day // 24))
        return cls(regressors, departure, weight.astype(np.float32), visit)


class _Sums(NamedTuple):
    """The readings' normal equations at a noise of one. The departure rides along as a last lasting column."""

    diagonal: np.ndarray  # [node, drifting, drifting], as `Chain` takes it, like `link`.
    link: np.ndarray
    coupling: np.ndarray  # [node, drifting, lasting]
    gram: np.ndarray  # [lasting, lasting]
    worth: float  # How many independent readings they are worth.
    readings: int


class Posterior:
    """What a site's readings say about its departure, on the `days` (counted from 1970) that it spans."""

    def __init__(self, evidence: Sequence[Evidence], spread: Spread, days: range) -> None:
        self.evidence, self.spread, self.span = evidence, spread, days
        self.trust = [np.ones(len(trace.departure), np.float32) for trace in evidence]
        self.usual_noise = spread.noise**2 + (HOURLY_SHARE * spread.drift) ** 2
        self.lasting_precision = np.full(COLUMNS, spread.drift**-2)
        self.lasting_precision[0] = 1 / (spread.level**2 + spread.drift**2 / 4)
        self.restlessness, self.noise = 1.0, self.usual_noise
        self._solve(sums := self._sum_up())
        for _ in range(WILD_ROUNDS):
            if not self._doubt_wild_visits():
                break
            self._solve(sums := self._sum_up())
        self.worth = sums.worth
        if sums.readings:
            self.restlessness, self.noise = self._match_the_site(sums)

    def along(self, regressors: Regressors, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The departure's mean, and its variance without the noise, at a trace's `wanted` steps; else NaN."""
        mean, variance = np.full((2, len(wanted) + 1), np.nan, np.float32)
        own, across = self.covariances
        for days in regressors.days(wanted):
            node = days.day - self.span.start
            mean[days.step] = days.lasting @ self.lasting + (days.drifting @ _both_ends(self.drifting, node))[..., 0]
            # Drifting weights that are tied to the lasting ones move with them.
            net = days.lasting - days.drifting @ _both_ends(self.tie, node)
            whitened = (net.reshape(-1, COLUMNS) @ self.root).reshape(net.shape)
            covariance = np.block([[own[node], across[node].mT], [across[node], own[node + 1]]])
            variance[days.step] = np.vecdot(whitened, whitened) + np.vecdot(days.drifting @ covariance, days.drifting)
        return mean[:-1], self.restlessness * variance[:-1]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the weights' errors: the lasting [column, draw] and the drifting [node, column, draw]."""
        lasting = self.root @ rng.standard_normal((COLUMNS, count), np.float32)
        free = self.chain.correlate(rng.standard_normal((len(self.tie), DRIFTS, count), np.float32))
        scale = self.restlessness**0.5
        return scale * lasting, scale * (free.astype(np.float32) - self.tie @ lasting)

    def _sum_up(self) -> _Sums:
        diagonal, link = np.zeros((2, len(self.span) + 1, DRIFTS, DRIFTS))
        coupling, gram = np.zeros((len(link), DRIFTS, COLUMNS + 1)), np.zeros((COLUMNS + 1, COLUMNS + 1))
        for trace, trust in zip(self.evidence, self.trust, strict=True):
            for days in trace.regressors.days(np.isfinite(trace.departure)):
                node, read = days.day - self.span.start, days.step >= 0
                root = np.sqrt(np.where(read, trust[days.step] * trace.weight[days.step], 0))[..., None]
                departure = np.where(read, trace.departure[days.step], 0)[..., None]
                drifting, lasting = root * days.drifting, root * np.concatenate([days.lasting, departure], axis=2)
                own, cross, rows = drifting.mT.astype(float) @ drifting, drifting.mT @ lasting, lasting[read]
                diagonal[node] += own[:, :DRIFTS, :DRIFTS]
                diagonal[node + 1] += own[:, DRIFTS:, DRIFTS:]
                link[node] += own[:, DRIFTS:, :DRIFTS]
                coupling[node] += cross[:, :DRIFTS]
                coupling[node + 1] += cross[:, DRIFTS:]
                gram += rows.T @ rows
        count = sum(int(np.isfinite(trace.departure).sum()) for trace in self.evidence)
        return _Sums(diagonal, link, coupling, gram, float(gram[0, 0]), count)

    def _solve(self, sums: _Sums) -> None:
        """Eliminates the drifting weights from the normal equations, and then solves for the lasting ones."""
        diagonal, link = (part[..., None] * np.eye(DRIFTS) for part in self._drift_precision)
        self.chain = Chain(diagonal + sums.diagonal / self.usual_noise, link + sums.link / self.usual_noise)
        tie = self.chain.solve(sums.coupling) / self.usual_noise
        gram = (sums.gram - sums.coupling.reshape(-1, COLUMNS + 1).T @ tie.reshape(-1, COLUMNS + 1)) / self.usual_noise
        root = np.linalg.inv(np.linalg.cholesky(gram[:-1, :-1] + np.diag(self.lasting_precision))).T
        lasting = root @ (root.T @ gram[:-1, -1])
        drifting = tie[..., -1:] - tie[..., :-1] @ lasting[:, None]
        self.misfit = float(gram[-1, -1] - lasting @ gram[:-1, -1])
        self.root, self.lasting, self.tie, self.drifting, *self.covariances = (
            part.astype(np.float32) for part in (root, lasting, tie[..., :-1], drifting, *self.chain.covariances())
        )

    @cached_property
    def _drift_precision(self) -> tuple[np.ndarray, np.ndarray]:
        """Each drifting weight is an Ornstein-Uhlenbeck process, with a node at each midnight."""
        kept = np.exp([-1 / memory for _, _, memory in DRIFTING])
        scale = 1 / ((1 - kept**2) * self.spread.drift**2)
        diagonal, link = (np.tile(part, (len(self.span) + 1, 1)) for part in ((1 + kept**2) * scale, -kept * scale))
        diagonal[[0, -1]], link[-1] = scale, 0
        return diagonal, link

    def _doubt_wild_visits(self) -> bool:
        """Lowers the trust in visits that lie far from what the others predict. Says whether any changed much."""
        visits = [np.flatnonzero(trace.visit) for trace in self.evidence]
        if not sum(map(len, visits)):
            return False
        parts = []
        for trace, trust in zip(self.evidence, self.trust, strict=True):
            mean, variance = self.along(trace.regressors, trace.visit)
            parts.append(np.array([trace.departure - mean, variance, trace.weight, trust])[:, trace.visit])
        residual, variance, weight, before = np.concatenate(parts, axis=1)
        unexplained = np.maximum(1 - before * weight * variance / self.usual_noise, 1e-3)
        expected = variance / unexplained + self.usual_noise
        surprise = np.abs(residual) / unexplained / np.sqrt(expected)
        surprise /= max(1.0, float(np.median(surprise)) / 0.675)
        odds = np.exp(np.minimum(surprise**2 - WILD_SIGMAS**2, 30) / 2)
        after = self.usual_noise / (self.usual_noise + expected * odds)
        # A wild visit makes its neighbours look wild too, so a round doubts only the worst that are still trusted.
        trusted = before > 0.5
        after = np.where(trusted & (surprise < 0.9 * surprise.max(where=trusted, initial=0)), before, after)
        for trust, steps, own in zip(self.trust, visits, np.split(after, np.cumsum([*map(len, visits)])), strict=False):
            trust[steps] = own
        return bool((np.abs(np.log(after / before)) > 0.5).any())

    def _match_the_site(self, sums: _Sums) -> tuple[float, float]:
        """By how much the site's restlessness scales the variances, and the variance of its noise.

        Each is a sum of squares over the degrees of freedom that the readings leave it (MacKay 1992).
        """
        diagonal, link = self._drift_precision

        def squares(lasting: np.ndarray, paths: np.ndarray) -> float:
            drifting = diagonal * np.vecdot(paths, paths) + 2 * link * np.vecdot(paths, following(paths))
            return float(drifting.sum() + np.sum(self.lasting_precision @ lasting**2))

        own, across = (np.diagonal(part, axis1=1, axis2=2) for part in self.covariances)
        tied = (self.tie.reshape(-1, COLUMNS) @ self.root).reshape(self.tie.shape)
        decided = max(link.size + COLUMNS - np.sum(diagonal * own + 2 * link * across) - squares(self.root, tied), 0)
        weights = squares(self.lasting, self.drifting)
        residuals = self.usual_noise * max(self.misfit - weights, 0)
        left = sums.worth * max(1 - decided / sums.readings, 0)
        return (
            max(float((weights + PRIOR_WORTH) / (decided + PRIOR_WORTH)), CALMEST),
            float((residuals + PRIOR_WORTH * self.usual_noise) / (left + PRIOR_WORTH)),
        )


def _both_ends(nodes: np.ndarray, day: np.ndarray) -> np.ndarray:
    return np.concatenate([nodes[day], nodes[day + 1]], axis=1)
