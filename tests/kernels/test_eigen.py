import numpy as np
import pytest
from scipy.linalg import subspace_angles

from ddecon.kernels.eigen import leading_values, squared_pairs


@pytest.mark.parametrize("size", [60, 450])
@pytest.mark.parametrize("noise", [1, 0])
def test_weak_vectors_keep_their_digits_beside_a_dominant_one(size, noise):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, size, size)))[0]
    singular = np.r_[1e7, 30, 10, noise * np.linspace(1, 0, size - 3)]
    values, vectors = squared_pairs(np.linalg.qr(left * singular @ right.T, "r"), 5)
    np.testing.assert_allclose(values[:5], singular[:5] ** 2, rtol=1e-7, atol=1e-12)
    assert subspace_angles(vectors[:, :3], right[:, :3]).max() < 1e-8


@pytest.mark.parametrize(("size", "count"), [(30, 30), (450, 4), (450, 100)])
def test_leading_values(size, count):
    rows = np.random.default_rng(0).normal(size=(2 * size, size))
    np.testing.assert_allclose(leading_values(rows.T @ rows, count), np.linalg.svd(rows)[1][:count] ** 2)
