"""Bases size themselves: they grow when the data ask, stay small otherwise, and warn at a limit."""

import numpy as np
import pandas as pd
import pytest

import gampymc as gm
from gampymc.errors import GAMWarning
from gampymc.laplace.basis_size.working import working_values
from tests.fields import curve
from tests.misfit import simulate
from tests.simulate import reference_data, reference_formula

pytestmark = pytest.mark.filterwarnings("error::gampymc.errors.GAMWarning")


def noisy(x, truth, noise, seed=0):
    return {"x": x, "y": truth + noise * np.random.default_rng(seed).normal(size=len(x))}


def rmse(fit, truth):
    return np.sqrt(np.mean((fit.predict() - truth) ** 2))


def sizes(laplace):
    terms = laplace.solution.structure.by_label
    return {label: term.size for label, term in terms.items() if term.size}


def wave(x):
    return np.sin(30 * np.pi * x)


def test_four_values_give_their_means():
    x = np.repeat([0.0, 1, 2, 3], 15)
    fit = gm.GAM("y ~ s(x)").fit(noisy(x, x**2, 0.05))
    np.testing.assert_allclose(fit.predict({"x": [0, 1, 2, 3]}), [0, 1, 4, 9], atol=0.05)


def test_two_values_give_a_line_and_one_is_refused():
    x = np.repeat([0.0, 2.0], 30)
    fit = gm.GAM("y ~ s(x)").fit(noisy(x, x**2, 0.05))
    np.testing.assert_allclose(fit.predict({"x": [0, 0.5, 1, 2]}), [0, 1, 2, 4], atol=0.05)
    with pytest.raises(gm.GAMError, match="two distinct values of x"):
        gm.GAM("y ~ s(x)").fit(noisy(0 * x, x, 0.05))


# With e effective parameters, the expected RMSE is about noise · √(e / n). The limits below are
# about one and a half times that, and far below the error of a curve that misses the pattern.


@pytest.mark.parametrize("seed", range(3))
def test_a_covariate_over_five_decades_is_resolved(seed):
    x = np.random.default_rng([seed, 1]).lognormal(0, 2, 400)
    truth = np.sin(np.log(x))
    assert rmse(gm.GAM("y ~ s(x)").fit(noisy(x, truth, 0.2, seed)), truth) < 0.08


@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
def test_a_far_outlier_leaves_the_bulk_resolved(term):
    x = np.append(np.linspace(0, 1, 199), 1000)
    truth = np.sin(2 * np.pi * x)
    assert rmse(gm.GAM(f"y ~ {term}").fit(noisy(x, truth, 0.2)), truth) < 0.075


@pytest.mark.parametrize(("n", "noise", "limit"), [(2000, 0.2, 0.055), (200, 0.5, 0.33)])
@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
def test_a_fast_wave_is_recovered(term, n, noise, limit):
    x = np.linspace(0, 1, n)
    laplace = gm.GAM(f"y ~ {term}").laplace(noisy(x, wave(x), noise))
    assert rmse(laplace, wave(x)) < limit
    assert sizes(laplace)[term] < 200


def test_a_stated_k_that_is_too_small_warns():
    x = np.linspace(0, 1, 2000)
    with pytest.warns(GAMWarning, match="k is too small"):
        gm.GAM("y ~ s(x, k=10)").fit(noisy(x, wave(x), 0.2))


@pytest.mark.parametrize("seed", range(3))
def test_the_wiggly_mode_is_found(seed):
    x = np.linspace(0, 1, 300)
    truth = np.sin(2 * np.pi * x) + 0.5 * wave(x)
    assert rmse(gm.GAM("y ~ s(x, k=60)").fit(noisy(x, truth, 0.3, seed)), truth) < 0.16


def test_a_weak_wave_gets_an_sd_of_its_own():
    x = np.linspace(0, 1, 200)
    fit = gm.GAM("y ~ s(x)").fit(noisy(x, wave(x), 1.0))
    assert rmse(fit, wave(x)) < 0.5  # A flat curve has 0.71.
    coarse, fine = np.median(fit.idata.posterior["s(x)_sd"], axis=(0, 1))
    assert fine > coarse


def test_a_stated_prior_keeps_its_one_sd():
    x = np.linspace(0, 1, 200)
    laplace = gm.GAM("y ~ s(x)", priors={"s(x)": 0.1}).laplace(noisy(x, wave(x), 1.0))
    assert list(laplace.hyperparameters) == ["s(x)_sd", "sigma"]


def test_each_term_grows_on_its_own_merits():
    x, z = np.random.default_rng(1).uniform(size=(2, 1000))
    data = noisy(x, wave(x) + np.sin(2 * np.pi * z), 0.3) | {"z": z}
    found = sizes(gm.GAM("y ~ s(x) + s(z) + gp(z)").laplace(data))
    assert found["s(x)"] > 50
    assert (found["s(z)"], found["gp(z)"]) == (20, 36)


def test_a_process_on_exact_data_stays_small():
    x = np.linspace(0, 1, 200)
    truth = np.sin(2 * np.pi * x)
    laplace = gm.GAM("y ~ gp(x)").laplace({"x": x, "y": truth})
    assert sizes(laplace) == {"gp(x)": 36}
    assert rmse(laplace, truth) < 1e-3


def test_a_basis_at_its_limit_warns():
    x = np.linspace(0, 1, 3000)
    with pytest.warns(GAMWarning, match="does not grow by itself beyond its 400"):
        gm.GAM("y ~ s(x)").laplace(noisy(x, np.sin(320 * np.pi * x), 0.05))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli", "gamma"])
def test_ordinary_data_seldom_grow_or_warn(family, recwarn):
    automatic = gm.GAM("y ~ s(x0) + s(x1) + s(x2) + s(x3)", family)
    alarms = 0
    for seed in range(5):
        data = reference_data(400, family, seed)
        alarms += sum(size > 20 for size in sizes(automatic.laplace(data)).values())
        gm.GAM(reference_formula(), family).laplace(data)
    # Of 20 terms tested at 0.5% each, more than two fail once in 7,000 times.
    assert alarms <= 2
    assert len(recwarn) <= 2


def test_a_process_by_a_factor_is_centred_within_each_level():
    x, g = np.linspace(0, 1, 120), np.repeat(["a", "b"], [40, 80])
    data = pd.DataFrame(noisy(x, np.sin(5 * x), 0.1) | {"g": g})
    fit = gm.GAM("y ~ gp(x, by=g, corrlen=0.3)").fit(data, inference="quadrature", draws=100)
    means = fit.effect("gp(x, by=g)", data)["mean"].groupby(g).mean()
    np.testing.assert_allclose(means, 0, atol=1e-5)


def test_a_periodic_length_scale_is_in_the_covariates_units():
    x = np.linspace(0, 3, 90)
    data = noisy(x, np.sin(2 * np.pi * x) ** 3, 0.2)
    days, hours = (
        gm.GAM(f"y ~ gp(x, kernel='periodic', period={unit}, corrlen={0.1 * unit})")
        .laplace(data | {"x": unit * x})
        .predict()
        for unit in (1, 24)
    )
    np.testing.assert_allclose(days, hours, atol=1e-6)


def test_a_basis_that_is_used_up_grows_where_its_bands_would_leave_out_its_bias():
    covered = []
    for seed in range(16):
        x = np.random.default_rng([seed, 1]).random(400)
        truth = np.sin(12 * np.pi * x)
        fit = gm.GAM("y ~ s(x)").fit(noisy(x, truth, 0.5, seed), draws=250)
        band = fit.predict_interval(ci_prob=0.95)
        covered.append(np.mean((band["lower"] < truth) & (truth < band["upper"])))
    assert np.mean(covered) > 0.92  # With a standard error of 0.01; 20 functions cover 0.89.


@pytest.mark.parametrize("n", [2000, 20_000])
def test_a_used_up_basis_with_no_bias_is_kept(n):
    x = np.random.default_rng(1).random(n)
    truth = 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10
    laplace = gm.GAM("y ~ s(x)").laplace(noisy(x, truth, np.sqrt(n) / 300))
    assert laplace.edf["s(x)"] > 18  # With 40 functions the error is a quarter larger.
    assert sizes(laplace) == {"s(x)": 20}


def test_a_tensor_grows_where_it_uses_up_one_margin():
    gams = [gm.GAM(f"y ~ te(x, z{k})") for k in ("", ", k=8")]
    tables = [simulate("none", "tensor", 10_000, seed) for seed in range(0, 24, 4)]  # a sigmoid
    grown, first = ([rmse(gam.laplace(each), each["mean"]) for each in tables] for gam in gams)
    assert np.mean(grown) < 0.9 * np.mean(first)


@pytest.mark.parametrize(("name", "n"), [("blocks", 300), ("blocks", 1000), ("bumps", 8000)])
def test_many_steps_or_bumps_are_followed(name, n):
    data = curve(name, n, signal=7 if n < 8000 else 1.5)
    assert rmse(gm.GAM("y ~ s(x)").laplace(data), data.truth) < 0.3 * data.truth.std()  # or 0.55


def test_a_row_with_no_curvature_leaves_the_working_residuals_moderate():
    score, curvature = np.array([-1.0, 1.0]), np.array([0.0, 2.0])  # a zero count, identity link
    residuals, weights = working_values(score, curvature, of_mean=True)
    assert residuals.tolist() == [-1, 1] and weights.tolist() == [1, 1]
