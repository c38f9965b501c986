"""The interval of each value, by counting and by bisection."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gampymc.bases.spline import intervals


@pytest.mark.parametrize("count", [2, 20, 258, 259, 1000])
def test_intervals_match_searchsorted(count):
    rng = np.random.default_rng(count)
    breaks = np.sort(rng.normal(size=count).round(2))
    values = np.concatenate([2 * rng.normal(size=1200), breaks, [-np.inf, np.inf]])
    expected = np.searchsorted(breaks[1:-1], values, side="right")
    assert_array_equal(intervals(breaks, values), expected)
