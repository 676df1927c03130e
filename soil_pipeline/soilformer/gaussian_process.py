"""A Gaussian process for each laboratory column: the network's partner where no neighbour has the value.

It predicts one slot y from the row's other values and from their means at the site, x:

    y = f(x) + site's effect + noise,    cov(f(x), f(x')) = signal · (1 + r) · exp(-r),    r = |(x - x') · relevance|

That is a Matérn 3/2 kernel with automatic relevance determination (Rasmussen and Williams 2006, chapters 4 and 5).
The site's effect keeps the many samples of one site from counting as many pieces of evidence.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from soil_pipeline.optimizer import Optimizer
from soil_pipeline.soilformer.samples import CONSTANT, Samples, Slots, site_means

MOST_TARGETS = 48
MOST_INPUTS = 32
MOST_POINTS = 1200
FEWEST_POINTS = 20
CLASSES_READ = 3  # The commonest classes of a slot become inputs.
COVARIANCE_ROWS = 4000
LEAST_EIGENVALUE = 0.05
POINTS_PER_STEP = 256
LEARNING_RATE = 0.25
# The prior of each log relevance is normal. What could tell one site from another starts out as less relevant.
LIKELY_RELEVANT, LESS_RELEVANT, PRIOR_SPREAD = -2.0, -3.0, 1.0
LEAST_NOISE = 1e-3
ROWS_READ_AT_ONCE, POINTS_IN_CACHE = 2048, 128


class Inputs(NamedTuple):
    """A table as numbers alone, with NaN for a blank. It is made in parts, since a process reads little of it."""

    samples: Samples
    slots: np.ndarray  # [input]: where it comes from.
    classes: np.ndarray  # [input]: the class that it stands for, or NaN for a number.

    @classmethod
    def of(cls, samples: Samples, slots: Slots) -> "Inputs":
        """A number is one input. A class is one for each of its commonest values: 1 for that value, else -1."""
        counts = slots.classes.clip(1, CLASSES_READ)
        owners, ranks = np.repeat(np.arange(len(counts)), counts), np.concatenate(list(map(np.arange, counts)))
        return cls(samples, owners, np.where(slots.classes[owners] > 0, ranks, np.nan))

    def values(self, rows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        values, classes = self.samples.values[np.ix_(rows, self.slots[inputs])], self.classes[inputs]
        is_class = np.isfinite(classes) & np.isfinite(values)
        return np.where(is_class, np.where(values == classes, 1, -1), values).astype(np.float32)

    def at_site(self, rows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The means of the rows' sites."""
        sites = self.samples.sites
        of_these_sites = np.flatnonzero(np.isin(sites, sites[rows]))
        means = site_means(self.values(of_these_sites, inputs), sites[of_these_sites])
        return means[np.searchsorted(of_these_sites, rows)]


class Reader(NamedTuple):
    """Turns rows with blanks into points without."""

    inputs: Tensor  # Those that it reads.
    centre: Tensor
    covariance: Tensor

    def __call__(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        """[row, 3 · input]: the values, which of them were blank, and their means at the site."""
        values = torch.as_tensor(inputs.values(rows, self.inputs.numpy())) - self.centre
        at_site = torch.as_tensor(inputs.at_site(rows, self.inputs.numpy())) - self.centre
        whole = torch.cat([self._without_blanks(batch) for batch in values.split(ROWS_READ_AT_ONCE)])
        return torch.cat([whole, values.isnan(), at_site.where(at_site.isfinite(), whole)], dim=1)

    def _without_blanks(self, values: Tensor) -> Tensor:
        """A blank takes its expectation under a joint normal law: Σ[blank, known] Σ[known, known]⁻¹ x[known]."""
        known = values.isfinite()
        # Rows share few patterns of blanks, so each pattern's matrix is inverted once.
        codes = known.numpy() @ (1 << np.arange(len(self.inputs), dtype=np.int64))
        _, firsts, patterns = np.unique(codes, return_index=True, return_inverse=True)
        both_known = known[firsts, None] & known[firsts, :, None]
        gains = self.covariance @ torch.where(both_known, self.covariance, torch.eye(len(self.inputs))).inverse()
        expected = (gains[patterns] @ values.nan_to_num()[:, :, None])[:, :, 0]
        return values.where(known, expected)


class Process(NamedTuple):
    target: Tensor  # A slot.
    unread: Tensor  # Slots that say much about the target. The process is for rows that lack them all.
    inputs: Tensor
    centre: Tensor
    covariance: Tensor
    relevance: Tensor
    points: Tensor  # [point, 3 · input]: training rows, times their relevance.
    weights: Tensor  # [point]

    def predict(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        points = Reader(self.inputs, self.centre, self.covariance)(inputs, rows)
        batches = (points * self.relevance).split(POINTS_IN_CACHE)
        return torch.cat([_matern(batch, self.points) @ self.weights for batch in batches]).numpy()


def fit_processes(samples: Samples, slots: Slots, steps: int, rng: np.random.Generator) -> Iterator[Process]:
    """For the best filled laboratory slots. Where a slot has two, the one that reads less comes first."""
    inputs, known = Inputs.of(samples, slots), np.isfinite(samples.values)
    drawn = _draw(np.arange(len(samples)), samples.sites, COVARIANCE_ROWS, rng)
    centre, covariance, evidence = _moments(torch.as_tensor(inputs.values(drawn, np.arange(len(inputs.slots)))))
    of_sample = ((slots.classes == 0) & ~slots.of_place)[inputs.slots]
    counts = known.sum(axis=0) * (slots.laboratory & (slots.spread != CONSTANT))
    for target in np.argsort(-counts, kind="stable")[:MOST_TARGETS]:
        if counts[target] < FEWEST_POINTS:
            break
        rows = _draw(np.flatnonzero(known[:, target]), samples.sites, MOST_POINTS, rng)
        ranked = evidence[np.searchsorted(inputs.slots, target)].argsort(descending=True, stable=True).numpy()
        for unread in np.unique([sets == sets[target] for sets in (slots.family, slots.analysis)], axis=0)[::-1]:
            if not len(chosen := ranked[~unread[inputs.slots[ranked]]][:MOST_INPUTS]):
                continue
            read = Reader(torch.as_tensor(chosen), centre[chosen], _positive_definite(covariance[chosen][:, chosen]))
            prior = torch.full((3, len(chosen)), LESS_RELEVANT)
            prior[0, of_sample[chosen]] = LIKELY_RELEVANT
            points, values = read(inputs, rows), torch.as_tensor(samples.values[rows, target])
            fitted = _fit(points, values, samples.sites[rows], prior.flatten(), steps, rng)
            yield Process(torch.tensor(target), torch.as_tensor(unread), *read, *fitted)


def _draw(rows: np.ndarray, sites: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most so many of the rows, with each site as likely as the next."""
    odds = 1 / np.bincount(sites[rows])[sites[rows]]
    return rng.choice(rows, min(len(rows), most), replace=False, p=odds / odds.sum())


def _moments(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The columns' means, and for each pair its covariance and how much the one says of the other."""
    centre, known = values.nanmean(dim=0).nan_to_num(), values.isfinite().float()
    deviations = (values - centre).nan_to_num()
    pairs = known.T @ known
    squares = deviations.square().T @ known  # Entry [a, b] is that of column a, over the rows that have both.
    correlation = deviations.T @ deviations / (squares * squares.T).sqrt().clamp(min=1e-6) * (pairs >= FEWEST_POINTS)
    spread = (squares.diag() / pairs.diag().clamp(min=1)).sqrt()
    return centre, correlation * spread * spread[:, None], correlation.abs() * pairs.sqrt()


def _positive_definite(covariance: Tensor) -> Tensor:
    """Covariances that were taken pair by pair need not be."""
    eigenvalues, axes = torch.linalg.eigh(covariance)
    return axes * eigenvalues.clamp(min=LEAST_EIGENVALUE) @ axes.T


def _matern(these: Tensor, those: Tensor) -> Tensor:
    squared = torch.addmm(these.square().sum(dim=1, keepdim=True) + those.square().sum(dim=1), these, those.T, alpha=-2)
    distance = squared.clamp(min=1e-8).sqrt()
    return (1 + distance) * (-distance).exp()


def _fit(
    points: Tensor, values: Tensor, sites: np.ndarray, prior: Tensor, steps: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """The relevances, the scaled points and their weights. The kernel maximizes the likelihood of batches of sites."""
    log_relevance, log_variances = nn.Parameter(prior + 0.5), nn.Parameter(torch.tensor([0, -2.5, -2.5]))

    def covariance_of(batch: np.ndarray, precision: torch.dtype) -> Tensor:
        (signal, site, noise), scaled = log_variances.exp(), (points[batch] * log_relevance.exp()).to(precision)
        same_site = torch.as_tensor(sites[batch, None] == sites[batch])
        return signal * _matern(scaled, scaled) + site * same_site + (noise + LEAST_NOISE) * torch.eye(len(batch))

    optimizer = Optimizer(nn.ParameterList([log_relevance, log_variances]), matrices={}, weight_decay=0)
    for rate in torch.linspace(LEARNING_RATE, 0, steps + 1)[:-1]:
        batch = np.argsort(rng.random(sites.max() + 1)[sites], kind="stable")[:POINTS_PER_STEP]
        covariance = covariance_of(batch, torch.float32)
        root, failed = torch.linalg.cholesky_ex(covariance.detach())
        if failed:  # Rounding has outgrown the noise, so the fit is as close as it can be.
            break
        # The negative log likelihood has the gradient (K⁻¹ - aaᵀ) / 2 in K, with a = K⁻¹y. That spares autograd the
        # way back through the factorization.
        inverse = torch.cholesky_inverse(root)
        weights = inverse @ values[batch]
        misfit = (covariance * (inverse - weights.outer(weights))).sum()
        surprise = ((log_relevance - prior) / PRIOR_SPREAD).square().sum()
        optimizer.step((misfit + surprise) / 2, rate[None])

    with torch.no_grad():
        (signal, _, noise), relevance = log_variances.exp(), log_relevance.exp()
        covariance = covariance_of(np.arange(len(sites)), torch.float64)
        weights = _robust_weights(covariance, values.double(), noise + LEAST_NOISE)
        return relevance, points * relevance, signal * weights.float()


def _robust_weights(covariance: Tensor, values: Tensor, noise: Tensor) -> Tensor:
    """K⁻¹y, solved again with more noise on the points that lie far off, so that a wrong entry moves the fit little."""

    def solve(matrix: Tensor) -> Tensor:
        return torch.cholesky_solve(values[:, None], torch.linalg.cholesky(matrix))[:, 0]

    residuals = (noise * solve(covariance)).abs()
    inflation = (residuals / (1.5 * residuals.median() + 1e-12)).clamp(min=1) ** 1.5
    return solve(covariance + torch.diag(noise * (inflation - 1)))
