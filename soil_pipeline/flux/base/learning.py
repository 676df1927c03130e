"""Trains the base model as it is used: by how well the calibration predicts the readings that it was not shown.

The Gaussian process is `calibration.posterior`'s, written here with a dense kernel so that torch can differentiate it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from soil_pipeline.flux.base import series as measured
from soil_pipeline.flux.base.atlas import atlas_without_own, fit_atlas
from soil_pipeline.flux.base.episodes import KINDS, Choice
from soil_pipeline.flux.base.model import MEMBERS, BaseModel, blind_member
from soil_pipeline.flux.base.series import Series
from soil_pipeline.flux.base.site_prior import LINEAR, START, TRAITS, SitePrior, traits_of
from soil_pipeline.flux.calibration.regressors import FREQUENCIES, SMOOTH_WAVES
from soil_pipeline.flux.calibration.scale import LEVEL_FREEDOM, LOWEST, OFFSET, PRIOR_READINGS, height
from soil_pipeline.flux.calibration.terms import DRIFTING, LASTING, SCATTER, SMOOTH, positions

STEPS = 300
RATE = 0.15  # In standard deviations of the numbers' own priors.
RIDGE = 0.014
SQUARED_ERROR_WEIGHT, TOTAL_WEIGHT = 6.0, 0.6  # Beside the readings' likelihood.
MARGIN_DEGREES = 0.5  # A member is blind this far beyond its squares, so that neighbouring plots are left out together.
# For each part of a site's prior: how far it may lie from START at a usual site, and how far a trait may move it.
LEEWAY = SitePrior(
    level=(0.5, 0.3),
    weights=(0.15, 0.02),
    level_spread=(0.5, 0.1),
    lasting_spread=(0.7, 0.1),
    drift_spread=(0.7, 0.15),
    memory_days=(0.7, 0),
    smooth_spread=(0.7, 0.15),
    smooth_distance=(0.1, 0),  # Episodes are too short to show how a rough function overfits a long record.
    scatter=(0.7, 0.1),
    correlated=(0.7, 0),
    correlation_hours=(0.7, 0),
)


class Batch(NamedTuple):
    """Readings of several episodes, as [episode, reading]. Shorter episodes are padded."""

    terms: Tensor
    days: Tensor
    flux: Tensor
    real: Tensor


class Predicted(NamedTuple):
    flux: Tensor
    departure: Tensor  # Of the asked readings from the posterior mean, on the offset logarithm's scale.
    variance: Tensor  # Of each.
    total_variance: Tensor  # Of the relative error of their sum.
    log_slope: Tensor  # Of that scale against flux, which a likelihood of the flux needs.


def train_base(data: Path, steps: int = STEPS, members: Sequence[int] = range(MEMBERS)) -> BaseModel:
    torch.set_flush_denormal(True)  # Kernels between distant readings underflow, which is slow.
    hourly, visited, totals = measured.hourly_sites(data), measured.campaigns(data), measured.annual_totals(data)
    sites = pd.concat([hourly.sites, visited.sites], ignore_index=True)
    series = {True: list(measured.hourly_series(hourly)), False: list(measured.campaign_series(visited))}
    return fit_members(series, sites, totals, steps, members)


def fit_members(
    series: dict[bool, list[Series]], sites: pd.DataFrame, totals: pd.DataFrame, steps: int, members: Sequence[int]
) -> BaseModel:
    matrices, atlases = [], []
    for member in members:
        unseen = {study for table in (sites, totals) for study in table.loc[_near_squares_of(member, table), "study"]}
        own_sites, own_totals = (table[~table["study"].isin(unseen)] for table in (sites, totals))
        about = own_sites.assign(atlas=atlas_without_own(own_totals, own_sites)).set_index("site")
        about["share"] = about.groupby("study")["lat"].transform("size") ** -0.7
        own = {kind: [each for each in some if each.site in about.index] for kind, some in series.items()}
        matrices.append(_fit_matrix(own, about, steps, np.random.default_rng(member)))
        atlases.append(fit_atlas(own_totals))
    share = np.log([totals["microbial_share"].median()], dtype=np.float32)
    return BaseModel(np.stack(matrices), np.stack(atlases), share)


def _near_squares_of(member: int, places: pd.DataFrame) -> list[bool]:
    shifts = (-MARGIN_DEGREES, MARGIN_DEGREES)
    return [
        any(blind_member(lat + north, lon + east) == member for north in shifts for east in shifts)
        for lat, lon in zip(places["lat"], places["lon"], strict=True)
    ]


def _fit_matrix(
    series: dict[bool, list[Series]], about: pd.DataFrame, steps: int, rng: np.random.Generator
) -> np.ndarray:
    start, leeway = _start_and_leeway()
    departure = torch.zeros_like(start, requires_grad=True)
    optimizer, mean = torch.optim.Adam([departure], RATE), torch.zeros_like(start)
    traits = {
        kind: torch.tensor(np.stack([traits_of(each.climate, about.at[each.site, "atlas"]) for each in some]))
        for kind, some in series.items()
    }
    shares = {kind: about.loc[[each.site for each in some], "share"].to_numpy() for kind, some in series.items()}
    covers = [TRAITS.index(name) for name in TRAITS[TRAITS.index("wetland") :]]
    for step in range(steps):
        loss = RIDGE * departure.square().sum() / 2
        for kind in KINDS:
            chosen = rng.choice(
                len(shares[kind.hourly]), kind.episodes, p=shares[kind.hourly] / shares[kind.hourly].sum()
            )
            some, own_traits = [series[kind.hourly][at] for at in chosen], traits[kind.hourly][chosen]
            own_traits[:, covers] *= torch.tensor(rng.random((kind.episodes, 1)) > 0.1)  # Users leave it blank, too.
            prior = SitePrior.of(own_traits @ (start + leeway * departure), torch.exp)
            loss = loss + kind.weight * _loss(prior, some, [kind.choose(each, rng) for each in some])
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = RATE * min(1, 1.5 * (1 - step / steps) + 0.1)
        optimizer.step()
        # The second half's mean is steadier than its end.
        mean.lerp_(departure.detach(), 1 / max(step - steps // 2, 1))
    return (start + leeway * mean).numpy()


def _start_and_leeway() -> tuple[Tensor, Tensor]:
    """Each as [trait, number]."""
    first = np.concatenate([values if name in LINEAR else np.log(values) for name, values in START._asdict().items()])
    usual, by_trait = np.repeat(np.array(LEEWAY), list(map(len, START)), axis=0).T
    start = np.vstack([first, np.zeros((len(TRAITS) - 1, len(first)))])
    return torch.tensor(start).float(), torch.tensor(np.vstack([usual, *[by_trait] * (len(TRAITS) - 1)])).float()


def _loss(prior: SitePrior[Tensor], series: Sequence[Series], choices: Sequence[Choice]) -> Tensor:
    shown, asked = (batch_of(series, readings) for readings in zip(*choices, strict=True))
    predicted = predict(prior, torch.tensor(np.stack([each.typical_terms for each in series])), shown, asked)

    def mean(values: Tensor) -> Tensor:
        return (values * asked.real).sum(1) / asked.real.sum(1)

    level = mean(asked.flux).clamp(min=0.02)
    likelihood = mean(_student(predicted.departure, predicted.variance, 12) - predicted.log_slope)
    variance = mean((asked.flux - level[:, None]).square()) + (0.1 * level) ** 2
    squared_error = torch.log(mean((predicted.flux - asked.flux).square()) / variance + 0.3)
    total = _student(torch.log(mean(predicted.flux).clamp(min=0.01) / level), predicted.total_variance, 12)
    return (likelihood + SQUARED_ERROR_WEIGHT * squared_error + TOTAL_WEIGHT * total).mean()


def _student(error: Tensor, variance: Tensor, freedom: float) -> Tensor:
    """The negative log density of Student's t, scaled to have that variance."""
    return (variance.log() + (freedom + 1) * torch.log1p(error.square() / variance / (freedom - 2))) / 2


def batch_of(series: Sequence[Series], readings: Sequence[np.ndarray]) -> Batch:
    longest = max(map(len, readings))
    padded = [np.pad(each, (0, longest - len(each))) for each in readings]
    terms, days, flux = zip(
        *(
            (one.terms[at], one.days[at] - one.days[0] // 1, one.flux[at])
            for one, at in zip(series, padded, strict=True)
        ),
        strict=True,
    )
    real = [np.arange(longest) < len(each) for each in readings]
    return Batch._make(torch.tensor(np.stack(part), dtype=torch.float32) for part in (terms, days, flux, real))


def predict(prior: SitePrior[Tensor], typical_terms: Tensor, shown: Batch, asked: Batch) -> Predicted:
    """The asked readings, given those that are shown."""
    both, count = Batch._make(torch.cat(pair, dim=1) for pair in zip(shown, asked, strict=True)), shown.real.shape[1]
    expected, typical = (
        torch.exp(prior.level + (terms[..., positions(LASTING)] @ prior.weights[..., None])[..., 0])
        for terms in (both.terms, typical_terms)
    )
    gain = torch.ones_like(prior.level)
    if count:
        read, foreseen = ((values * shown.real).sum(1, keepdim=True) for values in (shown.flux, expected[:, :count]))
        gain = (read / foreseen).clamp(min=0.01)
    expected, offset = gain * expected, OFFSET * gain * typical.mean(1, keepdim=True)
    lifted = torch.maximum(both.flux + offset, LOWEST * offset)
    scaling = expected / (expected + offset)  # How far a factor on the flux moves its offset logarithm.
    departure = torch.log(lifted / (expected + offset)) + scaling * gain.log()
    level_variance = (LEVEL_FREEDOM * prior.level_spread**2 + gain.log() ** 2) / (LEVEL_FREEDOM + (count > 0))
    kernel, passing = _kernel(prior, both, scaling * level_variance.sqrt(), height(expected, offset, torch.log))

    inner = kernel[:, :count, :count] * shown.real[:, None] * shown.real[..., None] + torch.diag_embed(1 - shown.real)
    right = torch.cat([kernel[:, :count, count:], departure[:, :count, None]], dim=2) * shown.real[..., None]
    across, whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(inner), right, upper=False).split(
        [asked.real.shape[1], 1], 2
    )
    scale = (PRIOR_READINGS + whitened.square().sum(1)) / (PRIOR_READINGS + shown.real.sum(1, keepdim=True))
    covariance = scale[..., None] * (kernel[:, count:, count:] - across.mT @ across)
    mean, variance = (across * whitened).sum(1), covariance.diagonal(dim1=1, dim2=2)
    median = (expected + offset)[:, count:] * torch.exp(mean - scaling[:, count:] * gain.log())
    raised = median * torch.exp(torch.minimum(variance, scale * passing[:, count:]) / 2)
    shares = raised * asked.real / ((raised - offset).clamp(min=0.01) * asked.real).sum(1, keepdim=True)
    total_variance = (shares[:, None] @ covariance @ shares[..., None])[:, 0, 0]
    return Predicted(raised - offset, departure[:, count:] - mean, variance, total_variance, -lifted[:, count:].log())


def _kernel(prior: SitePrior[Tensor], readings: Batch, level: Tensor, height: Tensor) -> tuple[Tensor, Tensor]:
    """The readings' covariance, and the part of each one's variance that passes: its drift's and its scatter's."""
    terms, days = readings.terms, readings.days
    lasting = torch.cat([level[..., None], terms[..., positions(LASTING)] * prior.lasting_spread[:, None]], dim=2)
    kernel, apart = lasting @ lasting.mT, (days[:, None] - days[..., None]).abs()
    drifting = terms[..., positions([name for name, _ in DRIFTING])] * prior.drift_spread[:, None]
    for column, memory in zip(drifting.unbind(2), prior.memory_days.unbind(1), strict=True):
        kernel = kernel + column[:, None] * column[..., None] * torch.exp(
            (apart / -memory[:, None, None]).clamp(min=-30)
        )
    angles = terms[..., positions(SMOOTH)] / prior.smooth_distance[:, None] @ torch.tensor(FREQUENCIES)
    waves = torch.cat([angles.sin(), angles.cos()], dim=2) * prior.smooth_spread[..., None] / SMOOTH_WAVES**0.5
    kernel = kernel + waves @ waves.mT
    scatter = torch.exp(
        (torch.cat([terms[..., positions(SCATTER)], height[..., None]], 2) @ prior.scatter[..., None])[..., 0]
    )
    correlated_share = (prior.correlated**2 / (1 + prior.correlated**2))[..., None]
    same_day = days[:, None].floor() == days[..., None].floor()
    correlation = correlated_share * same_day * torch.exp(-24 * apart.clamp(max=1) / prior.correlation_hours[..., None])
    correlation = correlation + (1 - correlated_share) * torch.eye(days.shape[1])
    return kernel + scatter[:, None] * scatter[..., None] * correlation, drifting.square().sum(2) + scatter.square()
