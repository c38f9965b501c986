"""The families that mgcv also has, on four smooths, beside its `gam(method="REML")`.

    python -m tests.benchmarks.families [family ...]

It needs Rscript with mgcv. A cell gives our seconds, and how many times longer mgcv's point fit
takes. The aims are 2 for `laplace` at 400 rows, 5 at 10,000, and 1 for `fit` at 10,000.
"""

import logging
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gampymc as gm
from tests.benchmarks.harness import measure
from tests.families.simulated import FOUR_SMOOTHS, four_smooths

FAMILIES = ("tweedie", "wald", "cumulative", "categorical", "hurdle_poisson", "gev", "shash")


def mgcv_seconds(family, data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), family, path]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)


def cell(call, theirs):
    seconds = measure(call, budget=1)[1]["seconds"]
    return f"{seconds:.3g} s, {theirs / seconds:.1f}×"


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    print("| Family | `laplace`, 400 rows | `laplace`, 10,000 | `fit`, 10,000 |\n|---|--:|--:|--:|")
    for family in sys.argv[1:] or FAMILIES:
        model, cells = gm.GAM(FOUR_SMOOTHS, family), [family]
        model.fit(four_smooths(family, 1000), progressbar=False)  # loads the compiled code
        for n in (400, 10_000):
            theirs = mgcv_seconds(family, data := four_smooths(family, n))
            cells.append(cell(partial(model.laplace, data), theirs))
        cells.append(cell(partial(model.fit, data, progressbar=False), theirs))
        print("|", " | ".join(cells), "|", flush=True)
