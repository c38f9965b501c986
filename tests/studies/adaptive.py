"""The errors of `s(x, bs="ad")` beside those of `s(x)` and of mgcv's adaptive smooth. It needs R.

    python -m tests.studies.adaptive [--seeds 3] [--rows 256 1024]

Donoho and Johnstone's functions have 7 times the noise's sd. The plain curves have the noise's sd,
and five times as many seeds. The error is the rms distance from the truth, or for mcycle, from
held-out rows in five folds. mgcv has its default k, and a generous one. Our defaults were chosen on
seeds below 300, and at most 700 rows.
"""

import argparse
import io
import subprocess
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd

import gampymc as gm
from tests.fields import CURVES, curve

FIRST_SEED = 7000
MGCV = """
suppressMessages(library(mgcv))
all <- read.csv(file("stdin"))
for (d in split(all, all$set)) {{
  own <- d[d$fitted == 1, ]
  seconds <- system.time(fit <- {call}, FALSE)[[1]]
  d <- d[d$scored == 1, ]
  cat(d$name[1], mean((predict(fit, d) - d$truth)^2), seconds, "\\n")
}}
"""
DEFAULT = 'gam(y ~ s(x, bs = "ad"), data = own, method = "REML")'
GENEROUS = 'bam(y ~ s(x, bs = "ad", k = min(200, length(unique(own$x)) %/% 2)), data = own)'
PLAIN = "sine", "line"


def data_sets(seeds, sizes):
    for name, rows in product(CURVES, sizes):
        signal, count = (1, 5 * seeds) if name in PLAIN else (7, seeds)
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            yield curve(name, rows, seed, signal).assign(name=f"{name}:{rows}", fitted=1, scored=1)
    mcycle = pd.read_csv("examples/data/mcycle.csv")
    mcycle = pd.DataFrame({"x": mcycle.times, "truth": mcycle.accel, "y": mcycle.accel})
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        folds = np.random.default_rng(seed).permutation(len(mcycle)) % 5
        for held in (1 * (folds == fold) for fold in range(5)):
            yield mcycle.assign(name="mcycle", fitted=1 - held, scored=held)


def ours(term, sets, call):
    for data in sets:
        start, scored = time.process_time(), data[data.scored == 1]
        fit = getattr(gm.GAM(f"y ~ {term}"), call)(data[data.fitted == 1])
        seconds = time.process_time() - start
        yield data.name.iloc[0], np.mean((fit.predict(scored) - scored.truth) ** 2), seconds


def mgcv(call, sets):
    text = pd.concat([data.assign(set=i) for i, data in enumerate(sets)]).to_csv(index=False)
    command = ["Rscript", "-e", MGCV.format(call=call)]
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=True)
    return pd.read_csv(io.StringIO(done.stdout), sep=r"\s+", header=None).to_numpy().tolist()


def summary(results):
    means = pd.DataFrame(results, columns=["data", "error", "seconds"]).groupby("data").mean()
    return means.assign(error=means.error**0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, nargs="+", default=[256, 1024])
    parser.add_argument("--call", choices=["laplace", "fit"], default="laplace")
    given = parser.parse_args()
    warnings.simplefilter("ignore", gm.GAMWarning)
    sets = list(data_sets(given.seeds, given.rows))
    tables = {term: summary(ours(term, sets, given.call)) for term in ("s(x)", "s(x, bs='ad')")}
    hard = [data for data in sets if not data.name.iloc[0].startswith(PLAIN)]
    tables |= {"mgcv": summary(mgcv(DEFAULT, sets)), "generous": summary(mgcv(GENEROUS, hard))}
    print(pd.concat(tables, axis=1).round(3).to_string())
