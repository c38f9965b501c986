"""What it means for two posteriors to agree."""

from pathlib import Path

import numpy as np
import pandas as pd

MEAN_TOLERANCE = 0.15  # posterior sds
SD_TOLERANCE = 0.10


def example(name):
    """A data set that ships with the examples."""
    return pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / f"{name}.csv")


def moments(draws):
    """The mean and sd of each quantity in draws of shape (chains, draws, ...)."""
    flat = np.reshape(np.asarray(draws), (np.shape(draws)[0] * np.shape(draws)[1], -1))
    return {"mean": flat.mean(axis=0), "sd": flat.std(axis=0)}


def errors(ours, reference):
    """The worst error of a mean, in posterior sds, and the worst relative error of an sd."""
    mean, sd = np.asarray(reference["mean"]), np.asarray(reference["sd"])
    return np.abs((ours["mean"] - mean) / sd).max(), np.abs(ours["sd"] / sd - 1).max()


def assert_agree(ours, reference, name):
    mean_error, sd_error = errors(ours, reference)
    assert mean_error < MEAN_TOLERANCE, f"a mean of {name} is off by {mean_error:.2f} sd"
    assert sd_error < SD_TOLERANCE, f"an sd of {name} is off by {sd_error:.0%}"
