"""A stated prior that the data contradict is named, and one that is right or vague is not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import gampymc as gm
from gampymc.checks import prior_conflict as module
from gampymc.checks.prior_conflict import prior_conflict
from tests.distributed.frames import cut

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")


def frame(rows=200):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, rows))
    site = rng.integers(20, size=rows)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "site": site,
            "g": np.array(list("abcd"))[site % 4],
            "line": rng.normal(2 * x, 0.2),
            "wave": rng.normal(np.sin(15 * x), 0.2),
            "grouped": rng.normal(rng.normal(size=20)[site], 0.2),
            "event": 1 * (rng.random(rows) < expit(6 * x - 3)),
            "count": rng.negative_binomial(1, 0.1, rows),
            "heavy": rng.standard_t(1.5, rows),
        }
    )


# The formula, the family, the label, a prior that conflicts, and one that does not.
CASES = [
    ("line ~ x", "gaussian", "x", pm.Normal.dist(0, 0.1), pm.Normal.dist(0, 1e6)),
    ("line ~ x", "gaussian", "x", pm.Normal.dist(0, 1e-6), pm.Normal.dist(2, 1e-6)),
    ("line ~ x", "t", "x", pm.Normal.dist(-5, 0.5), pm.Normal.dist(1, 1)),
    ("line ~ x", "gaussian", "x", pm.Uniform.dist(0, 1), pm.Uniform.dist(0, 1e4)),
    ("line ~ x", "gaussian", "x", pm.Laplace.dist(0, 0.01), pm.Cauchy.dist(0, 0.1)),
    ("line ~ x", "gaussian", "Intercept", pm.Normal.dist(9, 1), pm.Normal.dist(0, 1)),
    ("grouped ~ g", "gaussian", "g", pm.Normal.dist(3, 0.1), pm.Normal.dist(0, 2)),
    ("event ~ x", "bernoulli", "x", pm.Normal.dist(0, 0.1), pm.Normal.dist(6, 0.01)),
    ("wave ~ s(x)", "gaussian", "s(x)", pm.HalfNormal.dist(1e-4), pm.HalfNormal.dist(1e4)),
    ("line ~ s(x)", "gaussian", "s(x)", pm.Gamma.dist(100, 10), pm.HalfNormal.dist(1e-6)),
    ("grouped ~ re(site)", "gaussian", "re(site)", pm.HalfNormal.dist(0.02), pm.HalfCauchy.dist(1)),
    ("line ~ x", "gaussian", "sigma", pm.LogNormal.dist(0, 0.1), pm.HalfNormal.dist(1e4)),
    ("count ~ x", "negativebinomial", "alpha", pm.Gamma.dist(100, 1), pm.Exponential.dist(1)),
    ("heavy ~ x", "t", "nu", pm.Uniform.dist(20, 30), pm.Gamma.dist(2, 0.5)),
    ("wave ~ gp(x)", "gaussian", "gp(x)_corrlen", pm.Gamma.dist(400, 400), pm.Gamma.dist(2, 10)),
]


@pytest.mark.parametrize(("formula", "family", "label", "wrong", "right"), CASES)
def test_a_conflict_is_named(formula, family, label, wrong, right):
    def found(prior):
        model = gm.GAM(formula, family, priors={label: prior})
        return prior_conflict(model.fit(frame(), inference="importance"))[1]

    (problem,) = found(wrong)
    assert f"'{label}" in problem and "widen" in problem
    assert not found(right)


@pytest.mark.parametrize("sd", [1e-4, 0.05, 0.2])
def test_the_p_value_is_that_of_the_prior_predictive(sd):
    data = frame()
    line = stats.linregress(data.x, data.line)
    spread = np.hypot(sd, 0.2 / np.sqrt(len(data)) / data.x.std(ddof=0))
    priors = {"x": pm.Normal.dist(line.slope - 3 * spread, sd), "sigma": 0.2}
    table, _ = prior_conflict(gm.GAM("line ~ x", priors=priors).fit(data))
    # A draw's own noise adds up to the median of χ², 0.45.
    assert stats.chi2.isf(table.p_value["x"], 1) == pytest.approx(9, abs=0.55)
    assert table.data["x"] == pytest.approx(line.slope, abs=1e-3)


def test_only_the_prior_at_fault_is_named():
    priors = {
        "x": pm.Normal.dist(1, 0.01),
        "z": pm.Normal.dist(0, 1),
        "sigma": pm.HalfNormal.dist(),
    }
    table, (problem,) = prior_conflict(gm.GAM("line ~ x + z", priors=priors).fit(frame()))
    assert list(table.index) == ["x", "z", "sigma"] and "'x'" in problem


def test_a_prior_in_the_algebra():
    data = frame()
    for precision, conflicts in [(1e4, 1), (0.1, 0)]:
        model = gm.GAM(gm.Scalar((0, precision)) * gm.x + gm.Scalar())
        assert len(prior_conflict(model.fit(data.x.values, data.line.values))[1]) == conflicts


@pytest.mark.parametrize("sd", [1e-5, 0.1])
def test_on_dask(sd):
    model = gm.GAM("line ~ x", priors={"x": pm.Normal.dist(1, sd)})
    assert len(prior_conflict(model.fit(cut(frame(12_000), 0.5)))[1]) == 1


def test_defaults_and_pins_cost_no_refit(monkeypatch):
    fit = gm.GAM("line ~ s(x) + z", priors={"sigma": 5, "z": 3}).fit(frame())
    monkeypatch.setattr(module, "solve_model", None)
    table, problems = prior_conflict(fit)
    assert table.empty and not problems
