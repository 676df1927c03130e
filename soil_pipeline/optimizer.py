"""Muon for the hidden matrices and AdamW for the rest. Each model has its own rate and gradient clipping.

Muon steps along the nearest orthogonal matrix to the momentum (Jordan et al. 2024), which strongly
correlated inputs reward. Its steps are scaled to AdamW's size (Liu et al. 2025), so one rate serves both.
torch's own Muon has no model axis, and works in bfloat16, which most processors only emulate.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

BETAS = (0.9, 0.98)
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.05
ADAM_STEP_SIZE = 0.2  # The root mean square of a usual AdamW direction.


def one_cycle(peak: float, steps: int) -> np.ndarray:
    """The rate at each step: a short linear rise, then a linear fall."""
    progress = (np.arange(steps) + 0.5) / steps
    return (peak * np.minimum(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))).astype(np.float32)


def orthogonalized(matrices: Tensor) -> Tensor:
    """Moves the singular values of each of a batch of matrices near 1, by a Newton-Schulz iteration."""
    if matrices.shape[1] < matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices.mT @ matrices
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, matrices, polynomial, beta=3.4445)
    return matrices


class Optimizer:
    """Makes the network's parameters views of one [model, parameter] tensor, and updates that.

    `matrices` names the parameters for Muon, each with the shape of the matrices that it holds.
    """

    def __init__(
        self, network: nn.Module, matrices: Mapping[Tensor, tuple[int, int]], weight_decay: float, models: int = 1
    ) -> None:
        self.weight_decay = weight_decay
        # Matrices of one shape lie side by side, so that they are orthogonalized as one batch.
        groups = defaultdict(list)
        for parameter in network.parameters():
            groups[matrices.get(parameter)].append(parameter)
        self.parameters = [parameter for group in groups.values() for parameter in group]
        self.groups = {
            shape: sum(parameter.numel() // models for parameter in group) for shape, group in groups.items()
        }
        self.flat = torch.cat([parameter.data.reshape(models, -1) for parameter in self.parameters], dim=1)
        views = self.flat.split([parameter.numel() // models for parameter in self.parameters], dim=1)
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        self.momentum = torch.zeros_like(self.flat)
        self.square = self.flat.new_zeros(models, self.groups[None])
        self.count = self.flat.new_zeros(())

    def step(self, losses: Tensor, rates: Tensor) -> None:
        """One update, from each model's loss and rate. A model whose rate is 0 stays as it is."""
        gradients = torch.autograd.grad(losses.sum(), self.parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(len(self.flat), -1) for part in gradients], dim=1)
        gradient *= (MAX_GRADIENT_NORM / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        self.count += 1
        self.momentum.lerp_(gradient, 1 - BETAS[0])
        sizes = list(self.groups.values())
        directions = [
            self._muon(own, momentum, shape) if shape else self._adam(own, momentum)
            for shape, own, momentum in zip(
                self.groups, gradient.split(sizes, 1), self.momentum.split(sizes, 1), strict=True
            )
        ]
        self.flat -= rates[:, None] * torch.cat(directions, dim=1).add_(self.flat, alpha=self.weight_decay)

    def _muon(self, gradient: Tensor, momentum: Tensor, shape: tuple[int, int]) -> Tensor:
        ahead = gradient.lerp(momentum, BETAS[0]).reshape(-1, *shape)
        return orthogonalized(ahead).reshape_as(gradient) * (ADAM_STEP_SIZE * max(shape) ** 0.5)

    def _adam(self, gradient: Tensor, momentum: Tensor) -> Tensor:
        self.square.lerp_(gradient.square(), 1 - BETAS[1])
        spread = (self.square / (1 - BETAS[1] ** self.count)).sqrt_().add_(1e-8)
        return momentum / (spread * (1 - BETAS[0] ** self.count))
