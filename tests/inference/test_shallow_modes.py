from types import SimpleNamespace

import numpy as np
import pytest

from gampymc.inference.nuts import apart


@pytest.mark.parametrize(("gap", "runs"), [(3.0, 1), (8.0, 2)])
def test_only_modes_behind_a_high_barrier_get_a_run_of_their_own(gap, runs):
    """Between unit Normals the valley is about gap² / 8 − log 2 deep: 0.4, and 7.3."""

    def criterion(rho):
        return -np.logaddexp(-(rho[:, 0] ** 2) / 2, -((rho[:, 0] - gap) ** 2) / 2 - 0.1)

    modes = [
        SimpleNamespace(rho=np.array([at]), distance=lambda rho, at=at: abs(rho[0] - at))
        for at in (0.0, gap)
    ]
    assert apart(modes, criterion) == modes[:runs]
