"""The time and the peak extra memory of each call after a fit, as a Markdown table.

    python -m tests.benchmarks.workflow [rows ...]

The default is 200 and 100,000 rows, which needs an idle machine with 5 GB free. Memory is what
`tracemalloc` sees, NumPy's arrays included, in one further call that is not timed.
"""

import io
import logging
import sys
import tempfile
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import gampymc as gm
from gampymc.results.groups import GROUPS
from gampymc.sklearn import GAMClassifier, GAMRegressor
from tests.benchmarks.harness import additive_data, best_time, seconds

FORMULA = "y ~ s(x0) + s(x1) + s(x2, by=g) + g"


def calls(n, path):
    """Each call by name, on n rows. Those on a fit start from a copy, which has nothing cached."""
    data = additive_data(n, 3)
    data["g"] = np.random.default_rng(1).choice(["a", "b"], n)
    inputs, y, other = data.drop(columns="y"), data["y"], data.assign(g="b")
    model = gm.GAM(FORMULA)
    fitted = model.fit(data, progressbar=False)
    fitted.save(path)
    regressor, classifier = GAMRegressor().fit(inputs, y), GAMClassifier().fit(inputs, y > 1)

    def fit():
        return replace(fitted)

    def drawn(figure):
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    return {
        "`fit`": lambda: model.fit(data, progressbar=False),
        "`prior_predictive`": lambda: model.prior_predictive(data),
        "`idata`": lambda: fit().idata,
        **{f'`to_idata("{g}")`': lambda g=g: fit().to_idata(g) for g in GROUPS},
        "`loo`": lambda: fit().loo(),
        "`predict`": lambda: fit().predict(data),
        "`predict_interval`": lambda: fit().predict_interval(data),
        "`predict_interval`, of observations": lambda: fit().predict_interval(data, "observation"),
        "`effect`, on a grid": lambda: fit().effect("s(x0)"),
        "`effect`, at every row": lambda: fit().effect("s(x0)", data),
        "`effect`, a slope with a simultaneous band": lambda: fit().effect(
            "s(x0)", derivative=1, simultaneous=True
        ),
        "`difference`": lambda: fit().difference("s(x2, by=g)", "a", "b"),
        "`contrast`, at every row": lambda: fit().contrast(data, other),
        "`summary`": lambda: str(fit().summary()),
        "`check`": lambda: str(fit().check()),
        "`plot`, to PNG": lambda: drawn(fit().plot()),
        "`residual_plot`, to PNG": lambda: drawn(gm.plot.residual_plot(fit())),
        "`certificate_plot`, to PNG": lambda: drawn(gm.plot.certificate_plot(fit())),
        "`save`": lambda: fit().save(path),
        "`load`": lambda: gm.load(path),
        "`GAMRegressor.fit`": lambda: GAMRegressor().fit(inputs, y),
        "`GAMRegressor.predict`": lambda: regressor.predict(inputs),
        "`GAMClassifier.fit`": lambda: GAMClassifier().fit(inputs, y > 1),
        "`GAMClassifier.predict_proba`": lambda: classifier.predict_proba(inputs),
    }


def measure(call):
    """The call's least time and its peak memory, as two cells."""
    elapsed = best_time(call, budget=0.5)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds(elapsed)} | {peak / 1e6:,.{int(peak < 1e7)}f} MB"


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gm.GAMWarning)
    plt.switch_backend("agg")
    sizes = [int(each) for each in sys.argv[1:]] or [200, 100_000]
    print(f"`{FORMULA}`, Gaussian, with 4,000 draws.\n")
    print("| Call |", *(f"{n:,} rows | Memory |" for n in sizes))
    print("|---|" + "---|---|" * len(sizes))
    with tempfile.TemporaryDirectory() as folder:
        columns = [calls(n, Path(folder) / f"{n}.nc") for n in sizes]
        for name in columns[0]:
            print(f"| {name} |", *(f"{measure(column[name])} |" for column in columns), flush=True)
