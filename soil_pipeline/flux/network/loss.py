"""The masked loss of each head."""

import torch
from torch import Tensor
from torch.nn import functional

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.network.layers import FluxNetwork, Outputs

# Errors are Gaussian on log(flux + FLUX_OFFSET x the typical flux), which is defined at zero flux.
FLUX_OFFSET = 0.1


def term_weights(settings: ModelSettings) -> list[float]:
    """In the order of `loss_terms`."""
    return [1.0, settings.colonization_weight, settings.biomass_weight, settings.soc_weight, 0.01]


def loss_terms(network: FluxNetwork, outputs: Outputs, labels: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """Sums and label counts, each [model, term], for flux, colonization, biomass, SOC and the variance.

    Flux has the Poisson deviance, whose optimum is the mean and so adds up to unbiased totals. It is
    divided by the site's mean flux, `level`, so that a rich site counts no more than a poor one.
    """
    known = ~labels.isnan()
    flux, colonization, _, _ = labels.nan_to_num().unbind(-1)
    _, _, mbc, soc = network.label_scaler(labels).nan_to_num().unbind(-1)
    flux = flux.clamp(min=0)
    predicted = outputs.log_flux.exp()
    deviance = predicted - flux - flux * outputs.log_flux + torch.xlogy(flux, flux)
    offset = FLUX_OFFSET * network.typical_flux
    residual = torch.log((flux + offset) / (predicted.detach() + offset))
    log_sigma = outputs.log_sigma.clamp(min=-7)
    terms = [
        2 * deviance / level[:, None],
        functional.binary_cross_entropy_with_logits(outputs.colonization_logit, colonization, reduction="none"),
        (outputs.mbc - mbc).square(),
        (outputs.soc - soc).square(),
        log_sigma + 0.5 * (residual * torch.exp(-log_sigma)).square(),
    ]
    mask = torch.cat([known, known[..., :1]], dim=-1)
    return torch.where(mask, torch.stack(terms, dim=-1), 0).sum((1, 2)), mask.sum((1, 2))


def total_loss(sums: Tensor, counts: Tensor, weights: Tensor) -> Tensor:
    """Each model's loss.

    Flux enters as half the log of its deviance, which is a likelihood with the dispersion fitted. So it stays
    in charge as its error falls, and the same weights suit noisy measurements and exact simulations.
    """
    flux, others = (sums / counts.clamp(min=1)).tensor_split([1], dim=1)
    return (torch.cat([0.5 * (flux + 1e-4).log(), others], dim=1) * weights).sum(1)
