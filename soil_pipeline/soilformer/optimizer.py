"""Muon for the network's linear layers and AdamW for the rest, which takes far fewer steps than AdamW alone.

torch's own Muon works in bfloat16, which most processors only emulate.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

BETAS = (0.9, 0.98)
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 1.0
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # From Jordan et al. 2024, as torch.optim.Muon has them.
ADAM_STEP_SIZE = 0.2  # The root mean square of a typical Adam update. Matching it lets both share one rate.


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        self.parameters, self.count = list(network.parameters()), 0
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.flat = torch.cat([parameter.data.flatten() for parameter in self.parameters])
        self.mean, self.square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        weights = {id(module.weight) for module in network.modules() if isinstance(module, nn.Linear)}
        self.matrices: dict[torch.Size, list[int]] = defaultdict(list)  # Those of one shape are handled at once.
        for place, (parameter, view) in enumerate(zip(self.parameters, self.flat.split(self.sizes), strict=True)):
            parameter.data = view.view_as(parameter)
            if id(parameter) in weights:
                self.matrices[parameter.shape].append(place)

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in gradients])
        gradient *= (MAX_GRADIENT_NORM / gradient.norm()).clamp(max=1)
        self.count += 1
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(gradient.square(), 1 - BETAS[1])
        spread = (self.square / (1 - BETAS[1] ** self.count)).sqrt_().add_(1e-8)
        direction = self.mean / (spread * (1 - BETAS[0] ** self.count))
        parts, ahead = direction.split(self.sizes), gradient.lerp(self.mean, BETAS[0]).split(self.sizes)
        for shape, places in self.matrices.items():
            updates = _orthogonalized(torch.stack([ahead[place].view(shape) for place in places]))
            for place, update in zip(places, ADAM_STEP_SIZE * max(shape) ** 0.5 * updates, strict=True):
                parts[place].view(shape).copy_(update)
        self.flat -= rate * direction.add_(self.flat, alpha=WEIGHT_DECAY)


def _orthogonalized(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalized(matrices.mT).mT
    first, third, fifth = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(
            matrices, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), matrices, beta=first
        )
    return matrices
