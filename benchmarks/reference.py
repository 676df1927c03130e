"""The article's network and training loop, written plainly from its authors' description. The peer to beat."""

import copy
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.flux.validation.splits import Split
from soil_pipeline.land.sun import day_of_year
from soil_pipeline.traces.traceset import TraceSet

DRIVERS = ("t_soil_era5", "theta_soil_era5", "ssrd", "t_air")
EPOCHS, PATIENCE, BATCH = 100, 15, 32


class ArticleNetwork(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(inputs, 64, num_layers=2, dropout=0.1, batch_first=True)
        self.score = nn.Sequential(nn.Linear(64 + inputs, 32), nn.Tanh(), nn.Linear(32, 1))
        self.colonizer = nn.LSTM(inputs, 32, bidirectional=True, batch_first=True)
        self.colonized = nn.Linear(64, 1)
        self.flux = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
        self.scale_shift = nn.Linear(64, 2)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden, _ = self.encoder(inputs)
        scores = self.score(torch.cat([hidden, inputs], dim=-1))
        gate = functional.avg_pool1d(scores.mT, 47, stride=1, padding=23, count_include_pad=False).mT.sigmoid()
        logit = self.colonized(self.colonizer(inputs)[0])
        mixed = torch.lerp(hidden, gate * hidden, logit.sigmoid())
        scale, shift = self.scale_shift(hidden[:, -1:]).unbind(-1)
        return self.flux(mixed).squeeze(-1) * (functional.softplus(scale) + 0.5) + shift, logit.squeeze(-1)


class Epoch(NamedTuple):
    seconds: float
    validation_flux: np.ndarray  # Predictions for the validation steps.


class Reference:
    """One training run on traces of equal length. The data stay on the device."""

    def __init__(self, traces: TraceSet, split: Split, device: torch.device, seed: int = 42) -> None:
        self.started = time.perf_counter()
        torch.manual_seed(seed)
        self.train, self.validation = (
            torch.from_numpy(np.flatnonzero(traces.traces_with(steps))).to(device)
            for steps in (split.train, split.validation)
        )
        inputs, flux, colonized = (
            torch.from_numpy(values).float().unflatten(0, (len(traces), -1)).to(device) for values in arrays(traces)
        )
        seen = inputs[self.train].flatten(0, 1)
        self.inputs = (inputs - seen.mean(0)) / seen.std(0)
        self.flux_mean, self.flux_spread = flux[self.train].mean(), flux[self.train].std()
        self.flux, self.colonized = (flux - self.flux_mean) / self.flux_spread, colonized
        self.network = ArticleNetwork(inputs.shape[-1]).to(device)

    def epochs(self, patience: int = PATIENCE, most: int = EPOCHS) -> Iterator[Epoch]:
        """Trains, and leaves the network with the weights of its best epoch."""
        optimizer = torch.optim.AdamW(self.network.parameters(), lr=1e-3, weight_decay=1e-4)
        least, best_epoch, best = np.inf, 0, self.network.state_dict()
        for epoch in range(most):
            self.network.train()
            for batch in self.train[torch.randperm(len(self.train), device=self.train.device)].split(BATCH):
                optimizer.zero_grad()
                self._loss(batch)[0].backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                optimizer.step()
            self.network.eval()
            with torch.no_grad():
                loss, flux = self._loss(self.validation)
            if loss.item() < least:
                least, best_epoch, best = loss.item(), epoch, copy.deepcopy(self.network.state_dict())
            yield Epoch(time.perf_counter() - self.started, self._in_units(flux))
            if epoch - best_epoch >= patience:
                break
        self.network.load_state_dict(best)

    def fit(self) -> "Reference":
        list(self.epochs())
        return self

    @torch.no_grad()
    def predict(self) -> np.ndarray:
        """The flux at every step."""
        return self._in_units(torch.cat([self.network(batch)[0] for batch in self.inputs.split(100)]))

    def _loss(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        flux, logit = self.network(self.inputs[batch])
        colonization = functional.binary_cross_entropy_with_logits(logit, self.colonized[batch])
        return functional.mse_loss(flux, self.flux[batch]) + 0.1 * colonization, flux

    def _in_units(self, flux: Tensor) -> np.ndarray:
        return (flux * self.flux_spread + self.flux_mean).flatten().cpu().numpy()


def arrays(traces: TraceSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step: the article's inputs and the static inputs that ours gets, the flux, and 1 once colonized."""
    statics = [traces.about[name] for name in PROPERTIES if np.ptp(traces.about[name]) > 0]
    columns = [*map(traces.channel, DRIVERS), day_of_year(traces.time) / 366, *map(traces.per_step, statics)]
    colonized = traces.time >= traces.per_step(traces.about["colonized_at"])
    return np.stack(columns, axis=1, dtype=np.float32), traces.channel("flux"), colonized
