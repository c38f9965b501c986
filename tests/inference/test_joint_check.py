"""The figures that the joint check prints."""

import re

import numpy as np
import pandas as pd
import pytest

import gampymc as gm


@pytest.mark.filterwarnings("ignore:.*the joint check failed")
def test_batches_that_share_their_draws_of_rho_do_not_multiply_its_ess():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=60)
    data = pd.DataFrame({"x": x, "y": rng.binomial(1, 0.5 + 0.3 * np.sin(6 * x))})
    reason = gm.GAM("y ~ s(x)", "bernoulli").fit(data, inference="importance").posterior.reason
    joint, of_rho = map(int, re.search(r"ESS (\d+) and (\d+) for rho", reason).groups())
    assert of_rho < min(joint, 4000)
