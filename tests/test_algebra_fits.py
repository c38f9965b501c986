"""The algebra from end to end, through `gm.GAM`."""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import gampymc as gm
from gampymc import x

pytestmark = pytest.mark.filterwarnings("error::gampymc.errors.GAMWarning")

GRID = np.linspace(0, 1, 21)
NOISE = 0.3
EXACT = {"energy": 1, "sd": 1}


def brownian(s, t, start):
    return start + np.minimum(s, t.T)


KERNELS = {
    "expsquared": (
        gm.ExpSquared1d(GRID, 0.2, 1.5, **EXACT),
        lambda s, t: 1.5 * np.exp(-((s - t) ** 2) / (2 * 0.2**2)),
    ),
    "periodic": (
        gm.ExpSineSquared1d(GRID, 0.8, 1.5, period=0.7, **EXACT),
        lambda s, t: 1.5 * np.exp(-2 * np.sin(np.pi * (s - t) / 0.7) ** 2 / 0.8**2),
    ),
    "rationalquadratic": (
        gm.RationalQuadratic1d(GRID, 0.2, 1.5, alpha=2, **EXACT),
        lambda s, t: 1.5 * (1 + (s - t) ** 2 / (4 * 0.2**2)) ** -2,
    ),
    "ou": (
        gm.OrnsteinUhlenbeck1d(GRID, 0.2, 1.5, **EXACT),
        lambda s, t: 1.5 * np.exp(-abs(s - t) / 0.2),
    ),
    "matern": (
        gm.Matern1d(GRID, 0.2, 1.5, nu=1.5, **EXACT),
        lambda s, t: 1.5 * (1 + 3**0.5 * abs(s - t) / 0.2) * np.exp(-(3**0.5) * abs(s - t) / 0.2),
    ),
    "white": (gm.WhiteNoise1d(GRID, 1.5, **EXACT), lambda s, t: 1.5 * (s == t)),
    "own": (
        gm.create_from_kernel1d(brownian)(GRID, start=0.5, **EXACT),
        lambda s, t: 0.5 + np.minimum(s, t),
    ),
}


def gram(name, points=GRID):
    return KERNELS[name][1](points[:, None], points)


def wave(n=200, noise=0.2, cycles=1):
    t = np.linspace(0, 1, n)
    return t, np.sin(2 * np.pi * cycles * t) + np.random.default_rng(0).normal(0, noise, n)


def assert_is_exact_regression(formula, points, covariance):
    """Fit at some of the points, with repeats, and compare at all with the textbook formulas."""
    rng = np.random.default_rng(0)
    seen = rng.integers(len(points), size=30)
    y = np.sin(5 * points.reshape(len(points), -1).sum(axis=1))[seen] + rng.normal(0, NOISE, 30)
    fit = gm.GAM(formula, priors={"sigma": NOISE}).fit(points[seen], y)

    gain = np.linalg.solve(covariance[seen][:, seen] + NOISE**2 * np.eye(30), covariance[seen]).T
    variance = np.diag(covariance - gain @ covariance[seen])
    mean, predictive = fit.predict_variance(points)
    np.testing.assert_allclose(mean, gain @ y, atol=1e-6)
    np.testing.assert_allclose(predictive, variance + NOISE**2, atol=1e-6)
    np.testing.assert_allclose(fit.predict_interval(points)["sd"] ** 2, variance, atol=1e-6)


def test_a_line_with_pinned_noise_has_its_closed_form():
    model = gm.GAM(gm.Scalar() * x + gm.Scalar(), priors={"sigma": 1})
    fit = model.fit(np.arange(4), np.arange(1, 5))
    np.testing.assert_allclose(fit.mean_theta, [[1], [1]], atol=1e-5)
    np.testing.assert_allclose(fit.covariance_theta, np.linalg.inv([[14, 6], [6, 4]]), atol=1e-5)
    assert fit.certificate is None


def test_a_noise_free_line_is_predicted_with_a_small_positive_variance():
    fit = gm.GAM(gm.Scalar() * x + gm.Scalar()).fit(np.arange(4), np.arange(1, 5))
    mean, variance = fit.predict_variance(np.arange(4))
    np.testing.assert_allclose(mean, [1, 2, 3, 4], atol=1e-5)
    assert ((variance > 0) & (variance < 1e-3)).all()


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_reproduces_exact_regression(name):
    if name == "periodic":  # The truth is not.
        warnings.filterwarnings("ignore", "The response is overdispersed")
    assert_is_exact_regression(KERNELS[name][0](x), GRID, gram(name))


def test_kron_reproduces_the_product_kernel():
    formula = gm.Kron(KERNELS["expsquared"][0](x[:, 0]), KERNELS["ou"][0](x[:, 1]))
    points = np.stack(np.meshgrid(GRID, GRID, indexing="ij"), axis=-1).reshape(-1, 2)
    assert_is_exact_regression(formula, points, np.kron(gram("expsquared"), gram("ou")))


def test_nested_kron_reproduces_the_product_of_three_kernels():
    grid = GRID[::5]
    a, b, c = (gm.OrnsteinUhlenbeck1d(grid, 0.2, 1.5, **EXACT)(x[:, j]) for j in range(3))
    points = np.stack(np.meshgrid(grid, grid, grid, indexing="ij"), axis=-1).reshape(-1, 3)
    margin = gram("ou", grid)
    covariance = np.kron(np.kron(margin, margin), margin)
    assert_is_exact_regression(gm.Kron(gm.Kron(a, b), c), points, covariance)


def test_sums_and_products_with_the_input_reproduce_their_kernel():
    formula = KERNELS["matern"][0] * x + KERNELS["periodic"][0] + gm.Scalar(prior=(0, 0.25))
    covariance = gram("matern") * np.outer(GRID, GRID) + gram("periodic") + 4
    assert_is_exact_regression(formula, GRID, covariance)


def test_a_number_for_sd_scales_the_kernel_and_is_not_learned():
    formula = gm.OrnsteinUhlenbeck1d(GRID, 0.2, 1.5, energy=1, sd=3)
    assert_is_exact_regression(formula, GRID, 9 * gram("ou"))


def test_a_distribution_for_sd_gives_the_posterior_of_dense_quadrature():
    _, y = wave(len(GRID), NOISE)
    formula = gm.OrnsteinUhlenbeck1d(GRID, 0.2, 1.5, energy=1, sd=pm.HalfNormal.dist(0.2), name="f")
    draws = gm.GAM(formula, priors={"sigma": NOISE}).fit(GRID, y).idata.posterior["f_sd"]

    sds, noise = np.linspace(0.005, 1.5, 300), NOISE**2 * np.eye(len(y))
    density = stats.halfnorm(scale=0.2).pdf(sds)
    density *= [stats.multivariate_normal(cov=sd**2 * gram("ou") + noise).pdf(y) for sd in sds]
    mean = np.average(sds, weights=density)
    spread = np.sqrt(np.average((sds - mean) ** 2, weights=density))
    # The ladder promises an effective sample of 1,000.
    assert draws.mean() == pytest.approx(mean, abs=4 * spread / np.sqrt(1000))
    assert draws.std() == pytest.approx(spread, rel=4 / np.sqrt(2000))


def test_a_learned_sd_makes_up_for_any_kernel_variance():
    t, y = wave()
    small, large = (
        gm.GAM(gm.ExpSquared1d(GRID, 0.15, sigma, name="f") + gm.Scalar()).laplace(t, y)
        for sigma in (1e-6, 1e6)
    )
    np.testing.assert_allclose(small.predict(t), large.predict(t), atol=1e-6)
    assert small.hyperparameters["f_sd"] == pytest.approx(1e6 * large.hyperparameters["f_sd"], 1e-4)


def test_a_kernel_is_decomposed_on_one_blas_thread():
    threads = set()

    def kernel(s, t):
        threads.update(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")
        return brownian(s, t, 1)

    with threadpool_limits(2, "blas"):
        gm.create_from_kernel1d(kernel)(GRID)
    assert threads == {1}


def test_marginals_add_up_and_residuals_leave_one_term_in():
    t, y = wave()
    fit = gm.GAM(gm.ExpSquared1d(GRID, 0.15, 1) + gm.Scalar() * x + gm.Scalar()).fit(t, y)
    marginals = fit.predict_marginals(t)
    np.testing.assert_allclose(sum(marginals), fit.predict(t), atol=1e-9)
    np.testing.assert_allclose(marginals[1], fit.mean_theta[1] * t, atol=1e-9)
    for own, partial in zip(marginals, fit.marginal_residuals(t, y), strict=True):
        np.testing.assert_allclose(partial - own, y - fit.predict(t), atol=1e-9)


@pytest.fixture(scope="module")
def line():
    t = np.linspace(0, 1, 200)
    return t, 3 * t + np.random.default_rng(0).normal(0, 0.01, len(t))


@pytest.mark.parametrize("order", [2, 3, 4])
def test_a_spline_continues_a_line_with_a_widening_band(line, order):
    band = gm.GAM(gm.BSpline1d(GRID, order)).fit(*line).predict_interval([1, 1.5, 2])
    np.testing.assert_allclose(band["mean"], [3, 4.5, 6], atol=0.2)
    assert (np.diff(band["upper"] - band["lower"]) > 0).all()


def test_a_process_returns_to_its_prior_far_from_its_grid(line):
    formula = gm.ExpSquared1d(GRID, 0.3, sigma=4, energy=1 - 1e-8, sd=1)
    band = gm.GAM(formula).fit(*line).predict_interval([1, 1.5, 2, 5, -4])
    assert (np.diff(band["sd"][:3]) > 0).all()
    np.testing.assert_allclose(band["mean"][3:], 0, atol=1e-6)
    np.testing.assert_allclose(band["sd"][3:], 2, rtol=0.02)


def test_far_from_its_grid_a_process_has_the_width_of_its_learned_sd(line):
    fit = gm.GAM(gm.ExpSquared1d(GRID, 0.3, sigma=4, energy=1 - 1e-8, name="f")).fit(*line)
    variance = 4 * float((fit.idata.posterior["f_sd"] ** 2).mean())
    assert fit.predict_interval([5])["sd"].item() ** 2 == pytest.approx(variance, rel=0.02)


def test_a_process_continues_just_past_its_grid():
    t, y = wave(noise=0.05)
    formula = gm.ExpSquared1d(np.arange(0, 1, 0.05), 0.2, 1, energy=0.9999)
    last = gm.GAM(formula).fit(t, y).predict(t[-12:])
    np.testing.assert_allclose(last, np.sin(2 * np.pi * t[-12:]), atol=0.05)


def test_a_periodic_process_repeats():
    formula = gm.ExpSineSquared1d(np.arange(0, 1, 0.02), 1, 1, period=1) + gm.Scalar()
    fit = gm.GAM(formula).fit(*wave())
    near, far = (fit.predict_interval(GRID + shift) for shift in (0, 7))
    np.testing.assert_allclose(far, near, atol=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
@pytest.mark.parametrize(
    "formula",
    [
        gm.ExpSquared1d(GRID, 0.15, 1) + gm.Scalar(),
        gm.BSpline1d(GRID),
        gm.Polynomial(range(6)),
        gm.Scalar() + gm.Scalar() * x + gm.ReLU(GRID[::2]),
    ],
    ids=["process", "spline", "polynomial", "hinges"],
)
def test_new_units_for_y_give_the_same_fit(formula, scale, shift):
    t, y = wave()
    model = gm.GAM(formula)
    plain, moved = model.laplace(t, y), model.laplace(t, y * scale + shift)
    np.testing.assert_allclose((moved.predict(t) - shift) / scale, plain.predict(t), atol=1e-6)

    plain, moved = (model.fit(t, z).predict_interval(GRID) for z in (y, y * scale + shift))
    error = ((moved["mean"] - shift) / scale - plain["mean"]) / plain["sd"]
    assert error.abs().max() < 4 * np.sqrt(2 / 1000)
    np.testing.assert_allclose(moved["sd"] / scale, plain["sd"], rtol=4 / np.sqrt(1000))


def test_a_coarse_truncation_warns_and_the_advice_mends_it():
    t, y = wave(noise=0.05, cycles=4)
    grid = np.linspace(0, 1, 200)
    with pytest.warns(gm.GAMWarning, match="truncation of f is too coarse"):
        gm.GAM(gm.ExpSquared1d(grid, 0.1, 1, energy=0.9, name="f")).fit(t, y)
    fit = gm.GAM(gm.ExpSquared1d(grid, 0.1, 1, energy=0.9999, name="f")).fit(t, y)
    assert np.sqrt(np.mean((fit.predict(t) - np.sin(8 * np.pi * t)) ** 2)) < 0.025


def test_both_spellings_of_a_regression_are_one_model():
    t, y = wave()
    data = {"t": t, "y": y}
    normal = pm.Normal.dist
    priors = {"Intercept": normal(1, 2), "t": normal(0, 0.5), "I(t**2)": normal(-1, 0.1)}
    string = gm.GAM("y ~ t + I(t**2)", priors=priors).laplace(data)
    formula = gm.Scalar((1, 0.25)) + gm.Scalar((0, 4)) * x["t"] + gm.Scalar((-1, 100)) * x["t"] ** 2
    algebra = gm.GAM(formula).laplace(data, "y")
    np.testing.assert_allclose(algebra.rho_hat, string.rho_hat, atol=1e-6)
    np.testing.assert_allclose(algebra.coefficients, string.coefficients, atol=1e-6)
    np.testing.assert_allclose(algebra.covariance, string.covariance, atol=1e-8)


def test_both_spellings_of_a_spline_are_one_model():
    t, y = wave()
    data, knots = {"t": t, "y": y}, np.linspace(0, 1, 11)
    string = gm.GAM(f"y ~ s(t, knots={knots.tolist()})").laplace(data)
    algebra = gm.GAM(gm.BSpline1d(knots, order=4)(x["t"])).laplace(data, "y")
    # They differ only in how vague the prior of the straight line is.
    np.testing.assert_allclose(algebra.rho_hat, string.rho_hat, atol=0.01)
    np.testing.assert_allclose(algebra.predict(data), string.predict(data), atol=1e-3)


def test_both_spellings_of_a_process_are_one_model():
    t, y = wave()
    data = {"t": t, "y": y}
    string = gm.GAM("y ~ gp(t, corrlen=0.2, energy=0.999999)").laplace(data)
    process = gm.ExpSquared1d(t, 0.2, 1, energy=0.999999)(x["t"])
    algebra = gm.GAM(gm.Scalar() + process).laplace(data, "y")
    # They differ only in how vague the prior of the constant is.
    np.testing.assert_allclose(algebra.rho_hat, string.rho_hat, atol=0.02)
    np.testing.assert_allclose(algebra.predict(data), string.predict(data), atol=1e-3)
