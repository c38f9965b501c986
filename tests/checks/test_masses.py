"""The test of unequal variance, for families in which some values have a mass."""

import numpy as np
import pytest
from scipy.special import expit

import gampymc as gm


def problems(family, change):
    """Those found where the dispersion is `change` times as large for half of the rows."""
    rng = np.random.default_rng(1)
    x, z = rng.random((2, 1200))
    eta, spread = 4 * x - 2.5, np.where(z > 0.5, change, 1)
    if family == "tweedie":
        y = rng.gamma(rng.poisson(np.exp(eta / 2) / spread), np.exp(eta / 2) * spread)
    else:
        side, between = eta + rng.logistic(size=1200), rng.beta(*(40 / spread * expit([eta, -eta])))
        y = np.where(side < -1.5, 0, np.where(side > 1.5, 1, between.clip(1e-9, 1 - 1e-9)))
    fit = gm.GAM("y ~ x + z", family).fit({"x": x, "z": z, "y": y}, inference="plugin", draws=200)
    return " ".join(fit.check().problems)


@pytest.mark.filterwarnings("ignore::gampymc.errors.GAMWarning")
@pytest.mark.parametrize("family", ["tweedie", "ordered_beta"])
def test_a_changing_share_of_zeros_is_no_unequal_variance(family):
    assert "residuals" not in problems(family, 1)
    assert "unequal variance" in problems(family, 15)
