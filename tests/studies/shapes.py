"""Increasing curves beside scam's, on data that played no part in the defaults. It needs R.

    python -m tests.studies.shapes [--seeds 32]

For each case it prints the RMSE over scam's, the coverage of each one's 95% bands, the CPU seconds,
the share of ours that chains spend in parallel, and the shares of our fits that took joint NUTS and
whose sampler warned. The last case is three curves on 2,000 rows.
"""

import argparse
import io
import logging
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import gampymc as gm

TRUTHS = {
    "steps": lambda x: 0.6 * (x > 0.3) + 0.4 * (x > 0.75),
    "plateau": lambda x: np.clip((x - 0.35) / 0.35, 0, 1),
    "sigmoid": lambda x: expit(12 * (x - 0.7)),
    "line": lambda x: 0.7 * x,
    "four": lambda x: np.floor(5 * x) / 4,
    "sloped": lambda x: 0.5 * x + 0.5 * (x > 0.55),
    "steep": lambda x: expit(30 * (x - 0.45)),
    "three": lambda x: 0.3 * (x > 0.22) + 0.25 * (x > 0.48) + 0.35 * (x > 0.81),
}
CASES = [((name,), n) for name in TRUTHS for n in (150, 600)]
CASES.append((("plateau", "sigmoid", "line"), 2000))
NOISE, FIRST_SEED = 0.25, 7000

SCAM = """suppressMessages(library(scam)); all <- read.csv("stdin")
for (d in split(all, all$seed)) {
time <- system.time(m <- scam(as.formula(commandArgs(TRUE)), data = d))[["user.self"]]
p <- predict(m, se.fit = TRUE); e <- p$fit - d$truth
cat(sqrt(mean(e^2)), mean(abs(e) < 1.96 * p$se.fit), time, fill = TRUE) }"""


def simulate(names, n, seed):
    rng = np.random.default_rng([n, seed, *map(list(TRUTHS).index, names)])
    data = pd.DataFrame(rng.random((n, len(names))), columns=names)
    truth = sum(TRUTHS[name](data[name]) for name in names)
    return data.assign(truth=truth, y=truth + rng.normal(0, NOISE, n), seed=seed)


def formula(names, option):
    return "y ~ " + " + ".join(f"s({name}, {option})" for name in names)


def scam(names, sets):
    command = ["Rscript", "-e", SCAM.replace("\n", "; "), formula(names, "bs='mpi'")]
    text = subprocess.check_output(command, input=pd.concat(sets).to_csv(), text=True)
    return np.loadtxt(io.StringIO(text), ndmin=2).mean(axis=0)


def ours(names, data):
    start = np.array([time.process_time(), time.thread_time()])
    fit = gm.GAM(formula(names, "shape='increasing'")).fit(data, progressbar=False)
    seconds, serial = [time.process_time(), time.thread_time()] - start
    band, drawn = fit.predict_interval(ci_prob=0.95), fit.posterior
    error = np.sqrt(np.mean((band["mean"] - data.truth) ** 2))
    covered = data.truth.between(band["lower"], band["upper"]).mean()
    return error, covered, seconds, serial, drawn.method == "joint_nuts", bool(drawn.problem)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=32)
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore", gm.GAMWarning)
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    ours(["steps"], simulate(["steps"], 100, 0))  # It loads the code.
    for names, n in CASES:
        sets = [simulate(names, n, seed) for seed in range(FIRST_SEED, FIRST_SEED + seeds)]
        each, peer = np.array([ours(names, data) for data in sets]), scam(names, sets)
        own, error = each.mean(axis=0), each[:, 1].std(ddof=1) / np.sqrt(seeds)
        print(
            f"{' + '.join(names):25}{n:5}  RMSE ratio {own[0] / peer[0]:.2f}  coverage {own[1]:.3f}"
            f" ± {error:.3f} ({peer[1]:.2f})  seconds {own[2]:.1f} ({peer[2]:.2f})"
            f"  parallel {1 - own[3] / own[2]:.2f}  joint NUTS {own[4]:.2f}  warned {own[5]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
