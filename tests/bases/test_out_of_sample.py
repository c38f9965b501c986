"""New groups, and Gaussian processes beyond their grids, against the exact process."""

import numpy as np
import pytest

from gampymc.bases.out_of_sample import TermDraws
from gampymc.data.expression import x
from gampymc.data.table import Table
from gampymc.formula.algebra.constructors import BSpline1d
from gampymc.formula.algebra.formulas import Kron
from gampymc.formula.algebra.kernels1d import ExpSquared1d, create_from_kernel1d
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.groups import RandomEffect
from gampymc.formula.terms.processes import GaussianProcess
from gampymc.formula.terms.smooths import Smooth
from gampymc.formula.terms.varying import By

S = 8_000
ERROR = 5 * np.sqrt(2 / S)  # Five standard errors of a covariance, relative to the variances.
EVERY = slice(None)
GRID = np.arange(0, 1, 0.05)
TRAIN = Table.read(
    {"t": np.linspace(0, 1, 60), "z": np.tile([2.0, 3, 4], 20), "g": list("abc") * 20}
)


def prior_draws(term, sd, rng):
    prior = term.shrinkage
    u = rng.normal(size=(S, len(prior.fixed))) / np.sqrt(
        prior.fixed + np.power(sd, -2.0) @ prior.penalties
    )
    return TermDraws(lambda: u if prior.root is None else u @ prior.root.T, np.tile(sd, (S, 1)))


def paths(term, table, draws, rng):
    extra = term.out_of_sample(table, draws, rng)
    return term.basis.rows(table).dense() @ draws.coefficients().T + extra.draws(EVERY), extra


def squared_exponential(a, b, corrlen):
    return np.exp(-0.5 * ((a[:, None] - b) / corrlen) ** 2)


def assert_covariance(samples, expected):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(samples @ samples.T / S / scale, expected / scale, atol=ERROR)


@pytest.mark.parametrize(
    "spec", [Smooth("s", x["t"]), RandomEffect("re", x["g"]), GaussianProcess("gp", (x["t"],))]
)
def test_training_rows_have_none(spec):
    term = spec.build(TRAIN)
    draws = TermDraws(lambda: np.zeros((2, term.basis.size)), np.ones((2, 1)))
    assert term.out_of_sample(TRAIN, draws, np.random.default_rng(0)) is None


def test_a_new_group_has_one_effect_in_every_block():
    rng = np.random.default_rng(0)
    term = RandomEffect("re", x["g"], x["z"]).build(TRAIN)
    new = Table.read({"g": ["new", "a", "other", "new"], "z": [1.0, 1, 1, -2]})
    samples, extra = paths(term, new, prior_draws(term, [3.0], rng), rng)
    assert extra.rows.tolist() == [True, False, True, True]
    np.testing.assert_allclose(extra.draws(slice(3, 4)), -2 * extra.draws(slice(0, 1)))
    np.testing.assert_allclose(extra.variance(EVERY), [9, 0, 9, 36])
    assert_covariance(samples[:3], 9 * np.eye(3))


@pytest.mark.parametrize(("alone", "among"), [(["z"], ["m", "a", "z"]), ([7], [0.5, 2.0, 7.0])])
def test_a_new_groups_draws_do_not_depend_on_the_other_rows(alone, among):
    term = RandomEffect("re", x["g"]).build(Table.read({"g": [among[1], 2 * among[1]]}))
    draws = TermDraws(lambda: np.zeros((5, 2)), np.ones((5, 1)))
    one, several = (
        term.out_of_sample(Table.read({"g": levels}), draws, np.random.default_rng(0)).draws(EVERY)
        for levels in (alone, among)
    )
    np.testing.assert_array_equal(one[0], several[2])
    assert not np.allclose(several[0], several[2])


def test_a_new_groups_curve_has_the_prior_of_a_known_one():
    rng = np.random.default_rng(0)
    term = FactorSmooth("fs", Smooth("fs", x["t"]), (x["g"],)).build(TRAIN)
    draws, at = prior_draws(term, [2.0, 0.5, 1.0], rng), np.linspace(0, 1, 6)
    known = term.basis.rows(Table.read({"t": at, "g": ["b"] * 6})).dense() @ term.shrinkage.root
    expected = known / (draws.sd[0] ** -2 @ term.shrinkage.penalties) @ known.T
    assert_covariance(paths(term, Table.read({"t": at, "g": ["new"] * 6}), draws, rng)[0], expected)


@pytest.mark.parametrize(
    "spec",
    [
        GaussianProcess("gp", (x["t"],), corrlen=0.2),
        ExpSquared1d(np.arange(0, 1, 0.01), 0.2, 1, energy=0.9999)(x["t"]).terms[0],
    ],
)
def test_prior_paths_continue_as_the_exact_process(spec):
    rng = np.random.default_rng(0)
    term = spec.build(TRAIN)
    at = np.array([-3, -0.3, -0.05, 0, 0.5, 0.95, 1.0, 1.1, 1.2, 1.3, 1.5, 9, 9.1, 9.1])
    samples, extra = paths(term, Table.read({"t": at}), prior_draws(term, [2.0], rng), rng)
    assert_covariance(samples, 4 * squared_exponential(at, at, 0.2))
    np.testing.assert_allclose(samples[-1], samples[-2])
    np.testing.assert_allclose(extra.draws(slice(8, 12)), extra.draws(EVERY)[8:12], atol=1e-9)
    assert extra.variance(EVERY)[-1] == pytest.approx(4)


def test_many_distant_points_keep_their_prior_width():
    rng = np.random.default_rng(0)
    term = GaussianProcess("gp", (x["t"],), corrlen=0.2).build(TRAIN)
    extra = term.out_of_sample(
        Table.read({"t": np.arange(5.0, 900)}), prior_draws(term, [2.0], rng), rng
    )
    assert_covariance(extra.draws(slice(100, 110)), 4 * np.eye(10))


def test_a_learned_length_scale_sets_the_mean_beyond_the_data():
    rng = np.random.default_rng(0)
    term = By("gp", GaussianProcess("gp", (x["t"],)), x["g"], True).build(TRAIN)
    process = term.basis.parts[1]
    nodes = process.nodes[:, 0]
    covariance = (
        process.functionals.T @ squared_exponential(nodes, nodes, 0.6) @ process.functionals
    )
    root = np.linalg.cholesky(covariance + 1e-10 * np.eye(process.size))
    sd = np.array([1.0, 2, 3])
    weights = (rng.normal(size=(S, 3, process.size)) @ root.T * sd[:, None]).reshape(S, -1)
    draws = TermDraws(lambda: weights, np.tile(sd, (S, 1)), np.full((S, 1), 0.6))
    at, level = np.tile([0.2, 1, 1.01, 1.1, 1.5, 2, 20], 2), np.repeat([0, 2], 7)
    samples, extra = paths(
        term, Table.read({"t": at, "g": np.array(list("abc"))[level]}), draws, rng
    )
    amplitudes = np.outer(sd[level], sd[level]) * (level[:, None] == level)
    assert_covariance(samples, amplitudes * squared_exponential(at, at, 0.6))
    np.testing.assert_allclose(extra.mean(EVERY), extra.draws(EVERY).mean(axis=1), atol=15 / S**0.5)


def test_a_product_of_processes_returns_to_the_product_kernel():
    rng = np.random.default_rng(0)
    a, b = (ExpSquared1d(GRID, 0.3, 2, energy=0.9999)(x[:, i]) for i in (0, 1))
    term = (Kron(a, b) * x[:, 2]).terms[0].build(Table.read(rng.random((30, 3))))
    at = np.array([[0.5, 0.5, 1], [1.3, 0.5, 2], [5, 0.5, 1], [5, 0.7, -1], [0.5, 4, 1], [5, 4, 3]])
    expected = 4 * np.outer(at[:, 2], at[:, 2])
    for axis in at.T[:2]:
        expected *= squared_exponential(axis, axis, 0.3)
    assert_covariance(paths(term, Table.read(at), prior_draws(term, [1.0], rng), rng)[0], expected)


def test_a_process_crossed_with_a_spline_is_as_wide_far_away():
    rng = np.random.default_rng(0)
    formula = Kron(ExpSquared1d(GRID, 0.3, 1, energy=1)(x[:, 0]), BSpline1d(GRID[::4])(x[:, 1]))
    term = formula.terms[0].build(Table.read(rng.random((90, 2))))
    new = Table.read(np.array([[0.5, 0.3], [40, 0.3]]))
    near, far = paths(term, new, prior_draws(term, [1.5, 0.7], rng), rng)[0].var(axis=1)
    assert far == pytest.approx(near, rel=2 * ERROR)


def test_a_users_kernel_continues_with_its_own_variance():
    rng = np.random.default_rng(0)
    brownian = create_from_kernel1d(lambda s, t: np.minimum(s, t.T))(GRID, energy=1)
    term, at = brownian.terms[0].build(Table.read(GRID)), np.array([0.5, 2, 3, 10])
    samples, _ = paths(term, Table.read(at), prior_draws(term, [1.0], rng), rng)
    assert_covariance(samples, np.minimum.outer(at, at))
