import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gampymc as gm

BAND = ["mean", "sd", "lower", "upper"]


def summarised(draws):
    draws = draws.to_numpy().reshape(4000, -1)
    return np.column_stack([draws.std(axis=0), *np.quantile(draws, [0.055, 0.945], axis=0)])


@pytest.mark.parametrize(("name", "label"), [("base", "s( x )"), ("process", "gp(x)")])
def test_a_smooth_is_centred_over_the_training_rows(lab, name, label):
    fit = lab.fit(name)
    effect, draws = fit.effect(label, lab.data), fit.predict_draws(lab.data)
    assert list(effect) == ["x", *BAND]
    assert effect["mean"].mean() == pytest.approx(0, abs=1e-9)
    expected = summarised(draws - draws.mean("row"))
    assert effect[BAND[1:]].to_numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("name", "label"), [("base", "s(x)"), ("process", "gp(x)")])
def test_derivatives_are_those_of_the_draws(lab, name, label):
    fit, at, h = lab.fit(name), np.array([0.13, 0.5, 0.77]), 1e-3
    before, here, after = (fit.predict_draws({"x": at + k * h}) for k in (-1, 0, 1))
    for order, draws in (1, (after - before) / (2 * h)), (2, (after - 2 * here + before) / h**2):
        found = fit.effect(label, {"x": at}, derivative=order)
        assert found[BAND[1:]].to_numpy() == pytest.approx(summarised(draws), rel=5e-3, abs=1e-2)
    slope = fit.effect(label, derivative=1)
    assert (
        np.abs(slope["mean"] - 2 * np.pi * np.cos(2 * np.pi * slope["x"])) < 4 * slope["sd"]
    ).all()


def test_far_from_its_data_a_process_has_its_priors_slope(lab):
    fit = lab.fit("process")
    expected = np.sqrt(float((fit.idata.posterior["gp(x)_sd"] ** 2).mean())) / 0.2
    slope = fit.effect("gp(x)", {"x": np.linspace(5, 6, 500)}, derivative=1)
    assert slope["sd"].to_numpy() == pytest.approx(expected, rel=0.12)


def test_a_simultaneous_band_holds_whole_curves(lab):
    fit = lab.fit("base")
    draws = fit.predict_draws(lab.data)
    draws = (draws - draws.mean("row")).to_numpy().reshape(4000, -1)

    def held(**options):
        band = fit.effect("s(x)", lab.data, ci_prob=0.9, **options)
        return ((band["lower"].values <= draws) & (draws <= band["upper"].values)).all(1).mean()

    assert held(simultaneous=True) == pytest.approx(0.9, abs=0.002)
    assert held() < 0.4


@pytest.mark.parametrize("rest", ["", "+ g", "+ re(g)"])
def test_a_difference_keeps_the_group_means(lab, rest):
    fit, at = lab.new(f"by_level ~ s(x, by=g) {rest}", lab.data), {"x": [0.25, 0.75]}
    found = fit.difference("s(x, by=g)", "b", "a", at)
    assert found["mean"].tolist() == pytest.approx([2, 6], abs=0.15)
    draws = fit.predict_draws(at | {"g": "b"}) - fit.predict_draws(at | {"g": "a"})
    assert found[BAND[1:]].to_numpy() == pytest.approx(summarised(draws), abs=1e-5)
    slope = fit.difference("s(x, by=g)", "b", "a", derivative=1, simultaneous=True)
    assert list(slope) == ["x", *BAND]
    assert slope["mean"][100] == pytest.approx(4 * np.pi, rel=0.15)


@pytest.mark.parametrize("name", ["base", "poisson", "bernoulli"])
@pytest.mark.parametrize("kind", ["difference", "ratio", "link"])
def test_contrasts_are_those_of_the_draws(lab, name, kind):
    fit = lab.fit(name)
    a, b = {"x": [0.1, 0.4], "g": "a", "t": 1.0}, {"x": [0.25], "g": "b", "t": 2.0}
    first, second = (fit.predict_draws(d, "link" if kind == "link" else "mean") for d in (a, b))
    draws = first / second[..., 0] if kind == "ratio" else first - second[..., 0]
    found = fit.contrast(a, b, kind=kind)
    assert found[BAND[1:]].to_numpy() == pytest.approx(summarised(draws), rel=2e-3)
    assert (np.abs(found["mean"] - draws.mean(["chain", "draw"])) < 0.1 * found["sd"]).all()


def test_a_new_group_cancels_from_its_own_contrast(lab):
    fit, sites = lab.fit("groups"), ["new", "s1", None]
    found = fit.contrast({"x": 0.2, "g": "a", "site": sites}, {"x": 0.6, "g": "b", "site": sites})
    assert found.iloc[0].to_numpy() == pytest.approx(found.iloc[1].to_numpy(), rel=1e-5)
    assert found.iloc[2].isna().all()


def test_grids_are_in_the_datas_own_columns(lab):
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(lab.data.x * 100, "D")
    data = lab.data.assign(day=day, mean=lab.data.w, dose=10 ** (3 * lab.data.z - 6))
    formula = "y ~ s(day) + log(dose) + te(mean, t, k=4) + C(trials > 20) + re(site)"
    fit = lab.new(formula, data, inference="plugin", draws=100)
    dates, slopes = fit.effect("s(day)"), fit.effect("s(day)", derivative=1)
    assert dates["day"].iloc[[0, -1]].tolist() == [day.min(), day.max()]
    assert slopes["mean"][100] == pytest.approx(-2 * np.pi / 100, rel=0.2)
    doses = fit.effect("log(dose)")
    assert np.diff(np.log(doses["dose"])) == pytest.approx(np.ptp(np.log(data.dose)) / 199, rel=0.2)
    assert fit.effect("re(site)")["site"].tolist() == sorted(set(data.site))
    surface = fit.effect("te(mean, t)", derivative=1, along="t")
    assert list(surface) == ["mean_covariate", "t", *BAND]
    assert len(surface) == 2500
    assert fit.effect("Intercept")["mean"].tolist() == pytest.approx(fit.mean_theta[0])
    for label in fit.labels:
        assert np.isfinite(fit.effect(label)[BAND]).all(axis=None)


def test_a_prediction_grid_holds_the_other_covariates(lab):
    fit = lab.fit("poisson")
    grid = fit.predict_grid("x", {"g": ["b", "a"]}, ci_prob=0.5)
    assert list(grid) == ["x", "g", "t", *BAND]
    assert grid["g"].tolist() == ["b"] * 200 + ["a"] * 200
    assert set(grid["t"]) == {np.sort(lab.data.t)[99]}
    assert grid["mean"].to_numpy() == pytest.approx(fit.predict(grid))
    assert grid.attrs["ci_prob"] == 0.5
    counts = lab.fit("binomial").predict_grid("x", {"trials": 10}, "observation")
    assert counts["upper"].max() <= 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effect("s(x)"), "Did you mean"),
        (lambda fit: fit.effect("g", derivative=1), "no numeric covariate"),
        (lambda fit: fit.effect("s(x, by=g)", derivative=3), "0, 1 or 2"),
        (lambda fit: fit.effect("s(x, by=g)", derivative=1, along="g"), "Unknown axis"),
        (lambda fit: fit.difference("g", "a", "b"), "not a smooth by a factor"),
        (lambda fit: fit.difference("s(x, by=g)", "a", "c"), "level of g: 'c'"),
        (lambda fit: fit.contrast({"x": [0, 1], "g": "a"}, {"x": [0, 1, 1], "g": "a"}), "2 rows"),
        (lambda fit: fit.contrast(None, None, "odds"), "Unknown kind"),
        (lambda fit: fit.predict_grid("xx"), "Unknown column"),
        (lambda fit: fit.predict_grid("x", {"h": 1}), "Unknown column"),
    ],
)
def test_bad_requests_are_refused(lab, call, message):
    with pytest.raises(gm.GAMError, match=message):
        call(lab.fit("by"))


@pytest.mark.parametrize("name", ["weighted", "scale", "t", "poisson", "binomial", "bernoulli"])
def test_quantile_residuals_are_normal_under_a_right_model(lab, name):
    assert stats.kstest(lab.fit(name).residuals()["quantile_residual"], "norm").pvalue > 1e-3


def test_partial_residuals_add_the_working_residual(lab):
    fit = lab.fit("poisson")
    table, mu = fit.partial_residuals("s(x)"), np.exp(fit.predict_interval(kind="link")["mean"])
    assert table["effect"].to_numpy() == pytest.approx(fit.effect("s(x)", lab.data)["mean"])
    working = table["partial_residual"] - table["effect"]
    assert working.to_numpy() == pytest.approx(lab.data["count"] / mu - 1)
    scale = lab.fit("scale").partial_residuals("sigma_x")
    assert np.polyfit(scale["x"], scale["partial_residual"], 1)[0] == pytest.approx(2, abs=0.6)


def test_labels_are_found_without_their_spaces_or_backticks(lab):
    data = lab.data.rename(columns={"x": "flow rate"})
    fit = gm.GAM("y ~ s(`flow rate`)").fit(data, inference="plugin", draws=50)
    for label in ("s(flow rate)", "s( `flow rate` )"):
        assert fit.effect(label).equals(fit.effect(fit.labels[1]))


@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
@pytest.mark.parametrize(
    "others", ["(z|g)", "z * g", "x:g", "s(z, g, bs='sz')", "fs(z, g)", "re(g) + (0 + g|site)"]
)
def test_a_difference_includes_the_means_whichever_term_holds_them(others):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(300), "z": 2000 + rng.random(300)})
    data = data.assign(g=rng.choice(list("abc"), 300), site=rng.integers(5, size=300))
    data["y"] = np.sin(4 * data.x) + (data.g == "b") * (2 + data.x) + rng.normal(0, 0.2, 300)
    fit = gm.GAM(f"y ~ s(x, by=g) + {others}").fit(data, inference="plugin", draws=100)
    at = pd.DataFrame({"x": [0.2, 0.8]})
    found = fit.difference("s(x, by=g)", "b", "a", at)
    assert found["mean"].to_numpy() == pytest.approx(2 + at.x.to_numpy(), abs=0.2)
    assert list(fit.difference("s(x, by=g)", "b", "a")) == ["x", *BAND]
