"""`mrf` against long NUTS on `pm.ICAR` and against mgcv, which `maps/` stores, and closed forms."""

import json
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import gampymc as gm
from gampymc.inference import ladder
from gampymc.inference.joint.annealing import RULES, Annealing
from gampymc.inference.joint.largest_factor import largest_factor
from gampymc.inference.joint.level_proposal import LevelProposal
from gampymc.inference.joint.proposal import JointProposal
from gampymc.inference.target import Request, Target
from gampymc.laplace.marginal import Marginal
from gampymc.latent.variables import named_draws
from tests.acceptance.agreement import assert_agree, moments
from tests.maps import bym2_covariance, neighbours

STORE = Path(__file__).with_name("maps")
DATA, PAIRS, MGCV = (pd.read_csv(STORE / f"{name}.csv") for name in ("counts", "pairs", "mgcv"))
COUNTS = "cases ~ x + mrf(region, graph=W) + offset(log(expected))"
LINKS = np.zeros((60, 60), bool)
LINKS[PAIRS.a, PAIRS.b] = LINKS[PAIRS.b, PAIRS.a] = PAIRS.a != PAIRS.b
NAMES = {"sd": "mrf(region)_sd", "mix": "mrf(region)_mix", "effect": "mrf(region)"}
NUTS = {NAMES.get(k, k): v for k, v in json.loads((STORE / "nuts.json").read_text()).items()}


def stated_model():
    priors = {"mrf(region)_sd": pm.HalfNormal.dist(1), "mrf(region)_mix": pm.Beta.dist(2, 2)}
    priors |= {"Intercept": pm.Normal.dist(0, 2), "x": pm.Normal.dist(0, 1)}
    return gm.GAM(COUNTS, "poisson", priors=priors, constants={"W": PAIRS})


@pytest.fixture(scope="module")
def fit():
    return stated_model().fit(DATA, progressbar=False)


@pytest.mark.parametrize("inference", ["auto", "joint_nuts"])
def test_small_counts_have_the_posterior_of_long_nuts(inference):
    ours = stated_model().fit(DATA, inference=inference, draws=2000, progressbar=False)
    for name, reference in NUTS.items():
        assert_agree(moments(ours.idata.posterior[name]), reference, name)


def test_a_purely_spatial_effect_is_mgcvs():
    priors = {"mrf(region)": pm.LogNormal.dist(0, 30)}
    priors |= dict.fromkeys(["Intercept", "x"], pm.Normal.dist(0, 100))
    formula, mainland = COUNTS.replace("=W", "=W, mix=1"), PAIRS[PAIRS.b < 50]
    model = gm.GAM(formula, "poisson", priors=priors, constants={"W": mainland})
    step = model.laplace(DATA[DATA.region < 50])
    every = MGCV.assign(x=0, expected=1)
    assert_allclose(np.log(step.predict(every)), MGCV.link, atol=1e-3)


def test_the_gaussian_criterion_is_the_dense_marginal_likelihood():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"region": rng.choice(DATA.region, 150), "g": np.arange(150) % 50})
    data["y"] = np.sin(data.region / 5) + rng.normal(size=50)[data.g] + rng.normal(size=150)
    priors = {"Intercept": pm.Normal.dist(0, 2)}
    model = gm.GAM("y ~ mrf(region, graph=W) + re(g)", priors=priors, constants={"W": PAIRS})
    solution = model.laplace(data).solution
    criterion, structure = solution.criterion, solution.structure

    def dense(rho):
        value = {name: own[0] for name, own in structure.values(rho).items()}
        regions = bym2_covariance(LINKS, value["mrf(region)_mix"])[np.ix_(data.region, data.region)]
        covariance = 4 + value["mrf(region)_sd"] ** 2 * regions + value["sigma"] ** 2 * np.eye(150)
        covariance += value["re(g)_sd"] ** 2 * np.equal.outer(*[data.g.to_numpy()] * 2)
        cost = criterion.hyperprior.tables(rho[None]).sum()
        return cost - stats.multivariate_normal(cov=covariance).logpdf(data.y)

    def slopes(function, rho):
        return np.array([function(rho + h) - function(rho - h) for h in 1e-4 * np.eye(4)]) / 2e-4

    rho, marginal = solution.mode.rho + 0.5, Marginal.from_criterion(criterion)
    point = criterion.at(rho, solution.mode.point.latent)
    found, (value, gradient) = criterion.derivatives(point), marginal.gradient(rho)
    assert value == pytest.approx(point.value)
    assert value - solution.mode.point.value == pytest.approx(dense(rho) - dense(rho - 0.5))
    assert_allclose([found.gradient, gradient], [slopes(dense, rho)] * 2, atol=1e-5)
    assert_allclose(found.hessian, slopes(lambda at: marginal.gradient(at)[1], rho), atol=1e-4)
    assert marginal.edf(rho[None]).sum() == pytest.approx(point.edf().sum())


def test_the_effect_and_its_plot_have_every_region_of_the_graph(fit):
    effect, drawn = fit.effect("mrf(region)"), moments(fit.idata.posterior["mrf(region)"])
    joined = pd.DataFrame({"region": np.arange(60)}).merge(effect, on="region")
    assert_allclose(joined["mean"], drawn["mean"], atol=0.05)
    assert_allclose(joined["sd"], drawn["sd"], rtol=0.02)
    (axes,) = fit.plot("mrf(region)").axes
    assert any(
        np.allclose(line.get_xdata()[-2:], np.sort(effect["mean"])[-2:]) for line in axes.lines
    )
    assert "60 levels" in axes.get_ylabel()
    plt.close("all")


def test_reports_and_saving(fit, tmp_path):
    assert "mrf(region)_mix" in str(fit.summary())
    fit.check()
    new = pd.DataFrame({"region": [3, 59, 7], "x": 0, "expected": 1})
    fit.save(tmp_path / "fit.nc")
    for again in gm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert_frame_equal(again.predict_interval(new), fit.predict_interval(new))
    with pytest.raises(gm.GAMError, match="level of region: 60"):
        fit.predict(new.assign(region=60))


def test_the_prior_in_a_model_of_ones_own_is_bym2():
    priors = {"mrf(region)_sd": 2, "mrf(region)_mix": 0.8}
    terms = gm.Additive("mrf(region, graph=W)", DATA, priors=priors, constants={"W": PAIRS})
    with pm.Model():
        terms.prior("f")
        draws = pm.draw(terms.conditional("all", {"region": np.arange(60)}), 4000, random_seed=0)
    expected = 4 * bym2_covariance(LINKS, 0.8)
    errors = np.sqrt((np.outer(*[expected.diagonal()] * 2) + expected**2) / 4000)
    assert np.abs((np.cov(draws.T) - expected) / errors).max() < 5


def test_the_pymc_model_has_the_gradient_of_its_density():
    model = gm.GAM(COUNTS, "poisson", constants={"W": PAIRS}).to_pymc(DATA)
    rng, logp, gradient = np.random.default_rng(0), model.compile_logp(), model.compile_dlogp()
    point, step = (
        {name: rng.normal(0, sd, own.shape) for name, own in model.initial_point().items()}
        for sd in (0.5, 1e-6)
    )
    up, down = (logp({k: point[k] + sign * step[k] for k in point}) for sign in (1, -1))
    along = np.hstack([step[each.name] for each in model.value_vars])
    assert gradient(point) @ along == pytest.approx((up - down) / 2, rel=1e-4)


def rates(graph, data=DATA, formula=COUNTS):
    model = gm.GAM(formula, "poisson", constants={"W": graph})
    return model.laplace(data).predict(data)


def test_the_form_of_the_graph_and_the_data_make_no_difference():
    expected, names = rates(PAIRS), [f"{59 - i:03}" for i in range(60)]
    both_ways = np.argwhere(LINKS + np.eye(60))[::-1]
    blanks = PAIRS.assign(b=PAIRS.b.where(PAIRS.a != PAIRS.b))
    tables = both_ways, blanks, blanks.astype("Int64"), PAIRS.to_dict("list"), dict(PAIRS)
    for graph in neighbours(LINKS, range(60)), *tables:
        assert_allclose(rates(graph), expected, rtol=1e-9)
    text = DATA.assign(region=np.array(names)[DATA.region])[::-1]
    graph = {f" {name}": set(own) for name, own in neighbours(LINKS, names).items()}
    for data in text, text.astype({"region": "category"}):
        assert_allclose(rates(graph, data)[::-1], expected, rtol=1e-4)
    model = gm.GAM(COUNTS, "poisson", constants={"W": PAIRS})
    assert_allclose(model.laplace(dd.from_pandas(DATA, 3)).predict(DATA), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ({0: [1, 2], 1: [0], 2: []}, "0 has the neighbour 2, but 2 does not have 0"),
        ({0: [1, 7], 1: [0]}, "not symmetric: 0 has the neighbour 7"),
        (PAIRS[PAIRS.b != 58], "lacks 58, which the data have"),
        (PAIRS.astype(str), "0 in the data, and '0' in the graph"),
        (PAIRS.astype({"a": str}), "text, such as .* and numbers"),
        (PAIRS.assign(weight=1).to_dict("list"), "3 columns"),
        (LINKS, "60 columns"),
        ({0: {1: 0.5}, 1: {0: 0.5}}, "weights"),
        ([[i, i] for i in range(60)], "no region has a neighbour"),
        ({}, "empty"),
        ("map.gal", "is 'map.gal'"),
    ],
)
def test_a_bad_graph_is_refused(graph, message):
    with pytest.raises(gm.GAMError, match=message):
        rates(graph)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("mrf(region)", "Add graph=W"),
        ("mrf(region, graph=W, mix=1.5)", "share from 0 to 1"),
        ("mrf(region:x, graph=W)", "one column"),
        ("s(region, bs='mrf', xt=list(nb=W))", r"mrf\(region, graph=W, mix=1\)"),
    ],
)
def test_a_bad_term_is_refused(term, message):
    with pytest.raises(gm.GAMError, match=message):
        rates(PAIRS, formula=f"cases ~ {term}")


def surrogate_draws(model):
    request = Request(8000, 1, np.random.default_rng(0), "nutpie")
    target = Target.from_solution(model._solve(DATA, None, None), request)
    return target, ladder._over_rho(target, "auto").draws.rho[0]


def integrated(target, rho):
    return JointProposal(target, rho, LevelProposal.fit(largest_factor(target), rho))


def annealed(target, rho, kicks):
    annealing = replace(Annealing.around(target, rho), kicks=kicks)
    return JointProposal(target, rho, annealing=annealing)


def evidence(proposal):
    """The log of the mean weight, and its standard error."""
    logs = proposal.log_weights([proposal.draw(0)]).ravel()
    return logsumexp(logs), np.linalg.norm(softmax(logs))


def test_the_weights_undo_any_kicks():
    target, rho = surrogate_draws(stated_model())
    plain, error = evidence(JointProposal(target, rho))
    for kicks in (*RULES, ((0.5, 0.3), (-2, -0.2))):
        found, other = evidence(annealed(target, rho, kicks))
        assert abs(found - plain) < 5 * np.hypot(error, other) < 0.2


def test_two_regions_apart_from_the_rest_have_their_own_parts_integrated_alone():
    others = PAIRS[PAIRS.b < 50]
    graph = pd.concat([others, pd.DataFrame({"a": range(50, 60), "b": np.arange(50, 60) ^ 1})])
    target, _ = surrogate_draws(gm.GAM(COUNTS, "poisson", constants={"W": graph}))
    levels = largest_factor(target)
    u = np.random.default_rng(0).normal(size=(1, target.solution.design.size))
    whole = next(target.solution.design.map(lambda b: b.predictors(target.rows.design.lift(u))))
    assert_allclose(
        levels.predictors(u) + levels.value * u[0, levels.places[0]][levels.index], whole
    )


@pytest.mark.parametrize("propose", [integrated, *(partial(annealed, kicks=k) for k in RULES)])
def test_the_proposals_for_large_maps_weigh_back_to_long_nuts(propose):
    target, rho = surrogate_draws(stated_model())
    proposal = propose(target, rho)
    batch, structure = proposal.draw(0), target.solution.structure
    weights = softmax(proposal.log_weights([batch]).ravel())
    drawn = named_draws(structure, batch.rho, batch.latent, structure.coefficients(batch.latent))
    for name, reference in NUTS.items():
        mean = weights @ drawn[name]
        assert_agree(
            {"mean": mean, "sd": np.sqrt(weights @ (drawn[name] - mean) ** 2)}, reference, name
        )
