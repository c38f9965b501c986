"""Too many values are sketched: closely, and in the same way whatever their order or units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from gampymc.bases.knots import Cloud, quantiles, spread_points
from gampymc.bases.quantile_sketch import distinct_of, points_of
from gampymc.data.expression import x
from gampymc.data.table import Table

N = 150_000
RNG = np.random.default_rng(0)
Z = RNG.normal(size=N)
VALUES = {
    "normal": Z,
    "even": np.arange(N) / 7,
    "skewed": np.exp(4 * Z),
    "outliers": np.append(Z, [-1e12, 9.97e36]),
    "zero-inflated": np.append(Z, np.zeros(3 * N)),
}


@pytest.mark.parametrize("name", VALUES)
def test_quantiles_are_those_of_the_distinct_values(name):
    exact, found = np.unique(VALUES[name]), distinct_of(Table.read(VALUES[name]), x)
    assert len(found) < 10_000
    assert_array_equal(found[[0, -1]], exact[[0, -1]])
    ranks = np.searchsorted(exact, quantiles(found, 161)) / len(exact)
    assert_allclose(ranks, np.linspace(0, 1, 161), atol=2e-3)


@pytest.mark.parametrize("name", ["normal", "even", "skewed"])
def test_quantiles_follow_the_units_and_ignore_the_order(name):
    values = VALUES[name]
    moved = distinct_of(Table.read(RNG.permutation(values) * 3.7 - 11), x)
    assert_allclose((moved + 11) / 3.7, distinct_of(Table.read(values), x), 1e-9, 1e-9)


def test_few_values_or_phases_in_many_rows_are_kept_exactly():
    days = RNG.integers(90_000, size=N) / 3
    assert_array_equal(distinct_of(Table.read(days), x), np.unique(days))
    hours = 19_000 + np.arange(N) / 24
    assert_allclose(distinct_of(Table.read(hours), x, 1.0), 19_000 + np.arange(24) / 24, 1e-14)


def test_points_cover_the_rows_and_follow_their_units():
    at, inputs = np.column_stack([Z, np.exp(Z + RNG.normal(size=N))]), (x[:, 0], x[:, 1])
    kept, extent = points_of(Table.read(at), inputs).points, np.ptp(at, axis=0)
    assert len(kept) < N / 4
    assert_array_equal(np.ptp(kept, axis=0), extent)
    assert not KDTree(at).query(kept)[0].any()
    assert KDTree(kept / extent).query(at / extent, p=np.inf)[0].max() <= 1 / 128
    moved = points_of(Table.read(RNG.permutation(at) * [2, 0.3] + 5), inputs).points
    assert_allclose((moved - 5) / [2, 0.3], kept, atol=1e-9)


def test_clusters_get_as_many_knots_as_all_the_rows_would_give_them():
    rng = np.random.default_rng(1)
    towns = rng.uniform(0, 100, (6, 2))
    at = towns[rng.integers(6, size=N)] + rng.normal(size=(N, 2))
    at[: N // 10] = rng.uniform(0, 100, (N // 10, 2))
    clouds = points_of(Table.read(at), (x[:, 0], x[:, 1])), Cloud(at, list(at.T))
    ours, exact = (np.sum(KDTree(towns).query(spread_points(c, 300))[0] < 3) for c in clouds)
    assert_allclose(ours, exact, 0.2)
