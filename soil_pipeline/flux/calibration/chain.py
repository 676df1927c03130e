"""A Gaussian over a sequence of small vectors, each tied only to its neighbours."""

import numpy as np


class Chain:
    """Factors a block tridiagonal precision matrix by cyclic reduction.

    Each level eliminates every other node at once. So the cost is linear in the number of nodes, as a
    Kalman smoother's is, but NumPy runs the loops. `diagonal[i]` is node i's block, and `link[i]` is the
    block in row i + 1 and column i. The last link is zero.
    """

    def __init__(self, diagonal: np.ndarray, link: np.ndarray) -> None:
        self.nodes, size = diagonal.shape[:2]
        kept, dropped = _halves(diagonal)
        dropped[self.nodes // 2 :] = np.eye(size)
        from_left, to_right = _halves(link)
        self.inverse = np.linalg.inv(diagonal if self.nodes == 1 else dropped)
        # Given the kept nodes, a dropped one has the mean -(left @ its left one + right @ its right one).
        self.left, self.right = self.inverse @ from_left, self.inverse @ to_right.mT
        reduced = kept - from_left.mT @ self.left - _previous(to_right @ self.right)
        self.rest = Chain(reduced, -to_right @ self.left) if self.nodes > 1 else None

    def solve(self, values: np.ndarray) -> np.ndarray:
        """The covariance times `values`, which is [node, size, column]."""
        if self.rest is None:
            return self.inverse @ values
        kept, dropped = _halves(values)
        solved = self.rest.solve(kept - self.left.mT @ dropped - _previous(self.right.mT @ dropped))
        return self._expand(solved, self.inverse @ dropped)

    def correlate(self, noise: np.ndarray) -> np.ndarray:
        """Turns standard normal `noise`, [node, size, draw], into draws with this covariance."""
        if self.rest is None:
            return np.linalg.cholesky(self.inverse).astype(noise.dtype) @ noise
        kept, dropped = _halves(noise)
        return self._expand(self.rest.correlate(kept), np.linalg.cholesky(self.inverse).astype(noise.dtype) @ dropped)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The blocks of the covariance that lie where `diagonal` and `link` do."""
        if self.rest is None:
            return self.inverse, np.zeros_like(self.inverse)
        kept, across = self.rest.covariances()
        with_left = -(self.left @ kept + self.right @ across)
        with_right = -(self.left @ across.mT + self.right @ following(kept))
        dropped = self.inverse - with_left @ self.left.mT - with_right @ self.right.mT
        return self._interleave(kept, dropped), self._interleave(with_left, with_right.mT)

    def _expand(self, kept: np.ndarray, own: np.ndarray) -> np.ndarray:
        left, right = self.left.astype(own.dtype), self.right.astype(own.dtype)
        return self._interleave(kept, own - left @ kept - right @ following(kept))

    def _interleave(self, even: np.ndarray, odd: np.ndarray) -> np.ndarray:
        return np.stack([even, odd], axis=1).reshape(-1, *even.shape[1:])[: self.nodes]


def following(blocks: np.ndarray) -> np.ndarray:
    """Each node's next one. The last gets the first, which its zero link cancels."""
    return np.roll(blocks, -1, axis=0)


def _previous(blocks: np.ndarray) -> np.ndarray:
    return np.roll(blocks, 1, axis=0)


def _halves(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The even and the odd nodes, with a zero node added to make them equally many."""
    padded = np.concatenate([blocks, np.zeros_like(blocks[: len(blocks) % 2])])
    return padded[0::2], padded[1::2]
