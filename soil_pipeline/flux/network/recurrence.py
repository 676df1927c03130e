"""One LSTM layer for several models at once."""

import os
from functools import cache
from importlib.util import find_spec
from shutil import which

import torch
from torch import Tensor

FUSED_WIDTH = 64  # The kernels hold a layer's recurrent weights on the chip, and have run at this width alone.


@cache
def can_fuse() -> bool:
    """Triton builds its launchers as it runs, with the C compiler that it finds in this way."""
    return find_spec("triton") is not None and bool(os.environ.get("CC") or which("gcc") or which("clang"))


def lstm_layer(
    inputs: Tensor, input_weight: Tensor, hidden_weight: Tensor, bias: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """The hidden state at every step, and the last cell state.

    `inputs` is [model, step, lane, feature]. The weights are `torch.nn.LSTM`'s, behind a model axis.
    """
    if inputs.is_cuda and hidden.shape[-1] == FUSED_WIDTH and can_fuse():
        from soil_pipeline.flux.network.fused_recurrence import fused_lstm_layer

        return fused_lstm_layer(inputs, input_weight, hidden_weight, bias, hidden, cell)
    return model_by_model(inputs, input_weight, hidden_weight, bias, hidden, cell)


def model_by_model(*tensors: Tensor) -> tuple[Tensor, Tensor]:
    """The same through the operation behind `torch.nn.LSTM`: oneDNN on a CPU, cuDNN on a GPU."""
    results = [one_model(*own) for own in zip(*tensors, strict=True)]
    return torch.stack([hidden for hidden, _ in results]), torch.stack([cell for _, cell in results])


def one_model(
    inputs: Tensor, input_weight: Tensor, hidden_weight: Tensor, bias: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    weights = (input_weight, hidden_weight, bias, torch.zeros_like(bias))
    outputs, _, last_cell = torch.lstm(
        inputs,
        (hidden[None], cell[None]),
        weights,
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=False,
    )
    return outputs, last_cell[0]
