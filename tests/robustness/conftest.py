import warnings

import pytest

from gampymc.errors import GAMWarning


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    """A warning from gampymc, or from its arithmetic, fails any test that does not ask for it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", GAMWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield
