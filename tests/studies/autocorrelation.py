"""How often the 95% bands of `ar(t)` cover a curved trend, a covariate's slope and a line's slope.

    python -m tests.studies.autocorrelation [--replicates 1000] [--rows 500]

The trend's coverage is averaged over the times. The covariate is autocorrelated itself. The last
column is what the line's band covers without `ar(t)`.
"""

import argparse
import logging
import warnings

import numpy as np
import pandas as pd

import gampymc as gm
from tests.series import noise

CORRELATIONS = (0.0, 0.3, 0.6, 0.9)
OPTIONS = {"chains": 2, "progressbar": False}


def covers(band, truth):
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


def replicate(rows, phi, seed):
    rng, t = np.random.default_rng([seed, round(100 * phi)]), np.arange(rows)
    trend, x, errors = 2 * np.sin(6 * t / rows), noise(rng, t, 0.7), noise(rng, t, phi)
    data = pd.DataFrame({"t": t, "x": x, "y": trend + x / 2 + errors, "line": t / rows + errors})
    curve = gm.GAM("y ~ s(t) + x + ar(t)").fit(data, **OPTIONS)
    band = curve.predict_interval(data.assign(x=0), ci_prob=0.95, exclude="ar(t)")
    line = gm.GAM("line ~ t + ar(t)").fit(data, **OPTIONS)
    slope, error = np.polyfit(t, data.line, 1, cov=True)
    return {
        "trend": covers(band, trend),
        "slope of x": covers(curve.summary(0.95).coefficients.loc["x"], 0.5),
        "slope of t": covers(line.summary(0.95).coefficients.loc["t"], 1 / rows),
        "least squares": abs(slope[0] - 1 / rows) < 1.96 * np.sqrt(error[0, 0]),
    }


def main(replicates, rows):
    logging.getLogger("gampymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", gm.GAMWarning)
    for phi in CORRELATIONS:
        found = pd.DataFrame([replicate(rows, phi, seed) for seed in range(replicates)]) * 100.0
        shown = (f"{name} {own.mean():.1f} ± {own.sem():.1f}%" for name, own in found.items())
        print(f"correlation {phi}: {', '.join(shown)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=500)
    main(**vars(parser.parse_args()))
