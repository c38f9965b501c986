import pickle

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gampymc as gm
from gampymc.errors import GAMError
from gampymc.priors import DefaultPrior, read_prior
from gampymc.priors.spec import KEYWORDS, DistributionSpec

INF = np.inf
HALF, FAR = pm.HalfNormal.dist(2.0), pm.Uniform.dist(5.0, upper=6.0)

# Each distribution, with its support.
STATED = {
    "AsymmetricLaplace": (pm.AsymmetricLaplace.dist(kappa=2.0, mu=0.5, b=3.0), -INF, INF),
    "Beta": (pm.Beta.dist(mu=0.3, sigma=0.1), 0, 1),
    "Cauchy": (pm.Cauchy.dist(1.0, 2.0), -INF, INF),
    "ChiSquared": (pm.ChiSquared.dist(3.0), 0, INF),
    "ExGaussian": (pm.ExGaussian.dist(1.0, 2.0, nu=3.0), -INF, INF),
    "Exponential": (pm.Exponential.dist(4.0), 0, INF),
    "Gamma": (pm.Gamma.dist(3.0, 0.1), 0, INF),
    "Gumbel": (pm.Gumbel.dist(1.0, beta=2.0), -INF, INF),
    "HalfCauchy": (pm.HalfCauchy.dist(5), 0, INF),
    "HalfNormal": (pm.HalfNormal.dist(tau=4.0), 0, INF),
    "HalfStudentT": (pm.HalfStudentT.dist(3.0, 2.0), 0, INF),
    "Interpolated": (pm.Interpolated.dist(np.arange(1.0, 6), np.array([1.0, 3, 2, 1, 1])), 1, 5),
    "InverseGamma": (pm.InverseGamma.dist(3.0, 2.0), 0, INF),
    "Kumaraswamy": (pm.Kumaraswamy.dist(2.0, 3.0), 0, 1),
    "Laplace": (pm.Laplace.dist(1.0, 2.0), -INF, INF),
    "Logistic": (pm.Logistic.dist(1.0, 2.0), -INF, INF),
    "LogNormal": (pm.LogNormal.dist(1.0, 10.0), 0, INF),
    "Moyal": (pm.Moyal.dist(1.0, 2.0), -INF, INF),
    "Normal": (pm.Normal.dist(1.0, 2.0), -INF, INF),
    "Pareto": (pm.Pareto.dist(3.0, m=2.0), 2, INF),
    "Rice": (pm.Rice.dist(nu=3.0, sigma=2.0), 0, INF),
    "SkewNormal": (pm.SkewNormal.dist(alpha=3.0, mu=1.0, sigma=2.0), -INF, INF),
    "SkewStudentT": (pm.SkewStudentT.dist(3.0, 4.0, mu=1.0, sigma=2.0), -INF, INF),
    "StudentT": (pm.StudentT.dist(3.0, mu=1.0, sigma=2.0), -INF, INF),
    "Triangular": (pm.Triangular.dist(lower=1.0, upper=4.0, c=2.0), 1, 4),
    "TruncatedNormal": (pm.TruncatedNormal.dist(1.0, 2.0, lower=0.5), 0.5, INF),
    "Uniform": (FAR, 5, 6),
    "VonMises": (pm.VonMises.dist(1.0, 2.0), -np.pi, np.pi),
    "Wald": (pm.Wald.dist(mu=1.0, lam=2.0, alpha=3.0), 3, INF),
    "Weibull": (pm.Weibull.dist(2.0, 3.0), 0, INF),
    "Truncated": (pm.Truncated.dist(pm.StudentT.dist(3.0, mu=-1, sigma=2), lower=0), 0, INF),
    "truncated at its mean": (pm.Truncated.dist(pm.Normal.dist(0.0, 2.0), lower=0), 0, INF),
    "truncated above": (pm.Truncated.dist(pm.HalfCauchy.dist(5.0), upper=0.5), 0, 0.5),
    "halved": (pm.Truncated.dist(pm.Cauchy.dist(0.0, 2.0), lower=0), 0, INF),
    "truncated twice": (pm.Truncated.dist(pm.Gamma.dist(2.0, 4.0), lower=-1, upper=3), 0, 3),
    "truncated vector": (pm.Truncated.dist(HALF, lower=[1, 2], upper=[3, 9]), [1, 2], [3, 9]),
    "vector": (pm.HalfNormal.dist([1.0, 2.0, 3.0]), 0, INF),
    "bounded vector": (pm.Uniform.dist([0.0, 1.0], upper=[2.0, 5.0]), [0, 1], [2, 5]),
    "repeated": (pm.Exponential.dist(2.0, shape=3), 0, INF),
    "Mixture": (pm.Mixture.dist([0.3, 0.7], [HALF, pm.Pareto.dist(3.0, m=2.0)]), 0, INF),
    "mixture with a gap": (pm.Mixture.dist([0.4, 0.6], [pm.Beta.dist(2.0, 2.0), FAR]), 0, 6),
    "stacked mixture": (pm.NormalMixture.dist([0.3, 0.7], [-1.0, 2.0], [1.0, 0.5]), -INF, INF),
    "vector of mixtures": (pm.Mixture.dist([0.3, 0.7], [HALF, FAR], shape=3), 0, INF),
}


def test_every_known_distribution_is_tested():
    assert set(KEYWORDS) <= set(STATED)


@pytest.mark.parametrize("name", STATED)
def test_a_stated_prior_has_its_support_and_survives_as_data(name):
    variable, lower, upper = STATED[name]
    prior = read_prior("a", variable)
    for found, expected in zip(prior.support, (lower, upper), strict=True):
        np.testing.assert_allclose(*(np.broadcast_to(v, prior.shape) for v in (found, expected)))
    assert prior.typical.shape == prior.shape
    assert np.all((lower < prior.typical) & (prior.typical < upper))

    values = prior.typical + np.array([[-7.0], [-0.1], [0.0], [0.1], [0.7], [30.0]])
    again = read_prior("a", prior.spec.build())
    assert again.shape == prior.shape and str(again) == str(prior)
    np.testing.assert_allclose(again.log_density(values), prior.log_density(values), atol=1e-5)
    copy = pm.logp(prior.distribution(), values[3]).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(copy, prior.log_density(values[3]), atol=1e-5)


def test_log_densities_agree_with_scipy():
    values = np.linspace(0.6, 2.9, 12).reshape(2, 2, 3)
    gamma = stats.gamma(2, scale=0.25)
    mixture = 0.3 * stats.norm(-1, 1).pdf(values) + 0.7 * stats.norm(2, 0.5).pdf(values)
    expected = {
        "vector": stats.halfnorm(scale=[1, 2, 3]).logpdf(values),
        "truncated twice": gamma.logpdf(values) - gamma.logcdf(3),
        "stacked mixture": np.log(mixture),
    }
    for name, logs in expected.items():
        found = read_prior("a", STATED[name][0]).log_density(values)
        np.testing.assert_allclose(found, logs, atol=1e-6)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(0.2, 20), st.floats(1e-3, 1e3))
def test_default_priors_agree_with_scipy(a, b):
    expected = [
        (DefaultPrior("HalfCauchy", {"beta": b}), stats.halfcauchy(scale=b)),
        (DefaultPrior("LogNormal", {"mu": np.log(b), "sigma": a}), stats.lognorm(a, scale=b)),
        (DefaultPrior("Gamma", {"alpha": a, "beta": b}), stats.gamma(a, scale=1 / b)),
        (DefaultPrior("InverseGamma", {"alpha": a, "beta": b}), stats.invgamma(a, scale=b)),
    ]
    for prior, reference in expected:
        values = prior.typical * np.array([0.01, 1, 30])
        np.testing.assert_allclose(prior.log_density(values), reference.logpdf(values), 1e-9, 1e-9)


def test_a_default_prior_is_the_pymc_distribution_of_its_name():
    prior, values = DefaultPrior("HalfStudentT", {"nu": 3.0, "sigma": 0.7}), np.array([0.1, 5.0])
    logs = pm.logp(prior.distribution(), values).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(prior.log_density(values), logs, atol=1e-6)
    with pytest.raises(GAMError, match="default prior 'sample'"):
        DefaultPrior("sample", {})


def test_only_a_normal_counts_as_normal():
    mean, sd = read_prior("a", pm.Normal.dist([1.0, 2.0], tau=4.0)).normal
    np.testing.assert_allclose([*mean, *sd.flat], [1, 2, 0.5])
    assert read_prior("a", STATED["truncated at its mean"][0]).normal is None


@pytest.mark.parametrize("name", ["HalfNormal", "HalfStudentT", "Truncated", "Mixture"])
def test_copies_of_one_prior_draw_independently(name):
    prior = read_prior("a", STATED[name][0])
    copies = [prior.distribution(), prior.distribution()]
    a, b = pm.draw(copies, 20, random_seed=1, mode="FAST_COMPILE")
    assert len({*a, *b}) == 40


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("HalfCauchy", "HalfCauchy(beta=5)"),
        ("Gamma", "Gamma(alpha=3, beta=0.1)"),
        ("vector", "HalfNormal(sigma=[1, 2, 3])"),
        ("truncated above", "Truncated(dist=HalfCauchy(beta=5), upper=0.5)"),
        (
            "Mixture",
            "Mixture(w=[0.3, 0.7], comp_dists=[HalfNormal(sigma=2), Pareto(alpha=3, m=2)])",
        ),
    ],
)
def test_priors_print_as_they_are_written(name, text):
    assert str(read_prior("a", STATED[name][0])) == text


def test_a_distribution_of_the_users_own_is_used_but_has_no_spec():
    own = pm.CustomDist.dist(2.0, dist=lambda scale, size: pm.Normal.dist(0, scale, size=size) + 1)
    prior = read_prior("a", own)
    assert prior.spec is None and str(prior)
    np.testing.assert_allclose(prior.log_density(np.array([0.3])), stats.norm(1, 2).logpdf(0.3))


def inverse_gamma(value, beta):
    return pm.math.switch(value > 0, -3 * pm.math.log(value) - beta / value, -np.inf)


def transformed(function):
    return pm.CustomDist.dist(dist=lambda size: function(pm.Normal.dist(size=size)))


UNDECLARED = {
    "LogitNormal": (pm.LogitNormal.dist(0.5, 2.0), 0, 1),
    "vector": (pm.LogitNormal.dist([-3.0, 3.0], 0.1), 0, 1),
    "exp": (transformed(lambda z: pm.math.exp(z - 9)), 0, np.inf),
    "shifted": (transformed(lambda z: 5 + abs(z) / 100), 5, np.inf),
    "real": (transformed(lambda z: 300 + z / 100), -np.inf, np.inf),
    "logp": (pm.CustomDist.dist(2.0, logp=inverse_gamma), 0, np.inf),
    "mixed": (
        pm.Mixture.dist([0.5, 0.5], [pm.LogitNormal.dist(), HALF]),
        0,
        np.inf,
    ),
}


@pytest.mark.parametrize("name", UNDECLARED)
def test_a_support_that_pymc_does_not_declare_is_found(name):
    variable, lower, upper = UNDECLARED[name]
    prior = read_prior("a", variable)
    for found, expected in zip(prior.support, (lower, upper), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert np.all((lower < prior.typical) & (prior.typical < upper))


@pytest.mark.parametrize("name", ["LogitNormal", "logp"])
def test_such_a_prior_gives_the_posterior_of_quadrature(name):
    y, sigma = np.random.default_rng(0).normal(0, 0.8, 8), np.geomspace(1e-2, 1e2, 20_001)
    model = gm.GAM(
        "y ~ 1", priors={"Intercept": pm.Normal.dist(0, 1e-4), "sigma": UNDECLARED[name][0]}
    )
    if name == "logp":
        prior = stats.invgamma(2, scale=2).pdf(sigma)
    else:
        sigma = sigma[sigma < 1]
        prior = stats.norm(0.5, 2).pdf(np.log(sigma / (1 - sigma))) / (sigma * (1 - sigma))
    weights = sigma * prior * stats.norm(0, sigma[:, None]).pdf(y).prod(axis=1)
    draws = model.fit({"y": y}).idata.posterior["sigma"].to_numpy()
    expected = np.average(sigma, weights=weights)
    assert draws.mean() == pytest.approx(expected, abs=5 * draws.std() / np.sqrt(1000))
    joint = model.to_pymc({"y": y})  # A sampler moves on the whole line.
    logp = joint.compile_logp(mode="FAST_COMPILE")
    assert all(np.isfinite(logp({v.name: at for v in joint.value_vars})) for at in (-3.0, 3.0))


def test_a_prior_with_a_density_alone_cannot_be_drawn_from():
    model = gm.GAM("y ~ 1", priors={"sigma": UNDECLARED["logp"][0]})
    with pytest.raises(GAMError, match="cannot draw from"):
        model.prior_predictive({"y": [1.0, 2.0, 4.0]})


def test_a_used_prior_pickles():
    prior, values = read_prior("a", STATED["Truncated"][0]), np.array([0.5, 2.0])
    logs = prior.log_density(values)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(prior)).log_density(values), logs)


def test_numbers_pin_a_value():
    assert read_prior("a", 2).dtype == float
    np.testing.assert_array_equal(read_prior("a", [1, 2.5]), [1, 2.5])


@pytest.mark.parametrize(
    ("prior", "fault"),
    [
        ("HalfNormal", "is 'HalfNormal'"),
        (None, "is None"),
        (True, "is True"),
        (np.nan, "is nan"),
        ([], r"is \[\]"),
        ([1, [2, 3]], "different lengths"),
        (pm.HalfNormal, "HalfNormal"),
        (stats.norm(), "scipy"),
        (pm.Poisson.dist(3), "not a continuous"),
        (2 * HALF, "not a continuous"),
        (pm.Censored.dist(pm.Normal.dist(), lower=0, upper=None), "single point"),
        (pm.HurdleGamma.dist(0.5, 1.0, 1.0), "single point"),
        (pm.Mixture.dist([0.5, 0.5], [HALF, pm.HalfFlat.dist()]), "improper"),
        (pm.Flat.dist(), "improper"),
        (pm.MvNormal.dist(np.zeros(2), np.eye(2)), "multivariate"),
        (pm.Normal.dist(0, HALF), "random parameters"),
        (pm.Truncated.dist(pm.Cauchy.dist(0, HALF), lower=0), "random parameters"),
        (pm.Mixture.dist(pm.Dirichlet.dist([1, 1]), [HALF, FAR]), "random parameters"),
        (pm.Mixture.dist([0.5, 0.5], [pm.Gamma.dist(2, HALF), FAR]), "random parameters"),
        (pm.HalfNormal.dist(-1.0), "outside their range"),
        (pm.Uniform.dist(2.0, upper=1.0), "outside their range"),
        (pm.Normal.dist(np.nan, 1.0), "outside their range"),
    ],
)
def test_refusals_name_the_label_and_the_fault(prior, fault):
    with pytest.raises(GAMError, match=f"prior for 's\\(x\\)' .*{fault}"):
        read_prior("s(x)", prior)


@pytest.mark.parametrize(("name", "arguments"), [("sample", {}), ("HalfNormal", {"rng": 1.0})])
def test_a_spec_names_only_known_distributions_and_keywords(name, arguments):
    with pytest.raises(GAMError, match="no known distribution"):
        DistributionSpec(name, arguments, ())
