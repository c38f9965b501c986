"""Curves with a shape: in every draw, against importance sampling, and through the public calls."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

import gampymc as gm
from gampymc.latent.model import unfitted
from gampymc.results.draws.prior import prior_ensemble

DIRECTIONS, BENDS = {"increasing": 1, "decreasing": -1}, {"convex": 1, "concave": -1}
SHAPES = [*((one,) for one in DIRECTIONS | BENDS), *((a, b) for a in DIRECTIONS for b in BENDS)]
BEYOND = pd.DataFrame({"x": np.linspace(-0.5, 1.5, 201), "z": 0.5, "g": "a"})
QUIET = {"progressbar": False}


def assert_shape(curves, shapes):
    """Of curves at evenly spaced points, along the last axis."""
    curves = np.asarray(curves)
    slack = 1e-9 * (1 + np.abs(curves).max(axis=-1, keepdims=True))
    for shape in shapes:
        changes = np.diff(curves, 1 if shape in DIRECTIONS else 2)
        assert ((DIRECTIONS | BENDS)[shape] * changes >= -slack).all()


def simulate(truth, n=300, noise=0.2):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, n))
    data = pd.DataFrame({"x": x, "z": z, "g": rng.choice(["a", "b"], n)})
    return data.assign(y=truth(data) + rng.normal(0, noise, n))


@cache
def plateau():
    data = simulate(lambda d: np.minimum(d.x / 0.3, 1) + np.sin(5 * d.z), 600)
    return gm.GAM("y ~ s(x, shape='increasing') + s(z)").fit(data, **QUIET), data


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shapes=st.sampled_from(SHAPES),
    values=st.sampled_from([2, 3, 4, 7, 60]),
    power=st.sampled_from([1, 4]),
    unit=st.sampled_from([1e-6, 1, 1e6]),
    options=st.sampled_from(["", ", by=g", ", by=z", ", k=3", ", k=45", ", pc=0", ", by=g, id=1"]),
)
def test_every_prior_draw_has_the_shape_beyond_the_data_too(shapes, values, power, unit, options):
    data = simulate(lambda d: d.x, 120)
    data["x"] = unit * np.resize(np.linspace(0, 1, values) ** power, len(data))
    model = gm.GAM(f"y ~ s(x, shape={shapes}{options})")
    structure = unfitted(model._pose(data, None, None))
    [label] = structure.shaped
    basis = structure.by_label[label].basis
    spline = getattr(basis, "parts", [basis])[-1]
    draws = prior_ensemble(structure, 50, np.random.default_rng(0)).coefficients(label)
    curves = draws.reshape(-1, spline.size) @ spline.at(unit * BEYOND.x.to_numpy()).dense().T
    assert_shape(curves, shapes)
    assert np.ptp(curves, axis=1).max() > 0.1


@pytest.mark.parametrize(
    ("shape", "doses", "means"),
    [
        ("increasing", [0, 1, 2], [0, 1, 1]),
        ("increasing", [0, 1, 3, 10, 100], [0, 0, 1, 1, 1]),
        ("decreasing", range(8), [1, 1, 1, 1, 0, 0, 0, 0]),
        ("convex", range(5), [1, 0, 0, 0, 1]),
    ],
)
def test_a_few_doses_can_have_any_means_of_that_shape(shape, doses, means):
    """A dose's mean has an sd of up to 0.02. One function a dose errs by 0.15 to 0.5."""
    x, truth = np.resize(doses, 200), np.resize(means, 200)
    data = {"x": x, "y": np.random.default_rng(0).normal(truth, 0.1)}
    found = gm.GAM(f"y ~ s(x, shape='{shape}')").laplace(data).predict()
    assert np.abs(found - truth).max() < 0.1


@pytest.mark.parametrize(("far", "shift"), [(1, 1000), (150, 50)], ids=["outlier", "gap"])
@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
def test_a_rise_need_not_go_on_over_a_gap(far, shift):
    model = gm.GAM("y ~ s(x, shape='increasing')")
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, truth = np.sort(rng.random(300)), np.linspace(0, 1, 300)
        x[-far:] += shift
        data = {"x": x, "y": rng.normal(truth, 0.1)}
        found = model.laplace(data) if seed else model.fit(data, draws=250, **QUIET)
        assert np.std(found.predict() - truth) < 0.04  # Five edf would leave 0.013.


@pytest.mark.parametrize(("far", "shift"), [(1, 1000), (150, 50)], ids=["outlier", "gap"])
@pytest.mark.parametrize("shape", ["'concave'", "('increasing', 'concave')"])
def test_a_curve_can_level_off_before_a_gap(shape, far, shift):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.random(300))
        x[-far:] += shift
        truth = 1 - np.exp(-5 * x)
        found = gm.GAM(f"y ~ s(x, shape={shape})").laplace({"x": x, "y": rng.normal(truth, 0.1)})
        assert np.std(found.predict() - truth) < 0.04  # Five edf would leave 0.013.


def test_the_posterior_is_the_prior_times_the_likelihood():
    data = simulate(lambda d: np.minimum(d.x, 0.4), 12, 0.3)
    model = gm.GAM("y ~ s(x, k=5, shape='increasing')", priors={"sigma": 0.3, "Intercept": 0.3})
    fit = model.fit(data, **QUIET)
    rows = fit.structure.by_label["s(x)"].basis.at(data.x.to_numpy()).dense()
    prior = prior_ensemble(fit.structure, 200_000, np.random.default_rng(0))
    curves = 0.3 + prior.coefficients("s(x)") @ rows.T
    weights = softmax(-(((curves - data.y.to_numpy()) / 0.3) ** 2).sum(axis=1) / 2)
    mean = weights @ curves
    sd = np.sqrt(weights @ (curves - mean) ** 2)
    found = fit.predict_interval()
    assert (np.abs(found["mean"] - mean) < 0.15 * sd).all()  # four errors at an ESS of 700
    assert found["sd"].to_numpy() == pytest.approx(sd, rel=0.2)


def test_laplace_finds_the_mode_of_the_pymc_model():
    data = simulate(lambda d: np.minimum(d.x, 0.4), 60, 0.1)
    model = gm.GAM("y ~ s(x, k=6, shape='increasing')", priors={"sigma": 0.1, "s(x)": 0.1})
    pymc_model, step = model.to_pymc(data), model.laplace(data)
    logp = pymc_model.compile_logp(mode="FAST_COMPILE")
    curve = pymc_model.compile_fn(
        pymc_model.replace_rvs_by_values([pymc_model["s(x)"]])[0], mode="FAST_COMPILE"
    )
    best = minimize(lambda z: -logp({"linear_z": z[:1], "s(x)_z": z[1:]}), np.zeros(6)).x
    assert step.coefficients[1:] == pytest.approx(curve({"s(x)_z": best[1:]}), abs=0.005)
    assert_shape(step.predict(BEYOND), ["increasing"])


def test_a_flat_stretch_stays_flat_beside_a_free_curve():
    fit, data = plateau()
    draws = fit.predict_draws(BEYOND)
    assert_shape(draws, ["increasing"])
    assert fit.predict(BEYOND) == pytest.approx(draws.mean(["chain", "draw"]).to_numpy())
    start, end = fit.predict({"x": [0.5, 0.9], "z": [0.5, 0.5]})
    assert end - start < 0.2 / np.sqrt(240 / 12)  # the standard error of a free line's rise
    assert np.std(fit.predict() - np.minimum(data.x / 0.3, 1) - np.sin(5 * data.z)) < 0.05
    assert fit.check().ok


def test_the_public_calls_agree(tmp_path):
    fit, data = plateau()
    rows = fit.structure.by_label["s(x)"].basis.at(BEYOND.x.to_numpy()).dense()
    curves = fit.idata.posterior["s(x)"].to_numpy() @ rows.T
    assert fit.effect_draws("s(x)", BEYOND).to_numpy() == pytest.approx(curves)
    assert fit.effect("s(x)", BEYOND, derivative=1)["lower"].min() > -1e-6
    assert 2 < fit.edf["s(x)"] < 10
    assert fit.certificate is not None and "the joint check" in fit.posterior.reason
    assert fit.loo().elpd == pytest.approx(len(data) * (-np.log(0.2) - 1.42), abs=60)
    fit.summary(), fit.plot()
    fit.save(tmp_path / "fit.nc")
    for copy in gm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert copy.predict_interval(BEYOND).equals(fit.predict_interval(BEYOND))


def test_counts_with_a_curve_for_each_level():
    data = simulate(lambda d: 2 - np.where(d.g == "a", 2, 1) * np.sqrt(d.x), 200, 0)
    counts = data.assign(y=np.random.default_rng(1).poisson(np.exp(data.y)))
    model = gm.GAM("y ~ g + s(x, by=g, k=6, shape=('decreasing', 'convex'))", "poisson")
    fit = model.fit(counts, **QUIET)
    for level in "ab":
        assert_shape(fit.predict_draws(BEYOND.assign(g=level), "link"), ["decreasing", "convex"])
    band = fit.predict_interval(kind="link")
    assert (np.abs(band["mean"] - data.y) < 4 * band["sd"]).all()


@pytest.mark.parametrize(("shape", "power"), [("increasing", 1), ("convex", 2)])
def test_data_that_contradict_the_shape_are_reported(shape, power):
    data = simulate(lambda d: -3 * d.x**power, 150)
    with pytest.warns(match=f"contradict the shape of s.x.: left free, it is not {shape}"):
        fit = gm.GAM(f"y ~ s(x, k=8, shape={shape!r})").fit(data, **QUIET)
    assert [problem[:19] for problem in fit.check().problems] == ["The data contradict"]


def test_a_dask_frame_gives_the_same_posterior():
    frames = pytest.importorskip("dask.dataframe")
    data = simulate(lambda d: np.minimum(d.x, 0.4), noise=0.05)
    model = gm.GAM("y ~ s(x, k=6, shape='concave')")
    parts = frames.from_pandas(data, npartitions=2)
    apart, whole = (model.fit(each, **QUIET).predict_interval(data) for each in (parts, data))
    assert (np.abs(apart["mean"] - whole["mean"]) < 0.25 * whole["sd"]).all()
    with pytest.raises(gm.GAMError, match="compute"):
        gm.GAM(model.formula, "t").fit(parts, **QUIET)


def test_additive_has_the_shape():
    with pm.Model():
        curve = gm.Additive("s(x, shape='decreasing')", BEYOND).prior("f")
    assert_shape(pm.draw(curve, 20, random_seed=0, mode="FAST_COMPILE"), ["decreasing"])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(x, shape='increasng')", "increasing"),
        ("s(x, shape=1)", "shape"),
        ("s(x, shape=('convex', 'concave'))", "a direction and a bend"),
        ("s(x, z, shape='convex')", "one variable"),
        ("s(x, shape='convex', period=1)", "period= is not supported with shape="),
        ("s(x, shape='convex', bs='ts')", "Leave out bs"),
        ("s(x, shape='convex', bs='gp')", "shape= is not supported"),
        ("s(x, g, shape='convex', bs='fs')", "shape= is not supported"),
        ("te(x, z, shape='convex')", "shape"),
    ],
)
def test_what_has_no_meaning_is_refused(term, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(f"y ~ {term}")


@pytest.mark.parametrize("method", ["plugin", "importance", "quadrature", "nuts"])
def test_a_forced_method_keeps_the_shape_and_warns_where_that_binds(method):
    data = simulate(lambda d: np.clip(d.x, 0.4, 0.6), noise=0.02)
    with pytest.warns(gm.GAMWarning, match="may be inaccurate"):
        fit = gm.GAM("y ~ s(x, shape='increasing')").fit(data, inference=method, **QUIET)
    assert_shape(fit.predict_draws(BEYOND), ["increasing"])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_exact_weights_agree_with_joint_nuts_where_the_shape_barely_binds(family):
    data = simulate(lambda d: 2 + d.x**2 / 2 + d.x / 4, 80, 0.3 * (family == "gaussian"))
    if family == "poisson":
        data["y"] = np.random.default_rng(1).poisson(np.exp(data.y))
    model = gm.GAM("y ~ s(x, k=6, shape='increasing')", family, priors={"s(x)": 0.03})
    weighed, sampled = (
        model.fit(data, inference=method, **QUIET).predict_interval(BEYOND, kind="link")
        for method in ("importance", "joint_nuts")
    )
    assert (np.abs(weighed["mean"] - sampled["mean"]) < 0.15 * sampled["sd"]).all()
    assert weighed["sd"].to_numpy() == pytest.approx(sampled["sd"].to_numpy(), rel=0.12)


def test_the_coefficients_cannot_be_integrated_out():
    with pytest.raises(gm.GAMError, match="marginal=False"):
        gm.GAM("y ~ s(x, shape='increasing')").to_pymc(simulate(lambda d: d.x, 50), marginal=True)
