"""A trained SoilFormer, with everything that it needs to fill a table."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from soil_pipeline.channels import Origin
from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.device import best_device
from soil_pipeline.errors import SoilError
from soil_pipeline.soilformer import physics
from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.findings import CARD, WEIGHTS
from soil_pipeline.soilformer.inference import estimate
from soil_pipeline.soilformer.intervals import widened
from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Network, Shape
from soil_pipeline.soilformer.samples import Samples
from soil_pipeline.storage import verify


@dataclass(frozen=True)
class SoilFormer:
    networks: Sequence[Network]
    encoding: Encoding
    interval_scales: np.ndarray  # [without or with support from neighbours, slot]
    photo_projection: np.ndarray
    photo_columns: list[str]
    group: str | None
    settings: SoilFormerSettings
    origin: Origin
    data_fingerprint: str

    def pool(self, samples: Samples) -> Pool:
        within = self.networks[0].within
        return Pool(samples, self.encoding.slots.classes > 0, within.cpu().numpy(), within.device)

    def complete(self, raw: np.ndarray, sites: np.ndarray, photos: np.ndarray) -> physics.Filled:
        """Fills the blanks of [row, slot] values. For a class, `low` holds its probability."""
        encoding, blank = self.encoding, np.isnan(raw)
        filled = physics.Filled(raw.copy(order="F"), raw.copy(order="F"), raw.copy(order="F"))
        pool = self.pool(Samples(encoding.slots.standardize(raw), sites, photos))
        everyone = torch.arange(len(pool), device=pool.values.device)
        for part in estimate(self.networks, pool, everyone, pool.values, pool.values.isnan()):
            cells, is_class = (pool.order[part.row], part.slot), encoding.slots.classes[part.slot] > 0
            low, high = widened(part, self.interval_scales)
            filled.low[cells] = np.where(is_class, part.probability, encoding.restore(low, part.slot))
            filled.value[cells] = np.where(is_class, part.value, encoding.restore(part.value, part.slot))
            filled.high[cells] = encoding.restore(high, part.slot)
        for composition in encoding.compositions:
            physics.add_up(filled, blank, composition)
        return filled

    def save(self, folder: Path) -> None:
        weights = {name: tensor.cpu() for name, tensor in torch.nn.ModuleList(self.networks).state_dict().items()}
        arrays = {name: torch.tensor(getattr(self, name)) for name in ("interval_scales", "photo_projection")}
        save_file({name: tensor.contiguous() for name, tensor in (weights | arrays).items()}, folder / WEIGHTS)
        card = {name: getattr(self, name) for name in ("origin", "data_fingerprint", "group", "photo_columns")}
        card |= {"settings": asdict(self.settings), "shape": asdict(self.networks[0].shape)}
        (folder / CARD).write_text(json.dumps(card | {"encoding": self.encoding.as_json()}, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "SoilFormer":
        if not (folder / CARD).exists():
            raise SoilError(f"{folder} holds no SoilFormer. Make one with `soil-pipeline soilformer train`.")
        verify(folder)
        card, weights = json.loads((folder / CARD).read_text()), load_file(folder / WEIGHTS)
        scales, projection = (weights.pop(name).numpy() for name in ("interval_scales", "photo_projection"))
        settings, shape = SoilFormerSettings(**card.pop("settings")), Shape(**card.pop("shape"))
        networks = [
            Network(shape, weights["0.classes"].clone(), weights["0.within"].clone(), projection.shape[1])
            for _ in range(settings.members)
        ]
        torch.nn.ModuleList(networks).to(best_device()).load_state_dict(weights)
        encoding = Encoding.from_json(card.pop("encoding"))
        return cls(networks, encoding, scales, projection, settings=settings, **card)
