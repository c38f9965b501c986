"""Models written twice, as a GAM and in plain PyMC, and long NUTS runs on the second.

The runs are too slow for the suite, so their summaries are stored in `nuts/`, with their data:

    python -m tests.acceptance.references [name ...]

The PyMC models take from gampymc only a spline's basis matrix and prior precisions. Knots and
priors are stated. The one default left is the vague prior of a spline's straight line: run this
again if that changes.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit, ndtr

import gampymc as gm
from tests.acceptance.agreement import example, moments

STORE = Path(__file__).with_name("nuts")
COMPARED_ROWS = 25

CURVE = f"s(x, knots={np.linspace(0, 1, 9).tolist()})"
SLOW_CURVE = f"s(x, knots={np.linspace(0, 1, 5).tolist()})"
CURVE_PRIORS = {"Intercept": pm.Normal.dist(0, 5), "s(x)": pm.HalfCauchy.dist(2)}


@dataclass(frozen=True)
class Case:
    """A GAM, and `observe(data, curve)`, which writes the same model in plain PyMC."""

    model: gm.GAM
    simulate: Callable
    observe: Callable
    weights: str | None = None
    centred: dict = field(default_factory=dict)  # By predictor: how many bends the data fix.


CASES: dict[str, Case] = {}


def case(simulate, formula, family, priors=None, link=None, **options):
    def register(observe):
        model = gm.GAM(formula, family, link=link, priors=CURVE_PRIORS | (priors or {}))
        CASES[observe.__name__] = Case(model, simulate, observe, **options)
        return observe

    return register


def wave(n, respond):
    """Simulate n rows, where `respond(rng, frame)` gives y. `f` is a sine wave in `x`."""

    def simulate(rng):
        frame = pd.DataFrame({"x": np.linspace(0, 1, n), "z": rng.normal(size=n)})
        frame["f"], frame["w"] = np.sin(2 * np.pi * frame.x), rng.integers(1, 5, n)
        frame["t"] = rng.uniform(0.5, 3, n)
        return frame.assign(y=respond(rng, frame)).drop(columns="f").round(5)

    return simulate


def dispersion_priors(name):
    return {f"{name}_Intercept": pm.Normal.dist(0, 5), f"{name}_s(x)": pm.HalfCauchy.dist(2)}


def beta_draws(rng, mean, kappa):
    return rng.beta(mean * kappa, (1 - mean) * kappa).clip(1e-4, 1 - 1e-4)


def negative_binomial_draws(rng, mean, alpha):
    return rng.negative_binomial(alpha, alpha / (alpha + mean))


@case(wave(400, lambda r, d: r.binomial(1, expit(2.5 * d.f - 1.5))), f"y ~ {CURVE}", "bernoulli")
def bernoulli(data, curve):
    pm.Bernoulli("y", logit_p=curve("mu"), observed=data.y)


@case(
    wave(120, lambda r, d: r.binomial(d.w, ndtr(d.f))),
    f"p(y, w) ~ {CURVE}",
    "binomial",
    link="probit",
)
def binomial_probit(data, curve):
    pm.Binomial("y", n=data.w.values, p=pm.math.invprobit(curve("mu")), observed=data.y)


@case(
    wave(100, lambda r, d: r.poisson(d.t * np.exp(d.f))),
    f"y ~ {CURVE} + offset(log(t))",
    "poisson",
    weights="w",
)
def poisson_offset_weights(data, curve):
    counts = pm.Poisson.dist(pm.math.exp(curve("mu", np.log(data.t.values))))
    pm.Potential("y", data.w.values * pm.logp(counts, data.y.values))


@case(
    wave(150, lambda r, d: negative_binomial_draws(r, np.exp(1.5 + d.f), 3)),
    f"y ~ {CURVE}",
    "negativebinomial",
    {"alpha": pm.LogNormal.dist(1, 2)},
)
def negative_binomial(data, curve):
    alpha = pm.LogNormal("alpha", 1, 2)
    pm.NegativeBinomial("y", mu=pm.math.exp(curve("mu")), alpha=alpha, observed=data.y)


@case(
    wave(100, lambda r, d: r.gamma(2 * d.w, np.exp(d.f) / (2 * d.w))),
    f"y ~ {CURVE}",
    "gamma",
    {"alpha": pm.LogNormal.dist(1, 2)},
    weights="w",
)
def gamma_weights(data, curve):
    shape = pm.LogNormal("alpha", 1, 2) * data.w.values
    pm.Gamma("y", shape, shape / pm.math.exp(curve("mu")), observed=data.y)


@case(
    wave(100, lambda r, d: beta_draws(r, expit(d.f - 0.5), 8)),
    f"y ~ {CURVE}",
    "beta",
    {"kappa": pm.LogNormal.dist(2, 2)},
)
def beta(data, curve):
    mean, kappa = pm.math.sigmoid(curve("mu")), pm.LogNormal("kappa", 2, 2)
    pm.Beta("y", mean * kappa, (1 - mean) * kappa, observed=data.y)


@case(
    wave(150, lambda r, d: d.f + 0.6 * r.standard_t(3, len(d)) / np.sqrt(d.w)),
    f"y ~ {CURVE}",
    "t",
    {"sigma": pm.HalfNormal.dist(2), "nu": pm.Gamma.dist(2, 0.1)},
    weights="w",
)
def student_weights(data, curve):
    scale, nu = pm.HalfNormal("sigma", 2) * data.w.values**-0.5, pm.Gamma("nu", 2, 0.1)
    pm.StudentT("y", nu=nu, mu=curve("mu"), sigma=scale, observed=data.y)


@case(
    wave(150, lambda r, d: r.normal(np.exp(1 + d.f / 2), 0.6)),
    f"y ~ {CURVE}",
    "gaussian",
    {"sigma": pm.HalfNormal.dist(2)},
    link="log",
)
def gaussian_log(data, curve):
    pm.Normal("y", pm.math.exp(curve("mu")), pm.HalfNormal("sigma", 2), observed=data.y)


@case(
    wave(100, lambda r, d: r.poisson(np.exp(1 + d.f + 0.15 * d.z))),
    f"y ~ z + {CURVE}",
    "poisson",
    {"z": pm.Laplace.dist(0, 0.03)},
)
def poisson_laplace_prior(data, curve):
    slope = pm.Laplace("z", 0, 0.03)
    pm.Poisson("y", pm.math.exp(curve("mu", slope * data.z.values)), observed=data.y)


@case(
    wave(100, lambda r, d: r.normal(d.f, 0.5)),
    f"y ~ z + {CURVE}",
    "gaussian",
    {"z": pm.HalfNormal.dist(1), "sigma": pm.HalfNormal.dist(2)},
)
def gaussian_positive_slope(data, curve):
    slope, sigma = pm.HalfNormal("z", 1), pm.HalfNormal("sigma", 2)
    pm.Normal("y", curve("mu", slope * data.z.values), sigma, observed=data.y)


@case(
    wave(500, lambda r, d: negative_binomial_draws(r, np.exp(2.5 + d.f / 2), np.exp(1 - d.f / 2))),
    [f"y ~ {CURVE}", f"alpha ~ {SLOW_CURVE}"],
    "negativebinomial",
    dispersion_priors("alpha"),
    centred={"alpha": 0},
)
def negative_binomial_dispersion(data, curve):
    mean, alpha = pm.math.exp(curve("mu")), pm.math.exp(curve("alpha"))
    pm.NegativeBinomial("y", mu=mean, alpha=alpha, observed=data.y)


@case(
    wave(400, lambda r, d: r.gamma(np.exp(2 + d.f), np.exp(-2))),
    [f"y ~ {CURVE}", f"alpha ~ {SLOW_CURVE}"],
    "gamma",
    dispersion_priors("alpha"),
)
def gamma_dispersion(data, curve):
    shape = pm.math.exp(curve("alpha"))
    pm.Gamma("y", shape, shape / pm.math.exp(curve("mu")), observed=data.y)


@case(
    wave(400, lambda r, d: beta_draws(r, expit(d.f), np.exp(2.5 + d.f))),
    [f"y ~ {CURVE}", f"kappa ~ {SLOW_CURVE}"],
    "beta",
    dispersion_priors("kappa"),
)
def beta_dispersion(data, curve):
    mean, kappa = pm.math.sigmoid(curve("mu")), pm.math.exp(curve("kappa"))
    pm.Beta("y", mean * kappa, (1 - mean) * kappa, observed=data.y)


@case(
    wave(400, lambda r, d: d.f + np.exp(d.f / 2 - 1) * r.standard_t(4, len(d))),
    [f"y ~ {CURVE}", f"sigma ~ {SLOW_CURVE}"],
    "t",
    dispersion_priors("sigma") | {"nu": pm.Gamma.dist(2, 0.1)},
)
def student_dispersion(data, curve):
    scale, nu = pm.math.exp(curve("sigma")), pm.Gamma("nu", 2, 0.1)
    pm.StudentT("y", nu=nu, mu=curve("mu"), sigma=scale, observed=data.y)


@case(
    lambda _: example("mcycle").set_axis(["x", "y"], axis=1),
    [f"y ~ s(x, knots={list(range(6, 57, 3))})", f"sigma ~ s(x, knots={list(range(8, 57, 6))})"],
    "gaussian",
    dispersion_priors("sigma")
    | {"Intercept": pm.Normal.dist(0, 50), "s(x)": pm.HalfCauchy.dist(200)},
    centred={"mu": 19, "sigma": 5},
)
def mcycle_location_scale(data, curve):
    pm.Normal("y", curve("mu", widths=(50, 200)), pm.math.exp(curve("sigma")), observed=data.y)


@case(
    wave(200, lambda r, d: r.poisson(np.maximum(60 * d.x - 30, 0))),
    f"y ~ {CURVE}",
    "poisson",
    centred={"mu": 0},
)
def poisson_zero_region(data, curve):
    pm.Poisson("y", pm.math.exp(curve("mu")), observed=data.y)


def spline_predictor(spec, data):
    """`curve(name)`, which adds an intercept and a spline to the current model, and gives η."""
    fit = spec.model.laplace(data, weights=spec.weights).solution

    def curve(name, rest=0.0, widths=(5, 2)):
        prefix = "" if name == "mu" else f"{name}_"
        label = f"{prefix}s(x)"
        prior = next(part.shrinkage for part in fit.structure.parts if part.name == label)
        basis = fit.structure.term(label).basis.rows(fit.problem.observations.table).dense()

        intercept = pm.Normal(f"{prefix}Intercept", 0, widths[0])
        sd = pm.HalfCauchy(f"{label}_sd", widths[1])
        scales = (prior.fixed + prior.penalties[0] / sd**2) ** -0.5
        split = 1 + spec.centred.get(name, 2)
        slow = pm.Normal(f"{prefix}slow", 0, scales[:split])
        fast = pm.Normal(f"{prefix}fast", shape=len(prior.fixed) - split) * scales[split:]
        eta = intercept + rest + pm.math.dot(basis @ prior.root, pm.math.concatenate([slow, fast]))
        pm.Deterministic(f"{name} link", eta[compared_rows(data)])
        return eta

    return curve


def compared_rows(data):
    return np.linspace(0, len(data) - 1, COMPARED_ROWS).astype(int)


def long_nuts(model, draws=4000):
    """The posterior of a run that has converged, and its number of divergences."""
    options = {"tune": 1500, "chains": 4, "target_accept": 0.97, "progressbar": False}
    trace = pm.sample(draws, model=model, random_seed=1, **options)
    return trace.posterior.to_dataset(), int(trace.sample_stats["diverging"].sum())


def store(name, data, quantities, divergences):
    """Write the data, and each quantity's mean, sd and the Monte Carlo error of that mean."""
    summaries = {
        key: moments(draws)
        | {"mcse": np.ravel(az.mcse(np.asarray(draws), chain_axis=0, draw_axis=1))}
        for key, draws in quantities.items()
    }
    worst = max((each["mcse"] / each["sd"]).max() for each in summaries.values())
    print(f"{name}: {divergences} divergences, largest MCSE {worst:.3f} sd", flush=True)
    record = {
        "divergences": divergences,
        "posterior": {
            key: {stat: [float(f"{v:.6g}") for v in values] for stat, values in each.items()}
            for key, each in summaries.items()
        },
        "data": data.to_dict("list"),
    }
    (STORE / f"{name}.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


def stored(name):
    """The data, and the summaries by quantity."""
    record = json.loads((STORE / f"{name}.json").read_text())
    return pd.DataFrame(record["data"]), record["posterior"]


def run_family(name):
    spec = CASES[name]
    data = spec.simulate(np.random.default_rng(list(name.encode())))
    with pm.Model() as model:
        spec.observe(data, spline_predictor(spec, data))
    posterior, divergences = long_nuts(model)
    quantities = {}
    for key, draws in posterior.items():
        if key.endswith("link") or key == "z":
            quantities[key] = draws
        elif key.endswith("_sd") or key in ("sigma", "nu", "alpha", "kappa"):
            quantities[f"log {key}"] = np.log(draws)
    store(name, data, quantities, divergences)


KERNELS = {"expsquared": pm.gp.cov.ExpQuad, "matern32": pm.gp.cov.Matern32}


def process_model(kernel):
    priors = {
        "Intercept": pm.Normal.dist(0, 2),
        "gp(x)": pm.HalfNormal.dist(2),
        "gp(x)_corrlen": pm.LogNormal.dist(-1.5, 0.7),
        "sigma": pm.HalfNormal.dist(1),
    }
    return gm.GAM(f"y ~ gp(x, kernel='{kernel}')", priors=priors)


def run_process(kernel):
    """The exact Gaussian process, with no basis at all."""
    rng = np.random.default_rng(list(kernel.encode()))
    x = np.sort(rng.uniform(size=40))
    data = pd.DataFrame({"x": x, "y": rng.normal(np.sin(9 * x) + x, 0.25)}).round(5)
    inputs = data[["x"]].values
    with pm.Model() as model:
        sd, length = pm.HalfNormal("gp(x)_sd", 2), pm.LogNormal("gp(x)_corrlen", -1.5, 0.7)
        covariance = pm.gp.cov.Constant(2**2) + sd**2 * KERNELS[kernel](1, ls=length)
        process = pm.gp.Marginal(cov_func=covariance)
        process.marginal_likelihood("y", inputs, data.y.values, sigma=pm.HalfNormal("sigma", 1))
    posterior, divergences = long_nuts(model, 2500)
    with model:
        process.conditional("f", inputs[compared_rows(data)])
        curves = pm.sample_posterior_predictive(
            posterior, var_names=["f"], random_seed=1, progressbar=False
        )
    quantities = {f"log {key}": np.log(draws) for key, draws in posterior.items()}
    store(kernel, data, quantities | {"mu link": curves.posterior_predictive["f"]}, divergences)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [*CASES, *KERNELS]:
        (run_process if wanted in KERNELS else run_family)(wanted)
