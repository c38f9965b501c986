"""Well-determined fits against `coxph`, `survreg` and mgcv's `cox.ph`; see `r/recipe.R`.

Heavy ties, which bias `coxph`, are compared with the grouped model: a cloglog GLM of each visit.
R gives modes and we give means, so estimates may differ by a small share of a standard error.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gampymc as gm

TRIAL = pd.read_csv(Path(__file__).with_name("r") / "trial.csv")
STORED = pd.read_csv(Path(__file__).with_name("r") / "fits.csv", index_col=["case", "quantity"])
LATE, SEEN = TRIAL.query("entry < time"), TRIAL.query("low > 0 or event == 1")
MODELS = {
    "cox": ("Surv(time, event)", "cox", TRIAL),
    "tied": ("Surv(visit, event)", "cox", TRIAL),
    "late": ("Surv(entry, time, event)", "cox", LATE),
    "weibull": ("Surv(time, event)", "weibull", TRIAL),
    "lognormal": ("Surv(time, event)", "lognormal", TRIAL),
    "gaussian": ("Surv(time, event)", "gaussian", TRIAL),
    "t": ("Surv(time, event)", "t", TRIAL),
    "interval": ("interval(low, high)", "weibull", SEEN),
}


@cache
def fitted(case):
    left, family, data = MODELS[case]
    model = gm.GAM(f"{left} ~ x + g + z", family, priors={"nu": 4} if family == "t" else None)
    return model.fit(data, progressbar=False)


def assert_close(ours, theirs, within=0.25):
    assert np.abs((ours["mean"].to_numpy() - theirs["value"]) / theirs["se"]).max() < within
    np.testing.assert_allclose(ours["sd"], theirs["se"], rtol=0.1)


@pytest.mark.filterwarnings("ignore::gampymc.errors.GAMWarning")
@pytest.mark.parametrize("case", MODELS)
def test_coefficients(case):
    ours = fitted(case).summary().coefficients.loc[["x", "g[b]", "z"]]
    assert_close(ours, STORED.loc[case].loc[["x", "gb", "z"]])


@pytest.mark.filterwarnings("ignore::gampymc.errors.GAMWarning")
@pytest.mark.parametrize("case", ["weibull", "lognormal", "gaussian", "t", "interval"])
def test_scales(case):
    posterior = fitted(case).idata.posterior
    logs = np.log(1 / posterior["alpha"] if "alpha" in posterior else posterior["sigma"]).values
    ours = pd.DataFrame({"mean": [logs.mean()], "sd": [logs.std()]})
    assert_close(ours, STORED.loc[case].loc[["log_scale"]])


def test_hazard_ratios_are_coxphs():
    fit, stored = fitted("cox"), STORED.loc["cox"]
    ratios = fit.hazard_ratios(0.95)
    assert list(ratios.index) == ["x", "g[b]", "z"]
    ends = stored["value"].to_numpy()[:, None] + np.outer(stored["se"], [0, -1.96, 1.96])
    assert np.abs((np.log(ratios.to_numpy()) - ends) / stored[["se"]].to_numpy()).max() < 0.35
    a, b = ({"x": [0], "g": [level], "z": [0.5]} for level in "ba")
    found = fit.contrast(a, b, "ratio", 0.95)[["lower", "upper"]]
    np.testing.assert_allclose(found.iloc[0], ratios.loc["g[b]"][1:], rtol=0.01)


@pytest.mark.parametrize("case", ["cox", "late"])
def test_curves_are_within_the_noise_of_survfits_steps(case):
    stored = STORED.loc[f"{case} curve"]
    row = {"x": [-1], "g": ["a"], "z": [0.5]}
    ours = fitted(case).predict_survival(row, stored.index.astype(float))
    assert np.abs((ours["mean"].to_numpy() - stored["value"]) / stored["se"]).max() < 1
    # At the first time, R's standard error rests on a handful of events.
    np.testing.assert_allclose(ours["sd"][1:], stored["se"][1:], rtol=0.15)


def test_an_effect_linear_in_log_time_is_coxphs():
    fit = gm.GAM("Surv(time, event) ~ x + x:log(time)", "cox").fit(TRIAL, progressbar=False)
    assert_close(fit.summary().coefficients.iloc[1:], STORED.loc["varying"], 0.35)


def test_a_smooth_is_mgcvs():
    fit = gm.GAM("Surv(time, event) ~ x + g + s(z)", "cox").fit(TRIAL, progressbar=False)
    stored = STORED.loc["mgcv"]
    ours = fit.effect("s(z)", {"z": stored.index.astype(float)})
    assert np.abs((ours["mean"].to_numpy() - stored["value"]) / stored["se"]).max() < 0.5
    np.testing.assert_allclose(ours["sd"], stored["se"], rtol=0.2)
