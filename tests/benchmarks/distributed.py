"""Fit data larger than the workers' memory, from Parquet, on a local Dask cluster.

    python -m tests.benchmarks.distributed [--rows 50000000] [--families gaussian poisson]

The model is the reference one, four splines of 20 functions. Two workers have one thread and 2 GB
each. The files, of 40 bytes a row, go to a temporary folder.

The passes over the rows are:

- 1 for missing values, levels, ranges and a sample;
- 2 for the response's location and scale, and 1 more with an offset;
- 1 for knots, and up to 3 more for a covariate that is very skewed, or has far outliers or heavy
  ties. Surfaces and processes take 1 more;
- 1 to centre and scale the smooths;
- 1 to scale parametric terms other than the intercept, or 2 if they are nearly collinear;
- for Gaussian data, 1 for the fit, and up to 3 more if there is almost no noise;
- for other families, 1 to scale the priors, and 1 for each Newton step and each Hessian of the
  criterion. The t family takes 1 for its robust starts;
- 1 to test the bases' sizes, or 2 with a second predictor or the t family;
- the fit again where a default prior gives way, and 15 to 35 for separated data;
- in `fit`, for other families, a few for the proposal, and 1 for each batch of the joint check;
- in `fit`, 1 for each term's rms and the tests of the residuals.

For Gaussian data, larger bases of up to 800 functions in all share a round of growth. Otherwise
each is a fit of its own. A model with a non-Normal prior on a coefficient is fitted four times.
"""

import argparse
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import dask
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

import gampymc as gm
from gampymc.data import partitions
from tests.simulate import reference_data, reference_formula

PARTITION_ROWS = 1_000_000
COLUMNS = ["x0", "x1", "x2", "x3", "y"]


def write(folder, family, seed, rows):
    frame = reference_data(rows, family, seed)[COLUMNS]
    frame.to_parquet(Path(folder) / f"{seed}.parquet", compression=None, use_dictionary=False)


def peak():
    """The most memory that this process has held, in MB."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def warm(family):
    """Load the compiled kernels."""
    data = reference_data(110_000, family)
    gm.GAM(reference_formula(), family).fit(data, progressbar=False).predict(data[:1000])


def measure(client, folder, family, rows):
    """Print a line of the table for each call."""
    sizes = np.diff([*range(0, rows, PARTITION_ROWS), rows])
    client.gather([client.submit(write, folder, family, *each) for each in enumerate(sizes)])
    warm(family)
    client.run(warm, family)
    model, frame = gm.GAM(reference_formula(), family), dd.read_parquet(folder)

    def timed(name, call):
        start, workers = time.perf_counter(), client.run(peak).keys()
        with patch.object(partitions, "_pass", wraps=partitions._pass) as passes:
            result = call()
        seconds, peaks = time.perf_counter() - start, client.run(peak)
        assert peaks.keys() == workers, "A worker was restarted."
        cells = family, name, f"{seconds:.0f} s", passes.call_count or 1
        print("| {} | `{}` | {} | {} |".format(*cells), end=" ")
        print(f"{max(peaks.values()):.0f} MB | {peak():.0f} MB |", flush=True)
        return result

    fit = timed("fit", lambda: model.fit(frame, progressbar=False))
    if family == "gaussian":
        timed("predict", lambda: fit.predict(frame).mean().compute())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--families", nargs="+", default=["gaussian", "poisson"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The basis of")  # With so many rows, k = 20 shows its bias.
    print(f"{options.rows:,} rows\n")
    print("| Family | Call | Time | Passes | A worker's peak | The client's peak |")
    print("|---|---|---|---|---|---|")
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        for family in options.families:
            with tempfile.TemporaryDirectory() as folder:
                measure(client, folder, family, options.rows)
