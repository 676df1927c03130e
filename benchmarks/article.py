"""The network's skill on the article's protocol, beside the article's own. Needs only torch and NumPy.

    python -m benchmarks.article

About two minutes on a GPU, and an hour on two cores.
"""

from dataclasses import replace

import numpy as np

from benchmarks.protocol import SETTINGS, Ours, hardware, protocol_traces, scored
from benchmarks.reference import Reference
from soil_pipeline.device import best_device
from soil_pipeline.flux.network.colonization import colonization_dates
from soil_pipeline.flux.network.layers import Weights
from soil_pipeline.flux.validation.metrics import mean_score
from soil_pipeline.flux.validation.splits import Split, Splitter
from soil_pipeline.simulation.twin import DEPLOYMENT_DAYS

# The sites that the article singles out: its best fold, its worst, and its two failures of extrapolation.
REFERENCE_SITES = ("Deep Loess Hills", "Columbia Basin", "Iowa Till Prairie", "Atlantic Coast Flatwoods")


def main() -> None:
    traces = protocol_traces()
    splitter, ours = Splitter(traces, SETTINGS), Ours(traces, SETTINGS)
    print(f"Simulated flux, on {hardware()}.")
    for scheme in ("random", "loyo", "loso"):
        splits = [splitter.split(scheme, fold) for fold in splitter.folds(scheme)]
        models = ours.fit(splits)
        scores = [ours.score(model, split.test) for model, split in zip(models, splits, strict=True)]
        r2 = [score.r2 for score in scores]
        print(f"{scheme}: R² mean {np.mean(r2):.4f}, median {np.median(r2):.4f}, worst {min(r2):.4f}")
        paired = [
            (score, scored(traces, Reference(traces, split, best_device()).fit().predict(), split.test))
            for score, split in zip(scores, splits, strict=True)
            if scheme != "loso" or split.fold in REFERENCE_SITES
        ]
        our, their = map(mean_score, zip(*paired, strict=True))
        print(
            f"  on {len(paired)} folds: RMSE {our.rmse:.4f} against the reference's {their.rmse:.4f}, "
            f"a ratio of {our.rmse / their.rmse:.2f}; the reference's R² is {their.r2:.4f}"
        )
        error, guess = np.hstack([_lag_errors(ours, *pair) for pair in zip(models, splits, strict=True)]).mean(axis=1)
        print(f"  colonization is off by {error:.2f} days, the mean lag by {guess:.2f}: a ratio of {error / guess:.2f}")
    for seed in range(3):
        split = Splitter(traces, replace(SETTINGS, seed=seed)).split("random", "all")
        for attention in (True, False):
            variant = Ours(traces, replace(SETTINGS, seed=seed, attention=attention))
            score = variant.score(variant.fit([split])[0], split.test)
            print(f"seed {seed}, attention {attention}: R² {score.r2:.4f}, RMSE {score.rmse:.4f}")


def _lag_errors(ours: Ours, model: Weights, split: Split) -> np.ndarray:
    """Our error and the mean lag's for each test trace. A date after a trace's end counts as its end."""
    traces = ours.traces

    def lags(dates: np.ndarray) -> np.ndarray:
        return np.fmin((dates - traces.about["deployed_at"]) / np.timedelta64(1, "D"), DEPLOYMENT_DAYS)

    true = lags(traces.about["colonized_at"])
    predicted = lags(colonization_dates(traces, ours.outputs(model, split.test)))
    guess = true[traces.traces_with(split.train)].mean()
    return np.abs([predicted - true, guess - true])[:, traces.traces_with(split.test)]


if __name__ == "__main__":
    main()
