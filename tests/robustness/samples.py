"""One small table that suits every basis and family, and what "the same fit" means."""

import numpy as np
import pandas as pd

from tests.simulate import respond

FAMILIES = ["gaussian", "t", "bernoulli", "poisson", "negativebinomial", "gamma", "beta"]

# `{unit}` is the length of x's range and `{short}` a third of it, for options in x's units.
BASES = [
    "x*g + x*z",
    "s(x)",
    "s(x, period={unit})",
    "s(x, by=g, k=8)",
    "s(x, by=z)",
    "s(x, z, k=20)",
    "te(x, z, k=5)",
    "s(x) + ti(x, z, k=4)",
    "gp(x)",
    "gp(x, kernel='matern32', corrlen={unit})",
    "gp(x, z, corrlen={short})",
    "s(x) + re(h)",
    "fs(x, g, k=6)",
]


def sample(family="gaussian", seed=0, rows=120):
    """Numbers x and z in [0, 1], factors g (3 levels) and h (8), and y, which follows x and g."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, rows))
    g, h = rng.permutation(rows) % 3, rng.permutation(rows) % 8
    y = respond(family, 3 * np.sin(2 * np.pi * x) + g - 1, rng)
    return pd.DataFrame({"x": x, "z": z, "g": np.array(list("abc"))[g], "h": h, "y": y})


def base(noise=0.2, rows=200):
    """sin 2πx with noise, on evenly spaced x."""
    x = np.linspace(0, 1, rows)
    errors = np.random.default_rng(0).normal(size=rows)
    return pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + noise * errors})


def assert_same(ours, theirs, tolerance=1e-6):
    """Two arrays agree, relative to the size of the second."""
    assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()
