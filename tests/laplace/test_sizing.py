"""A basis asks to grow when the data outgrow it, and seldom otherwise."""

import numpy as np
import pytest

from gampymc.data.expression import x
from gampymc.data.table import Table
from gampymc.formula.algebra.constructors import Polynomial
from gampymc.formula.algebra.kernels1d import ExpSquared1d
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.processes import GaussianProcess
from gampymc.formula.terms.smooths import Smooth, Surface, Tensor
from gampymc.formula.terms.varying import By
from gampymc.laplace.basis_size.sizing import SizeTest

A, B, G = x["a"], x["b"], x["g"]
CURVE = Smooth("s(a)", A)


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    data = {"a": rng.random(n), "b": rng.random(n), "g": rng.integers(3, size=n)}
    return Table.read(data), data["a"], data["b"], rng.normal(size=n)


def asked(spec, table, residuals, term=None):
    """The size asked for when the noise has absorbed whatever the basis missed."""
    weights = np.full(len(table), 1 / residuals.var())
    test = SizeTest.of(spec, term or spec.build(table), len(table))
    return test.resize(table, test.tally(table, residuals, weights))


def asked_when_used_up(spec, table, residuals):
    """The size asked for when the model expects a variance of 1, and every function is in use."""
    term, ones = spec.build(table), np.ones(len(table))
    test = SizeTest.of(spec, term, len(table))
    surplus = test.surplus(np.full(len(term.shrinkage.fixed), 0.9))
    return test.resize(table, test.tally(table, residuals, ones), surplus=surplus)


def misfit(spec, table, size, truth):
    design = np.c_[np.ones(len(table)), spec.build(table, size).basis.rows(table).dense()]
    return np.std(truth - design @ np.linalg.lstsq(design, truth)[0])


@pytest.mark.parametrize("spec", [CURVE, GaussianProcess("gp", (A,))], ids=["s", "gp"])
@pytest.mark.parametrize(("n", "noise"), [(2_000, 0.2), (200, 0.5)])
def test_jumps_to_enough_for_a_fast_wave(spec, n, noise):
    for seed in range(3):
        table, a, _, errors = sample(n, seed)
        truth = np.sin(30 * np.pi * a)
        size = asked(spec, table, truth + noise * errors)
        assert size < 160
        assert misfit(spec, table, size, truth) < noise / 5


@pytest.mark.parametrize(
    "spec",
    [
        CURVE,
        Tensor("te", (CURVE, Smooth("s", B))),
        Surface("s", (A, B)),
        By("by", CURVE, G, True),
        FactorSmooth("fs", CURVE, (G,)),
    ],
    ids=lambda spec: spec.label,
)
def test_noise_seldom_asks(spec):
    table, rng = sample(400)[0], np.random.default_rng(1)
    term = spec.build(table)
    alarms = sum(asked(spec, table, rng.normal(size=400), term) is not None for _ in range(300))
    assert alarms <= 7  # At three tests of 0.1% on each of two axes, more has a chance of 0.0006.


def test_ignores_row_order():
    table, a, _, errors = sample(500)
    residuals, order = np.sin(70 * a) + errors, np.random.default_rng(0).permutation(500)
    assert asked(CURVE, table, residuals) == asked(CURVE, table.take(order), residuals[order]) > 20


def test_finds_a_wave_in_one_level_and_in_a_varying_coefficient():
    table, a, b, errors = sample(1_500)
    wave = np.sin(80 * a)
    assert asked(By("by", CURVE, G, True), table, wave * (table.numbers(G) == 1) + errors) > 50
    assert asked(By("by", CURVE, B - 0.5, False), table, 3 * wave * (b - 0.5) + errors) > 50


def test_a_tensor_grows_the_margin_that_needs_it():
    table, a, b, errors = sample(3_000)
    along_a, along_b = asked(
        Tensor("te", (CURVE, Smooth("s", B))), table, np.sin(40 * a) * b + 0.5 * errors
    )
    assert along_a >= 25
    assert along_b == 8


def test_a_surface_grows():
    table, a, b, errors = sample(3_000)
    spec, truth = Surface("s", (A, B)), np.sin(20 * a) * np.cos(20 * b)
    assert misfit(spec, table, asked(spec, table, truth + 0.3 * errors), truth) < 0.1


def test_a_used_up_basis_grows_unless_it_was_chosen_or_the_values_run_out():
    table, a, _, errors = sample(300)
    assert asked_when_used_up(CURVE, table, errors) == 40
    assert asked_when_used_up(GaussianProcess("gp", (A,)), table, errors) == 72
    assert asked_when_used_up(Smooth("s", A, k=5), table, errors) is None
    assert asked_when_used_up(CURVE, Table.read({"a": np.round(a * 9)}), errors) is None


def test_a_basis_that_noise_has_used_up_does_not_grow():
    table, *_, errors = sample(300)
    assert asked_when_used_up(CURVE, table, 3 * errors) is None


def test_a_chosen_size_is_told_that_it_is_too_small():
    table, a, _, errors = sample(2_000)
    residuals = np.sin(30 * np.pi * a) + 0.2 * errors
    spec = Smooth("s(a)", A, k=10)
    size = asked(spec, table, residuals)
    assert not spec.automatic
    assert f"k={size}" in spec.too_small(size)

    coarse = ExpSquared1d(np.linspace(0, 1, 99), 0.05, 1, energy=0.9)(A).terms[0]
    assert "energy" in coarse.too_small(asked(coarse, table, residuals))
    assert asked(Polynomial([0, 1])(A).terms[0], table, residuals) is None
