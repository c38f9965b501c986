"""Terms that the solver keeps sparse give what they give when it treats them as dense."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gampymc as gm

MODELS = [
    ("y ~ s(x, k=6) + re(a) + re(b) + re(nest)", "gaussian"),
    ("y ~ s(x, k=6) + fs(x, a, k=5) + (z|b)", "gaussian"),
    ("y ~ 0 + re(a) + gp(x, corrlen=0.3, by=C(few))", "gaussian"),
    ("y ~ s(sparse, by=C(few), k=22) + re(b, by=C(few))", "gaussian"),
    ("y ~ s(sparse, by=C(few), k=22, period=1)", "gaussian"),
    ("y ~ C(few) + z + s(x, by=C(few), k=20) + re(b)", "gaussian"),
    ("y ~ 0 + C(a) + fs(x, a, k=4) + re(nest)", "gaussian"),
    ("count ~ z + C(few) + s(x, by=C(few), k=20)", "poisson"),
    ("count ~ x + re(a) + (z|b)", "negativebinomial"),
    ("y ~ x + fs(x, a, k=4) + re(b)", "t"),
]


def table(n=700):
    rng = np.random.default_rng(0)
    x, z, a, b = *rng.uniform(size=(2, n)), np.arange(n) % 55, rng.integers(50, size=n)
    effects = rng.normal(0, 0.5, (3, 55))
    mean = np.sin(3 * x) + effects[0, a] + effects[1, b] + effects[2, b] * z
    data = pd.DataFrame({"x": x, "z": z, "a": a, "b": b, "few": a % 11, "nest": np.arange(n) % 110})
    data["sparse"] = np.where(data.few > 1, x, 0.2 + 0.5 * data.few * (x > 0.5))  # 1 or 2 values
    return data.assign(y=mean + 0.3 * rng.standard_t(6, n), count=rng.poisson(np.exp(1 + mean)))


@pytest.mark.filterwarnings("ignore:The basis of")
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_the_laplace_step_is_that_of_dense_algebra(formula, family, monkeypatch):
    sparse = gm.GAM(formula, family).laplace(table())
    assert sparse.solution.design.grouped
    values = [sparse.predict(), sparse.covariance, list(sparse.edf.values())]
    monkeypatch.setattr("gampymc.latent.grouped.worth_grouping", lambda *_: False)
    dense = gm.GAM(formula, family).laplace(table())
    assert not dense.solution.design.grouped
    assert sparse.hyperparameters == pytest.approx(dense.hyperparameters, rel=1e-3)
    assert_allclose(*(np.linalg.eigvalsh(each.hessian) for each in (sparse, dense)), rtol=1e-3)
    expected = [dense.predict(), dense.covariance, list(dense.edf.values())]
    for ours, theirs in zip(values, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def test_the_default_prior_of_each_levels_slope_gives_way():
    rng = np.random.default_rng(0)
    g, x = np.arange(2400) % 12, rng.uniform(size=2400)
    steep = np.where(g == 0, 600, 1) * (x - 0.5)
    data = pd.DataFrame({"g": pd.Categorical(g), "x": x, "trials": 10**4})
    data["y"] = rng.binomial(data.trials, 1 / (1 + np.exp(-steep)))
    priors = {"s(x, by=g)": 0.01}
    step = gm.GAM("p(y, trials) ~ s(x, by=g, k=20)", "binomial", priors=priors).laplace(data)
    assert step.solution.design.grouped
    assert step.solution.widened
    assert_allclose(step.predict() / np.max(step.predict()), 1 / (1 + np.exp(-steep)), atol=0.01)


def test_partitions_give_the_same_fit():
    model, data = gm.GAM("y ~ fs(x, a, k=4) + (z|b) + re(nest)"), table()
    apart = model.laplace(dd.from_pandas(data, npartitions=3))
    assert_allclose(apart.predict(data), model.laplace(data).predict(), atol=1e-5)


def test_a_factors_means_are_grouped_with_its_curves_and_give_the_exact_posterior(tmp_path):
    data = table().assign(g=lambda rows: rows.few.astype("category"))
    priors = {"s(x, by=g)": 0.5, "sigma": 0.8}
    model = gm.GAM("y ~ z + g + s(x, by=g, k=20)", priors=priors)
    fit = model.fit(data, draws=50, chains=1)
    assert [each.term.label for each in fit.structure.grouped] == ["g", "s(x, by=g)"]
    fit.save(tmp_path / "fit.nc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gampymc.latent.grouped.worth_grouping", lambda *_: False)
        dense = model.fit(data, draws=50, chains=1)
        expected = dense.predict_interval(data), dense.covariance_theta
    for each in (fit, gm.load(tmp_path / "fit.nc")):
        assert_allclose(each.predict_interval(data), expected[0], atol=1e-6)
        assert_allclose(each.covariance_theta, expected[1], atol=1e-6)


def test_grouped_means_that_repeat_a_covariate_are_named():
    data = table().assign(g=lambda rows: rows.few.astype("category"), w=lambda rows: rows.few**2)
    with pytest.warns(UserWarning, match="cannot separate the coefficients of .*w"):
        step = gm.GAM("y ~ w + g + s(x, by=g, k=20)").laplace(data)
    assert_allclose(
        step.predict(), gm.GAM("y ~ g + s(x, by=g, k=20)").laplace(data).predict(), atol=1e-3
    )


@pytest.mark.parametrize("others", ["", "0 +", "z + C(b):x +", "0 + z + year + year:z +"])
def test_the_prior_beside_a_large_factor_is_the_g_prior_of_the_dense_columns(others):
    data = table(9000).assign(year=lambda rows: 2000 + rows.x, w=lambda rows: np.exp(3 * rows.z))
    model = gm.GAM(f"y ~ {others} C(a)")
    structure = model._solve(data.sort_values("a"), None, "w").structure
    (part,), rows = structure.parts, model._pose(data, None, None).observations.table
    x = np.hstack([structure.by_label[label].basis.rows(rows).dense() for label in part.labels])
    assert part.factor
    white = x @ part.shrinkage.root
    assert_allclose(white.T * (data.w / data.w.sum()).values @ white, np.eye(part.size), atol=1e-7)
    assert np.ptp(x @ part.shrinkage.mean) < 1e-7 and np.ptp(part.shrinkage.fixed) == 0


def test_a_column_that_a_large_factor_determines_is_aliased_with_it():
    data = table().assign(own=lambda rows: np.sqrt(rows.a + 1e3))
    with pytest.warns(UserWarning, match="own"):
        step = gm.GAM("y ~ z + own + C(a)").laplace(data)
    assert step.solution.aliased == ["Intercept", "own", "C(a)"]
    assert_allclose(step.predict(), gm.GAM("y ~ z + C(a)").laplace(data).predict(), atol=1e-6)
