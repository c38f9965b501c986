"""The solver against dense NumPy, on the patterns that models have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gampymc.linalg import Entries, Symmetric
from gampymc.linalg.traces import batched, pair_traces

ROWS = np.arange(120)
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
FACTORS = {  # each one's level in each row, and its coordinates for each level
    "dense": [],
    "one factor": [(ROWS % 30, 1)],
    "curves": [(ROWS % 12, 4)],
    "nested": [(ROWS // 3, 2), (ROWS // 12, 3), (ROWS // 24, 1)],
    "crossed": [(ROWS % 50, 1), (SHUFFLED % 30, 2), (ROWS // 9, 1)],
    "banded": [(ROWS // 2, 1), ((ROWS + 1) // 2, 1)],
}


@pytest.fixture(params=[(name, p) for name in FACTORS for p in (0, 5)][1:], ids=str)
def gram(request):
    """A function from weights and a ridge to X'WX + ridge · I, dense and on its pattern."""
    (name, p), rng = request.param, np.random.default_rng(1)
    columns, widths, ranks = [np.ones((len(ROWS), p))], [], []
    for rank, (levels, width) in enumerate(FACTORS[name]):
        columns.append(np.repeat(np.eye(levels.max() + 1)[levels], width, axis=1))
        widths += [width] * (levels.max() + 1)
        ranks += [rank] * (levels.max() + 1)
    x = np.hstack(columns)
    x *= rng.normal(size=x.shape)

    def build(weights, ridge=0.0):
        dense = x.T * weights @ x + ridge * np.eye(x.shape[1])
        blocks = np.array(widths, int), np.array(ranks, int)
        return dense, Symmetric.from_sparse(sparse.csr_array(dense), *blocks)

    return build


def test_the_factor_solves_draws_and_inverts(gram):
    dense, matrix = gram(1.0, 0.3)
    identity, inverse, factor = np.eye(len(dense)), np.linalg.inv(dense), matrix.factor()
    assert_allclose(matrix @ identity, dense, atol=1e-12)
    assert_allclose(matrix.to_sparse().toarray(), dense, atol=1e-12)
    assert_allclose(factor.log_determinant, np.linalg.slogdet(dense)[1])
    assert_allclose(factor.solve(identity), inverse, atol=1e-12)
    assert_allclose(factor.solve(identity[-1]), inverse[-1], atol=1e-12)
    assert_allclose(factor.colour(identity).T @ factor.colour(identity), inverse, atol=1e-12)
    assert_allclose(factor.root(identity) @ factor.root(identity).T, inverse, atol=1e-12)
    assert_allclose((factor.inverse @ identity)[dense != 0], inverse[dense != 0], atol=1e-12)
    assert_allclose(factor.variances(sparse.csr_array(2 * identity)), 4 * inverse.diagonal())


def test_traces_are_those_of_the_dense_products(gram):
    rng, (dense, matrix) = np.random.default_rng(2), gram(1.0, 0.3)
    (other, change), last = gram(rng.normal(size=len(ROWS))), len(dense) - 1
    pieces = [Entries(0, np.array([2.0])), Entries(last - 2, rng.normal(size=3))]
    pieces += [Entries(j, rng.normal(size=2)) for j in range(5, last, 7)]
    plain = [matrix.zeros().plus([piece]) @ np.eye(len(dense)) for piece in pieces]
    products = np.linalg.solve(dense, np.array([other + plain[1], *plain, sum(plain[:3])]))
    changes, factor = [pieces[1:2], *([piece] for piece in pieces), pieces[:3]], matrix.factor()
    batches = batched(factor, changes, np.arange(len(changes)) == 0)
    matrices = [(batch, change if batch.members == [0] else None) for batch in batches]
    pairs = pair_traces(factor, changes, matrices, np.zeros((len(changes), *factor.head.shape)))
    assert_allclose(pairs, np.einsum("kij,lji->kl", products, products), atol=1e-12)


def test_any_matrix_can_be_made_definite(gram):
    dense, singular = gram(1.0)
    identity = np.eye(len(dense))
    assert_allclose(singular.definite() @ identity, dense, atol=1e-9)
    singular.definite().factor()
    _, indefinite = gram(np.random.default_rng(3).normal(size=len(ROWS)))
    with pytest.raises(np.linalg.LinAlgError):
        indefinite.factor()
    assert np.linalg.eigvalsh(indefinite.definite() @ identity).min() > 0
