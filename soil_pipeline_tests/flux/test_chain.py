import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline.flux.calibration.chain import Chain


@given(nodes=st.integers(1, 21), size=st.integers(1, 3), seed=st.integers(0, 99))
def test_it_agrees_with_dense_algebra(nodes, size, seed):
    rng = np.random.default_rng(seed)
    node = np.arange(nodes * size) // size
    root = rng.normal(size=(len(node), len(node))) * np.isin(node[:, None] - node, (0, 1))
    precision = root @ root.T + np.eye(len(node))
    covariance = np.linalg.inv(precision)

    def blocks(matrix, below):
        padded = np.pad(matrix, ((0, size), (0, 0))).reshape(nodes + 1, size, nodes, size)
        return np.stack([padded[at + below, :, at] for at in range(nodes)])

    chain, identity = Chain(blocks(precision, 0), blocks(precision, 1)), np.eye(len(node)).reshape(nodes, size, -1)
    np.testing.assert_allclose(chain.solve(identity).reshape(covariance.shape), covariance, atol=1e-9)
    np.testing.assert_allclose(chain.covariances(), [blocks(covariance, 0), blocks(covariance, 1)], atol=1e-9)
    factor = chain.correlate(identity).reshape(covariance.shape)
    np.testing.assert_allclose(factor @ factor.T, covariance, atol=1e-9)
