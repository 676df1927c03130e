"""Twenty LOSO folds on one card, against the article's recipe and against cuDNN. Needs only torch and NumPy.

    python -m benchmarks.gpu

Each side first trains briefly, untimed, so that no time includes CUDA's start or a kernel's compilation.
"""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeVar
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.protocol import SETTINGS, Ours, hardware, our_marks, protocol_traces, race, reference_marks, scored
from benchmarks.reference import PATIENCE, Reference
from soil_pipeline.device import best_device
from soil_pipeline.flux.network import layers
from soil_pipeline.flux.network.recurrence import model_by_model, one_model
from soil_pipeline.flux.validation.metrics import Score
from soil_pipeline.flux.validation.splits import Splitter

Result = TypeVar("Result")
ONE_NETWORK = replace(SETTINGS, members=1)
SHORT_BUDGET = 1200


def main() -> None:
    warnings.filterwarnings("ignore", "RNN module weights are not part")
    traces, device = protocol_traces(), best_device()
    splitter = Splitter(traces, SETTINGS)
    splits, random = [splitter.split("loso", fold) for fold in splitter.folds("loso")], splitter.split("random", "all")
    print(f"Simulated flux, on {hardware()}, torch {torch.__version__}.")
    brief = Ours(traces, replace(ONE_NETWORK, steps=16))
    print(f"Starting CUDA and compiling the kernels: {timed(lambda: brief.fit(splits))[0]:.1f} s, once.")
    with patch.object(layers, "lstm_layer", model_by_model):
        brief.fit(splits[:1])
    list(Reference(traces, random, device).epochs(most=1))

    ours = Ours(traces, ONE_NETWORK)

    def report(name: str, seconds: float, scores: list[Score]) -> None:
        r2, rmse = np.median([score.r2 for score in scores]), np.mean([score.rmse for score in scores])
        print(f"{name:46} {seconds:6.1f} s, {seconds / fused:5.1f} times ours; median R² {r2:.3f}, RMSE {rmse:.3f}")

    def our_scores(models: list[layers.Weights]) -> list[Score]:
        return [ours.score(model, split.test) for model, split in zip(models, splits, strict=True)]

    fused, models = timed(lambda: Ours(traces, ONE_NETWORK).fit(splits))
    report("One pass, fused recurrence", fused, our_scores(models))
    short, models = timed(lambda: Ours(traces, replace(ONE_NETWORK, steps=SHORT_BUDGET)).fit(splits))
    report(f"The same with {SHORT_BUDGET} steps", short, our_scores(models))
    with patch.object(layers, "lstm_layer", on_streams):
        seconds, models = timed(lambda: ours.fit(splits))
    report("One pass, cuDNN on a stream for each model", seconds, our_scores(models))
    with patch.object(layers, "lstm_layer", model_by_model):
        seconds, models = timed(lambda: [ours.fit([split])[0] for split in splits])
    report("Fold by fold, cuDNN, also as CUDA graphs", seconds, our_scores(models))
    print(
        race(
            "On the random split the reference",
            list(reference_marks(traces, random, PATIENCE)),
            our_marks(traces, random),
        )
    )
    seconds, references = timed(lambda: [Reference(traces, split, device).fit() for split in splits])
    scores = [scored(traces, fitted.predict(), split.test) for fitted, split in zip(references, splits, strict=True)]
    report("The reference, fold by fold", seconds, scores)
    print(f"That is {seconds / short:.1f} times ours with {SHORT_BUDGET} steps.")


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    torch.cuda.synchronize()
    started, result = time.perf_counter(), work()
    torch.cuda.synchronize()
    return time.perf_counter() - started, result


def on_streams(*tensors: Tensor) -> tuple[Tensor, Tensor]:
    """The other candidate for `lstm_layer`: each model's cuDNN call on a stream of its own."""
    main_stream, results = torch.cuda.current_stream(), []
    streams = [_stream(model) for model in range(len(tensors[0]))]
    for stream, own in zip(streams, zip(*tensors, strict=True), strict=True):
        stream.wait_stream(main_stream)
        with torch.cuda.stream(stream):
            results.append(one_model(*own))
    for stream in streams:
        main_stream.wait_stream(stream)
    return torch.stack([hidden for hidden, _ in results]), torch.stack([cell for _, cell in results])


@cache
def _stream(model: int) -> torch.cuda.Stream:
    return torch.cuda.Stream()


if __name__ == "__main__":
    main()
