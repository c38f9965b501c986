"""The families of zeros, categories and skew, against the references of `family_references.py`."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.acceptance.family_references import MODELS, model
from tests.acceptance.references import stored
from tests.acceptance.test_against_nuts import assert_matches

MGCV = pd.read_csv(Path(__file__).parent / "mgcv" / "families.csv")


@pytest.mark.parametrize("name", MODELS)
def test_the_default_fit_matches_long_nuts_and_mgcv(name):
    data, reference = stored(name)
    fit = model(name).fit(data, progressbar=False)
    assert_matches(fit, data, reference)

    # Bases and priors differ, so the curves agree only to within their uncertainty.
    for what, theirs in MGCV[MGCV.name == name].groupby("what"):
        if what == "link":
            assert_allclose((fit.predict(theirs, "link") - theirs.value) / theirs.se, 0, atol=0.7)
        else:
            draws = fit.idata.posterior[what]
            assert abs(draws.median() - theirs.value.item()) < 0.5 * draws.std()
