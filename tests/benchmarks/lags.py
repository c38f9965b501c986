"""Time distributed lags beside mgcv's `gam(method="REML")`, at 5,000 rows by 30 lags.

    python -m tests.benchmarks.lags

`fit` is the whole checked posterior, and mgcv gives a point fit with as many functions. The goal
is twice its speed. It needs R.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import gampymc as gm
from tests.acceptance.smooths.recipe import flat
from tests.benchmarks.harness import measure
from tests.benchmarks.processes import run
from tests.fields import lagged

BUDGET, LIMIT = 2, 300  # seconds
MODELS = [
    ("y ~ s(lag, by=X)", "gaussian", 20),
    ("count ~ s(lag, by=X)", "poisson", 20),
    ("count ~ te(X, lag)", "poisson", 8),
]


def mgcv_seconds(data, formula, family, k):
    matrices = (f'{name} = as.matrix(d[startsWith(names(d), "{name}.")])' for name in ("X", "lag"))
    columns = f"list(y = d$y, count = d$count, {', '.join(matrices)})"
    call = f'gam({formula[:-1]}, k = {k}, bs = "cr"), {family}, {columns}, method = "REML")'
    with tempfile.TemporaryDirectory() as folder:
        flat(data).to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("mixed.R"), path, "", call]
        done = run([*command, str(BUDGET), str(LIMIT)], OPENBLAS_NUM_THREADS="1")
    done.check_returncode()
    return json.loads(done.stdout)["seconds"]


if __name__ == "__main__":
    data = lagged(5000, 30)
    print("| Model | Call | Time | mgcv | Speed over mgcv's |\n|---|---|--:|--:|--:|")
    for formula, family, k in MODELS:
        model, peer = gm.GAM(formula, family), mgcv_seconds(data, formula, family, k)
        calls = {"laplace": model.laplace, "fit": partial(model.fit, progressbar=False)}
        for name, call in calls.items():
            call(data)
            seconds = measure(partial(call, data), BUDGET)[1]["seconds"]
            figures = f"{seconds:.3g} s | {peer:.3g} s | {peer / seconds:.1f}×"
            print(f"| `{formula}`, {family} | `{name}` | {figures} |")
