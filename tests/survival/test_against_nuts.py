"""Default fits against long NUTS runs on the PyMC models of `references.py`."""

import pytest

from tests.acceptance.agreement import assert_agree
from tests.acceptance.references import stored
from tests.acceptance.test_against_nuts import assert_matches
from tests.survival.references import CASES, CURVE_AT, TIMES


@pytest.mark.filterwarnings("ignore::gampymc.errors.GAMWarning")
@pytest.mark.parametrize(
    ("name", "inference"), [*((name, "auto") for name in CASES), ("cox_late_entry", "joint_nuts")]
)
def test_the_posterior_matches(name, inference):
    data, reference = stored(name)
    draws = 1000 if inference == "auto" else 5000  # Joint NUTS seldom visits a log sd's far tail.
    fit = CASES[name].model.fit(data, inference=inference, draws=draws, progressbar=False)
    if survival := reference.pop("survival", None):
        assert_agree(fit.predict_survival({"x": [CURVE_AT]}, TIMES), survival, "survival")
    assert_matches(fit, data, reference)
