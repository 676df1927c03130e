"""Takes Python out of a training step on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

WARM_UP_CALLS = 2


class Replayed:
    """A step that works in place on tensors of fixed shape, recorded once as a CUDA graph and then replayed.

    On a CPU it is simply called.
    """

    def __init__(self, step: Callable[..., None]) -> None:
        self.step, self.calls = step, 0
        self.arguments: list[Tensor] = []

    def __call__(self, *arguments: Tensor) -> None:
        if not arguments[0].is_cuda:
            self.step(*arguments)
            return
        self.calls += 1
        if self.calls <= WARM_UP_CALLS:  # Kernels compile and libraries allocate, which a graph cannot hold.
            self.step(*arguments)
            return
        if not self.arguments:
            self.arguments, self.graph = [argument.clone() for argument in arguments], torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self.step(*self.arguments)
        for recorded, argument in zip(self.arguments, arguments, strict=True):
            recorded.copy_(argument)
        self.graph.replay()


@contextmanager
def tensor_cores() -> Iterator[None]:
    """Lets a GPU multiply in TF32. Sums, states and weights stay float32, and a CPU is not affected."""
    matmul = torch.backends.cuda.matmul
    before, matmul.allow_tf32 = matmul.allow_tf32, True
    try:
        yield
    finally:
        matmul.allow_tf32 = before
