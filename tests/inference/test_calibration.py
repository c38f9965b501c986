"""Small, seeded versions of the studies."""

import numpy as np
import pytest

from tests.studies import calibration, certificate, coverage

pytestmark = pytest.mark.filterwarnings("ignore:The basis of")


def test_the_band_test_sees_intervals_that_are_too_narrow():
    rng = np.random.default_rng(0)
    narrow = (rng.normal(size=(100, 99)) < rng.normal(scale=2, size=(100, 1))).sum(axis=1)
    assert (
        calibration.band_test(narrow) < 0.001 < calibration.band_test(rng.integers(100, size=100))
    )


@pytest.mark.parametrize(("family", "count"), [("gaussian", 100), ("bernoulli", 80)])
def test_ranks_are_uniform(family, count):
    ranks = calibration.ranks(family, count).drop(columns="route")
    assert min(calibration.band_test(ranks[name]) for name in ranks) > 0.001


def test_bands_cover_a_fixed_truth():
    x, truth, y = coverage.replicates("Gu-Wahba 0", 30, 60)
    covered, _ = coverage.score(coverage.our_bands(x, y, "auto"), truth)
    assert covered.mean() > 0.95 - 3 * covered.std() / np.sqrt(len(covered))


def test_fits_that_pass_are_close_to_a_long_run():
    errors = [pair for seed in range(6) if (pair := certificate.errors("gaussian", seed))]
    assert errors and (np.max(errors, axis=0) < [0.15, 0.1]).all()
