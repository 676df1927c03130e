"""A trained flux model, with everything that it needs to predict."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from soil_pipeline.channels import PROPERTIES, Origin
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.features import make_examples
from soil_pipeline.flux.inference import infer
from soil_pipeline.flux.loss import FLUX_OFFSET
from soil_pipeline.flux.network import FluxNetwork, Shape, Weights
from soil_pipeline.traces.traceset import TraceSet

Z_90 = 1.645


@dataclass(frozen=True)
class FluxModel:
    weights: Weights
    shape: Shape
    settings: ModelSettings
    sites: list[str]  # In the order of the embedding.
    origin: Origin
    step_minutes: int
    ranges: dict[str, list[float]]  # The drivers and properties that it was trained on, as [low, high].
    curves: list[list[list[float]]]  # For each member and check: step, training loss, validation loss.
    data_fingerprint: str = ""
    interval_scale: float = 1.0

    @property
    def offset(self) -> float:
        """Errors are Gaussian on log(flux + offset)."""
        return FLUX_OFFSET * max(float(self.weights["label_scaler.mean"][..., 0].mean()), 1e-3)

    def outputs(self, traces: TraceSet, only: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """What the network says at each step, as `infer` describes it. It reads none of the traces' flux."""
        return infer(FluxNetwork.of(self.shape, self.weights), make_examples(traces, self.settings, self.sites), only)

    def predict(self, traces: TraceSet) -> dict[str, np.ndarray]:
        """The outputs, with `flux_lo` and `flux_hi` for a 90% interval in place of `sigma`."""
        outputs = self.outputs(traces)
        factor = np.exp(Z_90 * self.interval_scale * outputs.pop("sigma"))
        shifted = outputs["flux"] + self.offset
        bounds = {
            "flux_lo": np.maximum(shifted / factor - self.offset, 0),
            "flux_hi": shifted * factor - self.offset,
        }
        return {"flux": outputs["flux"], **bounds, **outputs}

    def outside_training(self, traces: TraceSet) -> dict[str, list[str]]:
        """For each site, the properties, and the drivers in a tenth of its steps, that lie out of range."""
        found = {}
        for site, steps in traces.site_steps():
            own = traces.about["site"] == site
            values = {
                name: traces.about[name][own] if name in PROPERTIES else traces.channel(name)[steps]
                for name in self.ranges
            }
            found[site] = [name for name, limits in self.ranges.items() if _share_outside(values[name], *limits) > 0.1]
        return found

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save_file

        card = {name: value for name, value in asdict(self).items() if name != "weights"}
        save_file(self.weights, folder / "weights.safetensors")
        (folder / "model.json").write_text(json.dumps(card, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "FluxModel":
        from safetensors.numpy import load_file

        card = json.loads((folder / "model.json").read_text())
        nested = {"shape": Shape(**card["shape"]), "settings": ModelSettings(**card["settings"])}
        return cls(load_file(folder / "weights.safetensors"), **card | nested)


def _share_outside(values: np.ndarray, low: float, high: float) -> float:
    return float(((values < low) | (values > high)).sum() / max(np.isfinite(values).sum(), 1))
