"""Skill on the article's protocol, beside the article's own network. Needs only torch and NumPy.

    python -m benchmarks.article

About three minutes on a GPU, and an hour on two cores.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.protocol import SETTINGS, hardware, protocol_traces, scored
from benchmarks.reference import Reference
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.colonization import colonization_dates
from soil_pipeline.flux.feed import best_device
from soil_pipeline.flux.fitting import fit_models
from soil_pipeline.flux.metrics import Score, mean_score
from soil_pipeline.flux.passes import train_in_passes
from soil_pipeline.flux.splits import Scheme, Split, Splitter
from soil_pipeline.simulation.twin import DEPLOYMENT_DAYS
from soil_pipeline.traces.traceset import TraceSet

# The sites that the article singles out: its best fold, its worst, and its two failures of extrapolation.
REFERENCE_SITES = ("Deep Loess Hills", "Columbia Basin", "Iowa Till Prairie", "Atlantic Coast Flatwoods")


def main() -> None:
    traces = protocol_traces()
    print(f"Simulated flux, on {hardware()}.")
    for scheme in ("random", "loyo", "loso"):
        folds = list(our_folds(traces, scheme, SETTINGS))
        r2 = [score.r2 for _, score, _ in folds]
        print(f"{scheme}: R² mean {np.mean(r2):.4f}, median {np.median(r2):.4f}, worst {min(r2):.4f}")
        paired = [
            (score, scored(traces, Reference(traces, split, best_device()).fit().predict(), split.test))
            for split, score, _ in folds
            if scheme != "loso" or split.fold in REFERENCE_SITES
        ]
        ours, theirs = map(mean_score, zip(*paired, strict=True))
        print(f"  on {len(paired)} folds: R² {ours.r2:.4f} against the reference's {theirs.r2:.4f}")
        print(f"  RMSE {ours.rmse:.4f} against {theirs.rmse:.4f}: a ratio of {ours.rmse / theirs.rmse:.2f}")
        error, guess = np.hstack([errors for _, _, errors in folds]).mean(axis=1)
        print(f"  colonization off by {error:.2f} days, the mean lag by {guess:.2f}: a ratio of {error / guess:.2f}")
    for seed in range(3):
        for attention in (True, False):
            ((_, score, _),) = our_folds(traces, "random", replace(SETTINGS, seed=seed, attention=attention))
            print(f"seed {seed}, attention {attention}: R² {score.r2:.4f}, RMSE {score.rmse:.4f}")


def our_folds(traces: TraceSet, scheme: Scheme, settings: ModelSettings) -> Iterator[tuple[Split, Score, np.ndarray]]:
    """Each fold, with its score and the errors of its colonization dates and of the mean lag."""
    splitter = Splitter(traces, settings)
    splits = [splitter.split(scheme, fold) for fold in splitter.folds(scheme)]
    for split, model in fit_models(traces, splits, settings, train_in_passes):
        tested = traces.select(traces.traces_with(split.test))
        blind = replace(tested, channels={name: values for name, values in tested.channels.items() if name != "flux"})
        outputs = model.predict(blind)
        true, predicted = _lags(tested, tested.about["colonized_at"]), _lags(tested, colonization_dates(blind, outputs))
        guess = _lags(traces, traces.about["colonized_at"])[traces.traces_with(split.train)].mean()
        everywhere = np.ones(tested.bounds[-1], bool)
        yield split, scored(tested, outputs["flux"], everywhere), np.abs([predicted - true, guess - true])


def _lags(traces: TraceSet, dates: np.ndarray) -> np.ndarray:
    """In days. A date after the trace's end, or none, counts as its end."""
    return np.fmin((dates - traces.about["deployed_at"]) / np.timedelta64(1, "D"), DEPLOYMENT_DAYS)


if __name__ == "__main__":
    main()
