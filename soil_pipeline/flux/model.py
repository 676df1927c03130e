"""A trained flux model, with everything that it needs to predict."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from soil_pipeline.channels import CHANNELS, PROPERTIES, Origin
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.base.model import FILE, BaseModel, packaged_base
from soil_pipeline.flux.calibration.blend import Blend, Share
from soil_pipeline.flux.calibration.conditions import conditions_of
from soil_pipeline.flux.calibration.estimate import Estimate, Unread
from soil_pipeline.flux.network.features import HEADS, make_examples
from soil_pipeline.flux.network.shape import Shape, Weights
from soil_pipeline.traces.traceset import TraceSet

STEPS_AT_ONCE = 1_500_000  # The network's inputs take far more memory than the traces do.
MOST_OUTSIDE = 0.1
_CARD, _WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class FluxModel:
    """The base model and, if a home had readings enough, the network that was trained on those."""

    settings: ModelSettings
    origin: Origin
    step_minutes: int
    ranges: dict[str, list[float]]  # Of the drivers and properties beside its flux readings, as [low, high].
    base: BaseModel = field(default_factory=packaged_base)
    blend: Blend = field(default_factory=Blend)
    weights: Weights = field(default_factory=dict)
    shape: Shape | None = None
    sites: list[str] = field(default_factory=list)  # In the order of the embedding.
    own_inputs: list[str] = field(default_factory=list)  # The home's own channels that the network reads.
    curves: list[list[list[float]]] = field(default_factory=list)  # [member, check]: step, and both losses.
    data_fingerprint: str = ""
    saw_kept_out: bool = False  # Release 0.1.0 kept other weeks out of training than those that models are judged on.

    @property
    def packaged(self) -> bool:
        """Whether it is the base model alone."""
        return self.shape is None

    @property
    def heads(self) -> set[str]:
        """What it predicts."""
        if self.packaged:
            return {"flux"}
        return {head for head, trained in zip(HEADS, self.weights["trained_heads"][0], strict=True) if trained}

    def outputs(self, traces: TraceSet, only: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """What the network says at each step, as `infer` describes it. It reads none of the traces' flux."""
        if self.shape is None:
            return {}
        from soil_pipeline.flux.inference import infer
        from soil_pipeline.flux.network.layers import FluxNetwork

        network, batch = FluxNetwork.of(self.shape, self.weights), traces.bounds[:-1] // STEPS_AT_ONCE
        results: dict[str, np.ndarray] = defaultdict(lambda: np.full(traces.bounds[-1], np.nan, np.float32))
        for chosen in (batch == number for number in np.unique(batch)):
            steps = traces.per_step(chosen)
            if only is None or only[steps].any():
                examples = make_examples(traces.select(chosen), self.settings, self.sites, self.own_inputs)
                for name, values in infer(network, examples, None if only is None else only[steps]).items():
                    results[name][steps] = values
        return dict(results)

    def estimate(self, traces: TraceSet, known: TraceSet | None = None, blind: bool = False) -> Estimate:
        """The flux of `traces`, calibrated on their own readings, or else on the same sites' in `known`.

        With `known`, it alone gives the readings and the sites' climates, and `traces` may overlap in time.
        Whatever is scored must be `blind`, since the base model may have been trained on the very site.
        """
        # Running the network is most of the work, so it is spared where nothing would come of it.
        is_asked = blind or self.heads != {"flux"} or any(map(self.blend.has_a_say, traces.about["site"]))

        def unread(traces: TraceSet) -> Unread:
            return Unread(traces, self.outputs(traces) if is_asked else {})

        source = None if known is None else unread(known)
        return Estimate(unread(traces), source, self.settings.input_mode, self.base, self.blend, blind)

    def predict(self, traces: TraceSet, known: TraceSet | None = None, blind: bool = False) -> dict[str, np.ndarray]:
        return self.estimate(traces, known, blind).outputs

    def outside_training(self, traces: TraceSet) -> dict[str, dict[str, str]]:
        """For each site: the properties out of range, and the drivers or the `season` if a tenth of its steps are.

        Each comes with words that set the site's values beside those of training.
        """
        found: dict[str, dict[str, str]] = {}
        for site, own, _ in traces.by_site():
            found[site] = {}
            for name, (low, high) in self.ranges.items():
                values = own.about[name] if name in PROPERTIES else own.channel(name)
                if _share_outside(values, low, high) > MOST_OUTSIDE:
                    about, (least, most) = (CHANNELS | PROPERTIES)[name], np.nanquantile(values, [0.02, 0.98])
                    span = f"{least:.3g}" if least == most else f"{least:.3g} to {most:.3g}"
                    found[site][name] = f"{about.long_name} {span} {about.unit} (training: {low:.3g} to {high:.3g})"
            if (share := self._share_in_unread_seasons(own)) > MOST_OUTSIDE:
                found[site]["season"] = f"{share:.0%} of the time in seasons that training has no flux of"
        return found

    def _share_in_unread_seasons(self, traces: TraceSet) -> float:
        if min(self.blend.seasons, default=1) >= 0.5:
            return 0
        support = [self.blend.season_support(trace) for trace in conditions_of(traces, self.settings.input_mode)]
        return float((np.concatenate(support) < 0.5).mean())

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        card = {
            entry.name: getattr(self, entry.name) for entry in fields(self) if entry.name not in ("weights", "base")
        }
        (folder / _CARD).write_text(json.dumps(card, indent=1, default=vars))
        self.base.save(folder)
        if self.weights:
            save_file(self.weights, folder / _WEIGHTS)

    @classmethod
    def load(cls, folder: Path) -> "FluxModel":
        from safetensors.numpy import load_file

        card = json.loads((folder / _CARD).read_text())
        card = _from_format_1(card) if "prior" in card else card
        card |= {"settings": ModelSettings(**card["settings"]), "blend": Blend.from_json(card["blend"])}
        if card["shape"]:
            card |= {"shape": Shape(**card["shape"]), "weights": load_file(folder / _WEIGHTS)}
        return cls(**card, base=BaseModel.load(folder) if (folder / FILE).exists() else packaged_base())


def _from_format_1(card: dict[str, Any]) -> dict[str, Any]:
    """Such a model had a response curve of its own, whose place the packaged base model takes.

    A home's network keeps its weights and its share. The old base model's had next to no share, and is left aside.
    """
    prior = card.pop("prior")
    if card.pop("packaged"):
        return card | {"shape": None, "blend": vars(Blend())}
    shares = {name: Share(prior[name][0], min(prior[name][1][1] / 0.3, 1)) for name in ("known", "new")}
    return card | {
        "blend": {"trained": list(prior["levels"]), "familiar": prior["familiar"], **shares},
        "saw_kept_out": True,
    }


def _share_outside(values: np.ndarray, low: float, high: float) -> float:
    return float(((values < low) | (values > high)).sum() / max(np.isfinite(values).sum(), 1))
