"""mgcv's values, which `recipe.py` stored."""

from pathlib import Path

import numpy as np
import pandas as pd

MGCV = dict(list(pd.read_csv(Path(__file__).with_name("mgcv.csv")).groupby("name")))


def assert_agrees(name, band, within=0.5):
    """The means differ by a share of mgcv's standard errors, which leave out the sds' own."""
    mgcv = MGCV[name].reset_index()
    band = band.reset_index().head(len(mgcv))
    assert np.sqrt(np.mean(((band["mean"] - mgcv["mean"]) / mgcv["se"]) ** 2)) < within
    assert 0.85 < np.median(band["sd"] / mgcv["se"]) < 1.25
