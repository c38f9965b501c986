import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gampymc as gm
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.lines import Line, penalised
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.modes import minimise
from gampymc.laplace.scan import _minima
from gampymc.laplace.search import family_mask
from gampymc.latent.likelihood import RowLikelihood
from gampymc.latent.limits import build_within_limits
from gampymc.latent.model import assemble
from gampymc.latent.serial_errors import term_specs
from tests.simulate import reference_data

SMALL = "y ~ s(x0, k=8) + s(x2, k=12)"
GAUSSIAN = {
    "smooths": (SMALL, None),
    "tensor, groups, by": ("y ~ te(x0, x1, k=4) + re(g) + s(x2, by=h, k=10) + x3", None),
    "length scales": ("y ~ gp(x2, by=h) + gp(x0, kernel='matern52')", None),
    "correlated": ("y ~ s(x2, k=8) + (x0 + x1|g)", None),
    "grouped": ("y ~ s(x0, by=g) + (x1|many) + fs(x2, other, k=4)", None),
    "bounded and pinned": (SMALL, {"s(x0)": 1.5, "s(x2)": pm.Uniform.dist(1, 9)}),
}
OTHERS = [(SMALL, f) for f in ("poisson", "bernoulli", "gamma", "t", "negativebinomial", "beta")]
OTHERS += [
    (["y ~ (x1|many) + fs(x2, other, k=4)", "sigma ~ re(other)"], "gaussian"),
    ("y ~ gp(x2) + re(g) + te(x0, x1, k=4)", "negativebinomial"),
    (["y ~ s(x2, k=12) + re(g)", "sigma ~ s(x1, k=6)"], "t"),
    (["y ~ s(x2, k=12)", "sigma ~ s(x1, k=6)"], "gaussian"),
]

pytestmark = pytest.mark.filterwarnings("ignore:The basis of")


def solve(formula, family="gaussian", priors=None, n=300, weights=None):
    data = reference_data(n, family).assign(many=np.arange(n) % 60, other=np.arange(n) % 53)
    return gm.GAM(formula, family, priors=priors)._solve(data, None, weights)


def check_derivatives(solution):
    criterion, u = solution.criterion, solution.mode.point.latent
    assert np.abs(criterion.derivatives(solution.mode.point).gradient).max() < 1e-4
    rho, h = solution.mode.rho + 0.3, 1e-4
    exact = criterion.derivatives(criterion.at(rho, u))
    for k, step in enumerate(h * np.eye(len(rho))):
        up, down = criterion.at(rho + step, u), criterion.at(rho - step, u)
        bend = criterion.derivatives(up).gradient - criterion.derivatives(down).gradient
        assert_allclose(exact.gradient[k], (up.value - down.value) / (2 * h), rtol=1e-5, atol=2e-5)
        assert_allclose(exact.hessian[k], bend / (2 * h), rtol=1e-5, atol=5e-5)
        assert_allclose(exact.jacobian[k], (up.latent - down.latent) / (2 * h), atol=1e-5)


@pytest.mark.parametrize("case", GAUSSIAN)
def test_gaussian_derivatives_agree_with_finite_differences(case):
    check_derivatives(solve(GAUSSIAN[case][0], priors=GAUSSIAN[case][1]))


@pytest.mark.parametrize(("formula", "family"), OTHERS, ids=str)
def test_laml_derivatives_agree_with_finite_differences(formula, family):
    check_derivatives(solve(formula, family))


@pytest.mark.parametrize("case", GAUSSIAN)
def test_the_compiled_criterion_equals_the_plain_one(case):
    solution = solve(GAUSSIAN[case][0], priors=GAUSSIAN[case][1])
    criterion, rng = solution.criterion, np.random.default_rng(0)
    marginal = Marginal.from_criterion(criterion)
    for rho in solution.mode.rho + rng.normal(size=(4, len(solution.mode.rho))):
        point = criterion.at(rho, solution.mode.point.latent)
        value, gradient = marginal.gradient(rho)
        assert_allclose([value, marginal.values(rho[None])[0]], point.value, rtol=0, atol=1e-7)
        assert_allclose(gradient, criterion.derivatives(point).gradient, atol=1e-6)
        assert_allclose(marginal.edf(rho[None]).sum(), point.edf().sum(), atol=1e-6)

    draws, mean = marginal.draw(np.tile(rho, (4000, 1)), rng.normal(size=(4000, len(point.latent))))
    assert_allclose(mean, point.latent, atol=1e-6)
    precision = point.expansion.curvature + point.precision
    distances = np.vecdot(draws - mean, (precision @ (draws - mean).T).T)
    assert stats.kstest(distances, stats.chi2(len(mean)).cdf).pvalue > 1e-3


@pytest.mark.parametrize("case", GAUSSIAN)
def test_the_compiled_descent_ends_where_newtons_method_does(case):
    solution = solve(GAUSSIAN[case][0], priors=GAUSSIAN[case][1])
    criterion, mode = solution.criterion, solution.mode
    start = mode.rho + mode.scale @ np.random.default_rng(0).normal(size=len(mode.rho))
    newton = minimise(criterion, start, mode.point.latent)
    assert_allclose(Marginal.from_criterion(criterion).descend(start, 1e-8), newton.rho, atol=1e-6)


def test_rounding_does_not_depend_on_where_arrays_lie():
    data, model = reference_data(30), gm.GAM("y ~ s(x0, k=10)")
    assert len({model.laplace(data).hessian.tobytes() for _ in range(30)}) == 1


def test_lines_equal_whole_factorisations():
    solution = solve(GAUSSIAN["tensor, groups, by"][0])
    criterion, point = solution.criterion, solution.mode.point
    marginal, axes = Marginal.from_criterion(criterion), np.eye(len(point.rho))
    here = np.array(marginal.evaluate(point.rho[None]))
    sds = [k for k in range(len(axes)) if len(penalised(criterion, k))]
    assert len(sds) >= 4
    for k in sds:
        rho = point.rho + np.outer(np.linspace(-16, 16, 21), axes[k])
        rises = Line.through(criterion, point, k).rises(rho[:, k])
        assert_allclose(here + rises, marginal.evaluate(rho), atol=1e-4)


@pytest.mark.parametrize("family", ["bernoulli", "gamma"])
def test_with_many_rows_the_mode_is_still_found_to_a_small_share_of_an_sd(family):
    solution = solve(SMALL, family, n=60_000)
    exact = minimise(solution.criterion, solution.mode.rho, solution.mode.point.latent, 1e-6)
    assert exact.distance(solution.mode.rho) < 0.04


def test_the_criterion_is_the_dense_density_of_y():
    data, weights = reference_data(120), np.linspace(0.5, 2, 120)
    priors = {
        "Intercept": pm.Normal.dist(1, 3),
        "x3": pm.Normal.dist(-1, 2),
        "s(x2)": pm.HalfNormal.dist(5),
        "re(g)": pm.Exponential.dist(0.5),
        "sigma": pm.Gamma.dist(2, 1),
    }
    model = gm.GAM("y ~ x3 + s(x2, k=12) + re(g)", priors=priors)
    step, solution = model.laplace(data, weights=weights), model._solve(data, None, weights)
    (smooth,) = (part.shrinkage for part in solution.structure.parts if part.name == "s(x2)")
    basis = solution.structure.term("s(x2)").basis.rows(solution.problem.observations.table)
    x, x3, g = basis.dense() @ smooth.root, data.x3.to_numpy(), data.g.to_numpy()

    def dense(rho):
        sd, group, sigma = values = np.exp(-rho / 2)
        covariance = 9 + 4 * np.outer(x3, x3) + group**2 * (g[:, None] == g)
        covariance += x / (smooth.fixed + smooth.penalties[0] / sd**2) @ x.T
        y = stats.multivariate_normal(1 - x3, covariance + np.diag(sigma**2 / weights))
        prior = stats.halfnorm(scale=5).logpdf(sd) + stats.expon(scale=2).logpdf(group)
        return y.logpdf(data.y) + prior + stats.gamma(2).logpdf(sigma) + np.log(values).sum()

    points = step.rho_hat + np.random.default_rng(0).normal(size=(8, 3))
    assert np.ptp([step.criterion(rho) + dense(rho) for rho in points]) < 1e-8


@pytest.mark.parametrize("formula", [SMALL, "y ~ gp(x2, corrlen=0.2) + re(g) + h"])
def test_the_criterion_is_the_joint_pymc_model_with_the_coefficients_integrated_out(formula):
    data, model = reference_data(80), gm.GAM(formula)
    step, joint = model.laplace(data), model.to_pymc(data)
    both = joint.compile_fn([joint.logp(), *joint.replace_rvs_by_values([joint["rho"]])],
                            inputs=joint.value_vars, mode="FAST_COMPILE")  # fmt: skip
    standard = [rv for rv in joint.free_RVs if rv.name.endswith("_z")]
    gradient = joint.compile_fn(joint.dlogp(standard), inputs=joint.value_vars, mode="FAST_COMPILE")
    start, rng = joint.initial_point(), np.random.default_rng(0)
    ends = np.cumsum([start[rv.name].size for rv in standard])

    def gap(logs):
        def at(z):
            parts = zip(standard, np.split(z, ends[:-1]), strict=True)
            return logs | {rv.name: part for rv, part in parts}

        # The density is Gaussian in z, so its gradient is linear and the integral is exact.
        slope = gradient(at(np.zeros(ends[-1])))
        precision = np.array([slope - gradient(at(unit)) for unit in np.eye(ends[-1])])
        peak, rho = both(at(np.linalg.solve(precision, slope)))
        return peak - np.linalg.slogdet(precision)[1] / 2 + step.criterion(rho)

    names = [name for name in start if name.endswith("_log__")]
    assert np.ptp([gap({n: rng.normal(0.5, 0.5) for n in names}) for _ in range(4)]) < 1e-8


def test_the_scan_reaches_a_mode_that_overlapping_columns_hide():
    x = [1.02, 1.19, 1.22, 2.11, 2.87, 6.04, 9.99, 12.63, 25.76, 26.1, 38.08, 40.14, 48.58, 55.91]
    y = [174, 159, 170, 163, 132, 285, 1175, 1014, 218, 196, 169, 182, 138, 182]
    x += [79.6, 79.67, 133.64, 171.47, 177.52, 273.26, 396.73]
    y += [149, 146, 150, 161, 141, 150, 154]
    process = gm.Matern1d(np.linspace(1.02, 396.73, 31), 65.95, 1, nu=1.5, energy=0.99)
    level = gm.Scalar((np.log(np.mean(y)), 2.5**-2))
    step = gm.GAM(level + process(gm.x), "poisson").laplace(x, y)
    nearest = min(step.criterion([rho]) for rho in np.arange(-12.0, 0))
    assert step.criterion(step.rho_hat) < nearest - 200


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ g + s(x0, by=g, k=25)", "poisson"),
        ("y ~ 0 + s(x0, by=g, k=25)", "bernoulli"),
        ("y ~ x3 + s(x1, k=4) + re(g) + s(x0, by=g, k=21) + s(x2, by=g, k=21)", "gamma"),
        (["y ~ g + s(x0, by=g, k=21)", "sigma ~ x1 + s(x2, by=g, k=21)"], "t"),
    ],
    ids=str,
)
def test_the_sds_of_many_levels_share_their_derivatives_of_the_rows(formula, family, monkeypatch):
    data = reference_data(700, family).assign(g=[f"level {i % 10}" for i in range(700)])
    model = gm.GAM(formula, family)
    problem = model._pose(data, None, None)
    built = assemble(problem, build_within_limits(term_specs(problem), problem.tables), {})
    criterion = Criterion(built.likelihood, built.structure.penalty, built.structure.hyperprior)
    prior, rng, h = criterion.hyperprior, np.random.default_rng(0), 1e-4
    rho = prior.to_rho(prior.logs)
    rho += 4 * ~family_mask(criterion) + rng.uniform(size=len(rho))
    point, counts = criterion.at(rho, np.zeros(built.design.size)), []
    plain = RowLikelihood.hessian_derivatives
    monkeypatch.setattr(
        RowLikelihood, "hessian_derivatives", lambda *a: counts.append(len(a[-1])) or plain(*a)
    )
    exact = criterion.derivatives(point)
    assert counts[0] < len(rho)
    for step in h * rng.normal(size=(2, len(rho))):
        up, down = (criterion.at(rho + sign * step, point.latent) for sign in (1, -1))
        bend = criterion.derivatives(up).gradient - criterion.derivatives(down).gradient
        assert_allclose(exact.gradient @ step / h, (up.value - down.value) / (2 * h), atol=2e-4)
        assert_allclose(exact.hessian @ step / h, bend / (2 * h), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(("depth", "expected"), [(0.0, {0, 2, 4, 6}), (1.0, {0, 4})])
def test_a_scan_can_leave_out_the_dips_that_a_chain_leaves_freely(depth, expected):
    """The point, at 0, lies after the third step. The dips are deep, its own, lower and shallow."""
    rises = np.array([3, 4.5, 0.1, 0.2, -2, 0.3, 0.25, 5])
    assert _minima(rises, len(rises), 3, depth) == expected
