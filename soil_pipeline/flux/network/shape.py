"""What describes a trained network. Holding it needs no torch, which is slow to import."""

from dataclasses import dataclass

import numpy as np

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shape:
    inputs: int
    statics: int
    sites: int
    attention_steps: int  # 0 switches attention off.
    width: int = 64
    depth: int = 2
