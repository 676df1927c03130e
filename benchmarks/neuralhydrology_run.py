"""Trains NeuralHydrology's LSTM on traces that `benchmarks.training` wrote. It runs in that library's environment."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr
from neuralhydrology.modelzoo import get_model
from neuralhydrology.training.basetrainer import BaseTrainer
from neuralhydrology.utils.config import Config

EPOCHS = 60


def main(folder: Path) -> None:
    data = np.load(folder / "traces.npz")
    inputs, flux, train = data["inputs"], data["flux"], np.flatnonzero(data["train"])
    names, dates = (
        [f"x{number}" for number in range(inputs.shape[-1])],
        pd.date_range("2000", periods=flux.shape[1], freq="30min"),
    )
    (folder / "time_series").mkdir()
    for trace in train:
        variables = {name: ("date", values) for name, values in zip(names, inputs[trace].T, strict=True)}
        xr.Dataset(variables | {"flux": ("date", flux[trace])}, {"date": dates}).to_netcdf(
            folder / "time_series" / f"t{trace}.nc"
        )
    (folder / "traces.txt").write_text("\n".join(f"t{trace}" for trace in train))
    config = Config(_settings(folder, names, dates))
    trainer = BaseTrainer(config)
    trainer.initialize_training()
    started = time.time()  # Its start-up and data loading are not held against it.
    trainer.train_and_validate()

    scaler, model, seconds, predictions = trainer.loader.dataset.scaler, get_model(config).eval(), [], []
    centre, spread = scaler["xarray_feature_center"], scaler["xarray_feature_scale"]
    held_out = torch.from_numpy(inputs[data["validation"]])
    scaled = {
        name: (held_out[..., [number]] - float(centre[name])) / float(spread[name]) for number, name in enumerate(names)
    }
    for checkpoint in sorted(config.run_dir.glob("model_epoch*.pt")):
        model.load_state_dict(torch.load(checkpoint))
        with torch.no_grad():
            predictions.append(
                model({"x_d": scaled})["y_hat"].flatten().numpy() * float(spread["flux"]) + float(centre["flux"])
            )
        seconds.append(checkpoint.stat().st_mtime - started)
    np.savez(folder / "result.npz", seconds=seconds, flux=predictions)


def _settings(folder: Path, names: list[str], dates: pd.DatetimeIndex) -> dict[str, object]:
    """Each trace is one sample, as for the reference, with small batches and a high, falling rate."""
    return {
        "experiment_name": "peer",
        "run_dir": str(folder),
        "dataset": "generic",
        "data_dir": str(folder),
        "train_basin_file": str(folder / "traces.txt"),
        "train_start_date": f"{dates[0]:%d/%m/%Y}",
        "train_end_date": f"{dates[-1]:%d/%m/%Y}",
        "dynamic_inputs": names,
        "target_variables": ["flux"],
        "seq_length": len(dates),
        "predict_last_n": len(dates),
        "model": "cudalstm",
        "head": "regression",
        "hidden_size": 64,
        "initial_forget_bias": 3,
        "output_dropout": 0.0,
        "loss": "NSE",
        "optimizer": "Adam",
        "learning_rate": {0: 0.01, EPOCHS * 2 // 3: 0.003, EPOCHS * 9 // 10: 0.0005},
        "batch_size": 8,
        "epochs": EPOCHS,
        "clip_gradient_norm": 1,
        "device": "cpu",
        "num_workers": 0,
        "seed": 42,
        "verbose": 0,
        "log_tensorboard": False,
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
