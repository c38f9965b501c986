import warnings

import pytest

from gampymc.errors import GAMWarning


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    """A warning from gampymc fails any test that does not ask for it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", GAMWarning)
        yield
