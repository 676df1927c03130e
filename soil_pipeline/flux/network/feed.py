"""Gathers the chunks that a plan names, and runs the network on them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.flux.network.features import HEADS, Examples
from soil_pipeline.flux.network.layers import FluxNetwork, Outputs, State
from soil_pipeline.flux.network.schedule import Column

RESIDENT_SHARE = 0.5  # Of a GPU's free memory.


class Feed:
    """The examples, loaded once. They stay on the device, unless they would crowd a GPU."""

    def __init__(self, examples: Examples, chunk: int, device: torch.device) -> None:
        self.device = device
        crowded = device.type == "cuda" and examples.rows.nbytes > RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
        self.copier = torch.cuda.Stream(device) if crowded else None
        self.rows = torch.from_numpy(examples.rows).to("cpu" if crowded else device)
        self.statics = torch.from_numpy(examples.statics).to(device)
        self.offsets = torch.arange(chunk, device=device)[:, None]

    def batches(self, plan: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        """For each step of the plan: its entry [model, lane, column] and rows [model, step, lane, feature]."""
        entries, offsets = torch.from_numpy(plan), self.offsets.to(self.rows.device)
        for entry, starts in zip(entries.to(self.device), entries[..., Column.START].to(self.rows.device), strict=True):
            positions = (starts[:, None] + offsets).clamp_(max=len(self.rows) - 1)
            yield entry, self._gather(positions.flatten()).unflatten(0, positions.shape)

    def _gather(self, positions: Tensor) -> Tensor:
        if self.copier is None:
            return self.rows.index_select(0, positions)
        # The host never waits for the card, so these copies run ahead of the steps that need them.
        pinned = torch.empty(len(positions), self.rows.shape[1], pin_memory=True)
        with torch.cuda.stream(self.copier):
            rows = torch.index_select(self.rows, 0, positions, out=pinned).to(self.device, non_blocking=True)
        torch.cuda.current_stream().wait_stream(self.copier)
        rows.record_stream(torch.cuda.current_stream())
        return rows

    def run(self, network: FluxNetwork, entry: Tensor, rows: Tensor, state: State) -> tuple[Outputs, Tensor]:
        """The network's outputs and the labels that count.

        `state` is a queue of lanes, changed in place: this step's are at its front, and go to its back.
        """
        inside = self.offsets < entry[:, None, :, Column.LENGTH]
        scored = inside & (self.offsets >= entry[:, None, :, Column.WARM_UP])
        inputs = torch.where(inside[..., None], rows[..., : -len(HEADS)], torch.nan)
        labels = torch.where(scored[..., None], rows[..., -len(HEADS) :], torch.nan)
        statics = self.statics[entry[..., Column.TRACE]]
        lanes, continues = entry.shape[1], entry[:, None, :, Column.CONTINUES, None]
        before = State(*(queue[:, :, :lanes] * continues for queue in state))
        outputs, after = network(inputs, statics, entry[..., Column.EMBEDDED], before)
        for queue, newest in zip(state, after, strict=True):
            queue.copy_(torch.cat([queue[:, :, lanes:], newest], dim=2))
        return outputs, labels
