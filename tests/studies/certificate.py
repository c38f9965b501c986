"""The certificate's own record: the error of fits that did not escalate, against long NUTS runs.

    python -m tests.studies.certificate FAMILY [data sets]

Errors are the worst over the fitted rows, on the link scale.
"""

import logging
import sys
import warnings

import numpy as np

import gampymc as gm
from tests.simulate import reference_data

FORMULAS = ["y ~ s(x2)", "y ~ s(x3)", "y ~ s(x0) + s(x1)", "y ~ s(x0) + s(x1) + s(x2) + s(x3)"]


def errors(family, seed):
    """The error of the mean in posterior sds and that of the sd, or None if the fit escalated."""
    sizes = (30, 100, 400) if family == "gaussian" else (100, 400, 200)
    data = reference_data(sizes[seed % 3], family, seed)
    model = gm.GAM(FORMULAS[seed % 4], family)
    fit = model.fit(data, random_seed=seed, progressbar=False)
    if fit.inference != "importance":
        return None
    method = "nuts" if family == "gaussian" else "joint_nuts"
    long = model.fit(data, inference=method, draws=5000, progressbar=False)
    ours, reference = fit.predict_interval(kind="link"), long.predict_interval(kind="link")
    shift = (ours["mean"] - reference["mean"]) / reference["sd"]
    return shift.abs().max(), (ours["sd"] / reference["sd"] - 1).abs().max()


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", "The basis of")
    family, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 100
    found = np.array([pair for seed in range(count) if (pair := errors(family, seed))])
    (mean, sd), (worst_mean, worst_sd) = np.median(found, axis=0), found.max(axis=0)
    figures = f"{mean:.3f} | {worst_mean:.3f} | {sd:.1%} | {worst_sd:.1%}"
    print(f"| {family} | {len(found)} of {count} | {figures} |")
