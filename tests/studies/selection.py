"""`select=True` beside mgcv's, on 20 candidate smooths of which 4 matter. It needs R.

    python -m tests.studies.selection [--seeds 5] [--inference auto]

For each case it prints the mean test RMSE of the predictor, and the mean edf and rms of the null
terms. mgcv fits by `bam`, since `gam` is slow with 40 penalties.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gampymc as gm

NAMES = [f"x{j}" for j in range(20)]
FORMULA = "y ~ " + " + ".join(f"s({name})" for name in NAMES)
CASES = {"clear": ("gaussian", 500, 1.0), "faint": ("gaussian", 300, 3.0)}
CASES["counts"] = "poisson", 500, 4.0

MGCV = """
a <- commandArgs(TRUE); train <- read.csv(a[1]); test <- read.csv(a[2])
m <- mgcv::bam(as.formula(a[3]), a[4], train, select = TRUE, discrete = TRUE)
edf <- sapply(m$smooth, function(s) sum(m$edf[s$first.para:s$last.para]))
rms <- sqrt(colMeans(predict(m, test, type = "terms")^2))
cat(sqrt(mean((predict(m, test) - test$eta)^2)), mean(edf[-1:-4]), mean(rms[-1:-4]))
"""


def simulate(rng, family, n, noise):
    """Gu and Wahba's three curves, and a line."""
    data = pd.DataFrame(rng.random((n, len(NAMES))), columns=NAMES)
    bumps = 0.2 * data.x2**11 * (10 - 10 * data.x2) ** 6 + 1e4 * data.x2**3 * (1 - data.x2) ** 10
    eta = 2 * np.sin(np.pi * data.x0) + np.exp(2 * data.x1) + bumps + 3 * data.x3
    if family == "poisson":
        return data.assign(eta=eta / noise - 1, y=rng.poisson(np.exp(eta / noise - 1)))
    return data.assign(eta=eta, y=eta + rng.normal(0, noise, n))


def mgcv(train, test, family):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("train.csv", "test.csv")]
        for frame, path in zip((train, test), paths, strict=True):
            frame.to_csv(path)
        command = ["Rscript", "-e", MGCV.replace("\n", "; ").strip("; "), *paths, FORMULA, family]
        return np.array(subprocess.check_output(command).split(), float)


def ours(train, test, family, inference):
    model = gm.GAM(FORMULA, family, select=True)
    fit = model.fit(train, inference=inference, progressbar=False)
    null = [f"s({name})" for name in NAMES[4:]]
    rms = [np.sqrt(np.mean(fit.effect(label, test)["mean"] ** 2)) for label in null]
    error = fit.predict(test, "link") - test.eta
    return np.sqrt(np.mean(error**2)), np.mean([fit.edf[label] for label in null]), np.mean(rms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--inference", default="auto")
    given = parser.parse_args()
    warnings.simplefilter("ignore", gm.GAMWarning)
    for name, (family, n, noise) in CASES.items():
        scores = []
        for rng in map(np.random.default_rng, range(7000, 7000 + given.seeds)):
            train, test = simulate(rng, family, n, noise), simulate(rng, family, 1000, noise)
            scores.append([ours(train, test, family, given.inference), mgcv(train, test, family)])
        columns = ["rmse", "null edf", "null rms"]
        print(name, pd.DataFrame(np.mean(scores, 0), ["gampymc", "mgcv"], columns), sep="\n")
