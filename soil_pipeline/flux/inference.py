"""Runs a trained network over whole traces."""

import numpy as np
import torch

from soil_pipeline.device import best_device
from soil_pipeline.flux.network.features import HEADS, Examples
from soil_pipeline.flux.network.feed import Feed
from soil_pipeline.flux.network.layers import FluxNetwork, Outputs
from soil_pipeline.flux.network.loss import FLUX_OFFSET
from soil_pipeline.flux.network.schedule import Column, pieces_of, reading_plan, whole_traces

MOST_LANES = 32
CHUNK = 256


@torch.no_grad()
def infer(network: FluxNetwork, examples: Examples, only: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The ensemble's outputs at each step, in their own units, and NaN at steps without drivers.

    `sigma` is the error's standard deviation on log(flux + offset). A head that had no labels is left out.
    With `only`, just the flagged steps are computed, each stretch after a short warm-up as in training.
    """
    device = best_device()
    network.to(device)
    pieces = whole_traces(examples) if only is None else pieces_of(examples, only, only)
    lengths = pieces.stop - pieces.start
    lanes = int(np.clip(lengths.sum() // lengths.max(), 1, MOST_LANES))
    plan = reading_plan(examples, pieces, lanes, CHUNK)
    feed, state = Feed(examples, CHUNK, device), network.zero_state(lanes)
    names = [*HEADS, "sigma", "attention"]
    results = np.full((len(names), len(examples.rows)), np.nan, np.float32)
    offsets = np.arange(CHUNK)[:, None]
    batches = feed.batches(np.repeat(plan[:, None], network.models, axis=1))
    for chunks, batch in zip(plan, batches, strict=True):
        outputs, _ = feed.run(network, *batch, state)
        inside = (offsets >= chunks[:, Column.WARM_UP]) & (offsets < chunks[:, Column.LENGTH])
        results[:, (chunks[:, Column.START] + offsets)[inside]] = _combine(network, outputs).cpu().numpy()[:, inside]
    results[:, ~examples.driven] = np.nan
    absent = {head for head, trained in zip(HEADS, network.trained_heads[0], strict=True) if not trained}
    absent |= set() if network.attention else {"attention"}
    return {name: values for name, values in zip(names, results, strict=True) if name not in absent}


def _combine(network: FluxNetwork, outputs: Outputs) -> torch.Tensor:
    flux = outputs.log_flux.exp()
    disagreement = torch.log(flux + FLUX_OFFSET * network.typical_flux).var(0, correction=0)
    scaler = network.label_scaler
    spread = torch.where(scaler.gain > 0, 1 / scaler.gain, 0)
    mbc, soc = (
        torch.expm1(getattr(outputs, name) * spread[..., HEADS.index(name)] + scaler.mean[..., HEADS.index(name)])
        for name in ("mbc", "soc")
    )
    means = torch.stack([flux, outputs.colonization_logit.sigmoid(), mbc, soc]).mean(1)
    sigma = (torch.exp(2 * outputs.log_sigma).mean(0) + disagreement).sqrt()
    return torch.cat([means, sigma[None], outputs.attention.mean(0, keepdim=True)])


def attention_weights(attention: np.ndarray, window: int) -> np.ndarray:
    """For one trace's `attention` output: [step, lag], the share that each step gave to each earlier one."""
    padded = np.concatenate([np.zeros(window - 1), np.nan_to_num(attention)])
    weights = np.lib.stride_tricks.sliding_window_view(padded, window)[:, ::-1]
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=1, keepdims=True)
