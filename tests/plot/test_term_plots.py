"""What a term's panel draws is what the fit's tables say."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.collections import LineCollection, PathCollection, PolyCollection

import gampymc as gm
from gampymc.results.panels import MOST_DOTS, term_panels

LEVELS = ["$5_$", "<b>x</b>", "_hidden"]


def having(ax, kind):
    return [each for each in ax.collections if isinstance(each, kind)]


def pinned(formula, data, *labels):
    """A fit with no free hyperparameters, which is quick and exact."""
    priors = dict.fromkeys(labels, 1.0) | {"sigma": 0.2}
    return gm.GAM(formula, priors=priors).fit(data, draws=50)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(rng.random((n, 4)), columns=["a", "b", "c", "w"])
    frame["z"], frame["g"] = rng.uniform(-4, -2, n), rng.choice(LEVELS, n)
    frame["day"] = pd.date_range("2024-01-01", periods=n)
    frame["y"] = np.sin(6 * frame.a) + frame.z * frame.b + rng.normal(0, 0.2, n)
    return frame


@pytest.fixture(scope="module")
def fit(data):
    smooths = ["s(a)", "s(b, by=z)", "s(c, by=g)", "s(day)"]
    return pinned(f"y ~ g + log(w) + {' + '.join(smooths)}", data, *smooths)


def test_every_term_but_the_intercept_has_a_panel(fit):
    titles = [ax.get_title("left") for ax in fit.plot().axes]
    assert titles == [label for label in fit.labels if label != "Intercept"]


def test_a_curve_has_its_band_residuals_rug_and_names(fit, data):
    figure, ax = plt.subplots()
    assert fit.plot("s(a)", ci_prob=0.8, ax=ax) is figure
    grid, mean = ax.lines[0].get_data()
    effect = fit.effect("s(a)", {"a": grid}, ci_prob=0.8)
    np.testing.assert_allclose(mean, effect["mean"])
    outline = having(ax, PolyCollection)[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(outline), np.unique(effect[["lower", "upper"]]))
    partial = fit.effect("s(a)", data)["mean"] + data.y - fit.predict(data)
    np.testing.assert_allclose(having(ax, PathCollection)[0].get_offsets().T, [data.a, partial])
    rug = having(ax, LineCollection)[0].get_segments()
    np.testing.assert_allclose([mark[0, 0] for mark in rug], data.a)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "effect on y")
    assert ax.get_legend().get_texts()[0].get_text() == "80% interval"
    assert len(fit.plot("s(a)", residuals=False, rug=False).axes[0].collections) == 1


def test_a_varying_coefficient_is_per_unit_of_a_negative_multiplier(fit):
    (panel,) = term_panels(fit, "s(b, by=z)", 0.9)
    effect = fit.effect("s(b, by=z)", {"b": panel.axes[0].grid[0], "z": 1.0}, ci_prob=0.9)
    np.testing.assert_allclose(panel.band[0], effect.iloc[:, 2:], atol=1e-10)


def test_a_transformed_number_is_centred_and_drawn_against_its_column(fit, data):
    grid, mean = fit.plot("log(w)").axes[0].lines[0].get_data()
    slope = fit.mean_theta[fit.labels.index("log(w)")]
    np.testing.assert_allclose(mean, slope * (np.log(grid) - np.log(data.w).mean()), atol=1e-12)


def test_each_level_has_a_curve_over_its_own_range_and_its_name_as_text(fit, data):
    (ax,) = fit.plot("s(c, by=g)").axes
    for line, level in zip(ax.lines, LEVELS, strict=True):
        grid, mean = line.get_data()
        np.testing.assert_allclose(grid[[0, -1]], data.c[data.g == level].agg(["min", "max"]))
        np.testing.assert_allclose(mean, fit.effect("s(c, by=g)", {"c": grid, "g": level})["mean"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$5_\$", *LEVELS[1:]]


def test_many_levels_show_their_means(data):
    frame = data.assign(subject=np.arange(len(data)) % 12)
    fit = pinned("y ~ fs(day, subject, k=4)", frame, "fs(day, subject)")
    (ax,) = fit.plot(residuals=False, rug=False).axes
    assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    (curves,) = having(ax, LineCollection)
    for subject, curve in zip(range(12), curves.get_segments(), strict=True):
        ends = frame[frame.subject == subject].sort_values("day").iloc[[0, -1]]
        mean = fit.effect("fs(day, subject)", ends)["mean"]
        np.testing.assert_allclose(curve[[0, -1]].T, [dates.date2num(ends.day), mean])
        assert ax.viewLim.contains(*curve[0]) and ax.viewLim.contains(*curve[-1])


def test_a_factor_has_an_estimate_beside_each_name(fit):
    (ax,) = fit.plot("g").axes
    assert [text.get_text() for text in ax.get_yticklabels()] == ["_hidden", "<b>x</b>", r"\$5_\$"]
    contrasts = fit.mean_theta[fit.labels.index("g")]
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), [*contrasts[::-1], 0])
    assert "89% interval" in ax.get_xlabel()


def test_dates_get_a_date_axis(fit, data):
    (ax,) = fit.plot("s(day)").axes
    assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    assert list(ax.lines[0].get_xdata()[[0, -1]]) == list(data.day.iloc[[0, -1]])


@pytest.mark.parametrize("name", ["flow rate (m/s)", "$5_$", "mean", "température"])
def test_any_column_name_is_drawn(data, name):
    frame = {name: data.a, "$y_$": data.y}
    gm.GAM(f"`$y_$` ~ `{name}`", priors={"sigma": 1}).fit(frame, draws=50).plot()
    assert plt.gca().get_xlabel().replace("\\", "") == name


def test_a_surface_is_the_effect_and_is_blank_far_from_the_data(data):
    fit = pinned("y ~ te(a, b)", data[data.a + data.b < 1], "te(a, b)")
    (panel,) = term_panels(fit, "te(a, b)", 0.9)
    a, b = (axis.grid.ravel() for axis in panel.axes)
    effect = fit.effect("te(a, b)", {"a": a, "b": b})
    np.testing.assert_allclose(panel.band[..., 0].ravel(), effect["mean"])
    assert panel.far.ravel()[a + b > 1.2].all() and not panel.far.ravel()[a + b < 0.7].any()
    assert fit.plot().axes[1].get_ylabel() == "effect on y"


@pytest.mark.parametrize("term", ["te(a, b, c, k=3)", "te(a, b, k=3, by=g)"])
def test_a_third_covariate_gives_surfaces_with_one_colour_scale(data, term):
    label = term.replace(", k=3", "")
    axes = pinned(f"y ~ {term}", data.assign(y=data.a * data.b), label).plot(label).axes
    assert len({ax.get_title("left") for ax in axes[:3]}) == 3
    assert len({bar.get_ylim() for bar in axes[3:]}) == 1


def test_many_rows_are_thinned_and_many_groups_are_ranked():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(20_000), "g": np.arange(20_000) % 5_000})
    frame["y"] = frame.a + rng.normal(size=5_000)[frame.g] + rng.normal(0, 0.2, 20_000)
    fit = pinned("y ~ a + re(g)", frame, "re(g)")
    line, groups = fit.plot().axes
    (marks,) = having(line, PathCollection)
    assert len(marks.get_offsets()) == MOST_DOTS and marks.get_rasterized()
    np.testing.assert_allclose(groups.lines[-1].get_xdata(), np.sort(fit.mean_theta[-1]))
    assert len(groups.get_yticks()) < 20


def test_counts_are_on_the_link_scale_with_residuals_on_request(data):
    counts = data.assign(n=np.random.default_rng(0).poisson(np.exp(2 + data.a)))
    fit = gm.GAM("n ~ a", "poisson").fit(counts, draws=100, inference="plugin")
    (ax,) = fit.plot().axes
    assert ax.get_ylabel() == "effect on log(n)" and not having(ax, PathCollection)
    (ax,) = fit.plot(residuals=True).axes
    mean = np.exp(fit.predict_interval(kind="link")["mean"])
    expected = fit.mean_theta[1] * (data.a - data.a.mean()) + counts.n / mean - 1
    np.testing.assert_allclose(having(ax, PathCollection)[0].get_offsets()[:, 1], expected)


def test_a_model_of_a_constant_shows_it(data):
    (ax,) = pinned("y ~ 1", data).plot().axes
    assert ax.lines[-1].get_xdata() == pytest.approx(data.y.mean(), abs=1e-3)


def test_refusals(fit):
    with pytest.raises(gm.GAMError, match=r"Did you mean 's\(day\)'"):
        fit.plot("s(days)")
    with pytest.raises(gm.GAMError, match="ax holds one panel"):
        fit.plot(ax=plt.gca())
    with pytest.raises(gm.GAMError, match="ci_prob is 95"):
        fit.plot(ci_prob=95)


def test_a_notebook_that_shows_the_figure_as_a_value_will_not_show_it_again(fit, monkeypatch):
    figure = fit.plot("g")
    figure._repr_mimebundle_()
    assert plt.fignum_exists(figure.number)
    monkeypatch.setattr(plt, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_mimebundle_()
    assert not plt.get_fignums()


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, gampymc.plot; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
