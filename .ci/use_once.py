"""Fit, predict, plot, save and load, so that each declared dependency is called."""

import tempfile
from pathlib import Path

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm

import gampymc as gm
from gampymc.sklearn import GAMRegressor

rng = np.random.default_rng(0)
data = pd.DataFrame({"x": rng.random(400), "g": rng.choice(["a", "b"], 400)})
truth = np.sin(6 * data["x"]) + (data["g"] == "b")
data["y"] = truth + rng.normal(0, 0.2, 400)
frame = dd.from_pandas(data, npartitions=2)

model = gm.GAM("y ~ s(x) + g", priors={"sigma": pm.HalfNormal.dist(1)})
fit = model.fit(data, inference="nuts")
np.testing.assert_allclose(fit.predict(), truth, atol=0.3)
np.testing.assert_allclose(fit.predict(frame).compute(), fit.predict())
np.testing.assert_allclose(model.fit(frame).predict(data), truth, atol=0.3)
covariates = data[["x", "g"]]
np.testing.assert_allclose(
    GAMRegressor().fit(covariates, data["y"]).predict(covariates), truth, atol=0.3
)
print(fit.summary(), fit.check(), fit.loo().log_weights[..., 0].to_numpy().shape, sep="\n")

with tempfile.TemporaryDirectory() as folder:
    fit.plot().savefig(Path(folder) / "terms.png")
    fit.save(path := Path(folder) / "fit.nc")
    np.testing.assert_array_equal(gm.load(path).predict(), fit.predict())
    with az.from_netcdf(path) as idata:
        np.testing.assert_array_equal(idata.posterior["sigma"], fit.idata.posterior["sigma"])
