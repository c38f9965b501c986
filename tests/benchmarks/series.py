"""Time `ar(t)` beside mgcv: `gamm` with `corAR1`, and `bam` with the true `rho` given.

    python -m tests.benchmarks.series [--rows 2000 1000000]

`fit` is the whole checked posterior, the correlation included. mgcv gives a point fit. It needs R.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import gampymc as gm
from tests.benchmarks.harness import measure
from tests.benchmarks.survival import BUDGET, mgcv_seconds

PHI, SMOOTHS = 0.7, "y ~ s(t) + s(x)"
MOST_FOR_GAMM = 5000  # rows, since its time grows with their cube
PEERS = {
    "gamm": (
        f'gamm({SMOOTHS}, data = d, correlation = nlme::corAR1(form = ~t), method = "REML")',
        20,
    ),
    "bam": (f"bam({SMOOTHS}, data = d, rho = {PHI}, discrete = TRUE)", 0.5),
}


def simulate(rows, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(rows)
    x, noise = rng.random(rows), lfilter([np.sqrt(1 - PHI**2)], [1, -PHI], rng.normal(size=rows))
    return pd.DataFrame({"t": t, "x": x, "y": np.sin(6 * t / rows) + np.exp(x) + noise})


def main(sizes):
    model = gm.GAM(f"{SMOOTHS} + ar(t)")
    calls = {"laplace": model.laplace, "fit": partial(model.fit, progressbar=False)}
    calls["fit"](simulate(300), inference="nuts")
    print("| Rows | Call | Time | Peer | Speed over the peer's | Goal |\n|--:|---|--:|--:|--:|--:|")
    for rows in sizes:
        name, data = "gamm" if rows <= MOST_FOR_GAMM else "bam", simulate(rows)
        peer = mgcv_seconds(data, PEERS[name][0])
        for label, call in calls.items():
            seconds = measure(partial(call, data), BUDGET)[1]["seconds"]
            figures = f"{seconds:.3g} s | `{name}`, {peer:.3g} s | {peer / seconds:.1f}×"
            print(f"| {rows:,} | `{label}` | {figures} | {PEERS[name][1]} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 1_000_000])
    main(parser.parse_args().rows)
