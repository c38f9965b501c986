"""m, fx, pc, id and selection, and the hierarchical terms, against what they are defined to be."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import gampymc as gm
from gampymc.bases.spline import Spline

FEW = {"inference": "plugin", "draws": 200, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")


def simulate(n=300):
    """A shared curve, from which the levels v and w depart, with departures that sum to zero."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((n, 2)), columns=["a", "b"])
    data["g"], data["h"] = rng.choice(list("uvw"), n), rng.choice(list("pq"), n)
    data["shared"] = np.sin(4 * data.a)
    sign = data.g.map({"u": 0, "v": 1, "w": -1})
    data["y"] = data.shared + sign * (0.5 + 0.3 * np.cos(6 * data.a)) + rng.normal(0, 0.1, n)
    return data


DATA = simulate()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 3), st.booleans(), st.lists(st.floats(0.2, 3), min_size=4, max_size=9))
def test_the_prior_is_the_inverse_of_the_integrated_squared_derivative(order, cyclic, gaps):
    breaks = np.cumsum([0, *gaps]) / np.sum(gaps)
    spline = Spline.cyclic(gm.x, breaks[:-1], 1.0) if cyclic else Spline.clamped(gm.x, breaks)
    lines, root = spline.penalty_root(order)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    at = (breaks[:-1, None] + np.diff(breaks)[:, None] * (nodes + 1) / 2).ravel()
    wrapped = np.eye(spline.size)[np.arange(len(spline.knots) - 4) % spline.size]
    derivative = BSpline(spline.knots, wrapped, 3)(at, order)
    derivative *= np.sqrt(np.outer(np.diff(breaks), weights / 2)).reshape(-1, 1)

    assert 1 + lines.shape[1] + root.shape[1] == spline.size
    assert_allclose(derivative @ lines, 0, atol=1e-7)
    assert_allclose((derivative @ root).T @ (derivative @ root), np.eye(root.shape[1]), atol=1e-7)


@pytest.mark.parametrize(
    ("term", "edf"), [("s(a, m=1)", 0), ("s(a, m=3)", 2), ("s(a, b, m=1)", 0), ("te(a, b, m=1)", 0)]
)
def test_an_sd_of_nothing_leaves_the_polynomials_below_the_order(term, edf):
    label = term.split(", m")[0] + ")"
    found = gm.GAM(f"y ~ {term}", priors={label: 1e-8}).laplace(DATA).edf[label]
    assert found == pytest.approx(edf, abs=0.01)


def test_a_fixed_smooth_is_least_squares():
    inner = np.array([0.3, 0.6])
    knots = np.r_[[DATA.a.min()] * 4, inner, [DATA.a.max()] * 4]
    design = BSpline.design_matrix(DATA.a, knots, 3).toarray()
    fit = gm.GAM("y ~ s(a, knots=K, fx=TRUE)", constants={"K": inner}, select=True).laplace(DATA)
    assert_allclose(fit.predict(DATA), design @ np.linalg.lstsq(design, DATA.y)[0], atol=1e-4)
    assert fit.edf["s(a)"] == pytest.approx(5, abs=1e-3)


@pytest.mark.parametrize("term", ["s(a", "s(a, by=g", "s(a, by=g, id=1", "s(a, b", "te(a, b"])
def test_a_point_constraint_moves_the_curve_and_not_the_fit(term):
    point = "c(0.2, 0.7)" if term.endswith("b") else "0.2"
    fit = gm.GAM(f"y ~ {term}, pc={point})").fit(DATA, **FEW)
    at = fit.effect(fit.labels[-1], {"a": [0.2] * 3, "b": [0.7] * 3, "g": list("uvw")})
    assert_allclose(at[["mean", "sd"]], 0, atol=1e-9)
    assert_allclose(
        fit.predict(DATA), gm.GAM(f"y ~ {term})").laplace(DATA).predict(DATA), atol=0.03
    )


@pytest.mark.parametrize(
    "departures",
    [
        "s(a, by=g)",
        "s(a, by=g, m=1)",
        "s(a, by=g, id=1)",
        "s(a, by=ordered(g))",
        "s(a, g, bs='sz')",
        "g + ti(a, g, bs=c('tp', 're'))",
    ],
)
def test_the_shared_curve_is_identified(departures):
    effect = gm.GAM(f"y ~ s(a) + {departures}").fit(DATA, **FEW).effect("s(a)", DATA)
    error = effect["mean"] - (DATA.shared - DATA.shared.mean())
    # The departures have an rms of 0.17, so the mean of three of them is known to about 0.1.
    assert effect["sd"].mean() < 0.15
    assert (np.abs(error) < 3 * effect["sd"]).all()


def test_an_ordered_factors_first_level_has_no_departure():
    data = DATA.assign(g=pd.Categorical(DATA.g, list("vuw"), ordered=True))
    for source in (data, dd.from_pandas(data, 2)):
        fit = gm.GAM("y ~ s(a) + s(a, by=g)").fit(source, **FEW)
        widths = fit.effect("s(a, by=g)", data)["sd"].groupby(DATA.g.to_numpy()).max()
        assert widths["v"] == 0 < min(widths["u"], widths["w"])
    alone = gm.GAM("y ~ s(a, by=g)").laplace(data).predict(data)
    assert_allclose(alone, gm.GAM("y ~ s(a, by=g)").laplace(DATA).predict(DATA), atol=1e-4)


def test_departures_sum_to_zero_along_each_factor():
    fit = gm.GAM("y ~ s(a) + s(g, a, bs='sz') + s(g, h, a, bs='sz', k=5)").fit(DATA, **FEW)
    grid = pd.DataFrame({"a": 0.3, "g": np.repeat(list("uvw"), 2), "h": list("pq") * 3})
    both = fit.effect("s(g, h, a)", grid)["mean"].to_numpy().reshape(3, 2)
    assert_allclose([*both.sum(axis=0), *both.sum(axis=1)], 0, atol=1e-10)
    one = fit.effect("s(g, a)", grid[::2])["mean"].to_numpy()
    assert one.sum() == pytest.approx(0, abs=1e-10)
    assert_allclose(one, np.array([0, 1, -1]) * (0.5 + 0.3 * np.cos(1.8)), atol=0.06)


def test_a_random_margin_gives_a_new_group_a_new_surface():
    fit = gm.GAM("y ~ t2(a, b, g, bs=c('tp', 'tp', 're'), k=4, full=TRUE)").fit(DATA, **FEW)
    seen, new = fit.predict_interval({"a": 0.5, "b": 0.5, "g": ["u", "z"]})["sd"]
    assert new > 5 * seen


@pytest.mark.parametrize(("basis", "select"), [("tp", True), ("ts", False), ("cs", False)])
def test_null_terms_vanish_and_the_others_stay(basis, select):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.random((400, 8)), columns=list("abcdefgh"))
    truth = np.sin(6 * data.a) + data.b
    formula = "y ~ " + " + ".join(f"s({name}, bs='{basis}')" for name in data)
    fit = gm.GAM(formula, select=select).laplace(data.assign(y=truth + rng.normal(0, 0.3, 400)))
    wave, line, *null = list(fit.edf.values())[1:]
    assert wave > 4 and line > 0.9
    assert np.mean(null) < 0.511  # mgcv's, by REML. Without selection each has at least 1.


def test_selection_among_a_few_smooths_keeps_moderate_effects():
    """Each slope has z = 2.5, of which REML keeps 1 − 1/z² = 0.84."""
    columns = np.random.default_rng(0).random((100, 8))
    columns[:, 0] = 1
    _, *inputs, noise = np.linalg.qr(columns)[0].T
    signal = 2.5 * np.sum(inputs, axis=0)
    data = dict(zip("abcdef", inputs, strict=True)) | {"y": signal + np.sqrt(93) * noise}
    fit = gm.GAM("y ~ s(a) + s(b) + s(c) + s(d) + s(e) + s(f)", select=True).laplace(data)
    assert fit.predict(data) @ signal / (signal @ signal) == pytest.approx(0.84, abs=0.15)


def test_a_point_beyond_the_data_holds_when_the_basis_grows():
    data = DATA.assign(y=DATA.y / 3 + np.sin(50 * DATA.a))
    fit = gm.GAM("y ~ s(a, pc=-0.1)").fit(data, **FEW)
    assert fit.edf["s(a)"] > 20
    assert_allclose(fit.effect("s(a)", {"a": [-0.1]})[["mean", "sd"]], 0, atol=1e-9)


def test_a_shared_sd_is_one_variable_in_a_model_of_the_users_own():
    with pm.Model() as model:
        terms = gm.Additive("s(a, k=4, id=1) + s(b, k=4, id=1)", DATA)
        terms.prior("f")
        terms.conditional("beyond", {"a": [2.0], "b": [2.0]})
    assert [each.name for each in model.free_RVs if each.name.endswith("_sd")] == ["f_s(a)_sd"]


def test_smooths_with_one_id_share_an_sd(tmp_path):
    model = gm.GAM("y ~ s(a, k=6, id=1) + s(b, k=6, id=1) + g")
    fit = model.fit(DATA, **FEW)
    assert "s(b)_sd" not in fit.idata.posterior
    sd = model.laplace(DATA).hyperparameters["s(a)_sd"]
    pinned = gm.GAM("y ~ s(a, k=6) + s(b, k=6) + g", priors={"s(a)": sd, "s(b)": sd})
    assert_allclose(
        model.laplace(DATA).predict(DATA), pinned.laplace(DATA).predict(DATA), atol=1e-4
    )

    fit.save(tmp_path / "fit.nc")
    assert str(gm.load(tmp_path / "fit.nc").summary()) == str(fit.summary())
    with pytest.raises(gm.GAMError, match="different ids"):
        gm.GAM("y ~ s(a, id=1) + ti(a, b, id=1)").laplace(DATA)


def test_a_smooth_without_its_straight_part_leaves_that_to_a_slope():
    found = gm.GAM("y ~ a + s(a, m=c(2, 0))").fit(DATA, **FEW)
    assert_allclose(found.predict(DATA), gm.GAM("y ~ s(a)").laplace(DATA).predict(DATA), atol=1e-3)
    slope = found.idata.posterior["a"]
    assert abs(slope.mean() - np.polyfit(DATA.a, DATA.y, 1)[0]) < 0.3 * slope.std()
