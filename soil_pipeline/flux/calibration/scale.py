"""The scale on which flux is Gaussian: z = log(flux + offset), where the offset is a part of the site's usual flux.

High flux then errs in proportion, low flux by a fixed amount, and zero is on the scale.
"""

from typing import Any

import numpy as np

OFFSET = 0.3
LOWEST = 0.3  # Of the offset. A reading that lies further below zero than the rest of it counts as this.
LEVEL_FREEDOM = 3  # Sites' levels follow Student's t, so a site far from what was expected is believed.
PRIOR_READINGS = 8  # How many of a site's own readings the base model's spreads are worth.
Z_90, T_90 = 1.645, 2.353  # Half a 90% interval: of the standard normal, and of the level's t.


def offset_log(flux: np.ndarray, expected: np.ndarray | float, offset: float) -> np.ndarray:
    return np.log(np.maximum(flux + offset, LOWEST * offset) / (expected + offset))


def height(expected: Any, offset: Any, log: Any = np.log) -> Any:
    """Zero at about the usual flux. A reading's scatter depends on it."""
    return log(expected / offset + 1) - 1.4
