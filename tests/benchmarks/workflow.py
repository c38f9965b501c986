"""Each call that follows a fit, small and large. The largest need 4 GB."""

import io
import tempfile
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gampymc as gm
from gampymc.results.idata import GROUPS
from gampymc.sklearn import GAMClassifier, GAMRegressor
from tests.benchmarks.harness import Record, measure
from tests.benchmarks.models import SIZES
from tests.benchmarks.problems import waves

FORMULA = "y ~ s(x0) + s(x1) + s(x2, by=g) + g"
CENTILES = [0.03, 0.1, 0.5, 0.9, 0.97]


def calls(n, path):
    """Each call by name, on n rows. Those on a fit start from a copy, which has nothing cached."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"x{i}": rng.uniform(size=n) for i in range(3)})
    data["y"], data["g"] = rng.normal(waves(data, 3)), rng.choice(["a", "b"], n)
    inputs, y, other = data.drop(columns="y"), data["y"], data.assign(g="b")
    model = gm.GAM(FORMULA)
    fitted = model.fit(data, progressbar=False)
    exposed = data.assign(y=rng.poisson(2 * np.exp(waves(data, 3) / 2)), t=2.0)
    counts = gm.GAM(f"{FORMULA} + offset(log(t))", "poisson").fit(exposed, progressbar=False)
    data["t"] = other["t"] = 2.0
    fitted.save(path)
    regressor, classifier = GAMRegressor().fit(inputs, y), GAMClassifier().fit(inputs, y > 1)

    def fit():
        return replace(fitted)

    def drawn(figure):
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    return {
        "`prior_predictive`": lambda: model.prior_predictive(data),
        "`idata`": lambda: fit().idata,
        **{f'`to_idata("{g}")`': lambda g=g: fit().to_idata(g) for g in GROUPS},
        "`loo`": lambda: fit().loo(),
        "`predict`": lambda: fit().predict(data),
        "`predict_interval`": lambda: fit().predict_interval(data),
        "`predict_interval`, of observations": lambda: fit().predict_interval(data, "observation"),
        "`predict_quantiles`, five of them": lambda: fit().predict_quantiles(data, CENTILES),
        "`predict_interval`, of `sigma`": lambda: fit().predict_interval(data, "sigma"),
        "`residuals`, of new rows": lambda: fit().residuals(data),
        "`cross_validate`, five folds": lambda: fit().cross_validate(data, progressbar=False),
        "`effect_draws`, on a grid": lambda: fit().effect_draws("s(x0)"),
        "`effect`, a slope of counts at every row": lambda: replace(counts).effect(
            "s(x0)", data, derivative=1, scale="response"
        ),
        "`contrast`, averaged": lambda: fit().contrast(data, other, average=True),
        "`contrast`, of counts, averaged": lambda: replace(counts).contrast(
            data, other, average=True
        ),
        "`predict`, a rate": lambda: replace(counts).predict(data, exclude="offset"),
        "`plot`, slopes of counts": lambda: drawn(
            replace(counts).plot(derivative=1, scale="response")
        ),
        "`residual_plot`, of counts": lambda: drawn(gm.plot.residual_plot(replace(counts))),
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


def workflow(effort):
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            for name, call in calls(effort.rows(rows), Path(folder, "fit.nc")).items():
                if rows == SIZES[0]:
                    call()
                yield Record(name, rows, "gampymc", **measure(call, effort.budget(0.2))[1])
