"""The means that ``by=`` adds, against least squares on the cells."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gampymc as gm
from gampymc.bases.penalties import root_of
from tests.formula.test_specification import build, design

FEW = {"inference": "plugin", "draws": 4, "chains": 2}


def cells(count=30):
    """Six cells with the same values of x, so that a centred curve is orthogonal to their means."""
    levels = [["p", "q"], ["u", "v", "w"], np.linspace(0, 1, count)]
    data = pd.MultiIndex.from_product(levels, names=["a", "b", "x"]).to_frame(index=False)
    rng, code = np.random.default_rng(0), np.arange(6).repeat(count)
    return data.assign(
        cell=data.a + data.b,
        year=2000.0 + code**2,
        z=rng.normal(size=len(data)),
        y=np.sin(3 * data.x) + np.array([0, 1, 3, 2, 7, 4])[code] + rng.normal(0, 0.1, len(data)),
    )


DATA = cells()
MEANS = DATA.groupby("cell").y.mean()


@pytest.mark.parametrize("by", ["a:b", "b:a", "cell"])
@pytest.mark.parametrize(
    ("written", "added", "size"),
    [
        ("a * b", 0, 6),
        ("a:b", 0, 6),
        ("0 + a:b", 0, 6),
        ("cell", 0, 6),
        ("a + b", 2, 6),
        ("0 + b", 3, 6),
        ("year", 4, 6),
        ("a * year", 2, 6),
        ("a + z", 4, 7),
        ("a:z", 5, 8),
        ("I(z + year) + z", 4, 7),
        ("I(z + 1e7) * a", 4, 8),
        ("0 + z", 6, 7),
    ],
)
@pytest.mark.parametrize("count", [30, 4000])
def test_only_the_missing_contrasts_are_added(written, added, size, by, count):
    data = cells(count)
    own = sum(len(term.shrinkage.fixed) for term in build(f"y ~ {written}", data)[0]["mu"])
    terms, table = build(f"y ~ {written} + s(x, by={by}, k=4)", data)
    found = np.hstack([design([t], table) @ root_of(t.shrinkage) for t in terms["mu"][:-1]])
    assert (found.shape[1] - own, found.shape[1]) == (added, size)
    found = found / np.linalg.norm(found, axis=0)
    with_cells = np.hstack([found, pd.get_dummies(data.cell) / np.sqrt(count)])
    assert np.linalg.matrix_rank(found, 1e-10) == np.linalg.matrix_rank(with_cells, 1e-10) == size


@pytest.mark.parametrize(
    ("right", "sizes"),
    [
        ("s(x, by=a) + s(z, by=cell)", [1, 1, 4]),
        ("s(x, by=cell) + s(z, by=a)", [1, 5]),
        ("re(b) + s(x, by=cell)", [1, 3]),
        ("s(year) + s(x, by=cell)", [1, 4]),
        ("s(z, by=I(year)) + s(x, by=cell)", [1, 4]),
    ],
)
def test_penalised_terms_keep_what_they_hold(right, sizes):
    terms = build(f"y ~ {right}", DATA)[0]["mu"]
    assert [len(term.shrinkage.fixed) for term in terms if term.kind == "parametric"] == sizes


@pytest.mark.parametrize("data", [DATA, dd.from_pandas(DATA, 3)], ids=["pandas", "dask"])
@pytest.mark.parametrize("written", ["a * b", "a + b"])
@pytest.mark.parametrize(("by", "levels"), [("a:b", ("q:v", "p:w")), ("cell", ("qv", "pw"))])
@pytest.mark.filterwarnings("error::gampymc.GAMWarning")
def test_the_effects_are_those_of_the_cell_means(data, written, by, levels, tmp_path):
    gm.GAM(f"y ~ {written} + s(x, by={by})").fit(data, random_seed=0).save(tmp_path / "fit.nc")
    fit = gm.load(tmp_path / "fit.nc")
    assert set(fit.summary().priors["source"]) == {"default"}
    slope = fit.idata.posterior["a"]
    rows = DATA[DATA.b == "u"] if "*" in written else DATA  # a simple effect, or a main one
    assert_allclose(slope.mean(), np.diff(rows.groupby("a").y.mean()), atol=0.005)
    assert_allclose(slope.std(), 0.1 * np.sqrt(4 / len(rows)), rtol=0.15)
    gap = fit.difference(f"s(x, by={by})", *levels, {"x": np.linspace(0, 1, 30)})
    assert_allclose(gap["mean"].mean(), MEANS["qv"] - MEANS["pw"], atol=0.005)


def test_many_levels_within_a_factor_get_their_means():
    rng, g = np.random.default_rng(0), np.arange(120).repeat(10)
    data = pd.DataFrame({"g": g, "h": g % 3, "x": np.tile(np.linspace(0, 1, 10), 120)})
    data["y"] = rng.normal(size=120)[g] + data.x + rng.normal(0, 0.1, len(g))
    found = gm.GAM("y ~ C(h) + s(x, by=C(g), k=3)").laplace(data).predict(data)
    assert_allclose(data.assign(y=found).groupby("g").y.mean(), data.groupby("g").y.mean(), 0, 1e-3)


def test_a_smooth_of_a_level_s_covariate_does_not_bind_the_means():
    found = gm.GAM("y ~ s(year) + s(x, by=cell)").fit(DATA).predict(DATA)
    assert_allclose(DATA.assign(y=found).groupby("cell").y.mean(), MEANS, atol=0.005)
