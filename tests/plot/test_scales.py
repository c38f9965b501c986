"""Slopes, the response's scale, log axes, maps, and the panels for discrete data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gampymc as gm
from gampymc.results.scores.agreement import calibration, frequencies, trend

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(rng.random((n, 4)), columns=list("abcd"))
    return frame.assign(
        dose=10 ** (3 * frame.a),
        lon=20 * frame.a,
        lat=55 + 10 * frame.b,
        g=rng.choice(["u", "v"], n),
        y=5 * np.sin(3 * frame.a) * frame.b + rng.normal(0, 0.2, n),
        n=rng.poisson(np.exp(2 * frame.a)),
        event=rng.random(n) < frame.a,
    )


def quick(formula, data, family="gaussian"):
    return gm.GAM(formula, family).fit(data, draws=100, inference="plugin")


@pytest.fixture(scope="module")
def counts(data):
    return quick("n ~ s(a, k=5) + b + g", data, "poisson")


def test_the_response_scale_is_the_prediction_and_its_slope(counts, data):
    def predicted(a):
        return counts.predict({"a": a, "b": np.sort(data.b)[199], "g": data.g.mode()[0]})

    axes = {ax.get_title("left"): ax for ax in counts.plot(scale="response").axes}
    grid, mean = axes["s(a)"].lines[0].get_data()
    np.testing.assert_allclose(mean, predicted(grid))
    axes = {ax.get_title("left"): ax for ax in counts.plot(derivative=1, scale="response").axes}
    assert set(axes) == {"s(a)", "b"} and axes["b"].get_ylabel() == "slope of expected n"
    slope = (predicted(grid + 1e-3) - predicted(grid - 1e-3)) / 2e-3
    np.testing.assert_allclose(axes["s(a)"].lines[0].get_ydata(), slope, rtol=0.01)
    with pytest.raises(gm.GAMError, match="Unknown scale"):
        counts.plot(scale="mean")
    with pytest.raises(gm.GAMError, match="No term has a derivative along g"):
        counts.plot(derivative=1, along="g")


def test_a_log_has_a_log_axis_and_an_outlier_does_not_flatten_its_curve(data):
    fit = quick("y ~ s(log(dose), k=5)", data.assign(y=20 * data.a + 300 * (data.index == 7)))
    (ax,) = fit.plot().axes
    assert ax.get_xscale() == "log" and ax.get_xlabel() == "dose"
    assert np.ptp(ax.lines[0].get_ydata()) > np.ptp(ax.get_ylim()) / 3
    assert ax.get_legend().get_texts()[-1].get_text().startswith("1 of 400")


def test_a_map_keeps_its_shape_and_a_null_surface_is_pale(data):
    fit = quick("y ~ s(lat, lon, k=15) + ti(c, d, k=3)", data)
    place, null, first, second = fit.plot().axes
    assert (place.get_xlabel(), null.get_aspect()) == ("lon", "auto")
    assert place.get_aspect() == pytest.approx(2, rel=0.01)  # at 60° north
    assert first.get_ylim() == second.get_ylim()
    assert "hatched" in null.texts[0].get_text()


def test_a_rootogram_has_the_poisson_frequencies(counts, data):
    table, means = frequencies(counts), counts.residuals()["fitted"].to_numpy()
    expected = stats.poisson.pmf(table["first"].to_numpy()[:, None], means).sum(axis=1)
    np.testing.assert_allclose(table["expected"], expected)
    assert table["observed"].tolist() == [(data.n == k).sum() for k in table["first"]]
    bars = gm.plot.residual_plot(counts).axes[3].patches
    np.testing.assert_allclose([bar.get_y() + bar.get_height() for bar in bars], np.sqrt(expected))


def test_calibration_compares_groups_of_similar_rows(data):
    fit = quick("event ~ a", data, "bernoulli")
    table = calibration(fit.response, data.a.to_numpy(), 0.9)
    groups = data.groupby(pd.qcut(data.a, len(table)), observed=True)
    np.testing.assert_allclose(table[["predicted", "observed"]], groups[["a", "event"]].mean())
    events = groups["event"].sum()
    jeffreys = stats.beta(events + 0.5, groups.size() - events + 0.5)
    np.testing.assert_allclose(table["upper"], jeffreys.ppf(0.95))
    assert gm.plot.residual_plot(fit).axes[3].get_title("left") == "Calibration"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=300), st.floats(-3, 3))
def test_the_trend_of_a_line_lies_on_it(values, slope):
    x = np.array(values, float)
    at, mean = trend(x, 1 + slope * x)
    np.testing.assert_allclose(mean, 1 + slope * at, atol=1e-9)
    assert (np.diff(at) >= -1e-9).all()


def test_the_response_scale_is_named_for_what_it_shows(data):
    graded = data.assign(grade=pd.cut(data.y, [-9, 1, 2, 9], labels=["low", "mid", "high"]))
    for formula, family, name in (
        ("Surv(dose, event) ~ b", "cox", "hazard"),
        ("grade ~ b", "cumulative", "expected grade (low = 0, high = 2)"),
    ):
        figure = quick(formula, graded, family).plot("b", scale="response")
        assert figure.axes[0].get_ylabel() == name
