"""A trained flux model, with everything that it needs to predict."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from soil_pipeline.channels import PROPERTIES, InputMode, Origin
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.calibration.estimate import Estimate, Expected
from soil_pipeline.flux.calibration.prior import Prior
from soil_pipeline.flux.inference import infer
from soil_pipeline.flux.network.features import make_examples, soil_state
from soil_pipeline.flux.network.layers import FluxNetwork, Shape, Weights
from soil_pipeline.traces.traceset import TraceSet

STEPS_AT_ONCE = 1_500_000  # The network's inputs take far more memory than the traces do.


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
    prior: Prior
    data_fingerprint: str = ""
    packaged: bool = False  # The base model, whose network reads hourly probes whatever the mode and the step.

    def outputs(self, traces: TraceSet, only: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """What the network says at each step, as `infer` describes it. It reads none of the traces' flux."""
        network, batch = FluxNetwork.of(self.shape, self.weights), traces.bounds[:-1] // STEPS_AT_ONCE
        results: dict[str, np.ndarray] = defaultdict(lambda: np.full(traces.bounds[-1], np.nan, np.float32))
        for chosen in (batch == number for number in np.unique(batch)):
            steps = traces.per_step(chosen)
            if only is None or only[steps].any():
                part = self._run(network, traces.select(chosen), None if only is None else only[steps])
                for name, values in part.items():
                    results[name][steps] = values
        return dict(results)

    def estimate(self, traces: TraceSet, known: TraceSet | None = None, only: np.ndarray | None = None) -> Estimate:
        """The flux of `traces`, calibrated on their own readings, or else on the same sites' in `known`.

        With `known`, it alone gives the readings and the sites' climates, and `traces` may overlap in time.
        With `only`, steps that it does not flag may be left blank.
        """
        return Estimate(
            self._expected(traces, only),
            None if known is None else self._expected(known),
            self.settings.input_mode,
            lambda site: self.prior.blend(site).spread,
        )

    def predict(self, traces: TraceSet, known: TraceSet | None = None) -> dict[str, np.ndarray]:
        return self.estimate(traces, known).outputs

    def _run(self, network: FluxNetwork, traces: TraceSet, only: np.ndarray | None) -> dict[str, np.ndarray]:
        if not self.packaged:
            return infer(network, make_examples(traces, self.settings, self.sites), only)
        probes, hour = _as_hourly_probes(traces, self.settings.input_mode)
        outputs = infer(network, make_examples(probes, replace(self.settings, input_mode="sensor"), []))
        return {name: np.where(hour >= 0, values[hour], np.nan) for name, values in outputs.items()}

    def _expected(self, traces: TraceSet, only: np.ndarray | None = None) -> Expected:
        outputs = self.outputs(traces, only)
        flux = self.prior.flux(traces, self.settings.input_mode, outputs["flux"])
        return Expected(traces, outputs | {"flux": flux, "network": outputs["flux"]})

    def outside_training(self, traces: TraceSet) -> dict[str, list[str]]:
        """For each site, the properties, and the drivers in a tenth of its steps, that lie out of range."""
        found = {}
        channels = {name: traces.channel(name) for name in self.ranges if name not in PROPERTIES}
        for site, steps in traces.site_steps():
            own = traces.about["site"] == site
            values = {
                name: traces.about[name][own] if name in PROPERTIES else channels[name][steps] for name in self.ranges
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
        nested = {
            "shape": Shape(**card["shape"]),
            "settings": ModelSettings(**card["settings"]),
            "prior": Prior.from_json(card["prior"]),
        }
        return cls(load_file(folder / "weights.safetensors"), **card | nested)


def _as_hourly_probes(traces: TraceSet, mode: InputMode) -> tuple[TraceSet, np.ndarray]:
    """The soil's state as hourly traces, and the hour that stands for each step with drivers, else -1."""
    lengths = -(-traces.about["length"] * traces.step_minutes // 60)
    steps = np.arange(traces.bounds[-1]) - traces.per_step(traces.bounds[:-1])
    hour = traces.per_step(np.cumsum(lengths) - lengths) + steps * traces.step_minutes // 60
    state = soil_state(traces, mode)
    driven = np.isfinite(state[0])
    # A step that is longer than an hour fills all its hours.
    covered = np.minimum(hour[driven, None] + np.arange(-(-traces.step_minutes // 60)), lengths.sum() - 1)
    channels = {name: np.full(lengths.sum(), np.nan, np.float32) for name in ("t_soil", "theta_soil")}
    for hourly, values in zip(channels.values(), state, strict=True):
        hourly[covered] = values[driven, None]
    probes = TraceSet(traces.about | {"length": lengths}, channels, np.zeros(lengths.sum(), bool), 60, traces.origin)
    return probes, np.where(driven, hour, -1)


def _share_outside(values: np.ndarray, low: float, high: float) -> float:
    return float(((values < low) | (values > high)).sum() / max(np.isfinite(values).sum(), 1))
