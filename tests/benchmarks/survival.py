"""Time a cox model of four smooths beside mgcv's `gam(family=cox.ph, method="REML")`.

    python -m tests.benchmarks.survival [--rows 400 10000]

`fit` is the whole checked posterior, and mgcv gives a point fit. Both use their default bases. It
needs R.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gampymc as gm
from tests.benchmarks.harness import measure
from tests.benchmarks.processes import run
from tests.simulate import gu_wahba

BUDGET, LIMIT = 3, 300  # seconds
SMOOTHS = "s(x0) + s(x1) + s(x2) + s(x3)"
COX = f'gam(time ~ {SMOOTHS}, cox.ph, d, weights = event, method = "REML")'
GOALS = {400: {"laplace": 2}, 10_000: {"laplace": 5, "fit": 1}}


def simulate(rows, seed=0):
    """Weibull times under Gu and Wahba's functions, of which about a third are censored."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(4, rows))
    life = (rng.exponential(size=rows) * np.exp((7.9 - gu_wahba(x).sum(axis=0)) / 4)) ** (1 / 1.5)
    limit = rng.uniform(0, 3, rows)
    times = {"time": np.minimum(life, limit), "event": (life <= limit).astype(int)}
    return pd.DataFrame({f"x{i}": x[i] for i in range(4)} | times)


def mgcv_seconds(data, call=COX):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("mixed.R"), path, "", call]
        done = run([*command, str(BUDGET), str(LIMIT)], OPENBLAS_NUM_THREADS="1")
    done.check_returncode()
    return json.loads(done.stdout)["seconds"]


def main(sizes):
    model = gm.GAM(f"Surv(time, event) ~ {SMOOTHS}", "cox")
    calls = {"laplace": model.laplace, "fit": partial(model.fit, progressbar=False)}
    calls["fit"](simulate(300))
    print("| Rows | Call | Time | mgcv | Speed over mgcv's | Goal |\n|--:|---|--:|--:|--:|--:|")
    for rows in sizes:
        peer = mgcv_seconds(data := simulate(rows))
        for name, call in calls.items():
            seconds = measure(partial(call, data), BUDGET)[1]["seconds"]
            figures = f"{seconds:.3g} s | {peer:.3g} s | {peer / seconds:.1f}×"
            print(f"| {rows:,} | `{name}` | {figures} | {GOALS.get(rows, {}).get(name, '')} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=list(GOALS))
    main(parser.parse_args().rows)
