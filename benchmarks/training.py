"""How much sooner we train on a CPU than the article's recipe, and than NeuralHydrology.

    python -m benchmarks.training [--neuralhydrology PYTHON]

PYTHON is the interpreter of an environment in which `neuralhydrology` is installed.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.homes import protocol_home, timed_command
from benchmarks.protocol import SETTINGS, Mark, hardware, our_marks, protocol_traces, race, reference_marks, scored_on
from benchmarks.reference import EPOCHS, arrays
from soil_pipeline.flux.validation.splits import Split, Splitter
from soil_pipeline.traces.traceset import TraceSet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neuralhydrology", metavar="PYTHON")
    peer = parser.parse_args().neuralhydrology
    traces = protocol_traces()
    split = Splitter(traces, SETTINGS).split("random", "all")
    print(f"Simulated flux, on {hardware()}.")
    ours = our_marks(traces, split)
    with tempfile.TemporaryDirectory() as folder:
        command = timed_command("train", "--home", protocol_home(Path(folder)).root).seconds
    reference = list(reference_marks(traces, split, patience=EPOCHS))
    print(race("The reference", reference, ours))
    ratio = reference[-1].seconds / command
    print(f"`train` on a new home took {command:.1f} s: {ratio:.1f} times quicker than its {EPOCHS} epochs.")
    if peer:
        print(race("NeuralHydrology", neuralhydrology_marks(peer, traces, split), ours))


def neuralhydrology_marks(python: str, traces: TraceSet, split: Split) -> list[Mark]:
    inputs, flux, _ = arrays(traces)
    with tempfile.TemporaryDirectory() as name:
        np.savez(
            Path(name) / "traces.npz",
            inputs=inputs.reshape(len(traces), -1, inputs.shape[1]),
            flux=flux.reshape(len(traces), -1),
            train=traces.traces_with(split.train),
            validation=traces.traces_with(split.validation),
        )
        script = Path(__file__).with_name("neuralhydrology_run.py")
        subprocess.run([python, "-P", script, name], check=True, stdout=subprocess.DEVNULL)
        result = np.load(Path(name) / "result.npz")
        pairs = zip(result["seconds"], result["flux"], strict=True)
        return [Mark(seconds, scored_on(traces, split.validation, flux).r2) for seconds, flux in pairs]


if __name__ == "__main__":
    main()
