import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gampymc.latent.hypers import Hyper, hyperprior
from gampymc.priors import DefaultPrior

SCALES = np.array([1e-7, 0.3, 4e5])


@pytest.mark.parametrize(
    ("name", "arguments", "reference"),
    [
        ("HalfCauchy", {"beta": SCALES}, stats.halfcauchy(scale=SCALES)),
        ("LogNormal", {"mu": np.log(SCALES), "sigma": 2.5}, stats.lognorm(2.5, scale=SCALES)),
        ("Gamma", {"alpha": 2.0, "beta": 1 / SCALES}, stats.gamma(2, scale=SCALES)),
        ("InverseGamma", {"alpha": 3.0, "beta": SCALES}, stats.invgamma(3, scale=SCALES)),
    ],
)
def test_one_table_serves_a_default_prior_at_every_scale(name, arguments, reference):
    hyper = Hyper.choose("sd", -0.5, DefaultPrior(name, arguments), None, ("a", "b", "c"))
    values = reference.ppf(np.array([[0.01], [0.4], [0.99]]))
    cost = hyperprior([hyper]).tables(-2 * np.log(values))
    assert_allclose(-cost, reference.logpdf(values) + np.log(values), atol=1e-8)
