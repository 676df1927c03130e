"""What a model expects at a site before it has read any of that site's flux.

The network fits its training sites closely, but on measured flux little of that carries over to a new site.
So it is averaged with a smooth response curve, weighted by how well each does on the validation readings.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soil_pipeline.channels import InputMode
from soil_pipeline.flux.calibration.conditions import Conditions, conditions_of
from soil_pipeline.flux.calibration.posterior import VISIT_HOURS, Spread, offset_log
from soil_pipeline.flux.validation.baseline import poisson_fit
from soil_pipeline.traces.traceset import TraceSet

Q10 = 2.0  # The response where the training data say nothing.
RESPONSE_RIDGE = 0.3
LEVEL_RIDGE = 3.0
READINGS_PER_SITE = 300
LEAST_VALIDATION_READINGS = 10
FAMILIAR_READINGS = 200
MOST_SITES = 100
KNOWN_SITE_PENALTY = 1.7  # The network's error variance outside the training period, over that in validation.
NEW_SITE_PENALTY = 8.0  # The same at a new site.
USUAL = Spread(level=0.4, drift=0.3, noise=0.15)  # What few sites or readings are drawn towards.


class Errors(NamedTuple):
    """Variances on `offset_log`'s scale. The curve's and the network's are without the readings' own noise."""

    curve: float
    network: float
    noise: float


class Blend(NamedTuple):
    network_share: float
    spread: Spread


@dataclass(frozen=True)
class Prior:
    response: list[float]  # The weights of `response_terms` in the logarithm of flux.
    levels: dict[str, float]  # What each training site adds to that logarithm.
    familiar: list[str]  # The sites with a long enough record to have taught the network more than a few hours.
    known: Blend  # At those.
    new: Blend  # At any other.

    def blend(self, site: str) -> Blend:
        return self.known if site in self.familiar else self.new

    def flux(self, traces: TraceSet, mode: InputMode, network: np.ndarray) -> np.ndarray:
        """The expected flux at each step, given the network's."""
        flux = np.empty_like(network)
        for site, trace in zip(traces.about["site"], conditions_of(traces, mode), strict=True):
            curve = np.exp(response_terms(trace) @ np.array(self.response, np.float32) + self.levels.get(site, 0))
            share = self.blend(site).network_share
            flux[trace.span] = network[trace.span] ** share * curve ** (1 - share)
        return flux

    @classmethod
    def from_json(cls, card: dict[str, Any]) -> "Prior":
        blends = (Blend(share, Spread(*spread)) for share, spread in (card["known"], card["new"]))
        return cls(card["response"], card["levels"], card["familiar"], *blends)


def response_terms(trace: Conditions) -> np.ndarray:
    """[step, term]. The first is constant, and the second is temperature in tens of degrees."""
    warmth = (trace.daily_temperature.clip(-10, 40) - 15) / 10
    wetness = trace.log_moisture - np.log(np.float32(0.22))
    seasonality = np.clip((abs(trace.latitude) - 10) / 35, 0, 1)
    terms = [
        np.ones_like(warmth),
        warmth,
        warmth**2,
        wetness,
        wetness**2,
        warmth * wetness,
        (trace.temperature - trace.daily_temperature) / 5,
        (trace.daily_temperature - trace.usual(trace.temperature, 720)) / 5,
        np.tanh(2 * (wetness - trace.usual(wetness, 720))),
        trace.wetting,
        *(trace.usual(values, 24 * 120) for values in (warmth, wetness)),
        *(seasonality * wave for wave in trace.season),
    ]
    return np.stack(terms, axis=1, dtype=np.float32)


def fit_prior(
    traces: TraceSet, terms: np.ndarray, train: np.ndarray, validation: np.ndarray, network: np.ndarray
) -> Prior:
    """Fits the curve to the training readings, and the rest to the validation readings.

    `terms` holds the `response_terms` of all steps. `network` is needed at the validation steps only.
    """
    flux = traces.channel("flux").clip(min=0)
    readings = np.isfinite(flux) & np.isfinite(terms).all(axis=1)
    groups = dict(zip(traces.about["site"], traces.about["group"], strict=True))
    sites = {site: steps[readings[steps]] for site, steps in traces.site_steps()}
    training = {site: rows for site, steps in sites.items() if len(rows := steps[train[steps]])}
    response, level_spread = _fit_response(terms, flux, training, groups)
    levels, errors = {}, []
    for site, rows in training.items():
        levels[site] = float(np.log(max(flux[rows].sum() / np.exp(terms[rows] @ response).sum(), 1e-3)))
        if len(held := sites[site][validation[sites[site]]]) >= LEAST_VALIDATION_READINGS:
            curve, typical = np.exp(terms[held] @ response + levels[site]), max(float(flux[rows].mean()), 1e-3)
            close = np.diff(held) <= traces.steps_in(VISIT_HOURS)
            errors.append(_errors(flux[held], curve, network[held], typical, close))
    usual = Errors(USUAL.drift**2, USUAL.drift**2, USUAL.noise**2)
    median = Errors._make(np.median(errors, axis=0).tolist()) if errors else usual
    known = _blend(median, KNOWN_SITE_PENALTY, level_spread=0, groups=np.inf)
    new = _blend(median, NEW_SITE_PENALTY, level_spread, groups=len({groups[site] for site in levels}))
    familiar = [site for site, rows in training.items() if len(rows) >= FAMILIAR_READINGS]
    return Prior(response.tolist(), levels, familiar, known, new)


def _fit_response(
    terms: np.ndarray, flux: np.ndarray, training: dict[str, np.ndarray], groups: dict[str, str]
) -> tuple[np.ndarray, float]:
    """A Poisson regression with a level for each site. Gives its weights, and how far sites lie from it.

    A rich site counts no more than a poor one, and a group counts as the square root of its sites.
    """
    chosen = list(training)[:: -(-len(training) // MOST_SITES)]
    samples = [training[site][:: -(-len(training[site]) // READINGS_PER_SITE)] for site in chosen]
    sizes = [len(rows) for rows in samples]
    rows, site = np.concatenate(samples), np.repeat(np.arange(len(chosen)), sizes)
    _, group, members = np.unique([groups[name] for name in chosen], return_inverse=True, return_counts=True)
    totals = np.maximum(np.bincount(site, flux[rows]), 0.02 * np.array(sizes))
    weights = 1 / (totals * np.sqrt(members[group]))
    count = terms.shape[1]
    ridge = np.concatenate([[1e-6], np.full(count - 1, RESPONSE_RIDGE), np.full(len(chosen), LEVEL_RIDGE)])
    centre = np.zeros(len(ridge))
    centre[1] = np.log(Q10)
    design = np.column_stack([terms[rows], np.eye(len(chosen))[site]])
    response = poisson_fit(design, flux[rows], weights[site], ridge, centre)[:count]
    ratios = totals / np.bincount(site, np.exp(terms[rows] @ response))
    return response, float(np.sqrt(np.mean(offset_log(ratios, 1, 1) ** 2)))


def _errors(flux: np.ndarray, curve: np.ndarray, network: np.ndarray, typical: float, close: np.ndarray) -> Errors:
    """One site's. Noise shows between readings that are `close` in time; without any, it is taken as a fifth."""
    of_curve, of_network = (offset_log(flux, predicted, typical) for predicted in (curve, network))
    noise = min(
        float(np.mean(np.diff(errors)[close] ** 2) / 2 if close.sum() >= 5 else np.mean(errors**2) / 5)
        for errors in (of_curve, of_network)
    )
    curve_error, network_error = (float(np.mean(errors**2)) for errors in (of_curve, of_network))
    return Errors(max(curve_error - noise, curve_error / 20), max(network_error - noise, network_error / 20), noise)


def _blend(errors: Errors, penalty: float, level_spread: float, groups: float) -> Blend:
    """Weights the two by their squared precisions, since their errors overlap and the better should prevail.

    The spread of levels counts `USUAL` as two more groups of sites.
    """
    curve, network, noise = errors
    share = 1 / (1 + (penalty * network / (curve + level_spread**2 + 1e-9)) ** 2)
    drift = (1 - share) ** 2 * curve + share**2 * penalty * network
    level = ((1 - share) * level_spread) ** 2
    level += (USUAL.level**2 - level) * 2 / (2 + groups)
    return Blend(share, Spread(level**0.5, max(drift**0.5, 0.01), max(noise**0.5, 0.01)))
