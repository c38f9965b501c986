import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from gampymc.bases.rows import Rows
from gampymc.linalg import Entries, Symmetric
from gampymc.linalg.matrices import stack
from gampymc.linalg.sparse_cholesky import LevelRows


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
@given(st.lists(kinds, min_size=1, max_size=2), st.integers(0, 3), st.sampled_from([1, 40, 3000]))
def test_every_product_equals_that_of_the_plain_matrix(layout, terms, n):
    rng, predictors, size = np.random.default_rng(n), [], 0
    for part in layout:
        predictors.append([])
        for rows in (random_rows(rng, n, kind) for kind in part):
            predictors[-1].append((size, rows))
            size += rows.size
    ranks = np.repeat(np.arange(terms), 30)
    widths = rng.integers(1, 4, size=len(ranks))
    p, size, d, grouped = size, size + widths.sum(), len(layout), []
    x = np.zeros((d, n, size))
    for plain, pieces in zip(x, predictors, strict=True):
        for first, rows in pieces:
            plain[:, first : first + rows.size] = rows.dense()
    for term in range(terms):
        levels = 30 * term + rng.integers(30, size=n)
        value = rng.normal(size=(n, 3)) * (np.arange(3) < widths[levels, None])
        rows = LevelRows((widths.cumsum() - widths)[levels], widths[levels], value)
        grouped.append((term % d, rows))
        for i, (first, width, own) in enumerate(zip(*rows, strict=True)):
            x[term % d, i, p + first : p + first + width] = own[:width]
    meets = np.abs(x).sum(axis=0).T @ np.abs(x).sum(axis=0)
    pattern = Symmetric.from_sparse(sparse.csr_array(meets), widths, ranks).pattern
    matrix = stack(predictors, grouped, p, pattern)

    beta, v, w = rng.normal(size=(12, size)), rng.normal(size=(d, n)), rng.normal(size=(d, d, n))
    w += w.swapaxes(0, 1)
    assert_allclose(matrix.times(beta[0]), x @ beta[0], atol=1e-12)
    for some in beta[:0], beta[:3], beta:
        assert_allclose(matrix.times(some), np.einsum("dnp,mp->dmn", x, some), atol=1e-12)
    assert_allclose(matrix.transpose_times(v), np.einsum("dnp,dn->p", x, v), atol=1e-12)
    gram = np.einsum("anp,abn,bnq->pq", x, w, x, optimize=True)
    assert_allclose(matrix.gram(w) @ np.eye(size), gram, atol=1e-11)
    precision = matrix.gram(np.eye(d)[:, :, None] * np.ones(n)).plus([Entries(0, np.ones(size))])
    covariance = np.linalg.inv(np.einsum("anp,anq->pq", x, x, optimize=True) + np.eye(size))
    leverage = np.einsum("anp,pq,bnq->abn", x, covariance, x, optimize=True)
    assert_allclose(matrix.leverage(precision.factor().inverse), leverage, atol=1e-10)
