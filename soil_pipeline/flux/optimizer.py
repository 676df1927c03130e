"""AdamW for a network with a model axis: each model has its own rate and its own gradient clipping."""

import numpy as np
import torch
from torch import Tensor, nn

BETAS = (0.9, 0.98)
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.05


def one_cycle(peak: float, steps: int) -> np.ndarray:
    """The rate at each step: a short linear rise, then a linear fall."""
    progress = (np.arange(steps) + 0.5) / steps
    return peak * np.minimum(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))


class Optimizer:
    """Makes the network's parameters views of one [model, parameter] tensor, and updates that."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        self.flat = torch.cat([parameter.data.flatten(1) for parameter in self.parameters], dim=1)
        views = self.flat.split([parameter[0].numel() for parameter in self.parameters], dim=1)
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        self.mean, self.square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.count = self.flat.new_zeros(())

    def step(self, losses: Tensor, rates: Tensor) -> None:
        """One update, from each model's loss and rate. A model whose rate is 0 stays as it is."""
        gradients = torch.autograd.grad(losses.sum(), self.parameters)
        gradient = torch.cat([part.flatten(1) for part in gradients], dim=1)
        gradient *= (MAX_GRADIENT_NORM / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        self.count += 1
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(gradient.square(), 1 - BETAS[1])
        spread = (self.square / (1 - BETAS[1] ** self.count)).sqrt_().add_(1e-8)
        direction = self.mean / (spread * (1 - BETAS[0] ** self.count))
        self.flat -= rates[:, None] * direction.add_(self.flat, alpha=WEIGHT_DECAY)
