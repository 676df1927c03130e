"""A soil table as arrays. A slot is one column of them: a number, a class or one element of a vector."""

from dataclasses import dataclass

import numpy as np

FARTHEST = 8.0  # Standard deviations. A wilder value is read as this.
SITES_AGREEING = 0.95
FEWEST_SITES_COMPARED = 3
CONSTANT = 1e-9  # The spread of a slot that had one value in training.
PLACE_LIKE = 0.3  # A slot with less of its spread within sites describes the place, as climate does.


@dataclass(frozen=True)
class Samples:
    """In a table's own units, or standardized for a network."""

    values: np.ndarray  # [row, slot]: a number or a class's index, and NaN where blank.
    sites: np.ndarray  # [row]: equal for the rows of one site.
    photos: np.ndarray  # [row, width]: embeddings, or their standardized components. Without a photo, NaN or zero.

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        return Samples(self.values[rows], self.sites[rows], self.photos[rows])


@dataclass(frozen=True)
class Slots:
    """What is known of each slot before training. Every field is an array over slots."""

    classes: np.ndarray  # 0 for a number.
    feature: np.ndarray  # Equal for the elements of a vector.
    family: np.ndarray  # Equal for slots that follow from one another by arithmetic.
    analysis: np.ndarray  # Equal within a family, and for slots that a row has all or none of.
    laboratory: np.ndarray  # Whether it is a number that was measured on the sample.
    of_place: np.ndarray  # Whether it describes the place, as coordinates and climate do.
    # A number x is standardized as (asinh(x / knee) - centre) / spread: linear below the knee, logarithmic above.
    knee: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    def standardize(self, raw: np.ndarray) -> np.ndarray:
        values = np.empty(raw.shape, np.float32)
        for slot, column in enumerate(raw.T):
            standard = (np.arcsinh(column / self.knee[slot]) - self.centre[slot]) / self.spread[slot]
            farthest = 0 if self.spread[slot] == CONSTANT else FARTHEST
            values[:, slot] = column if self.classes[slot] else standard.clip(-farthest, farthest)
        return values

    def restore(self, values: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
        """Standardized numbers of the given slots, in their own units."""
        return self.knee[slots] * np.sinh((values * self.spread[slots] + self.centre[slots]).clip(-100, 100))


def fit_scale(column: np.ndarray) -> tuple[float, float, float]:
    """The knee, centre and spread that leave a column of numbers least skewed."""
    known = column[np.isfinite(column)]
    typical = np.quantile(known, np.linspace(0.002, 0.998, 500))
    if typical[0] == typical[-1]:
        typical = known
    sizes = np.abs(typical[typical != 0])
    if np.ptp(typical) == 0:
        knee = float(sizes.max(initial=1))
        return knee, float(np.arcsinh(known[0] / knee)), CONSTANT
    bent = np.arcsinh(typical / (knees := np.geomspace(4 * sizes.max(), np.quantile(sizes, 0.1), 16))[:, None])
    centres, spreads = bent.mean(axis=1), bent.std(axis=1)
    best = np.abs((((bent - centres[:, None]) / spreads[:, None]) ** 3).mean(axis=1)).argmin()
    return float(knees[best]), float(centres[best]), float(spreads[best])


def spread_within_sites(samples: Samples) -> np.ndarray:
    """Each slot's standard deviation inside a site, over that in the table. It is near 0 for place and climate."""
    shares = np.ones(samples.values.shape[1], np.float32)
    for slot, column in enumerate(samples.values.T):
        known = np.isfinite(column)
        values, sites = column[known].astype(float), samples.sites[known]
        counts = np.bincount(sites)
        if (freedom := len(values) - np.count_nonzero(counts)) > 1 and values.std() > 0:
            deviations = values - np.bincount(sites, values)[sites] / counts[sites]
            shares[slot] = np.sqrt((deviations**2).sum() / freedom) / values.std()
    return shares.clip(1e-3, 1)


def has_one_value_a_site(samples: Samples) -> np.ndarray:
    """For each slot, whether nearly all the sites that state it more than once give the same value each time."""
    order = np.argsort(samples.sites, kind="stable")
    starts = np.unique(samples.sites[order], return_index=True)[1]

    def is_constant(values: np.ndarray) -> bool:
        repeated = np.add.reduceat(np.isfinite(values), starts, dtype=int) > 1
        agreeing = repeated & (np.fmin.reduceat(values, starts) == np.fmax.reduceat(values, starts))
        return bool(repeated.sum() >= FEWEST_SITES_COMPARED and agreeing.sum() >= SITES_AGREEING * repeated.sum())

    return np.array([is_constant(column[order]) for column in samples.values.T])


def site_means(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """[row, column]: the mean of the known values at the row's site, or NaN."""
    order = np.argsort(sites, kind="stable")
    distinct, starts = np.unique(sites[order], return_index=True)
    sums, counts = (
        np.add.reduceat(part[order], starts, dtype=float) for part in (np.nan_to_num(values), np.isfinite(values))
    )
    with np.errstate(invalid="ignore"):
        return (sums / counts).astype(values.dtype)[np.searchsorted(distinct, sites)]
