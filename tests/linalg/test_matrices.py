import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gampymc.bases.rows import Rows
from gampymc.linalg import Arrow
from gampymc.linalg.matrices import stack


def random_rows(rng, n, kind):
    if kind == "dense":
        return Rows(rng.normal(size=(n, 5)), None, 5)  # one run of four, and one of one
    if kind == "adjacent":
        columns = rng.integers(27, size=(n, 1)) + np.arange(4)
    else:  # in any order, and perhaps repeated
        columns = rng.integers(30, size=(n, 3))
    return Rows(rng.normal(size=columns.shape), columns.astype(np.int32), 30)


kinds = st.lists(st.sampled_from(["dense", "adjacent", "scattered"]), min_size=1, max_size=3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(kinds, min_size=1, max_size=2), st.sampled_from([0, 7]), st.sampled_from([1, 40, 3000])
)
def test_every_product_equals_that_of_the_plain_matrix(layout, tail, n):
    rng, predictors, size = np.random.default_rng(n), [], 0
    for part in layout:
        predictors.append([])
        for rows in (random_rows(rng, n, kind) for kind in part):
            predictors[-1].append((size, rows))
            size += rows.size
    if tail:
        levels = rng.integers(tail, size=(n, 1), dtype=np.int32)
        predictors[0].append((size, Rows(rng.normal(size=(n, 1)), levels, tail)))
    p, size, d = size, size + tail, len(layout)
    x = np.zeros((d, n, size))
    for plain, pieces in zip(x, predictors, strict=True):
        for first, rows in pieces:
            plain[:, first : first + rows.size] = rows.dense()
    matrix = stack(predictors, size, tail)

    beta, v, w = rng.normal(size=(12, size)), rng.normal(size=(d, n)), rng.normal(size=(d, d, n))
    w += w.swapaxes(0, 1)
    assert_allclose(matrix.times(beta[0]), x @ beta[0], atol=1e-12)
    for some in beta[:0], beta[:3], beta:
        assert_allclose(matrix.times(some), np.einsum("dnp,mp->dmn", x, some), atol=1e-12)
    assert_allclose(matrix.transpose_times(v), np.einsum("dnp,dn->p", x, v), atol=1e-12)
    gram = np.einsum("anp,abn,bnq->pq", x, w, x, optimize=True)
    assert_allclose(matrix.gram(w) @ np.eye(size), gram, atol=1e-11)
    covariance = np.cov(rng.normal(size=(size, 5)))
    arrow = Arrow(covariance[:p, :p], covariance[p:, :p], covariance.diagonal()[p:])
    leverage = np.einsum("anp,pq,bnq->abn", x, covariance, x, optimize=True)
    assert_allclose(matrix.leverage(arrow), leverage, atol=1e-10)
