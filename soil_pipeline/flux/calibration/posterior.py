"""The Gaussian posterior of a site's departure from what was expected, given its readings.

    z(t) = x(t)·w + u(t)·v(t) + e(t)

The weights w last. Each of the weights v is an Ornstein-Uhlenbeck process with a node at each midnight, so they form a
Markov chain, and the cost is linear in the days. The errors e are correlated within a day, and not between days.
docs/methods.md has the whole model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.calibration.chain import Chain, following
from soil_pipeline.flux.calibration.regressors import Days, Regressors
from soil_pipeline.flux.calibration.scale import PRIOR_READINGS
from soil_pipeline.flux.calibration.terms import DRIFTING

DRIFTS = len(DRIFTING)
HELD_OUT_WIDENING = 1.25  # Of variances at new sites, over those in the base model's training.
CALMEST = 0.5  # A calm past shrinks the weights' variance no further than this.
WILD_SIGMAS = 3.2  # A visit this far from what the others predict is as likely wild as not.
WILD_ROUNDS = 4


class Evidence(NamedTuple):
    """The readings of one trace. Arrays have a value for each step."""

    regressors: Regressors
    departure: np.ndarray  # z, and NaN without a reading.
    scatter: np.ndarray  # The standard deviation of e.
    extra: np.ndarray  # A variance on top of that, for a reading that stands for its step less well than usual.
    visit: np.ndarray  # Flags the readings of days that have few.


class Factors(NamedTuple):
    """What a site's own readings make of the prior's variances."""

    weights: float
    scatter: float


class _NormalEquations(NamedTuple):
    """Of the whitened readings. The departure rides along as a last lasting column."""

    diagonal: np.ndarray  # [node, drifting, drifting], as `Chain` takes it, like `link`.
    link: np.ndarray
    coupling: np.ndarray  # [node, drifting, lasting]
    gram: np.ndarray  # [lasting, lasting]


def error_covariance(regressors: Regressors, days: Days, scatter: np.ndarray) -> np.ndarray:
    """[day, step, step]: of e. A part of it is white, and the rest fades over a few hours."""
    prior, per_day = regressors.prior, days.step.shape[1]
    share, hours = prior.correlated**2 / (1 + prior.correlated**2), np.arange(per_day) * 24 / per_day
    correlation = share * np.exp(-np.abs(hours - hours[:, None]) / prior.correlation_hours) + (1 - share) * np.eye(
        per_day
    )
    deviation = np.where(days.step >= 0, scatter[days.step], 0)
    return deviation[:, None] * deviation[..., None] * correlation.astype(np.float32)


class Posterior:
    """On the solar `days`, counted from 1970, that are to be read or predicted."""

    def __init__(self, evidence: Sequence[Evidence], days: np.ndarray) -> None:
        self.evidence, self.nodes = evidence, np.union1d(days, days + 1)
        self.columns, self.memory_days = evidence[0].regressors.columns, evidence[0].regressors.prior.memory_days
        self.trust = [np.ones(len(trace.departure), np.float32) for trace in evidence]
        self.readings = sum(int(np.isfinite(trace.departure).sum()) for trace in evidence)
        self._solve(self._normal_equations())
        for _ in range(WILD_ROUNDS):
            if not self._doubt_wild_visits():
                break
            self._solve(self._normal_equations())
        self.overall_factor = (self.misfit + PRIOR_READINGS) / (self.readings + PRIOR_READINGS)
        self.factors = Factors._make(HELD_OUT_WIDENING * factor for factor in self._factors_of_the_site())

    def means(self, regressors: Regressors, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of x·w and of u·v at a trace's `wanted` steps, and else NaN."""
        lasting, drifting = np.full((2, len(wanted) + 1), np.nan, np.float32)
        for days in regressors.days(wanted):
            lasting[days.step] = days.lasting @ self.lasting
            drifting[days.step] = (days.drifting @ both_ends(self.drifting, self.nodes.searchsorted(days.day)))[..., 0]
        return lasting[:-1], drifting[:-1]

    def variance(self, regressors: Regressors, wanted: np.ndarray) -> np.ndarray:
        """Of x·w + u·v at a trace's `wanted` steps, and else zero. It lacks the site's factor."""
        variance, (own, across) = np.zeros(len(wanted) + 1, np.float32), self.covariances
        for days in regressors.days(wanted):
            node = self.nodes.searchsorted(days.day)
            # Given w, the mean of v moves by -gain·w.
            net = days.lasting - days.drifting @ both_ends(self.gain, node)
            whitened = (net.reshape(-1, self.columns) @ self.root).reshape(net.shape)
            covariance = np.block([[own[node], across[node].mT], [across[node], own[node + 1]]])
            variance[days.step] = np.vecdot(whitened, whitened) + np.vecdot(days.drifting @ covariance, days.drifting)
        return variance[:-1]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the weights' errors: the lasting [column, draw] and the drifting [node, drift, draw]."""
        lasting = self.root @ mirrored_normals(rng, self.columns, count)
        free = self.chain.correlate(mirrored_normals(rng, len(self.nodes), DRIFTS, count))
        drifting, scale = (
            free - (self.gain.reshape(-1, self.columns) @ lasting).reshape(free.shape),
            self.factors.weights**0.5,
        )
        return scale * lasting, scale * drifting

    def reading_covariance(self, number: int, days: Days) -> np.ndarray:
        """[day, step, step]: of the errors of one trace's readings. Steps without one are independent of all."""
        trace, trust = self.evidence[number], self.trust[number][days.step]
        read = (days.step >= 0) & np.isfinite(trace.departure[days.step])
        covariance = error_covariance(trace.regressors, days, trace.scatter) * (read[:, None] & read[..., None])
        added = trace.extra[days.step] + trace.scatter[days.step] ** 2 * (1 / trust - 1)
        return covariance + np.where(read, added, 1)[..., None] * np.eye(read.shape[1], dtype=np.float32)

    def _normal_equations(self) -> _NormalEquations:
        diagonal, link = np.zeros((2, len(self.nodes), DRIFTS, DRIFTS))
        coupling, gram = np.zeros((len(link), DRIFTS, self.columns + 1)), np.zeros((self.columns + 1,) * 2)
        for number, trace in enumerate(self.evidence):
            for days in trace.regressors.days(np.isfinite(trace.departure)):
                node, read = self.nodes.searchsorted(days.day), days.step >= 0
                whiten = np.linalg.inv(np.linalg.cholesky(self.reading_covariance(number, days)))
                departure = np.where(read, trace.departure[days.step], 0)[..., None]
                drifting, lasting = whiten @ days.drifting, whiten @ np.concatenate([days.lasting, departure], axis=2)
                own, cross = drifting.mT.astype(float) @ drifting, drifting.mT.astype(float) @ lasting
                rows = lasting[read].astype(float)
                diagonal[node] += own[:, :DRIFTS, :DRIFTS]
                diagonal[node + 1] += own[:, DRIFTS:, DRIFTS:]
                link[node] += own[:, DRIFTS:, :DRIFTS]
                coupling[node] += cross[:, :DRIFTS]
                coupling[node + 1] += cross[:, DRIFTS:]
                gram += rows.T @ rows
        return _NormalEquations(diagonal, link, coupling, gram)

    def _solve(self, equations: _NormalEquations) -> None:
        """Eliminates v from the normal equations, and then solves for w."""
        width = self.columns + 1
        diagonal, link = (part[..., None] * np.eye(DRIFTS) for part in self._drift_precision())
        self.chain = Chain(diagonal + equations.diagonal, link + equations.link)
        gain = self.chain.solve(equations.coupling) if self.readings else equations.coupling
        gram = equations.gram - equations.coupling.reshape(-1, width).T @ gain.reshape(-1, width)
        root = np.linalg.inv(np.linalg.cholesky(gram[:-1, :-1] + np.eye(self.columns))).T
        lasting = root @ (root.T @ gram[:-1, -1])
        drifting = gain[..., -1:] - gain[..., :-1] @ lasting[:, None]
        self.misfit = float(gram[-1, -1] - lasting @ gram[:-1, -1])  # z' K⁻¹ z
        self.root, self.lasting, self.gain, self.drifting, *self.covariances = (
            part.astype(np.float32) for part in (root, lasting, gain[..., :-1], drifting, *self.chain.covariances())
        )

    def _drift_precision(self) -> tuple[np.ndarray, np.ndarray]:
        """[node, drift]: the diagonal of each process's precision matrix, and the entries below it."""
        kept = np.exp(-np.diff(self.nodes, append=np.inf)[:, None] / self.memory_days)
        after = kept**2 / (1 - kept**2)
        diagonal = 1 + after + np.roll(after, 1, axis=0)
        return diagonal, -kept / (1 - kept**2)

    def _doubt_wild_visits(self) -> bool:
        """Lowers the trust in visits that lie far from what the others predict. Says whether any changed much."""
        visits = [np.flatnonzero(trace.visit) for trace in self.evidence]
        if not sum(map(len, visits)):
            return False
        parts = []
        for trace, trust in zip(self.evidence, self.trust, strict=True):
            lasting, drifting = self.means(trace.regressors, trace.visit)
            variance = self.variance(trace.regressors, trace.visit)
            columns = [trace.departure - lasting - drifting, variance, trace.scatter**2 + trace.extra, trust]
            parts.append(np.array(columns)[:, trace.visit])
        residual, variance, noise, before = np.concatenate(parts, axis=1)
        # Leaving a reading out divides its residual and its variance by one less its leverage.
        unexplained = np.maximum(1 - before * variance / noise, 1e-3)
        expected = variance / unexplained + noise
        surprise = np.abs(residual) / unexplained / np.sqrt(expected)
        # Each is studentized by the misfit of the others.
        others = np.maximum(self.misfit - before * surprise**2, 0)
        surprise /= np.sqrt(np.maximum((others + PRIOR_READINGS) / (self.readings - 1 + PRIOR_READINGS), 1))
        odds = np.exp(np.minimum(surprise**2 - WILD_SIGMAS**2, 30) / 2)
        after = noise / (noise + expected * odds)
        # A wild visit makes its neighbours look wild too, so a round doubts only the worst that are still trusted.
        trusted = before > 0.5
        after = np.where(trusted & (surprise < 0.9 * surprise.max(where=trusted, initial=0)), before, after)
        if not (np.abs(np.log(after / before)) > 0.5).any():
            return False
        for trust, steps, own in zip(self.trust, visits, np.split(after, np.cumsum([*map(len, visits)])), strict=False):
            trust[steps] = own
        return True

    def _factors_of_the_site(self) -> tuple[float, float]:
        """Each is a sum of squares over the degrees of freedom that the readings give it (MacKay 1992)."""
        if not self.readings:
            return 1.0, 1.0
        diagonal, link = self._drift_precision()

        def squares(lasting: np.ndarray, paths: np.ndarray) -> float:
            """Of weights, under the prior's precision."""
            drifting = diagonal * np.vecdot(paths, paths) + 2 * link * np.vecdot(paths, following(paths))
            return float(drifting.sum() + np.sum(lasting**2))

        own, across = (np.diagonal(part, axis1=1, axis2=2) for part in self.covariances)
        through_lasting = (self.gain.reshape(-1, self.columns) @ self.root).reshape(self.gain.shape)
        undecided = np.sum(diagonal * own + 2 * link * across) + squares(self.root, through_lasting)
        decided = float(np.clip(link.size + self.columns - undecided, 0, self.readings))
        of_weights = squares(self.lasting, self.drifting)
        return (
            max((of_weights + PRIOR_READINGS / 2) / (decided + PRIOR_READINGS / 2), CALMEST),
            (max(self.misfit - of_weights, 0) + PRIOR_READINGS / 2) / (self.readings - decided + PRIOR_READINGS / 2),
        )


def both_ends(nodes: np.ndarray, node: np.ndarray) -> np.ndarray:
    """The values at each day's start, then at its end."""
    return np.concatenate([nodes[node], nodes[node + 1]], axis=1)


def mirrored_normals(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Standard normal, in pairs of opposite sign along the last axis: half the work, and a mean of exactly zero."""
    half = rng.standard_normal((*shape[:-1], shape[-1] // 2), np.float32)
    return np.concatenate([half, -half], axis=-1)
