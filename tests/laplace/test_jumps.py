"""Monotone curves that jump: the change-point sums, when they win, and the curves that follow."""

import itertools
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp

import gampymc as gm
from gampymc.laplace.basis_size.jumps import change_points
from tests.formula.test_shapes import BEYOND, QUIET, assert_shape, simulate

RISING = "y ~ s(x, shape='increasing')"


def steps(d):
    return 0.8 * (d.x > 0.35) + 0.6 * (d.x > 0.7)


def share_of_rise(model, data, place, **others):
    """How much of the mode's change over x lies within 0.015 of a place."""
    x = np.array([0, place - 0.015, place + 0.015, 1])
    values = model.laplace(data).predict(pd.DataFrame({"x": x, **others}))
    return (values[2] - values[1]) / (values[3] - values[0])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(cells=st.integers(2, 5), levels=st.integers(2, 5), seed=st.integers(0, 99))
def test_the_recursion_sums_over_every_staircase(cells, levels, seed):
    logs, rate = np.random.default_rng(seed).normal(0, 5, (cells, levels)), 12 / (cells + 12)
    paths = np.array(list(itertools.combinations_with_replacement(range(levels), cells)))
    jumps = np.diff(paths) > 0
    prior = np.log(np.where(jumps, rate / levels, 1 - rate)).sum(axis=1) - np.log(levels)
    joint = prior - logsumexp(prior) + logs[np.arange(cells), paths].sum(axis=1)
    evidence, chances = change_points(logs)
    assert evidence == pytest.approx(logsumexp(joint))
    assert chances == pytest.approx(np.exp(joint - logsumexp(joint)) @ jumps)


@cache
def stepped():
    data = simulate(steps, 300, 0.25)
    return gm.GAM(RISING).fit(data, **QUIET), data


def test_steps_are_as_well_known_as_their_levels():
    """Least squares with the true jumps has an error of 0.025, and a smooth curve one of 0.09."""
    fit, data = stepped()
    far = data[(abs(data.x - 0.35) > 0.02) & (abs(data.x - 0.7) > 0.02)]
    levels, band = (
        far.groupby(steps(far)).y.transform("mean"),
        fit.predict_interval(far, ci_prob=0.95),
    )
    assert levels.between(band["lower"], band["upper"]).all()
    assert np.std(band["mean"] - levels) < 0.025
    assert_shape(fit.predict_draws(BEYOND), ["increasing"])
    assert all("effective sample size" in problem for problem in fit.check().problems)


def test_a_staircase_is_saved_and_is_the_pymc_model(tmp_path):
    fit, data = stepped()
    fit.summary(), fit.plot(), fit.save(tmp_path / "fit.nc")
    for copy in gm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert copy.predict_interval(BEYOND).equals(fit.predict_interval(BEYOND))
    model, draw = gm.GAM(RISING).to_pymc(data), fit.idata.posterior.isel(chain=0, draw=0)
    values = {model[name]: draw[name].to_numpy() for name in ("s(x)_z", "s(x)_sd")}
    curve = model["s(x)"].eval(values, mode="FAST_COMPILE")
    assert curve == pytest.approx(draw["s(x)"].to_numpy())


def test_a_clear_jump_falls_between_the_right_two_of_many_rows():
    data = simulate(steps, 4000, 0.02)
    assert np.abs(gm.GAM(RISING).laplace(data).predict() - steps(data)).max() < 0.02


@pytest.mark.parametrize(("rows", "noise"), [(300, 0.001), (5000, 0.3)])
def test_very_clear_steps_are_drawn_without_a_warning(rows, noise):
    data = simulate(steps, rows, noise)
    fit = gm.GAM(RISING).fit(data, **QUIET)
    far = (abs(data.x - 0.35) > 0.01) & (abs(data.x - 0.7) > 0.01)
    assert fit.posterior.problem is None
    assert np.std((fit.predict() - steps(data))[far]) < 6 * noise / np.sqrt(rows)


@pytest.mark.parametrize("values", [12, 18])
def test_a_jump_falls_between_two_of_a_few_values(values):
    """Least squares with the true jumps has an error of 0.018, and each value's own mean 0.04."""
    data = simulate(lambda d: 0 * d.x, 600, 0.25).assign(x=np.resize(range(values), 600) / values)
    found = gm.GAM(RISING).laplace(data.assign(y=data.y + steps(data))).predict()
    assert np.std(found - steps(data)) < 0.03


def test_steps_the_size_of_the_noise_are_mostly_found():
    """The best line errs by 0.07, and exact averaging over staircases by 0.04."""
    errors = []
    for rng in map(np.random.default_rng, range(10)):
        truth = np.floor(5 * (x := rng.random(600))) / 4
        found = gm.GAM(RISING).laplace({"x": x, "y": rng.normal(truth, 0.25)}).predict()
        errors.append(np.std(found - truth))
    assert np.median(errors) < 0.05


def test_a_jump_on_a_slope_keeps_the_slope():
    """Least squares with the true jump has an error of 0.004."""
    data = simulate(lambda d: d.x + 0.6 * (d.x > 0.5), 2000, 0.1)
    errors = gm.GAM(RISING).laplace(data).predict() - data.x - 0.6 * (data.x > 0.5)
    assert np.std(errors[abs(data.x - 0.5) > 0.003]) < 0.012


@pytest.mark.parametrize("truth", [lambda d: d.x, lambda d: expit(10 * d.x - 5), lambda d: 0 * d.x])
@pytest.mark.parametrize("outliers", [0, 3])
def test_a_smooth_curve_keeps_its_knots(truth, outliers):
    data = simulate(truth, 600, 0.25)
    data.loc[: outliers - 1, "y"] += 2
    shaped, free = (gm.GAM(f"y ~ s(x, {given}shape='increasing')") for given in ("", "k=20, "))
    assert shaped.laplace(data).coefficients == pytest.approx(free.laplace(data).coefficients)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_steps_the_wrong_way_leave_a_flat_curve():
    data = simulate(lambda d: -steps(d), 500, 0.1)
    assert np.ptp(gm.GAM(RISING).laplace(data).predict()) < 0.05


@pytest.mark.parametrize(("unit", "sign"), [(1, 1), (1e6, -1), (1e-6, 1)])
def test_a_small_jump_is_found_beside_a_large_curve(unit, sign):
    data = simulate(lambda d: sign * 0.5 * (d.x > 0.6) + 30 * np.sin(3 * d.z), 400, 0.1)
    model = gm.GAM(f"y ~ s(x, shape='{'in' if sign > 0 else 'de'}creasing') + s(z)")
    assert share_of_rise(model, data.assign(y=unit * data.y), 0.6, z=0.5) > 0.8


def test_each_level_of_counts_has_its_own_jump():
    data = simulate(lambda d: 2.0 + (d.x > np.where(d.g == "a", 0.3, 0.6)), 800, 0)
    data["y"] = np.random.default_rng(1).poisson(np.exp(data.y))
    model = gm.GAM("y ~ g + s(x, by=g, shape='increasing')", "poisson")
    assert share_of_rise(model, data, 0.3, g="a") > 0.7
    assert share_of_rise(model, data, 0.6, g="b") > 0.7


def test_a_slope_jumps():
    data = simulate(lambda d: (1 + d.z) * (d.x > 0.4), 400, 0.2).assign(z=lambda d: 1 + d.z)
    assert share_of_rise(gm.GAM("y ~ s(x, by=z, shape='increasing')"), data, 0.4, z=1.0) > 0.8


def test_a_dask_frame_finds_the_same_jumps():
    frames = pytest.importorskip("dask.dataframe")
    data, model = simulate(steps, 300, 0.25), gm.GAM(RISING)
    apart = model.laplace(frames.from_pandas(data, npartitions=2))
    assert apart.predict(BEYOND) == pytest.approx(model.laplace(data).predict(BEYOND), abs=1e-3)
