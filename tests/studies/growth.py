"""What growing a basis costs under misfit, and the coverage of the defaults, beside mgcv.

    python -m tests.studies.growth [--half tuning] [--seeds 20] [--rows 100 1000 10000]

It needs `Rscript` with mgcv, unless it runs `--alone`. Errors are those of the Laplace step against
the true mean. The rule was chosen on the tuning half, so judge it by the reporting half.
"""

import argparse
import logging
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gampymc as gm
from tests.misfit import CURVES, MISFITS, MODELS, rmse, simulate, without_growth

MGCV = """
    suppressMessages(library(mgcv))
    for (d in split(all <- read.csv("{path}", stringsAsFactors = TRUE), all$seed))
        for (formula in c(y ~ {model.mgcv}, y ~ {model.generous})) cat(tryCatch({{
            b <- suppressWarnings(bam(formula, {family}, d, discrete = nrow(d) > 1000))
            sqrt(mean((fitted(b) - d$mean)^2))
        }}, error = function(e) "nan"), "")
"""


def by_mgcv(model, family, tables):
    """The RMSE (seeds, 2) of its default and of a generous k. It is NaN where mgcv refuses."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        pd.concat(tables, keys=range(len(tables)), names=["seed"]).reset_index(0).to_csv(path)
        script = MGCV.format(path=path, model=model, family=family)
        out = subprocess.run(
            ["Rscript", "-"], input=script, text=True, capture_output=True, check=True
        )
    return np.array(out.stdout.split(), float).reshape(-1, 2)


def run(model, misfit, n, options):
    gam = gm.GAM(f"y ~ {MODELS[model].terms}", MISFITS[misfit])
    tables = [simulate(misfit, model, n, seed, options.half) for seed in range(options.seeds)]
    peers = np.full((len(tables), 2), np.nan)
    if not options.alone:
        peers = by_mgcv(MODELS[model], MISFITS[misfit], tables)
    for data, (default, generous) in zip(tables, peers, strict=True):
        with without_growth():
            first = rmse(gam.laplace(data), data)
        row = {
            "model": model,
            "misfit": misfit,
            "rows": n,
            "ours": rmse(gam.laplace(data), data) / first,
        }
        row |= {"mgcv": default / first, "generous": generous / first}
        if misfit == "none":
            band = gam.fit(data, progressbar=False).predict_interval(ci_prob=0.95)
            row["covered"] = data["mean"].between(band["lower"], band["upper"]).mean()
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--half", choices=CURVES, default="reporting")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--alone", action="store_true", help="leave mgcv out")
    options = parser.parse_args()
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    cells = [(model, misfit, n) for model in MODELS for misfit in MISFITS for n in options.rows]
    table = pd.DataFrame(row for cell in cells for row in run(*cell, options))

    ratios = ["ours", "mgcv", "generous"]
    medians = table.groupby(["misfit", "model", "rows"], sort=False)[ratios].median()
    print("RMSE over that at the first size: the worst cell's median, and the worst seed")
    for key in ("misfit", "model", "rows"):
        worst = (each.groupby(key, sort=False)[ratios].max() for each in (medians, table))
        print(pd.concat(worst, axis=1, keys=["median", "seed"]).round(2), end="\n\n")
    print(
        "Geometric means",
        np.exp(np.log(table[ratios]).groupby(table["misfit"]).mean()).round(2),
        sep="\n",
    )
    print("Seeds above 1.5", table[table["ours"] > 1.5], sep="\n")
    print("Coverage of 95% bands with no misfit")
    print(table.pivot_table("covered", "model", "rows", sort=False).round(3))


if __name__ == "__main__":
    main()
