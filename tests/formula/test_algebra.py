"""The formula algebra: its columns, its priors, and its kernels against exact covariances."""

import inspect
import pickle

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.special import gamma, kv

from gampymc.data.expression import x
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.algebra import kernels1d
from gampymc.formula.algebra.constructors import (
    BSpline1d,
    FlippedReLU,
    Function,
    Lines,
    Polynomial,
    ReLU,
    Scalar,
)
from gampymc.formula.algebra.formulas import Flatten, Formula, Kron, Sum
from gampymc.formula.algebra.kernels1d import (
    ExpSineSquared1d,
    ExpSquared1d,
    Matern1d,
    OrnsteinUhlenbeck1d,
    RationalQuadratic1d,
    WhiteNoise1d,
    create_from_kernel1d,
)

GRID = np.linspace(0, 1, 15)
D = np.abs(GRID[:, None] - GRID)
T = np.linspace(0, 1, 40)
PAIRS = np.random.default_rng(0).random((80, 2))
Z = np.sqrt(1.6) * D / 0.3 + 1e-12


def built(formula, inputs):
    return formula.terms[0].build(Table.read(inputs))


def covariance(formula, inputs):
    """The prior covariance that the engine is given, at sd = 1."""
    prior, design = built(formula, inputs).shrinkage, formula.design_matrix(inputs)
    design = design if prior.root is None else design @ prior.root
    return design / (prior.fixed + prior.penalties.sum(axis=0)) @ design.T


def brownian(s, t, rate=1):
    assert s.shape == t.shape == (len(s), 1)
    return rate * np.minimum(s, t.T)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (Scalar() * x + Scalar() * x**2 + Scalar(), [T, T**2, T**0]),
        (Polynomial([0, 3])(2 * x), [T**0, 8 * T**3]),
        (Function(np.sin) * (x + 1), [np.sin(T) * (T + 1)]),
        (ReLU([0, 0.3, 1]), [(T > 0.3) * (0.3 - T)]),
        (FlippedReLU([0, 0.3, 1]), [(T < 0.3) * (0.3 - T)]),
        (Lines([0, 2]), [-T, 2 - T]),
        (Formula([np.cos, lambda t: 1]), [np.cos(T), T**0]),
        ((Function(np.exp) + Scalar() * x)(-x), [np.exp(-T), -T]),
        ((Function(np.exp) + Function(np.exp))(x, 2 * x), [np.exp(T), np.exp(2 * T)]),
        (
            Kron(Polynomial([0, 1]), Scalar() + Function(np.sin)),
            [T**0, np.sin(T), T, T * np.sin(T)],
        ),
    ],
    ids=repr,
)
def test_columns(formula, expected):
    np.testing.assert_allclose(formula.design_matrix(T), np.transpose(expected), atol=1e-14)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_b_splines_agree_with_scipy(order):
    knots = np.arange(1 - order, 14 + order) / 14
    at = np.random.default_rng(0).random(50)
    design = BSpline1d(GRID, order).design_matrix(at)
    assert design.shape[1] == len(GRID) + order - 2
    np.testing.assert_allclose(
        design, BSpline.design_matrix(at, knots, order - 1).toarray(), atol=1e-12
    )


@pytest.mark.parametrize("order", [2, 3, 4])
def test_a_b_spline_leaves_lines_free_and_continues_them(order):
    formula = BSpline1d(GRID, order)
    prior = built(formula, T).shrinkage
    at = np.array([-1, 0.2, 0.9, 3])
    free = formula.design_matrix(at) @ prior.root[:, prior.free]
    np.testing.assert_allclose(free @ np.linalg.lstsq(free, 1 + 3 * at)[0], 1 + 3 * at)
    np.testing.assert_allclose(formula.design_matrix(at) @ prior.constant, 1)
    assert not BSpline1d(GRID, order, extrapolate=False).design_matrix(at[[0, -1]]).any()


@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        (ExpSquared1d(GRID, 0.3, 2, energy=1), np.exp(-(D**2) / 0.18)),
        (
            ExpSineSquared1d(GRID, 0.8, 2, 0.6, energy=1),
            np.exp(-2 * np.sin(np.pi * D / 0.6) ** 2 / 0.64),
        ),
        (RationalQuadratic1d(GRID, 0.3, 2, 1.5, energy=1), (1 + D**2 / 0.27) ** -1.5),
        (OrnsteinUhlenbeck1d(GRID, 0.3, 2, energy=1), np.exp(-D / 0.3)),
        (Matern1d(GRID, 0.3, 2, 0.8, energy=1), 2**0.2 / gamma(0.8) * Z**0.8 * kv(0.8, Z)),
        (WhiteNoise1d(GRID, 2), np.eye(15)),
        (create_from_kernel1d(brownian)(GRID, energy=1, rate=2), np.minimum.outer(GRID, GRID)),
        (ExpSquared1d(GRID, 0.3, 8, energy=1, sd=0.5), np.exp(-(D**2) / 0.18)),
    ],
    ids=lambda value: repr(value).split("(")[0],
)
def test_kernels_are_exact_on_the_grid(formula, exact):
    np.testing.assert_allclose(covariance(formula, GRID), 2 * exact, atol=1e-10)


@pytest.mark.parametrize("corrlen", [0.05, 0.3, 1e4])
def test_truncation_keeps_the_fewest_columns_that_reach_the_energy(corrlen):
    columns = ExpSquared1d(GRID, corrlen, 1, energy=0.99).design_matrix(GRID)
    shares = np.sum(columns**2, axis=0) / 15
    assert shares[:-1].sum() < 0.99 <= shares.sum()


@pytest.mark.parametrize("formula", [ExpSquared1d(GRID, 0.2, 1), WhiteNoise1d(GRID, 1)], ids=repr)
def test_a_process_leaves_its_grid_continuously_and_fades(formula):
    design = formula.design_matrix(np.linspace(0.9, 3, 4_000))
    assert np.abs(np.diff(design, axis=0)).max() < 0.05
    assert np.abs(design[-1]).max() < 1e-9


def test_a_periodic_process_repeats_and_closes_its_cycle():
    formula = ExpSineSquared1d(np.arange(0, 1, 0.05), 1, 1, 1)
    at = np.linspace(0, 1, 2_000)
    design = formula.design_matrix(at)
    np.testing.assert_allclose(formula.design_matrix(at - 7), design, atol=1e-9)
    assert np.abs(np.diff(design, axis=0)).max() < 0.01


@pytest.mark.parametrize(("sd", "learned"), [(None, 1), (1, 0)])
def test_kron_of_processes_is_the_product_kernel(sd, learned):
    a = ExpSquared1d(GRID[:5], 0.3, 2, energy=1, sd=sd)
    b = OrnsteinUhlenbeck1d(GRID[:5], 0.3, 1, energy=1, sd=3)
    formula = Kron(Kron(a(x[:, 0]), b(x[:, 1])), a(x[:, 2]))
    at = np.random.default_rng(0).choice(GRID[:5], (30, 3))
    d = np.abs(at[:, None] - at)
    exact = 36 * np.exp(-(d[..., 0] ** 2 + d[..., 2] ** 2) / 0.18 - d[..., 1] / 0.3)
    np.testing.assert_allclose(covariance(formula, at), exact, atol=1e-9)
    assert len(built(formula, at).shrinkage.names) == learned


def test_kron_of_splines_has_an_sd_a_margin():
    formula = Kron(BSpline1d(GRID[::2])(x[:, 0]), BSpline1d(GRID[::7])(x[:, 1]))
    prior = built(formula, PAIRS).shrinkage
    assert prior.names == ("x[:, 0]", "x[:, 1]")
    assert prior.free.sum() == 4
    squares = np.mean((formula.design_matrix(PAIRS) @ prior.root) ** 2, axis=0)
    for penalty in prior.penalties:
        assert np.sum(squares[penalty > 0] / penalty[penalty > 0]) == pytest.approx(1)


def test_an_unstated_factor_of_kron_has_no_units():
    formula = Kron(Polynomial([0, 1, 2])(x[:, 0]), ExpSquared1d(GRID, 0.3, 1)(x[:, 1]))
    np.testing.assert_allclose(covariance(formula, PAIRS * [1e4, 1]), covariance(formula, PAIRS))


def test_priors_join_and_are_literal():
    tied = np.array([[2.0, 1], [1, 3]])
    a, b = Polynomial([0, 1], prior=([1, 2], tied)), Polynomial([2, 3], prior=(5, [4, 9]))
    mean, precision = (a + b + Scalar()).prior
    np.testing.assert_array_equal(mean, [1, 2, 5, 5, 0])
    np.testing.assert_array_equal(precision, block_diag(tied, 4, 9, 1e-6))
    np.testing.assert_array_equal(Kron(a, b).prior[1], np.kron(tied, np.diag([4, 9])))
    for formula in (a, Flatten(a + b), Kron(a, b)):
        design = formula.design_matrix(T)
        expected = design @ np.linalg.solve(formula.prior[1], design.T)
        np.testing.assert_allclose(covariance(formula, T), expected, atol=1e-12)
        np.testing.assert_array_equal(built(formula, T).shrinkage.mean, formula.prior[0])
    assert built(Scalar(), T).shrinkage.free.all()
    assert not built(Scalar((0, 1e-6)), T).shrinkage.free.any()
    np.testing.assert_array_equal(Sum([a, b], prior=(0, 7)).prior[1], 7 * np.eye(4))


def test_mean_functions_come_first_with_their_own_prior():
    formula = ExpSquared1d(GRID, 0.3, 1, mu_basis=[np.sin], mu_hyper=(2, 5))(x[:, 1])
    prior = built(formula, PAIRS).shrinkage
    np.testing.assert_array_equal(formula.design_matrix(PAIRS)[:, 0], np.sin(PAIRS[:, 1]))
    assert (prior.mean[0], prior.fixed[0], prior.penalties[0, 0]) == (2, 5, 0)
    assert prior.penalties[0, 1:].all()


def test_covariates_tell_axes_from_multipliers():
    term = built(ExpSquared1d(GRID, 0.3, 1)(x[:, 0]) * x[:, 1], PAIRS)
    assert [(each.input, each.role) for each in term.covariates] == [
        (x[:, 0], "axis"),
        (x[:, 1], "by"),
    ]
    assert built(Scalar() * x, T).covariates[0].role == "axis"


def test_prints_and_pickles():
    formula = ExpSquared1d(GRID, 0.3, 2)(x[:, 0]) * (x[:, 1] + 1) + Scalar(name="level")
    copy = pickle.loads(pickle.dumps(formula))
    assert repr(copy) == (
        "ExpSquared1d(15 points from 0 to 1, corrlen=0.3, sigma=2)(x[:, 0]) * (x[:, 1] + 1)"
        " + [level: Scalar()]"
    )
    np.testing.assert_array_equal(copy.design_matrix(PAIRS), formula.design_matrix(PAIRS))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: create_from_kernel1d(lambda s, t: np.abs(s - t.T))(GRID), "semi-definite"),
        (lambda: create_from_kernel1d(lambda s, t: s * t)(GRID), "15 by 15"),
        (lambda: ExpSquared1d(GRID, -1, 1), "corrlen=-1"),
        (lambda: ExpSquared1d(GRID, 1, 1, sd=0), "sd=0"),
        (lambda: ExpSquared1d([0, np.nan], 1, 1), "finite"),
        (lambda: Polynomial([0, 1], prior=(0, np.eye(3))), "2 coefficient"),
        (lambda: Scalar((0, -1)), "semi-definite"),
        (lambda: Formula([[np.sin], [np.cos]], (0, [[2, 1], [1, 2]])), "Flatten"),
        (lambda: Scalar() * Scalar(), "Kron"),
        (lambda: Scalar() + 1, r"Scalar\(\)"),
        (lambda: Kron(*[BSpline1d(np.arange(29))] * 4), "810,000"),
        (lambda: BSpline1d(GRID).design_matrix(PAIRS), r"x\[:, 0\]"),
        (lambda: Polynomial([-1]).design_matrix(T), "gave inf"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(GAMError, match=message):
        make()


@pytest.mark.parametrize(
    "name",
    [
        "ExpSquared",
        "ExpSineSquared",
        "RationalQuadratic",
        "OrnsteinUhlenbeck",
        "Matern",
        "WhiteNoise",
    ],
)
def test_a_kernels_constructor_shows_its_options(name):
    options = list(inspect.signature(getattr(kernels1d, f"{name}1d")).parameters)[-6:]
    assert options == ["prior", "mu_basis", "mu_hyper", "energy", "sd", "name"]
