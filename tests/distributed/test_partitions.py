"""A Dask DataFrame gives the fit that its rows give in memory, in a few passes."""

import pickle
import subprocess
import sys
import warnings

import arviz as az
import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from dask.callbacks import Callback
from dask.delayed import Delayed
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gampymc as gm
from gampymc import x
from gampymc.data import partitions
from gampymc.families import FAMILIES
from tests.distributed.frames import assert_same, awkwardly, cut, training

DATA, NEW = training(600), training(50, seed=1)
GRID = np.linspace(0, 1, 9)
ALGEBRA = (
    gm.Scalar()
    + gm.Function(lambda t: t**3)(x["c"])
    + gm.BSpline1d(GRID)(x["a"]) * x["b"]
    + gm.Kron(gm.BSpline1d(GRID[::2])(x["a"]), gm.ExpSquared1d(GRID, 1, 1)(x["c"]))
)


@pytest.fixture(autouse=True)
def one_thread_and_a_small_sample(monkeypatch):
    """With so small a sample, anything that is wrongly taken from it gives a wrong answer."""
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 5)
    with dask.config.set(scheduler="synchronous"):
        yield


class Passes(Callback):
    """Counts the graphs that are run."""

    count = 0

    def _finish(self, graph, state, failed):
        self.count += 1


def both(model, data, frame, *args, **options):
    """The Laplace steps on Dask and in memory, which must give the same warnings."""
    steps, messages = [], []
    for each in (frame, data):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", gm.GAMWarning)
            steps.append(model.laplace(each, *args, **options))
        messages.append([str(w.message) for w in caught if w.category is gm.GAMWarning])
    assert messages[0] == messages[1]
    return steps


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ 1", "gaussian", {}),
        ("y ~ s(a) + s(day, period=365.25) + g * b + re(site)", "gaussian", {"weights": "w"}),
        ("y ~ te(a, b, k=4) + ti(b, c, k=3) + C(trials) + offset(c)", "gaussian", {}),
        ("y ~ s(a, k=6, by=g) + s(c, k=5, by=b) + I(g == 'u'):b + re(site, b)", "gaussian", {}),
        ("y ~ s(a, b, k=12) + fs(c, g, k=4) + s(g, C(trials), bs='re')", "gaussian", {}),
        ("y ~ gp(a) + gp(b, c, corrlen=2) + gp(b, corrlen=1, by=g)", "gaussian", {}),
        ("I(y + sin(70 * b)) ~ s(a) + s(b)", "gaussian", {}),
        ("I(y + sin(70 * b)) ~ s(b, k=8) + s(a, by=site)", "gaussian", {}),
        (ALGEBRA, "gaussian", {"y": "y"}),
        (["y ~ s(a, k=6)", "sigma ~ s(b, k=5) + offset(c)"], "gaussian", {}),
        ("y ~ s(a, k=6)", "t", {}),
        ("count ~ s(a) + re(site) + offset(log1p(c))", "poisson", {}),
        ("count ~ s(a, k=6) + offset(log1p(c))", "negativebinomial", {"weights": "w"}),
        ("status['ill'] ~ s(a, k=6) + offset(b)", "bernoulli", {}),
        ("trials[2] ~ a", "binomial", {"weights": "w"}),
        ("p(hits, trials) ~ s(a, k=6) + g", "binomial", {}),
        ("exp(y) ~ s(a, k=6)", "gamma", {"weights": "w"}),
        ("share ~ s(a, k=6)", "beta", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_term_and_family_gives_the_fit_in_memory(formula, family, options):
    model = gm.GAM(formula, family)
    assert_same(*both(model, DATA, cut(DATA, 0, 0.002, 0.4, 0.4, 0.7), **options), NEW)


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.lists(st.floats(0, 1), max_size=12).map(sorted))
def test_any_cut_drops_the_same_rows(shares):
    data = DATA.copy()
    data.loc[:100, "g"], data.loc[550:, "y"], data.loc[::7, "a"] = None, np.nan, np.nan
    model = gm.GAM("y ~ s(a, k=6) + g")
    assert_same(*both(model, data, cut(data, *shares), weights="w"), NEW)


def test_categories_may_be_unknown_or_declared():
    data = DATA.sort_values("status", ascending=False)
    unknown = cut(
        data, 0.1, 0.5, each=lambda part: part.astype({"g": "category", "status": "category"})
    )
    data = data.astype({"g": "category", "status": "category"})
    model = gm.GAM("status ~ a + g", "bernoulli")
    ours, expected = both(model, data, unknown)
    assert_allclose(ours.coefficients, expected.coefficients, 1e-8)

    data["g"] = data.g.cat.set_categories(["w", "unused", "u", "v"])
    data["status"] = data.status.cat.set_categories(["well", "ill"])
    ours, expected = both(model, data, awkwardly(data))
    assert_allclose(ours.coefficients, expected.coefficients, 1e-8)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ s(skewed, k=8) + s(inflated, k=8) + s(day, k=8) + s(c, k=5, period=0.3)", "gaussian"),
        ("y ~ s(a, b, k=12) + gp(c, corrlen=0.5)", "gaussian"),
        ("status['ill'] ~ a + offset(b)", "bernoulli"),
    ],
)
def test_so_do_data_too_large_to_gather(formula, family):
    data = training(130_000)
    data = data.assign(skewed=np.exp(30 * data.a), inflated=np.maximum(data.b, 0.1))
    assert_same(*both(gm.GAM(formula, family), data, cut(data, 0.1, 0.1, 0.7)), data[::999])


def test_gaussian_passes_do_not_grow_with_the_terms():
    counts = []
    for terms in (
        "s(a, k=9) + b",
        "s(a) + te(b, c) + gp(c, corrlen=1) + s(day, by=g) + re(site)",
        "a + s(a) + s(b) + te(b, c) + gp(c, corrlen=1) + s(day, by=g) + re(site)",
    ):
        with Passes() as passes:
            gm.GAM(f"y ~ {terms}").laplace(cut(DATA, 0.5))
        counts.append(passes.count)
    assert counts == [8, 8, 9]  # One more follows the side conditions, however many they are.


def test_nor_do_they_as_more_bases_grow():
    data, counts = training(3_000), []
    data["y"] += np.sin(50 * data.a) + np.sin(45 * data.b) + np.sin(55 * data.c)
    for terms in ("s(a) + s(b) + s(c, k=60)", "s(a) + s(b) + s(c)"):
        model = gm.GAM(f"y ~ {terms} + g + re(site)")
        with Passes() as passes:
            ours = model.laplace(cut(data, 0.5))
        counts.append(passes.count)
    assert all(ours.solution.structure.by_label[f"s({n})"].basis.size > 20 for n in "abc")
    assert_same(ours, model.laplace(data), NEW)
    assert counts[0] == counts[1] <= 8 + 2 * 5  # two rounds of growth


def test_what_comes_back_does_not_grow_with_the_rows(monkeypatch):
    compute, sizes = Delayed.compute, []

    def measured(self):
        sizes[-1].append(len(pickle.dumps(result := compute(self))))
        return result

    monkeypatch.setattr(Delayed, "compute", measured)
    for n in (120_000, 360_000):
        sizes.append([])
        gm.GAM("y ~ s(a, k=12) + g + offset(c)").laplace(cut(training(n), 0.3, 0.6))
    assert max(sizes[1]) <= 1.01 * max(sizes[0]) < 500_000


@pytest.fixture(scope="module")
def fits():
    priors = {"re(site)": pm.HalfNormal.dist(1.0), "I(c**2)": 0}
    model = gm.GAM(
        "count ~ s(a, by=g, k=6) + te(b, c, k=3) + re(site) + I(c**2)", "poisson", priors=priors
    )
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(partitions, "SAMPLE_ROWS", 100)
        options = {"inference": "plugin", "draws": 50}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gm.GAMWarning)
            return model.fit(cut(DATA, 0.2, 0.7), **options), model.fit(DATA, **options)


def test_results_work_without_the_rows(fits, tmp_path):
    ours, expected = fits
    assert len(ours.observations) < len(DATA)
    ours.save(tmp_path / "fit.nc")
    for fit in (ours, gm.load(tmp_path / "fit.nc")):
        assert "600 rows" in repr(fit)
        assert fit.summary().model == expected.summary().model
        columns = ["edf", "size", "rms"]
        assert_frame_equal(fit.summary().terms[columns], expected.summary().terms[columns])
        for label in fit.labels:
            assert_allclose(fit.effect(label)["mean"], expected.effect(label)["mean"], 1e-5, 1e-7)
    assert len(ours.plot().axes) == len(expected.plot().axes)
    plt.close("all")
    assert np.isfinite(ours.predict_grid("a")["mean"]).all()
    for idata in (ours.to_idata(["prior", "log_prior"]), az.from_netcdf(tmp_path / "fit.nc")):
        assert all("row" not in group.dims for group in idata.children.values())
        assert idata.constant_data["I(c**2)"] == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.predict_marginals(),
        lambda fit: fit.loo(),
        lambda fit: fit.check(),
        lambda fit: fit.residuals(),
        lambda fit: fit.partial_residuals("re(site)"),
        lambda fit: fit.pymc_model,
        lambda fit: fit.to_idata("log_likelihood"),
        lambda fit: fit.to_idata("posterior_predictive"),
        gm.plot.residual_plot,
        lambda _: gm.GAM("y ~ a").laplace(cut(DATA)).predict(),
    ],
)
def test_what_needs_the_rows_says_so(fits, call):
    with pytest.raises(gm.GAMError, match="needs the training rows"):
        call(fits[0])


@pytest.mark.parametrize("on_dask", [True, False])
def test_predictions_are_lazy_and_keep_the_index(fits, on_dask):
    fit, new = fits[not on_dask], NEW.set_axis(NEW.index[::-1] * 3)
    new = new.assign(a=new.a.mask(new.b < 0.2), site=new.site + 30)  # gaps, and new groups
    step = gm.GAM("y ~ s(a) + g").laplace(cut(DATA, 0.5) if on_dask else DATA)
    with Passes() as passes:
        frame = awkwardly(new)
        lazy = fit.predict(frame), step.predict(frame), fit.predict_interval(frame, "observation")
    assert passes.count == 0
    mean, point, band = dask.compute(*lazy)
    assert mean.index.equals(new.index) and point.index.equals(new.index)
    assert_allclose(mean, fit.predict(new), 1e-5)
    assert_allclose(point, step.predict(new))
    assert_frame_equal(band, fit.predict_interval(new, "observation"), rtol=1e-4)
    assert_allclose(frame.assign(mean=lazy[0]).compute()["mean"], mean)


@pytest.mark.filterwarnings("ignore:The basis of")
def test_typical_values_and_sizes_are_those_of_all_the_rows_however_many_levels(tmp_path):
    rng = np.random.default_rng(0)
    site = np.r_[np.full(400, 77), np.arange(100).repeat(2)]  # The sample has two rows of each.
    data = pd.DataFrame({"site": [f"s{i}" for i in site], "a": rng.random(600)})
    data["b"] = np.where(site == 77, rng.integers(3, size=600), 10 + site)
    data["y"] = data.a + data.b / 50 + np.sin(site) + rng.normal(0, 0.3, 600)
    model = gm.GAM("y ~ a + b + re(site)")
    options = {"inference": "plugin", "draws": 200, "progressbar": False}
    frame = dd.from_pandas(data.sample(frac=1, random_state=0), npartitions=3)
    model.fit(frame, **options).save(tmp_path / "fit.nc")
    found, expected = gm.load(tmp_path / "fit.nc"), model.fit(data, **options)
    grid = found.predict_grid("a")
    assert (set(grid["site"]), set(grid["b"])) == ({"s77"}, {data.b.median()})
    effect = found.effect("a", scale="response")["mean"]
    assert_allclose(effect, expected.effect("a", scale="response")["mean"], atol=1e-3)
    slopes = found.idata.posterior["b"]
    assert_allclose(found.summary().sizes["median"]["b"], abs(slopes).median() * data.b.std(ddof=0))


def test_the_ladder_does_not_pull_in_the_rows_for_joint_nuts():
    rng, a = np.random.default_rng(0), np.linspace(0, 1, 200)
    frame = cut(pd.DataFrame({"a": a, "y": rng.poisson(200, 200) * (a > 0.5)}))  # a cliff at zero
    with pytest.raises(gm.GAMError, match=r"needs NUTS on the joint model.*joint check failed"):
        gm.GAM("y ~ s(a, k=10)", "poisson").fit(frame, draws=500, chains=2)


def test_a_family_of_your_own_guesses_from_the_sample():
    class Own(FAMILIES["gaussian"]):
        def guess(self, response, mean):
            seen.append(len(response))
            return super().guess(response, mean)

    seen = []
    ours, expected = both(gm.GAM("y ~ s(a)", Own), DATA, cut(DATA, 0.5))
    assert seen[0] < 20 and seen[-1] == len(DATA)
    assert_allclose(ours.predict(NEW), expected.predict(NEW), atol=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, f: m.fit(f, inference="joint_nuts"), "needs every row in memory"),
        (lambda m, f: m.to_pymc(f), "needs every row in memory"),
        (lambda m, f: m.prior_predictive(f), "needs every row in memory"),
        (lambda m, f: m.fit(f, weights=f.w), "weights must be the name of a column"),
        (lambda m, f: m.fit(f, DATA.y), "y must be the name of a column"),
        (lambda m, f: m.fit(f[["y", "b"]]), "Unknown column 'a'"),
        (lambda m, f: m.laplace(DATA).predict(f[["b"]]), "Unknown column 'a'"),
        (lambda m, f: m.fit(DATA).predict_draws(f), "taken only by"),
        (lambda m, f: m.fit(DATA).predict(f, weights=f.w), "name of a column"),
    ],
)
def test_refusals_come_before_any_pass(call, message):
    with Passes() as passes, pytest.raises(gm.GAMError, match=message):
        call(gm.GAM("y ~ a"), cut(DATA, 0.5))
    assert passes.count == 0


@pytest.mark.parametrize(
    ("formula", "family", "change", "message"),
    [
        ("y ~ a", "gaussian", {"a": np.inf}, r"'a' is inf in row 100\..*partition 1"),
        ("y ~ log(a)", "gaussian", {"a": 0}, r"log\(a\) is -inf in row 100.*partition 1"),
        ("count ~ a", "poisson", {"count": -1}, "is -1 in row 400"),
        ("y ~ s(a, by=trials)", "gaussian", {}, "holds 6 distinct integers"),
        ("status['dead'] ~ a", "bernoulli", {}, "Unknown level of status 'dead'"),
    ],
)
def test_one_bad_row_is_found(formula, family, change, message):
    data = DATA.copy()
    for name, value in change.items():
        data.loc[400, name] = value
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(formula, family).laplace(cut(data, 0.5))


def test_dask_does_not_join_narrow_partitions_of_parquet_into_long_ones(tmp_path):
    data = DATA.copy()
    data.loc[450, "a"] = np.inf
    dd.from_pandas(data, npartitions=6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    with pytest.raises(gm.GAMError, match=r"'a' is inf in row 50\..*partition 4"):
        gm.GAM("y ~ a").laplace(frame.assign(y=2 * frame.y))


def test_a_frame_may_come_from_a_join_and_a_shuffle():
    sites = pd.DataFrame({"site": np.arange(60), "height": np.sqrt(np.arange(60))})
    frame = cut(DATA, 0.3, 0.6).merge(dd.from_pandas(sites, npartitions=2)).set_index("b")
    assert_same(*both(gm.GAM("y ~ s(a, k=6) + height"), DATA.merge(sites), frame), NEW.merge(sites))


def test_a_model_that_reads_no_column_predicts_every_row(tmp_path):
    DATA.to_parquet(tmp_path / "rows.parquet", index=False)
    lazy = gm.GAM("y ~ 1").laplace(DATA).predict(dd.read_parquet(tmp_path, filesystem="arrow"))
    assert_allclose(lazy.compute(), np.full(len(DATA), DATA.y.mean()), 1e-6)


def test_a_misspelt_column_is_suggested_in_a_lazy_prediction():
    frame = cut(NEW.rename(columns={"share": "shares"}), 0.5)
    with pytest.raises(gm.GAMError, match="'shares'"):
        gm.GAM("y ~ share").laplace(DATA).predict(frame)


def test_no_rows_mixed_kinds_and_endless_levels_are_refused(monkeypatch):
    model = gm.GAM("y ~ re(site)")
    with pytest.raises(gm.GAMError, match="no rows"):
        model.laplace(cut(DATA[:0], 0.5))
    with pytest.raises(gm.GAMError, match="600 in 'y'"):
        model.laplace(cut(DATA.assign(y=np.nan), 0.5))
    mixed = cut(DATA, 0.5, each=lambda p: p.astype({"site": "category"}) if 0 in p.index else p)
    with pytest.raises(gm.GAMError, match="one type"):
        model.laplace(mixed)
    monkeypatch.setattr(partitions, "MOST_REPRESENTATIVES", 50)
    with pytest.raises(gm.GAMError, match="too many levels"):
        model.laplace(cut(DATA, 0.5))


def test_dask_is_not_imported_for_data_in_memory():
    code = (
        "import sys, gampymc as gm; gm.GAM('y ~ a').laplace({'a': [1, 2, 3], 'y': [1, 3, 2]}); "
        "assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
