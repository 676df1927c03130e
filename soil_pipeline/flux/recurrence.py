"""One LSTM layer for several models at once."""

import torch
from torch import Tensor


def lstm_layer(
    inputs: Tensor, input_weight: Tensor, hidden_weight: Tensor, bias: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """The hidden state at every step, and the last cell state.

    `inputs` is [model, step, lane, feature]. The weights are `torch.nn.LSTM`'s, behind a model axis.
    """
    results = [
        torch.lstm(
            x,
            (h[None], c[None]),
            (w_x, w_h, b, torch.zeros_like(b)),
            True,
            1,
            0.0,
            torch.is_grad_enabled(),
            False,
            False,
        )
        for x, w_x, w_h, b, h, c in zip(inputs, input_weight, hidden_weight, bias, hidden, cell, strict=True)
    ]
    return torch.stack([result[0] for result in results]), torch.cat([result[2] for result in results])
