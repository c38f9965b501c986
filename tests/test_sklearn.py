import logging
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import gampymc as gm
from gampymc.sklearn import GAMClassifier, GAMRegressor


def expected_failures(estimator):
    if isinstance(estimator, GAMClassifier):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": "A Gaussian weight is a precision, so a "
        "weight of 2 says less about the noise than a repeated row does."
    }


@pytest.mark.filterwarnings("ignore:The data cannot separate")  # Some have more columns than rows.
@parametrize_with_checks(
    [GAMRegressor(), GAMClassifier()], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "flow (m/s)": rng.random(n),
            "y": rng.integers(0, 3, n),
            "site": rng.choice(list("abcd"), n),
            "flag": rng.random(n) < 0.5,
            "same": 1.0,
        }
    )
    truth = np.sin(6 * frame["flow (m/s)"]) + 0.5 * frame["y"] + (frame["site"] == "b")
    return frame, truth.to_numpy(), truth.to_numpy() + rng.normal(0, 0.2, n)


def test_default_terms_follow_the_columns(table):
    frame, truth, y = table
    model = GAMRegressor().fit(frame, y)
    assert model.fit_.labels == ["Intercept", "y", "flag", "s(flow (m/s))", "re(site)"]
    error = np.sqrt(np.mean((model.predict(frame) - truth) ** 2))
    assert error < 2 * 0.2 * np.sqrt(sum(model.fit_.edf.values()) / len(y))
    assert np.isfinite(model.predict(frame.assign(site="new"))).all()
    polars = pl.DataFrame(frame.to_dict("list"))
    np.testing.assert_allclose(GAMRegressor().fit(polars, y).predict(polars), model.predict(frame))
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(model.predict(frame.to_numpy()), model.predict(frame))


def test_a_formula_gives_the_fit_of_gam(table):
    frame, _, y = table
    X, weights = frame[["flow (m/s)", "y"]].to_numpy(), 1.0 + np.arange(len(y)) % 3
    named = {"x0": X[:, 0], "x1": X[:, 1]}
    expected = gm.GAM("s(x0) + x1").laplace(named, y, weights=weights).predict(named)
    for formula in ("s(x0) + x1", "target ~ s(x0) + x1"):
        np.testing.assert_allclose(GAMRegressor(formula).fit(X, y, weights).predict(X), expected)
    line = GAMRegressor(gm.Scalar() + gm.Scalar() * gm.x[:, 0]).fit(X, y)
    np.testing.assert_allclose(
        line.predict(X), np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0]), 1e-5
    )


def test_pipelines_searches_and_pickles(table):
    frame, truth, y = table
    pipeline = make_pipeline(StandardScaler(), GAMRegressor())
    X = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    scores = cross_val_score(pipeline, X, y, cv=KFold(3), scoring="neg_mean_squared_error")
    assert -scores.mean() < 1.2 * np.mean((y - truth) ** 2)
    formulas = ["`flow (m/s)`", "s(`flow (m/s)`)"]
    search = GridSearchCV(GAMRegressor(), {"formula": formulas}, cv=3).fit(frame, y)
    assert search.best_params_["formula"] == formulas[1]
    model = clone(GAMRegressor(priors={"sigma": pm.HalfNormal.dist(1.0)})).fit(frame, y)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))


def test_uncertainty_needs_the_full_posterior_which_is_quiet(table, caplog):
    frame, _, y = table
    with pytest.raises(gm.GAMError, match="inference='auto'"):
        GAMRegressor("y").fit(frame, y).predict(frame, return_std=True)
    with caplog.at_level(logging.INFO, "gampymc"):
        model = GAMRegressor("y", inference="auto", priors={"sigma": 0.7}).fit(frame, y)
        assert not caplog.records
        gm.GAM("y").fit(frame, y)
        assert caplog.records
    design = np.column_stack([np.ones(len(y)), frame["y"]])
    leverage = np.sum(np.linalg.qr(design)[0] ** 2, axis=1)
    np.testing.assert_allclose(model.predict(frame, True)[1], 0.7 * np.sqrt(leverage), 1e-3)


def test_probabilities_follow_the_truth_and_the_order_of_the_classes():
    rng = np.random.default_rng(1)
    X = rng.uniform(-2, 2, (2000, 1))
    truth = expit(2 * np.cos(2 * X[:, 0]))
    model = GAMClassifier().fit(X, np.where(rng.random(2000) < truth, "ill", "well"))
    assert model.classes_.tolist() == ["ill", "well"]
    error = np.sqrt(np.mean((model.predict_proba(X)[:, 0] - truth) ** 2))
    assert error < 2 * 0.5 * np.sqrt(sum(model.fit_.edf.values()) / len(X))


def test_more_classes_are_fitted_together_or_one_against_the_rest():
    rng = np.random.default_rng(2)
    X = rng.uniform(0, 3, (300, 1))
    y = np.clip(X[:, 0] + rng.normal(0, 0.2, 300), 0, 2).astype(int)
    with pytest.raises(gm.GAMError, match="OneVsRestClassifier"):
        GAMClassifier().fit(X, np.arange(300) % 13)
    for model in (GAMClassifier(), OneVsRestClassifier(GAMClassifier())):
        model.fit(X, np.array(["c", "a", "b"])[y])
        assert model.predict([[0.5], [1.5], [2.5]]).tolist() == ["c", "a", "b"]
        assert (model.predict_proba([[0.5], [1.5], [2.5]])[[0, 1, 2], [2, 0, 1]] > 0.9).all()


def test_bad_input_is_refused(table):
    frame, _, y = table
    holed = frame.assign(y=frame["y"].where(frame.index != 7))
    with pytest.raises(gm.GAMError, match="'y' is missing in row 7"):
        GAMRegressor("y").fit(holed, y)
    with pytest.raises(gm.GAMError, match="'y' is missing in row 7"):
        GAMRegressor("y").fit(frame, y).predict(holed)
    GAMRegressor("site").fit(holed, y).predict(holed)
    with pytest.raises(gm.GAMError, match="not a plain name"):
        GAMRegressor("log(target) ~ site").fit(frame, np.exp(y))
    with pytest.raises(gm.GAMError, match="Did you mean 'laplace'"):
        GAMRegressor(inference="laplce").fit(frame, y)


@pytest.mark.parametrize("kind", [GAMRegressor, GAMClassifier])
def test_a_failed_fit_leaves_an_estimator_that_is_not_fitted(kind):
    X = np.random.default_rng(0).random((40, 1))
    y = np.arange(40) % 2
    for estimator in (kind(), kind().fit(X, y)):
        with pytest.raises(gm.GAMError, match="absent"):
            estimator.set_params(formula="s(absent)").fit(X, y)
        with pytest.raises(NotFittedError):
            check_is_fitted(estimator)


def test_a_scalar_sample_weight_is_every_rows():
    X = np.random.default_rng(0).random((40, 1))
    fits = [GAMClassifier().fit(X, np.arange(40) % 2, w) for w in (3, np.full(40, 3))]
    np.testing.assert_array_equal(*(fit.predict_proba(X) for fit in fits))
