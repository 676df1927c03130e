"""The LSTM's recurrence as two Triton kernels, with a model axis.

One program takes sixteen lanes of one model through all their steps, and holds that model's recurrent
weights on the chip meanwhile. What does not depend on the previous step is left to batched products.
Gates are in torch's order: input, forget, candidate, output.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 16  # The fewest rows that a tensor core multiplies.


def fused_lstm_layer(
    inputs: Tensor, input_weight: Tensor, hidden_weight: Tensor, bias: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    gates = torch.baddbmm(bias[:, None], inputs.flatten(1, 2), input_weight.mT).unflatten(1, inputs.shape[1:3])
    return _Recurrence.apply(gates, hidden_weight.contiguous(), hidden, cell)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gates: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        models, steps, lanes, _ = gates.shape
        activated = torch.empty_like(gates)
        hiddens, cells = (gates.new_empty(models, steps + 1, lanes, hidden.shape[-1]) for _ in range(2))
        hiddens[:, 0], cells[:, 0] = hidden, cell
        _launch(_forward, gates, weight, activated, hiddens, cells)
        context.save_for_backward(weight, activated, hiddens, cells)
        return hiddens[:, 1:].contiguous(), cells[:, -1]

    @staticmethod
    def backward(context: Any, d_hiddens: Tensor, d_last_cell: Tensor) -> tuple[Tensor, ...]:
        weight, activated, hiddens, cells = context.saved_tensors
        d_gates, d_cell = torch.empty_like(activated), d_last_cell.clone(memory_format=torch.contiguous_format)
        d_hidden = torch.empty_like(d_cell)
        _launch(_backward, activated, weight, cells, d_hiddens.contiguous(), d_gates, d_hidden, d_cell)
        return d_gates, d_gates.flatten(1, 2).mT @ hiddens[:, :-1].flatten(1, 2), d_hidden, d_cell


def _launch(kernel: Any, gates: Tensor, *tensors: Tensor) -> None:
    models, steps, lanes, width = gates.shape
    precision = "tf32" if torch.backends.cuda.matmul.allow_tf32 else "ieee"
    grid = (models, triton.cdiv(lanes, BLOCK))
    kernel[grid](gates, *tensors, steps, lanes, width // 4, BLOCK, precision, num_warps=8)


@triton.jit
def _tile(lanes, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """This program's model, and its lanes' offsets in a step of a state and of the gates, and their mask."""
    lane, unit = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, SIZE)[None, :]
    return tl.program_id(0).to(tl.int64), lane * SIZE + unit, lane * 4 * SIZE + unit, (lane < lanes) & (unit < SIZE)


@triton.jit
def _load_gates(first, stride, mask):
    return (
        tl.load(first, mask, 0.0),
        tl.load(first + stride, mask, 0.0),
        tl.load(first + 2 * stride, mask, 0.0),
        tl.load(first + 3 * stride, mask, 0.0),
    )


@triton.jit
def _store_gates(first, stride, mask, i, f, g, o):
    tl.store(first, i, mask)
    tl.store(first + stride, f, mask)
    tl.store(first + 2 * stride, g, mask)
    tl.store(first + 3 * stride, o, mask)


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit(do_not_specialize=["steps", "lanes"])
def _forward(
    gates,
    weight,
    activated,
    hiddens,
    cells,
    steps,
    lanes,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    PRECISION: tl.constexpr,
):
    model, in_state, in_gates, mask = _tile(lanes, SIZE, BLOCK)
    unit = tl.arange(0, SIZE)
    transposed = weight + model * 4 * SIZE * SIZE + unit[None, :] * SIZE + unit[:, None]
    w_i, w_f, w_g, w_o = _load_gates(transposed, SIZE * SIZE, unit[:, None] < SIZE)
    state_at, gates_at = model * (steps + 1) * lanes * SIZE, model * steps * lanes * 4 * SIZE
    h, c = tl.load(hiddens + state_at + in_state, mask, 0.0), tl.load(cells + state_at + in_state, mask, 0.0)
    x_i, x_f, x_g, x_o = _load_gates(gates + gates_at + in_gates, SIZE, mask)
    for step in range(steps):
        # The next step's inputs are on their way while this one computes.
        next_at = gates_at + lanes * 4 * SIZE
        next_i, next_f, next_g, next_o = _load_gates(gates + next_at + in_gates, SIZE, mask & (step + 1 < steps))
        i = tl.sigmoid(tl.dot(h, w_i, x_i, input_precision=PRECISION))
        f = tl.sigmoid(tl.dot(h, w_f, x_f, input_precision=PRECISION))
        g = _tanh(tl.dot(h, w_g, x_g, input_precision=PRECISION))
        o = tl.sigmoid(tl.dot(h, w_o, x_o, input_precision=PRECISION))
        c = f * c + i * g
        h = o * _tanh(c)
        state_at += lanes * SIZE
        _store_gates(activated + gates_at + in_gates, SIZE, mask, i, f, g, o)
        tl.store(hiddens + state_at + in_state, h, mask)
        tl.store(cells + state_at + in_state, c, mask)
        gates_at, x_i, x_f, x_g, x_o = next_at, next_i, next_f, next_g, next_o


@triton.jit(do_not_specialize=["steps", "lanes"])
def _backward(
    activated, weight, cells, d_hiddens, d_gates, d_hidden, d_cell, steps, lanes,
    SIZE: tl.constexpr, BLOCK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """`d_cell` comes in as the last cell's gradient. It and `d_hidden` go out as the first state's."""
    model, in_state, in_gates, mask = _tile(lanes, SIZE, BLOCK)
    unit = tl.arange(0, SIZE)
    upright = weight + model * 4 * SIZE * SIZE + unit[:, None] * SIZE + unit[None, :]
    w_i, w_f, w_g, w_o = _load_gates(upright, SIZE * SIZE, unit[:, None] < SIZE)
    row, ends = lanes * SIZE, model * lanes * SIZE + in_state
    at, cell_at = (model * steps + steps - 1) * row, (model * (steps + 1) + steps - 1) * row
    dh, dc = tl.zeros((BLOCK, SIZE), tl.float32), tl.load(d_cell + ends, mask, 0.0)
    c, before = tl.load(cells + cell_at + row + in_state, mask, 0.0), tl.load(cells + cell_at + in_state, mask, 0.0)
    i, f, g, o = _load_gates(activated + 4 * at + in_gates, SIZE, mask)
    from_above = tl.load(d_hiddens + at + in_state, mask, 0.0)
    for done in range(steps):
        more = mask & (done + 1 < steps)
        next_i, next_f, next_g, next_o = _load_gates(activated + 4 * (at - row) + in_gates, SIZE, more)
        next_before = tl.load(cells + cell_at - row + in_state, more, 0.0)
        next_above = tl.load(d_hiddens + at - row + in_state, more, 0.0)
        dh += from_above
        squashed = _tanh(c)
        dc += dh * o * (1 - squashed * squashed)
        d_i, d_f = dc * g * i * (1 - i), dc * before * f * (1 - f)
        d_g, d_o = dc * i * (1 - g * g), dh * squashed * o * (1 - o)
        _store_gates(d_gates + 4 * at + in_gates, SIZE, mask, d_i, d_f, d_g, d_o)
        dh = tl.dot(d_i, w_i, tl.dot(d_f, w_f, input_precision=PRECISION), input_precision=PRECISION)
        dh += tl.dot(d_g, w_g, tl.dot(d_o, w_o, input_precision=PRECISION), input_precision=PRECISION)
        dc *= f
        at, cell_at, c, before, from_above = at - row, cell_at - row, before, next_before, next_above
        i, f, g, o = next_i, next_f, next_g, next_o
    tl.store(d_hidden + ends, dh, mask)
    tl.store(d_cell + ends, dc, mask)
