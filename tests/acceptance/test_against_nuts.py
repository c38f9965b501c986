"""Default fits against long NUTS runs on PyMC models that are written out in `references.py`."""

import warnings

import numpy as np
import pymc as pm
import pytest

import gampymc as gm
from gampymc.errors import GAMWarning
from tests.acceptance.agreement import MEAN_TOLERANCE, assert_agree, errors, moments
from tests.acceptance.references import CASES, KERNELS, compared_rows, process_model, stored

NEED_JOINT_NUTS = ("mcycle_location_scale", "poisson_zero_region")


def quantity(fit, data, key):
    """Our draws of a quantity that the references store."""
    rows, posterior = data.iloc[compared_rows(data)], fit.idata.posterior
    if key == "mu link":
        return fit.predict_draws(rows, "link")
    if key.endswith(" link"):
        name = key.removesuffix(" link")
        table = fit.observations.table.take(compared_rows(data))
        basis = fit.structure.term(f"{name}_s(x)").basis.rows(table).dense()
        intercept, curve = (posterior[f"{name}_{term}"].values for term in ("Intercept", "s(x)"))
        return intercept[..., None] + curve @ basis.T
    return np.log(posterior[key.removeprefix("log ")]) if key.startswith("log ") else posterior[key]


def assert_matches(fit, data, reference):
    for key, expected in reference.items():
        assert np.all(np.array(expected["mcse"]) < 0.04 * np.array(expected["sd"]))
        assert_agree(moments(quantity(fit, data, key)), expected, key)


def fitted(name, **options):
    data, reference = stored(name)
    case = CASES[name]
    return case.model.fit(data, weights=case.weights, progressbar=False, **options), data, reference


@pytest.mark.parametrize("name", [name for name in CASES if name not in NEED_JOINT_NUTS])
def test_reweighted_draws_match(name):
    fit, data, reference = fitted(name)
    assert fit.inference in (
        ["nuts"] if fit.certificate.tier == "escalate" else ["importance", "nuts"]
    )
    assert fit.certificate.k_hat_joint <= 0.7
    assert_matches(fit, data, reference)


@pytest.mark.parametrize("name", NEED_JOINT_NUTS)
def test_a_failed_joint_check_leads_to_healthy_joint_nuts(name):
    fit, data, reference = fitted(name)
    assert fit.inference == "joint_nuts"
    assert not fit.idata.sample_stats["diverging"].any()
    assert_matches(fit, data, reference)
    if name == "poisson_zero_region":
        assert fit.predict_interval({"x": [0.2]}, ci_prob=0.95)["upper"].item() < 1


def test_gaussian_draws_around_the_mode_miss_on_binary_rows():
    with warnings.catch_warnings(action="ignore", category=GAMWarning):
        fit, data, reference = fitted("bernoulli", inference="plugin")
    mean_error, _ = errors(moments(quantity(fit, data, "mu link")), reference["mu link"])
    assert mean_error > MEAN_TOLERANCE


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_learned_length_scale_matches_the_exact_process(kernel):
    data, reference = stored(kernel)
    fit = process_model(kernel).fit(data, progressbar=False)
    assert fit.inference in ("importance", "nuts")
    assert_matches(fit, data, reference)


def test_eight_schools_has_its_published_posterior():
    """The reference posterior of posteriordb, which has 10,000 draws."""
    errors_of_effects = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    data = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "school": list("abcdefgh")}
    priors = {"sigma": 1, "Intercept": pm.Normal.dist(0, 5), "re(school)": pm.HalfCauchy.dist(5)}
    model = gm.GAM("y ~ re(school)", priors=priors)
    draws = model.sample(data, weights=1 / errors_of_effects**2, draws=5000).posterior
    for name, mean, sd in (("Intercept", 4.41, 3.31), ("re(school)_sd", 3.60, 3.20)):
        # Four standard errors of the difference, at 10,000 and 5,000 effective draws.
        assert float(draws[name].mean()) == pytest.approx(mean, abs=4 * sd * np.sqrt(3e-4))
        assert float(draws[name].std()) == pytest.approx(sd, rel=0.1)
