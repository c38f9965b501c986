"""Data for the tests of Dask, cut up awkwardly, and what it means for two fits to agree."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from numpy.testing import assert_allclose


def training(n, seed=0):
    """Sorted by group, so that most partitions lack most levels."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((n, 3)), columns=["a", "b", "c"])
    frame["g"] = np.sort(rng.choice(["u", "v", "w"], n))[::-1]
    frame["site"] = np.sort(rng.integers(60, size=n))
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    frame["w"] = rng.integers(4, size=n) * np.where(np.arange(n) < n // 2, 1.0, 0.7)
    eta = np.sin(4 * frame.a) + frame.b * (frame.g == "u") + rng.normal(0, 0.2, 60)[frame.site]
    chance = 1 / (1 + np.exp(-eta))
    frame["y"] = eta + rng.normal(0, 0.3, n)
    frame["count"] = rng.poisson(np.exp(eta) * (1 + frame.c) * rng.gamma(5, 0.2, n))
    frame["status"] = np.where(rng.random(n) < chance, "ill", "well")
    frame["trials"] = rng.integers(6, size=n)
    frame["hits"] = rng.binomial(frame.trials, chance)
    frame["share"] = rng.beta(10 * chance, 10 * (1 - chance))
    return frame


def cut(frame, *shares, each=lambda part: part):
    """A Dask frame cut at these shares of the rows. A repeated share makes an empty partition."""
    ends = [0, *(int(share * len(frame)) for share in shares), len(frame)]
    parts = [delayed(each(frame.iloc[a:b])) for a, b in pairwise(ends)]
    return dd.from_delayed(parts, each(frame.iloc[:0]), verify_meta=False)


def awkwardly(frame):
    return cut(frame, 0, 0.002, 0.3, 0.3, 0.4, 0.45, 0.5, 0.6, 0.9, 1)


def assert_same(ours, expected, new, tolerance=1e-6):
    """Two Laplace steps have the same terms, hyperparameters and predictions."""
    assert ours.labels == expected.labels
    assert ours.hyperparameters.keys() == expected.hyperparameters.keys()
    assert_allclose(ours.rho_hat, expected.rho_hat, atol=100 * tolerance)
    assert_allclose(list(ours.edf.values()), list(expected.edf.values()), atol=100 * tolerance)
    assert_allclose(ours.predict(new), expected.predict(new), tolerance, tolerance)
