"""The map that joint NUTS fits to its first draws, on densities with exact draws."""

import numpy as np
from scipy import stats

from gampymc.backend.preconditioner import Preconditioner
from gampymc.backend.tape import Tape


def test_long_and_steep_directions_are_whitened():
    rng = np.random.default_rng(0)
    turn, sds = stats.ortho_group.rvs(60, random_state=rng), np.r_[12, 5, 0.1, np.ones(57)]
    z = rng.standard_normal((2000, 60))
    places = Preconditioner.fit(z * sds @ turn + 3, -z / sds @ turn).add_to(tape := Tape(60))
    matrix = tape.read(places, np.eye(60)) - tape.read(places, np.zeros(60))
    assert np.linalg.cond(matrix @ turn.T / sds) < 4  # It was 120.


def test_chance_among_many_normal_coordinates_gives_no_direction():
    rng = np.random.default_rng(0)
    draws, noise = rng.standard_normal((2, 200, 3000))
    assert Preconditioner.fit(draws, noise - draws) is None
