"""Priors with a sparse precision, against dense matrices written from their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from gampymc.bases.bym2 import bym2
from gampymc.bases.field import Field, FieldShape
from gampymc.families.links import link_for
from gampymc.latent.fields import FieldBlock
from gampymc.latent.penalty import Penalty
from gampymc.linalg import Symmetric
from tests.maps import bym2_covariance

TIMES = np.array([0, 1, 2, 5, 6, 8])


def chain(limits):
    """A stationary Markov chain at `TIMES`, with the correlation x one unit apart."""
    steps, size = np.diff(TIMES), len(TIMES)
    constants = sparse.csr_array(np.eye(size) - np.eye(size, k=-1))
    powers = [(0, 0, 0)] + [(a, 2 * step, -0.5) for step in steps for a in (step, 0)]
    shape = FieldShape("corr", limits, "Uniform", {})
    return Field(constants, np.arange(len(powers)), np.array(powers, float), shape)


def penalty_of(field):
    block = FieldBlock(0, field, range(1), range(1, 1 + (field.shape is not None)))
    return Penalty(
        np.zeros(field.size), np.ones((1, field.size)), (), np.arange(field.size), (block,)
    )


def precision(penalty, logs):
    size = len(penalty.fixed)
    full = Symmetric.from_sparse(
        sparse.csr_array(np.ones((size, size))), np.array([size]), np.zeros(1)
    )
    matrix, log_determinant = penalty.precision(np.array(logs, float), full)
    return matrix.to_sparse().toarray(), log_determinant


@pytest.mark.parametrize("limits", [(0.0, 1.0), (-1.0, 1.0), (0.0, np.inf)])
@pytest.mark.parametrize("log", [-1.3, 0.0, 2.5])
def test_a_chain_has_its_covariance_and_derivatives(limits, log):
    penalty, value = penalty_of(chain(limits)), link_for(*limits).inverse(np.array(log))
    x = value if limits[1] == 1 else np.exp(-1 / value)
    logs = np.array([np.log(0.7), log])
    covariance = 0.49 * x ** np.abs(TIMES - TIMES[:, None])
    matrix, log_determinant = precision(penalty, logs)
    assert_allclose(matrix, np.linalg.inv(covariance), atol=1e-10)
    assert log_determinant == pytest.approx(-np.linalg.slogdet(covariance)[1])

    rows, eye = np.tile(logs, (len(TIMES), 1)), np.eye(len(TIMES))
    root = penalty.unstandardise(rows, eye)
    assert_allclose(root.T @ root, covariance, atol=1e-12)
    assert_allclose(penalty.standardise(rows, root), eye, atol=1e-12)

    def slopes(at):
        return np.array([penalty.derivatives(at).first[k][0].values.toarray() for k in (0, 1)])

    def volume_slopes(at):
        return np.trace(np.linalg.solve(precision(penalty, at)[0], slopes(at)), axis1=1, axis2=2)

    found = penalty.derivatives(logs)
    for k, h in enumerate(1e-5 * np.eye(2)):
        seconds = [found.second[min(j, k), max(j, k)][0].values.toarray() for j in (0, 1)]
        for function, derivative in (
            (lambda at: precision(penalty, at)[0], slopes(logs)[k]),
            (slopes, seconds),
            (volume_slopes, found.hessian[k]),
        ):
            change = function(logs + h) - function(logs - h)
            assert_allclose(derivative, change / 2e-5, rtol=1e-6, atol=1e-7)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.integers(2, 25), st.floats(0, 0.6), st.sampled_from([None, 0, 0.3, 1]), st.integers(0, 999)
)
def test_bym2_has_its_covariance_on_any_graph(size, density, mix, seed):
    upper = np.triu(np.random.default_rng(seed).random((size, size)) < density**2, 1)
    upper[0, -1] = True
    root, field = bym2("mrf", sparse.csr_array(upper | upper.T), mix)
    matrix = precision(penalty_of(field), [np.log(2), np.log(4)])[0]
    expected = 4 * bym2_covariance(upper | upper.T, 0.8 if mix is None else mix)
    assert_allclose(root @ np.linalg.inv(matrix) @ root.T, expected, atol=1e-9)
