import numpy as np
import pytest
from numpy.testing import assert_allclose

from gampymc.linalg import Arrow

pytestmark = pytest.mark.parametrize(("p", "q"), [(5, 0), (0, 4), (4, 6)])


def random_arrow(p, q, seed, ridge):
    rng = np.random.default_rng(seed)
    half = rng.normal(size=(p, p))
    return Arrow(half + half.T + ridge * np.eye(p), rng.normal(size=(q, p)), rng.random(q) + ridge)


def test_factor_agrees_with_dense_algebra(p, q):
    a, b, c = (random_arrow(p, q, seed, ridge) for seed, ridge in enumerate([10, 0, 0]))
    identity, factor = np.eye(p + q), a.factor()
    inverse = np.linalg.inv(a @ identity)
    assert_allclose(factor.solve(identity), inverse, atol=1e-14)
    assert_allclose(factor.log_determinant, -np.linalg.slogdet(inverse)[1])
    assert_allclose(factor.inverse.diagonal(), inverse.diagonal())
    assert_allclose(factor.colour(identity).T @ factor.colour(identity), inverse, atol=1e-14)
    assert_allclose(factor.inverse.flat() @ b.flat(), np.trace(b @ inverse))
    assert_allclose(
        factor.whiten(b).flat() @ factor.whiten(c).flat(), np.trace((b @ inverse) @ (c @ inverse))
    )


def test_definite_keeps_a_definite_matrix_and_mends_another(p, q):
    good, bad, identity = random_arrow(p, q, 0, 10), random_arrow(p, q, 0, -0.9), np.eye(p + q)
    assert_allclose(good.definite() @ identity, good @ identity, rtol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        bad.factor()
    assert np.linalg.eigvalsh(bad.definite() @ identity).min() > 0
