"""The density that joint NUTS samples, against `pm.logp` of the joint model."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pytensor.graph import Constant, ancestors
from scipy.special import logsumexp, softmax
from scipy.stats import poisson

import gampymc as gm
from gampymc.backend import steps
from gampymc.backend.density import JointDensity
from gampymc.backend.likelihood import compile_likelihood
from gampymc.backend.preconditioner import Preconditioner
from gampymc.backend.scaled import Frame
from gampymc.backend.sufficient import sufficient_likelihood
from gampymc.backend.tape import Tape
from gampymc.backend.walls import without_walls
from gampymc.latent.variables import named_draws

BOUNDED = {
    "x": pm.HalfNormal.dist(2),
    "z": pm.Uniform.dist(-1, 3),
    "sigma_x": pm.Laplace.dist(0, 1),
}
MODELS = {
    "processes": gm.GAM("count ~ gp(x, by=pair) + gp(z)", "poisson"),
    "dispersion": gm.GAM("y ~ s(x, k=6) + gp(z) + re(g)", "t"),
    "together": gm.GAM(["y ~ s(x, k=6) + z", "sigma ~ gp(z)"]),
    "groups and spread": gm.GAM(["y ~ s(x, k=6) + re(g)", "sigma ~ z"]),
    "two grouped terms": gm.GAM(["y ~ fs(x, g, k=3)", "sigma ~ re(g)"]),
    "correlated": gm.GAM("count ~ (x|g) + (x + z|pair)", "poisson"),
    "map": gm.GAM(
        "y ~ x + mrf(g, graph=W)", "t", constants={"W": [(i, i // 3) for i in range(52)]}
    ),
    "series": gm.GAM("count ~ gp(z, kernel='ou')", "poisson"),
    "series and spread": gm.GAM(["y ~ s(x, k=5) + gp(step, kernel='ou')", "sigma ~ z"]),
    "stated priors": gm.GAM(["y ~ x + z", "sigma ~ x"], priors=BOUNDED),
    "shapes": gm.GAM(["y ~ s(x, k=5, shape='concave')", "sigma ~ s(z, k=4, shape='increasing')"]),
    "an end": gm.GAM("y ~ s(x, k=4) + z", "gev"),
    "a modelled end": gm.GAM(["y ~ z", "sigma ~ 0 + pair", "xi ~ x"], "gev"),
    "an edge": gm.GAM("count ~ z + s(x, k=4)", "poisson", link="identity"),
    "two edges": gm.GAM("event ~ pair + z", "bernoulli", link="identity"),
    "far rows": gm.GAM("event ~ s(far, k=6) + z + re(g)", "bernoulli"),
    "sums": gm.GAM("y ~ s(x, k=4, by=pair, shape=('increasing', 'concave')) + re(g)"),
}


@cache
def table(rows=90):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, rows))
    g, mean = np.arange(rows) % 50, np.sin(3 * x) + z
    columns = {"x": x, "z": z, "g": pd.Categorical(g), "pair": pd.Categorical(g % 2)}
    y = rng.normal(mean + g % 3 / 4, 0.2 + z / 3)
    count = rng.poisson(np.exp(mean))
    columns["far"] = x.copy()
    columns["far"][np.argsort(count)[[0, 1, -1]]] = -20, -45, 30
    return pd.DataFrame(columns | {"y": y, "count": count, "event": count > 3, "step": g**1.2})


def jacobian(function, position, step=1e-5):
    steps = step * np.eye(len(position))
    return np.array([function(position + h) - function(position - h) for h in steps]).T / (2 * step)


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    solution = MODELS[request.param]._solve(table(), None, None)
    frame = without_walls(Frame(solution, solution.mode, solution.mode.point.factor))
    assert sorted(wall.sign for wall in frame.walls) == [-1, 1, 1] * (request.param == "far rows")
    likelihood = sufficient_likelihood(solution) or compile_likelihood(solution)
    assert bool(likelihood.rows) == (request.param == "sums")
    rng, count = np.random.default_rng(1), len(solution.mode.rho)
    partition = rng.normal(size=(2, count + 1))
    size = count + solution.design.size
    steep = rng.normal(0, 0.5, (100, size)), rng.normal(0, 8, (100, size))
    preconditioner = Preconditioner.fit(*steep)  # whose map is checked with all the rest
    assert preconditioner
    joint = JointDensity(frame, likelihood, partition, preconditioner)
    assert joint.together == (request.param in ("together", "a modelled end"))
    assert joint.in_series.any() == (request.param == "series and spread")
    assert bool(solution.design.grouped) == bool(
        re.search(r"g\)|mrf|'ou'", str(MODELS[request.param].formula))
    )
    positions = rng.normal(0, 0.7, (3, size))
    return MODELS[request.param], partition, joint, positions


def test_the_gradient_is_that_of_the_density(case):
    _, _, joint, positions = case
    for position in positions:
        expected = jacobian(lambda at: joint.tape.log_density(at)[0], position)
        assert joint.tape.log_density(position)[1] == pytest.approx(expected, abs=1e-5)


def test_the_density_is_the_joint_models_with_its_jacobian(case):
    model, partition, joint, positions = case
    structure, pymc_model = joint.structure, model.to_pymc(table())
    plain = pm.model.transform.conditioning.remove_value_transforms(pymc_model)
    logp, names = plain.compile_logp(mode="FAST_COMPILE"), [rv.name for rv in plain.free_RVs]

    def point(position):
        rho, latent = joint.outward(position[None])
        values = named_draws(
            structure, rho, latent, structure.coefficients(structure.rectifier(latent))
        )
        return {name: values[name][0] for name in names}

    def gap(position):
        volume = jacobian(lambda at: np.hstack(list(point(at).values())), position)
        wall = logsumexp(partition @ [*joint.outward(position)[0], 1])
        expected = logp(point(position)) + np.linalg.slogdet(volume)[1] - wall
        return joint.tape.log_density(position)[0] - expected

    assert np.ptp([gap(position) for position in positions]) < 1e-4


@pytest.mark.parametrize("name", ["an end", "a modelled end", "an edge"])
def test_no_position_is_beyond_a_wall(name):
    solution = MODELS[name]._solve(table(), None, None)
    frame, count = (
        Frame(solution, solution.mode, solution.mode.point.factor),
        len(solution.mode.rho),
    )
    tape = JointDensity(frame, compile_likelihood(solution), np.zeros((1, count + 1))).tape
    positions = np.random.default_rng(0).normal(0, 3, (200, len(tape.position)))
    assert np.isfinite([tape.log_density(position)[0] for position in positions]).all()


@pytest.mark.filterwarnings("error::numba.NumbaWarning")
def test_a_long_response_is_not_built_into_the_code():
    data = table(140_000)  # over a megabyte a column, which Numba could not cache
    solution = gm.GAM("count ~ x", "poisson")._solve(data, None, None)
    likelihood, counts = compile_likelihood(solution), data["count"].to_numpy()
    eta, tape = data["x"].to_numpy(copy=True), Tape(len(data))
    likelihood.add_to(tape, tape.position, tape.new([]), tape.new([]))
    value, gradient = tape.log_density(eta)
    assert value == pytest.approx(poisson.logpmf(counts, np.exp(eta)).sum())
    np.testing.assert_allclose(gradient, counts - np.exp(eta), atol=1e-12)


@pytest.mark.parametrize("levels", [1, 3, 400])
def test_a_product_and_its_transpose_are_numpy_s_however_they_are_stored(levels):
    rng, tape = np.random.default_rng(0), Tape(3 + 21 * levels)
    level = rng.integers(levels, size=(1001, 1))
    matrix = rng.normal(size=(1001, len(tape.position))) * ((tape.position + 18) // 21 == level + 1)
    outputs, position = tape.affine(0.5, matrix, tape.position), rng.normal(size=matrix.shape[1])
    steps.within_mode(tape, outputs, np.eye(1001, 1002))
    values = 0.5 + matrix @ position
    np.testing.assert_allclose(tape.read(outputs, position), values, atol=1e-12)
    gradient = tape.log_density(position)[1]
    np.testing.assert_allclose(gradient, -softmax(values) @ matrix, atol=1e-12)


def test_the_joint_model_holds_no_correlation_table_as_a_constant():
    model = gm.GAM("y ~ gp(x)").to_pymc(table())
    size = len(model.coords["gp(x)_z_dim"])
    for node in ancestors([model.dlogp()]):
        assert not (isinstance(node, Constant) and np.size(node.data) >= size**2)


def test_a_prior_may_hold_a_shared_variable():
    def draws(scale):
        model = gm.GAM("y ~ x", priors={"x": pm.Laplace.dist(0, scale)})
        data = {"x": np.arange(8.0), "y": np.cos(np.arange(8.0))}
        return model.fit(data, inference="joint_nuts", progressbar=False).idata.posterior["x"]

    shared, plain = draws(pytensor.shared(0.02)), draws(0.02)
    assert float(shared.std()) == pytest.approx(float(plain.std()), rel=0.15)


def test_a_share_that_rounds_to_one_keeps_its_gradient():
    model = gm.GAM(["count ~ x", "psi ~ z"], "zero_inflated_poisson")
    likelihood, counts = compile_likelihood(model._solve(table(), None, None)), table()["count"]
    eta, tape = table()["x"].to_numpy(), Tape(2 * len(counts))
    likelihood.add_to(tape, tape.position, tape.new([]), tape.new([]))
    value, gradient = tape.log_density(np.append(eta, np.linspace(25, 800, len(eta))))
    assert value == pytest.approx(poisson.logpmf(counts, np.exp(eta)).sum())
    np.testing.assert_allclose(gradient, np.append(counts - np.exp(eta), 0 * eta), atol=1e-6)
