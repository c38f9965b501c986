"""The terms of string formulas: what their priors mean, and what they must not depend on."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline, make_smoothing_spline
from scipy.spatial.distance import cdist

from gampymc.data.expression import x
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.groups import RandomEffect
from gampymc.formula.terms.parametric import CodedInput, Parametric
from gampymc.formula.terms.processes import GaussianProcess
from gampymc.formula.terms.smooths import Smooth, Surface, Tensor
from gampymc.formula.terms.varying import By

A, B, G = x["a"], x["b"], x["g"]
RNG = np.random.default_rng(0)
DATA = {"a": RNG.random(120), "b": RNG.random(120), "g": RNG.choice(list("uvw"), 120)}
GRIDDED = DATA | {"a": np.arange(120) % 12 / 11, "b": np.arange(120) // 12 / 11}


def margins(*sizes):
    return tuple(Smooth("te", input, k) for input, k in zip((A, B), sizes, strict=True))


TABLE = Table.read(DATA)
SMOOTHS = [
    Smooth("s", A),
    Surface("tp", (A, B)),
    Tensor("te", margins(None, None)),
    Tensor("ti", margins(None, None), interaction_only=True),
    By("by", Smooth("s", A), G, True),
    FactorSmooth("fs", Smooth("fs", A), (G,)),
    GaussianProcess("gp", (A,)),
    GaussianProcess("gp2", (A, B)),
]


def columns(term, table):
    rows, root = term.basis.rows(table).dense(), term.shrinkage.root
    return rows if root is None else rows @ root


def root_at(correlation, corrlen):
    knots = correlation.low + correlation.step * (np.arange(len(correlation.table) + 4) - 3)
    return BSpline(knots, correlation.table, 3)(np.log(corrlen))


def covariance(term, table, corrlen=None):
    """The prior covariance at the rows, with every sd and every free coordinate's sd at one."""
    prior, design = term.shrinkage, columns(term, table)
    if prior.correlation:
        design = design @ root_at(prior.correlation, corrlen or prior.correlation.typical)
    return design / (prior.penalties.sum(axis=0) + prior.free) @ design.T


def log_evidence(prior_covariance, y, noise):
    total = prior_covariance + noise**2 * np.eye(len(y))
    return -0.5 * (np.linalg.slogdet(total)[1] + y @ np.linalg.solve(total, y))


@pytest.mark.parametrize("spec", [*SMOOTHS[:4], Smooth("cyclic", A, period=1.0)])
def test_is_centred_and_sd_is_the_prior_rms(spec):
    term = spec.build(TABLE)
    design = columns(term, TABLE)
    np.testing.assert_allclose(design.mean(axis=0), 0, atol=1e-10)
    for penalty in term.shrinkage.penalties:
        assert np.sum(design[:, penalty > 0] ** 2 / penalty[penalty > 0]) / 120 == pytest.approx(1)


def test_a_curve_has_orthonormal_coordinates_and_a_free_line():
    term = Smooth("s", A).build(TABLE)
    design = columns(term, TABLE)
    np.testing.assert_allclose(design.T @ design / 120, np.eye(19), atol=1e-6)
    standardised = (DATA["a"] - DATA["a"].mean()) / DATA["a"].std()
    np.testing.assert_allclose(design[:, term.shrinkage.free].ravel(), standardised, atol=1e-8)


def test_with_a_knot_at_every_point_it_is_the_smoothing_spline():
    a = np.sort(DATA["a"][:25])
    table, y = Table.read({"a": a}), np.sin(6 * a) + DATA["b"][:25]
    term = Smooth("s", A, knots=tuple(a)).build(table)
    design, penalty = columns(term, table), term.shrinkage.penalties[0]
    bend = BSpline(term.basis.knots, term.shrinkage.root[:, 1], 3)
    fine = np.linspace(a[0], a[-1], 200_001)
    strength = 1e-3 * np.trapezoid(bend(fine, nu=2) ** 2, fine) / penalty[1]
    fitted = design @ np.linalg.solve(design.T @ design + np.diag(strength * penalty), design.T @ y)
    np.testing.assert_allclose(
        fitted + y.mean(), make_smoothing_spline(a, y, lam=1e-3)(a), atol=1e-6
    )


@pytest.mark.parametrize("data", [DATA, GRIDDED], ids=["scattered", "gridded"])
@pytest.mark.parametrize("spec", SMOOTHS, ids=lambda spec: spec.label)
def test_ignores_order_origin_and_units(spec, data):
    table = Table.read(data)
    expected = covariance(spec.build(table), table)
    for shift, scale in [(1e6, 1), (0, 1e9), (0, 1e-9)]:
        moved = Table.read(data | {name: data[name] * scale + shift for name in "ab"})
        term = spec.build(moved.take(np.random.default_rng(1).permutation(120)))
        np.testing.assert_allclose(covariance(term, moved), expected, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(-30, 30), min_size=2, max_size=40, unique=True), st.booleans())
def test_any_spacing_gives_a_finite_centred_prior(powers, cyclic):
    a = np.sign(powers) * 10 ** (np.abs(powers) / 2)
    table = Table.read({"a": a})
    term = Smooth("s", A, period=3 * np.ptp(a) if cyclic else None).build(table)
    design = columns(term, table)
    assert np.isfinite(term.shrinkage.penalties).all()
    np.testing.assert_allclose(design.mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize(
    "spec", [Smooth("s", A), GaussianProcess("gp", (A,)), SMOOTHS[1], SMOOTHS[-1]]
)
def test_an_outlier_leaves_the_bulk_resolved(spec):
    table = Table.read(DATA | {"a": np.append(DATA["a"][1:], 1e3)})
    design, y = np.c_[np.ones(120), columns(spec.build(table), table)], np.sin(6 * table.numbers(A))
    assert np.std(y - design @ np.linalg.lstsq(design, y, rcond=1e-6)[0]) < 0.03


def test_fifteen_decades_are_resolved():
    a = np.geomspace(1e-7, 1e8, 400)
    table, y = Table.read({"a": a}), np.sin(np.log(a) / 5)
    design = np.c_[np.ones(400), columns(Smooth("s", A, k=60).build(table), table)]
    assert np.std(y - design @ np.linalg.lstsq(design, y)[0]) < 0.01


@pytest.mark.parametrize(("values", "coordinates", "sds"), [(2, 1, 0), (3, 2, 1), (4, 3, 1)])
def test_few_values_cap_the_basis(values, coordinates, sds):
    prior = Smooth("s", A, k=30).build(Table.read({"a": np.arange(60) % values})).shrinkage
    assert prior.penalties.shape == (sds, coordinates)


def test_phases_that_differ_by_rounding_are_one():
    term = Smooth("s", A, period=1).build(Table.read({"a": 1959 + np.arange(468) / 12}))
    assert term.basis.size == 12


def test_each_level_is_centred_and_scaled_over_its_own_rows():
    term = SMOOTHS[4].build(TABLE)
    design, prior = columns(term, TABLE), term.shrinkage
    assert prior.names == ("u", "v", "w")
    for level, penalty, reach in zip("uvw", prior.penalties, prior.reach, strict=True):
        own = design[DATA["g"] == level]
        np.testing.assert_allclose(own.mean(axis=0), 0, atol=1e-9)
        assert np.sum(own[:, penalty > 0] ** 2 / penalty[penalty > 0]) == pytest.approx(len(own))
        assert reach == pytest.approx(0.3 * np.sqrt(len(own) / 120))


@pytest.mark.parametrize("inner", [Smooth("s", A), Tensor("te", margins(4, 4))])
def test_a_numeric_by_keeps_the_constant(inner):
    term = By("by", inner, B + 2, False).build(TABLE)
    free = columns(term, TABLE)[:, term.shrinkage.free]
    np.testing.assert_allclose(free @ np.linalg.lstsq(free, DATA["b"] + 2)[0], DATA["b"] + 2)
    assert term.covariates[-1].role == "by"


def test_a_tensor_penalises_each_margin_alone():
    term = Tensor("te", margins(6, 5)).build(TABLE)
    design = np.c_[np.ones(120), columns(term, TABLE)]
    u = np.linalg.lstsq(design, DATA["a"] ** 3 * DATA["b"])[0][1:]
    along_a, along_b = term.shrinkage.penalties @ u**2
    assert term.shrinkage.names == ("a", "b")
    assert along_b < 1e-12 * along_a


def test_parametric_columns_and_names():
    term = Parametric("a:g", (CodedInput(A, "numeric"), CodedInput(G, "contrast"))).build(TABLE)
    expected = DATA["a"][:, None] * (DATA["g"][:, None] == ["v", "w"])
    np.testing.assert_array_equal(columns(term, TABLE), expected)
    np.testing.assert_array_equal(columns(term, Table.read({"a": [2.0], "g": ["w"]})), [[0, 2]])
    assert term.basis.names == ("v", "w")
    with pytest.raises(GAMError, match=r"level of g.*'z'"):
        term.basis.rows(Table.read({"a": [1.0], "g": ["z"]}))


def test_group_effects_take_linear_memory():
    table = Table.read({"g": np.arange(40_000) // 2})
    tracemalloc.start()
    term = RandomEffect("re", G).build(table)
    rows = term.basis.rows(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.value.shape == (40_000, 1)
    assert peak < 20e6


KERNELS = {
    "expsquared": (lambda r: np.exp(-(r**2) / 2), 0.02),
    "rationalquadratic": (lambda r: 1 / (1 + r**2 / 2), 0.05),
    "matern52": (lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r), 0.3),
    "matern32": (lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r), 0.5),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_learned_length_scale_gives_the_exact_evidence(kernel):
    profile, tolerance = KERNELS[kernel]  # In nats: truncation costs the rough kernels more.
    term = GaussianProcess("gp", (A,), kernel).build(TABLE)
    rng, distances = np.random.default_rng(0), np.abs(DATA["a"][:, None] - DATA["a"])
    for corrlen in term.shrinkage.correlation.shortest * np.array([1, 1.37, 3.3, 12, 200]):
        exact = profile(distances / corrlen)
        y = rng.multivariate_normal(np.zeros(120), exact + 0.04 * np.eye(120))
        ours = log_evidence(covariance(term, TABLE, corrlen), y, 0.2)
        assert ours == pytest.approx(log_evidence(exact, y, 0.2), abs=tolerance)


def test_the_roughest_kernel_loses_only_its_finest_detail():
    term = GaussianProcess("gp", (A,), "ou", k=80).build(TABLE)
    shortest = term.shrinkage.correlation.shortest
    for corrlen in shortest * np.array([1, 3.3, 20]):
        exact = np.exp(-np.abs(DATA["a"][:, None] - DATA["a"]) / corrlen)
        lost = np.mean(np.diag(exact - covariance(term, TABLE, corrlen)))
        # The spectrum beyond the last function's frequency ω holds 2 / (π ω ℓ) of the variance.
        tail = 2 * np.ptp(DATA["a"]) / (np.pi**2 * term.basis.size * corrlen)
        assert lost == pytest.approx(tail, rel=0.25)


def test_a_surface_with_a_learned_length_scale_has_the_kernel():
    term = SMOOTHS[-1].build(TABLE)
    at = np.c_[DATA["a"], DATA["b"]]
    for corrlen in term.shrinkage.correlation.shortest * np.array([1, 1.6, 9]):
        exact = np.exp(-0.5 * cdist(at, at, "sqeuclidean") / corrlen**2)
        np.testing.assert_allclose(covariance(term, TABLE, corrlen), exact, atol=2e-3)


@pytest.mark.parametrize("corrlen", [0.01, 0.3, 50])
def test_a_given_length_scale_has_the_kernel(corrlen):
    term = GaussianProcess("gp", (A,), corrlen=corrlen).build(TABLE)
    exact = np.exp(-0.5 * ((DATA["a"][:, None] - DATA["a"]) / corrlen) ** 2)
    np.testing.assert_allclose(covariance(term, TABLE), exact, atol=1e-3)
    np.testing.assert_allclose(term.centre, columns(term, TABLE).mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("corrlen", [0.7, None])
def test_a_periodic_process_has_its_kernel_everywhere(corrlen):
    term = GaussianProcess("gp", (A,), "periodic", corrlen, 3.0).build(TABLE)
    at = np.linspace(-9, 9, 70)
    exact = np.exp(-2 * np.sin(np.pi * (at[:, None] - at) / 3) ** 2 / (2 * np.pi * 0.7 / 3) ** 2)
    np.testing.assert_allclose(covariance(term, Table.read({"a": at}), 0.7), exact, atol=1e-3)


@pytest.mark.parametrize("spec", SMOOTHS, ids=lambda spec: spec.label)
def test_pickles_and_takes_any_number_of_rows(spec):
    term = spec.build(TABLE)
    copy, whole = pickle.loads(pickle.dumps(term)), columns(term, TABLE)
    for rows in (slice(0), slice(7, 8)):
        np.testing.assert_allclose(columns(copy, TABLE.take(rows)), whole[rows], atol=1e-8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Smooth("s(a)", A, k=2), r"s\(a\) has k=2"),
        (lambda: Smooth("s(a)", A, k=7.5), "whole number"),
        (lambda: Smooth("s(a)", A, period=0), "period=0"),
        (lambda: Smooth("s(a)", A, knots=(1, 1)), "twice"),
        (lambda: Smooth("s(a)", A, k=5, knots=(1, 2)), "both k and knots"),
        (lambda: Smooth("s(a)", A * 0).build(TABLE), "two distinct values of a"),
        (lambda: Surface("s", (A, 2 * A)).build(TABLE), "on a line"),
        (lambda: Tensor("te", margins(30, 30) * 2), "810,000.*3,000"),
        (lambda: GaussianProcess("gp", (A,), "matern"), "Did you mean 'matern"),
        (lambda: GaussianProcess("gp", (A,), "periodic"), "no period"),
        (lambda: GaussianProcess("gp", (A,), energy=2), "energy=2"),
        (lambda: By("s", Smooth("s", A), B, True).build(TABLE), "within each level .* one value"),
        (lambda: By("s", Smooth("s", A), B * 0, False).build(TABLE), "always 0"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(GAMError, match=message):
        make()
