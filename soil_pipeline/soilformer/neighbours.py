"""Finds each sample's neighbours: the most similar other samples of its site, such as the layers next to it."""

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.soilformer.samples import Samples

LARGEST_POOL = 4096  # A larger site is searched in parts, which keeps the cost linear.
SMALL_SITES_TOGETHER = 256
QUERIES_AT_ONCE = 512
BLANK_COST = 1.0  # What a neighbour's blank adds to the squared distance.
LEAST_SPREAD = 0.02


class Pool:
    """Samples on a device, sorted so that each site's rows are together, whatever their order in the table."""

    def __init__(self, samples: Samples, is_class: np.ndarray, within: np.ndarray, device: torch.device) -> None:
        signature = np.zeros(len(samples))
        for slot, column in enumerate(samples.values.T):
            signature += np.nan_to_num(column, nan=-9.0) * np.sqrt(slot + 2.0)
        self.order = np.lexsort((signature, samples.sites))
        ordered = samples[self.order]
        self.values, self.sites, self.photos = (
            torch.as_tensor(array, device=device) for array in (ordered.values, ordered.sites, ordered.photos)
        )
        self.weights = torch.as_tensor(~is_class / within.clip(LEAST_SPREAD), device=device).float()
        _, starts, sizes = np.unique(ordered.sites, return_index=True, return_counts=True)
        self.site_sizes = torch.as_tensor(np.repeat(sizes, sizes), device=device)
        self.edges = _block_edges(starts, sizes)

    def __len__(self) -> int:
        return len(self.values)

    def nearest(self, rows: Tensor, visible: Tensor, count: int) -> Tensor:
        """[row, count] positions in the pool, -1 where the site has no more. `rows` ascend.

        Only the `visible` values of those rows are compared, so that a hidden value cannot pick its own likeness.
        """
        found = rows.new_full((len(rows), count), -1)
        cuts = np.searchsorted(rows.cpu().numpy(), self.edges)
        for start, end, first, last in zip(self.edges, self.edges[1:], cuts, cuts[1:], strict=False):
            if not count or first == last or self.site_sizes[start:end].max() == 1:
                continue
            origin = self.values[start:end].nanmean(dim=0).nan_to_num()
            has, others = self._scaled(self.values[start:end], origin)
            keys, blanks = torch.cat([has, -2 * others, others**2], dim=1).T, BLANK_COST * (1 - has).sum(dim=1)
            for part in torch.arange(first, last, device=rows.device).split(QUERIES_AT_ONCE):
                sees, own = self._scaled(visible[part], origin)
                distances = torch.addmm(blanks, torch.cat([own**2, own, sees], dim=1), keys)
                if self.sites[start] != self.sites[end - 1]:
                    distances.masked_fill_(self.sites[rows[part], None] != self.sites[start:end], torch.inf)
                distances.scatter_(1, rows[part, None] - start, torch.inf)
                best = distances.topk(min(count, end - start), largest=False, sorted=False)
                found[part, : best.indices.shape[1]] = (best.indices + start).where(best.values.isfinite(), -1)
        return found

    def gather(self, positions: Tensor) -> Tensor:
        """[row, neighbour, slot] values."""
        return self.values[positions].masked_fill_(positions[..., None] < 0, torch.nan)

    def _scaled(self, values: Tensor, origin: Tensor) -> tuple[Tensor, Tensor]:
        return values.isfinite().float(), ((values - origin) * self.weights).nan_to_num()


def _block_edges(starts: np.ndarray, sizes: np.ndarray) -> list[int]:
    """Cuts the rows into blocks that are searched at once: several small sites, or a part of a large one."""
    edges = [0]
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        if start > edges[-1] and start + size - edges[-1] > SMALL_SITES_TOGETHER:
            edges.append(start)
        parts = -(-size // LARGEST_POOL)
        edges += [start + size * part // parts for part in range(1, parts)]
    return [*edges, int(sizes.sum())]
