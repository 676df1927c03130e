"""A SoilFormer on disk: a card in JSON, and its arrays as safetensors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.device import best_device
from soil_pipeline.errors import SoilError
from soil_pipeline.soilformer import names, physics
from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.findings import CARD, WEIGHTS
from soil_pipeline.soilformer.gaussian_process import Process
from soil_pipeline.soilformer.member import Member
from soil_pipeline.soilformer.model import SoilFormer
from soil_pipeline.soilformer.network import Network, Shape
from soil_pipeline.soilformer.samples import PLACE_LIKE
from soil_pipeline.storage import verify

_PLAIN_FIELDS = ("origin", "data_fingerprint", "group", "photo_columns")
_CONSTANT_WITHIN = 2e-3  # The spread within sites of a slot that has one value at each.


def save_model(model: SoilFormer, folder: Path) -> None:
    arrays, members = {"interval_scales": torch.tensor(model.interval_scales)}, []
    for number, member in enumerate(model.members):
        own = member.network.state_dict() | {"photo_projection": torch.tensor(member.photo_projection)}
        for at, process in enumerate(member.processes):
            own |= {f"process.{at}.{name}": array for name, array in process._asdict().items()}
        arrays |= {f"{number}.{name}": array for name, array in own.items()}
        members.append({"encoding": member.encoding.as_json(), "processes": len(member.processes)})
    save_file({name: array.cpu().contiguous().clone() for name, array in arrays.items()}, folder / WEIGHTS)
    card = {name: getattr(model, name) for name in _PLAIN_FIELDS}
    card |= {"settings": asdict(model.settings), "shape": asdict(model.members[0].network.shape)}
    (folder / CARD).write_text(json.dumps(card | {"encoding": model.encoding.as_json(), "members": members}, indent=1))


def load_model(folder: Path) -> SoilFormer:
    if not (folder / CARD).exists():
        raise SoilError(f"{folder} holds no SoilFormer. Make one with `soil-pipeline soilformer train`.")
    verify(folder)
    card, arrays = json.loads((folder / CARD).read_text()), load_file(folder / WEIGHTS)
    if "members" not in card:
        _upgrade(card, arrays)
    shape = Shape(**card["shape"])
    return SoilFormer(
        [_member(entry, shape, _under(f"{number}.", arrays)) for number, entry in enumerate(card["members"])],
        Encoding.from_json(card["encoding"]),
        arrays["interval_scales"].numpy(),
        settings=SoilFormerSettings(**card["settings"]),
        **{name: card[name] for name in _PLAIN_FIELDS},
    )


def _member(entry: dict[str, Any], shape: Shape, arrays: dict[str, Tensor]) -> Member:
    projection = arrays["photo_projection"].numpy()
    network = Network(shape, arrays["classes"].clone(), arrays["within"].clone(), projection.shape[1])
    network.to(best_device()).load_state_dict({name: arrays[name] for name in network.state_dict()})
    processes = [Process(**_under(f"process.{at}.", arrays)) for at in range(entry["processes"])]
    return Member(Encoding.from_json(entry["encoding"]), projection, network, processes)


def _under(prefix: str, arrays: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _upgrade(card: dict[str, Any], arrays: dict[str, Tensor]) -> None:
    """Restates a model of release 0.1.0, whose members are networks alone and share one encoding."""
    encoding, within = card["encoding"], arrays["0.within"].numpy()
    slots, by_site = encoding["slots"], within < _CONSTANT_WITHIN
    columns = [feature["name"] for feature in encoding["features"] for _ in range(feature["length"])]
    laboratory = names.laboratory_columns(columns, (np.array(slots["classes"]) == 0) & ~by_site)
    of_place = (within < PLACE_LIKE) & ~laboratory
    slots |= {"analysis": slots["family"], "laboratory": laboratory, "of_place": of_place}
    limits = [physics.limits_of(name, np.array(ends)) for name, *ends in zip(columns, *encoding["bounds"], strict=True)]
    encoding |= {"usual_range": encoding["extent"], "limits": np.array(limits).T, "by_site": by_site}
    encoding["typical"] = np.full(len(columns), np.nan)
    card["members"] = [{"encoding": encoding, "processes": 0}] * card["settings"]["members"]
    arrays |= {f"{number}.photo_projection": arrays["photo_projection"] for number in range(len(card["members"]))}
    without_support, with_support = arrays["interval_scales"]
    arrays["interval_scales"] = torch.stack([without_support, with_support, without_support])
