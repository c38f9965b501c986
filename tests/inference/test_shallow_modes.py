from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logsumexp

from gampymc.inference.nuts.over_rho import apart


@pytest.mark.parametrize(
    ("gap", "count", "runs"), [(3.0, 2, 1), (4.5, 2, 2), (4.5, 6, 2), (6.0, 6, 6), (8.0, 2, 2)]
)
def test_only_modes_behind_a_high_barrier_get_a_run_of_their_own(gap, count, runs):
    """Between unit Normals the valley is about gap² / 8 − log 2 deep: 0.4, 1.8, 3.8 and 7.3."""
    places = np.arange(count)

    def criterion(rho):
        return -logsumexp(-((rho - gap * places) ** 2) / 2 - 0.1 * places, axis=1)

    modes = [
        SimpleNamespace(rho=np.array([at]), distance=lambda rho, at=at: abs(rho[0] - at))
        for at in gap * places
    ]
    assert apart(modes, criterion) == modes[:runs]
