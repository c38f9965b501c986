"""The map that joint NUTS fits to its first draws, on densities with exact draws."""

import numpy as np
from scipy import stats

from gampymc.backend.tape import Tape, evaluate
from gampymc.backend.transport import Transport


def test_a_skewed_direction_is_found_and_made_normal():
    rng = np.random.default_rng(0)
    turn, skewed = stats.ortho_group.rvs(20, random_state=rng), stats.loggamma(0.15)
    own = np.column_stack([skewed.rvs(2000, rng) / 2.5, rng.standard_normal((2000, 19))])
    slopes = np.column_stack([2.5 * (0.15 - np.exp(2.5 * own[:, 0])), -own[:, 1:]])
    transport, tape = Transport.fit(own @ turn, slopes @ turn, 0), Tape(20)
    places = transport.add_to(tape)
    mapped = tape.read(places, rng.standard_normal((2000, 20))) @ turn[0]
    assert stats.kstest(2.5 * mapped, skewed.cdf).statistic < 0.07  # twice what chance may give


def test_the_jacobian_holds_beyond_the_ends_of_the_spline():
    rng = np.random.default_rng(0)
    draws, gradients = rng.exponential(size=(200, 3)), rng.normal(size=(200, 3))
    places = Transport.fit(draws, gradients, 1).add_to(tape := Tape(3))
    gaps, steps = [], 1e-6 * np.eye(3)
    for z in rng.normal(0, 3, (20, 3)):
        volume = np.linalg.slogdet(tape.read(places, z + steps) - tape.read(places, z - steps))[1]
        gaps.append(evaluate(tape.program, z)[0] - volume)
    assert np.ptp(gaps) < 1e-6


def test_chance_among_many_normal_coordinates_gives_no_direction():
    rng = np.random.default_rng(0)
    draws, noise = rng.standard_normal((2, 200, 3000))
    assert Transport.fit(draws, noise - draws, 2) is None
