"""Censored fits through the public calls, on data as users keep them."""

import pickle
from dataclasses import replace
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, special, stats

import gampymc as gm
from gampymc.latent.likelihood import RowLikelihood

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
NEW = pd.DataFrame({"x": [0.2, np.nan, 0.9], "g": ["a", "a", "b"]}, index=["p", "q", "r"])


def trial(n=250, seed=0, fading=False):
    """Weibull lives of shape 1.5. Group b has e times the hazard, or if `fading`, shape 0.7."""
    rng = np.random.default_rng(seed)
    x, b, limit = rng.uniform(size=n), rng.random(n) < 0.5, rng.uniform(0.5, 3, n)
    life = (rng.exponential(size=n) / np.exp(x - 1 + b)) ** (1 / np.where(b & fading, 0.7, 1.5))
    columns = {"time": np.minimum(life, limit), "event": life <= limit}
    return pd.DataFrame({"x": x, "g": np.where(b, "b", "a")} | columns)


def model(family="cox", left="Surv(time, event)", right="s(x, k=5) + g"):
    return gm.GAM(f"{left} ~ {right}", family)


@cache
def fitted(family):
    return model(family).fit(trial(), draws=250, progressbar=False)


def log_means(step, time=1.0):
    return np.log(step.predict({"x": [0.2, 0.9, 0.9], "g": list("aab"), "time": [time] * 3}))


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_every_report_works_and_a_saved_fit_gives_the_same(family, tmp_path):
    fit = fitted(family)
    assert "g[b]" in str(fit.summary()) and len(fit.check().residuals) and fit.plot().axes
    assert np.isfinite(fit.partial_residuals("s(x)").to_numpy()).all()
    curves = fit.predict_survival(NEW, [0, 1, 2])
    assert curves["row"].tolist() == list("pppqqqrrr")
    assert curves["mean"].isna().tolist() == [False] * 3 + [True] * 3 + [False] * 3
    assert curves["lower"][0] == 1 and curves["mean"][2] < curves["mean"][1] < 1
    for data in (True, False):
        fit.save(tmp_path / "fit.nc", data=data)
        loaded = pickle.loads(pickle.dumps(gm.load(tmp_path / "fit.nc")))
        pd.testing.assert_frame_equal(loaded.predict_survival(NEW, [0, 1, 2]), curves)
    assert loaded.observations.censoring is None and not len(loaded.response.censoring.lower)


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_curves_and_residuals_follow_the_truth(family):
    fit, times, data = fitted(family), np.array([0.3, 1, 2]), trial(2000, seed=1)
    curve = fit.predict_survival({"x": [0.5], "g": ["a"]}, times)
    assert (abs(curve["mean"] - np.exp(-np.exp(-0.5) * times**1.5)) < 3.5 * curve["sd"]).all()
    assert stats.kstest(fit.residuals(random_seed=1)["quantile_residual"], "norm").pvalue > 0.001
    z = fit.residuals(data, random_seed=2)["quantile_residual"]
    assert abs(z.mean()) < 0.25 and abs(z.std() - 1) < 0.2  # four sds, at 200 events


def test_the_pointwise_likelihood_is_that_of_the_survival_curve():
    fit, data = fitted("cox"), trial()
    row = data.query("not event").iloc[:1]
    logs = fit.to_idata("log_likelihood").log_likelihood["time"].sel(row=row.index[0])
    curve = fit.predict_survival(row, row["time"])
    assert float(np.exp(logs).mean()) == pytest.approx(curve["mean"].item())
    # The Weibull model is right, so the two differ by about the cost of a few parameters.
    assert abs(fit.loo().elpd - fitted("weibull").loo().elpd) < 5


def test_weibull_curves_are_scipys():
    fit, row = fitted("weibull"), NEW.iloc[:1]
    alpha, mean = fit.idata.posterior["alpha"].values, fit.predict_draws(row).values[..., 0]
    expected = stats.weibull_min.sf(1.3, alpha, scale=mean / special.gamma(1 + 1 / alpha))
    assert fit.predict_survival(row, 1.3)["mean"].item() == pytest.approx(expected.mean())


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_data_may_be_kept_in_any_form(family):
    data = trial()
    expected = log_means(model(family).laplace(data))
    forms = [
        (data.assign(event=data.event.astype("Int64")).sample(frac=1, random_state=0), "event"),
        (data.assign(event=data.event.astype("category")), "event"),
        (data.assign(event=data.event + 1), "event == 2"),
        (data.assign(event=data.event + 1), "event"),
        (
            dd.from_pandas(
                data.assign(event=data.event + 1).sort_values("event", ignore_index=True), 5
            ),
            "event",
        ),
        (data.assign(event=np.where(data.event, "dead", "living")), "event == 'dead'"),
        (data.assign(time=pd.to_timedelta(data.time, "D")), "event"),
        (dd.from_pandas(data, 3), "event"),
    ]
    for frame, event in forms:
        step = model(family, f"Surv(time, {event})").laplace(frame)
        day = np.timedelta64(1, "D") if frame["time"].dtype.kind == "m" else 1.0
        np.testing.assert_allclose(log_means(step, day), expected, atol=2e-3)


@pytest.mark.parametrize("unit", [1e-6, 86_400])
def test_the_unit_of_time_only_scales_the_hazard(unit):
    data = trial()
    found = log_means(model().laplace(data.assign(time=data.time * unit)), unit) + np.log(unit)
    np.testing.assert_allclose(found, log_means(model().laplace(data)), atol=1e-3)


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_life_may_be_split_into_spans_and_a_weight_repeats_a_row(family):
    data, right = trial().assign(start=0.0, w=np.resize([1, 2], 250)), "x + g"
    first = data.assign(time=data.time / 2, event=False)
    spans = pd.concat([first, data.assign(start=first.time)])
    whole = model(family, right=right).laplace(data.loc[data.index.repeat(data.w)])
    split = model(family, "Surv(start, time, event)", right).laplace(spans, weights="w")
    np.testing.assert_allclose(*(np.diff(log_means(each)) for each in (split, whole)), atol=0.01)


def test_hazards_that_are_not_proportional_are_found_and_fitted():
    data, times = trial(1500, fading=True), np.array([0.1, 0.4, 1.2])
    (problem,) = model(right="x + g").fit(data, draws=250, progressbar=False).check().problems
    assert "effect of g fades" in problem
    fit = model(right="x + s(time, by=b)").fit(data.assign(b=data.g == "b").astype({"b": float}))
    effect = fit.effect("s(time, by=b)", {"time": times, "b": [1.0] * 3})
    assert (abs(effect["mean"] - np.log(np.e * 0.7 / 1.5 * times**-0.8)) < 3.5 * effect["sd"]).all()
    curve = fit.predict_survival({"x": [1.0], "b": [1.0]}, times)
    assert (abs(curve["mean"] - np.exp(-np.e * times**0.7)) < 3.5 * curve["sd"]).all()


@pytest.mark.parametrize("step", [1e-9, 0.25])
def test_the_shortcut_for_proportional_hazards_is_the_sum_over_episodes(step):
    data = trial().assign(site=np.arange(250) % 30, w=np.resize([0.5, 2], 250))
    data["time"] = np.ceil(data.time / step) * step
    solution = model(right="s(x) + re(site) + offset(x)").laplace(data, weights="w").solution
    fast, rng = solution.likelihood, np.random.default_rng(0)
    u = solution.mode.point.latent * rng.uniform(size=(12, solution.design.size))
    plain, phi = RowLikelihood(fast.design, fast.family, ()), np.empty((12, 0))
    assert type(fast) is not RowLikelihood
    np.testing.assert_allclose(fast.totals(u, phi), plain.totals(u, phi), rtol=1e-12)


def visits(n):
    """Exponential lives with a log hazard ratio of 1, of which about half end before each visit."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    visit = np.ceil(rng.exponential(size=n) / np.exp(x - 0.5))
    return pd.DataFrame({"x": x, "time": np.minimum(visit, 5), "event": visit <= 5})


@pytest.mark.parametrize("first", [1, 0])
def test_heavy_ties_bias_neither_the_effect_nor_the_residuals(first):
    data = visits(8000)
    data["time"] += first - 1
    fit = model(right="x").fit(data, draws=100, progressbar=False)
    slope = fit.summary().coefficients.loc["x"]
    assert abs(slope["mean"] - 1) < 3.5 * slope["sd"] < 0.07  # Efron's method gives 0.83.
    residuals = fit.residuals()
    assert stats.kstest(residuals["quantile_residual"], "norm").pvalue > 1e-4
    assert abs(residuals["residual"] @ data.x) < np.sqrt(len(data)) / 2
    assert fit.check().residuals["p"].min() > 1e-4


def test_tied_events_have_the_chance_of_their_gap_in_loo_and_pymc():
    data = visits(1000)
    fit = model(right="x").fit(data, draws=100, progressbar=False)
    cumulative = np.cumsum(
        [0 * data.x, *(fit.predict(data.assign(time=t + 0.5)) for t in range(5))], 0
    )
    before, after = np.exp(-cumulative[np.add.outer([-1, 0], data.time.to_numpy(int)), data.index])
    chances = np.where(data.event, before - after, after)
    np.testing.assert_allclose(fit.loo().elpd_i, np.log(chances), atol=0.15)
    family, rng = fit.structure.family, np.random.default_rng(0)
    _, episodes = family.episodes(
        fit.observations.table, replace(fit.response, weights=data.x.abs().values)
    )
    with pm.Model() as pymc_model:
        family.observe("y", pm.Flat("eta", shape=len(episodes)), {}, episodes)
    etas, logp = rng.normal(size=(2, len(episodes))), pymc_model.compile_logp(mode="FAST_COMPILE")
    ours = [family.log_likelihood(episodes, eta).sum() for eta in etas]
    np.testing.assert_allclose(np.diff([logp({"eta": eta}) for eta in etas]), np.diff(ours))


@pytest.mark.parametrize(("effect", "shape"), [(3, 0.5), (4, 1.2), (8, 5)])
def test_strong_effects_are_those_of_the_partial_likelihood(effect, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    time = (rng.exponential(size=1000) / np.exp(effect * x)) ** (1 / shape)
    data, last_first = pd.DataFrame({"x": x, "time": time, "event": 1}), x[np.argsort(-time)]
    best = optimize.minimize_scalar(
        lambda b: (np.logaddexp.accumulate(b * last_first) - b * last_first).sum()
    )
    for frame in [data, dd.from_pandas(data, 2)][: 1 + (effect == 8)]:
        found = np.diff(log_means(model(right="x").laplace(frame)))[0] / 0.7
        assert found == pytest.approx(best.x, rel=0.02)  # Its standard error is about 0.027.


def test_events_coded_one_and_two_keep_that_meaning_in_any_rows(tmp_path):
    data = trial().assign(**{"a) ~ b": lambda d: d.event + 1})
    model(left="Surv(time, `a) ~ b`)").fit(data, draws=50).save(tmp_path / "fit.nc")
    fit = gm.load(tmp_path / "fit.nc")
    for event in (False, True):
        assert (fit.residuals(data[data.event == event])["observed"] == event).all()


def test_a_row_that_is_censored_at_zero_says_nothing():
    data = trial().assign(high=lambda d: d.time.where(d.event, np.inf))
    padded = pd.concat([data, data[:5].assign(time=0.0, high=np.inf, event=False)])
    for left in ("Surv(time, event)", "interval(time, high)"):
        steps = (model("weibull", left, "x + g").laplace(each) for each in (data, padded))
        np.testing.assert_allclose(*map(log_means, steps), atol=2e-3)


def test_a_proportion_of_at_least_one_is_one():
    data = trial().assign(y=lambda d: d.time.clip(upper=1))
    data["side"] = np.where(data.y == 1, "right", "none")
    steps = (model("ordered_beta", y, "x + g").laplace(data) for y in ("y", "censored(y, side)"))
    np.testing.assert_allclose(*map(log_means, steps), atol=1e-4)


def test_a_cox_model_has_prior_draws():
    assert model().prior_predictive(trial(), draws=7).prior["g"].sizes["draw"] == 7


def test_the_residual_plot_does_not_take_a_rows_own_time_for_a_prediction():
    fit, data = fitted("cox"), trial()
    _, spread, _, events = gm.plot.residual_plot(fit).axes
    risks = np.asarray(spread.collections[0].get_offsets())[:, 0]
    assert np.ptp(risks - fit.predict(data.assign(time=1.0), "link")) < 1e-8
    assert events.collections[0].get_offsets()[:, 0].sum() == data.event.sum()
    marks = gm.plot.residual_plot(fitted("weibull")).axes[3].collections[1]
    np.testing.assert_array_equal(marks.get_offsets()[:, 0], data.time[~data.event])


def test_the_baseline_is_added_to_any_formula():
    step = model("cox", "Surv(`days seen`, event)", "x - 1").laplace(
        trial().rename(columns={"time": "days seen"})
    )
    assert step.labels[:2] == ["Intercept", "x"] and "250 rows" in repr(step)
    assert model(right="x + s(time, k=5)").laplace(trial()).labels == ["Intercept", "x", "s(time)"]


def test_an_event_at_time_zero_is_fitted():
    data = trial()
    data.loc[:3, "time"] = 0.0
    fit = model().fit(data, draws=100, progressbar=False)
    assert fit.n_rows == 250 and np.isfinite(fit.loo().elpd)


@pytest.mark.parametrize(
    ("left", "family", "changes", "message"),
    [
        ("Surv(time, event)", "cox", {"event": [0, 1, 2]}, "holds 0, 1, 2.*event == 2"),
        ("Surv(time, event)", "weibull", {"event": ["dead", "alive"]}, "event == 'dead'"),
        ("Surv(time, event)", "cox", {"event": [0]}, "Every row of time is censored on the right"),
        ("Surv(time, event)", "cox", {"time": [1, -1]}, "in row 1|-1"),
        ("Surv(time, event)", "weibull", {"time": [1, 0]}, "is 0 in row 1"),
        ("Surv(time, event)", "weibull", {"time": np.array([0, 9], "M8[D]")}, "holds dates"),
        ("Surv(start, time, event)", "cox", {"start": [0, 9]}, "Row 1 runs from 9"),
        ("Surv(time, event)", "cox", {"time": [0]}, "time is always 0"),
        ("Surv(time)", "cox", {}, r"Write Surv\(time, event\)"),
        ("Surv(time / 7, event)", "cox", {}, "must be a column"),
        ("time", "cox", {}, "needs Surv"),
        ("Surv(x, event)", "weibull", {}, "'x' is both in the response and an input"),
        ("Surv(time, x > 0.5)", "cox", {}, "'x' is both in the response and an input"),
        ("censored(time, event)", "gamma", {}, "takes 'left', 'none' or 'right'"),
        ("censored(event, s)", "bernoulli", {"s": ["none"]}, "takes no censored response"),
        ("interval(time, high)", "gamma", {"high": [9, np.nan]}, "missing in row 1.*np.inf"),
        ("interval(time, high)", "gamma", {"high": [9, -1]}, "Row 1 runs from"),
        ("interval(time, high)", "poisson", {"high": [9]}, "whole numbers as bounds"),
    ],
)
def test_bad_input_names_its_cause(left, family, changes, message):
    data = trial(40).assign(**{name: np.resize(values, 40) for name, values in changes.items()})
    with pytest.raises(gm.GAMError, match=message):
        model(family, left).laplace(data)


def test_calls_that_have_no_meaning_are_refused():
    with pytest.raises(gm.GAMError, match="Use predict_survival"):
        fitted("cox").predict_interval(kind="observation")
    with pytest.raises(gm.GAMError, match="hazard at each row's 'time'"):
        fitted("cox").predict(NEW)
    with pytest.raises(gm.GAMError, match="no hazard ratios"):
        fitted("weibull").hazard_ratios()
    with pytest.raises(gm.GAMError, match="finite numbers"):
        fitted("cox").predict_survival(NEW, [np.nan])
