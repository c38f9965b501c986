"""How each Python library fits a task. As a script, it measures one and prints the figures.

Each contender imports its library itself, because some run where gampymc is not installed.
"""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import logit

from tests.benchmarks.harness import measure

LINKS = {"gaussian": np.asarray, "poisson": np.log, "bernoulli": logit}
NUTS = {"chains": 4, "cores": 2, "random_seed": 0, "quiet": True}
NUTS |= {"compute_convergence_checks": False}


@dataclass(frozen=True)
class Entry:
    """The timed `call(data)`, and what is read from its result afterwards.

    `link(result, data)` is the fitted predictor. A sampler warms up by `compile(data)`.
    """

    packages: tuple[str, ...]
    call: Callable
    link: Callable
    notes: Callable = lambda result: {}
    compile: Callable | None = None


def _some(idata, most=200):
    """The posterior, with at most `most` elements of each variable."""
    posterior = idata["posterior"].to_dataset()
    return posterior.isel({d: slice(most) for d in posterior.dims if d not in ("chain", "draw")})


def smallest_ess(idata):
    import arviz as az

    return min(float(values.min()) for values in az.ess(_some(idata)).values())


def _sampler_notes(idata):
    import arviz as az

    return {
        "ess": smallest_ess(idata),
        "sampling": idata["posterior"].attrs["sampling_time"],
        "r_hat": max(float(values.max()) for values in az.rhat(_some(idata)).values()),
        "divergent": float(idata["sample_stats"]["diverging"].mean()),
    }


def _model(task):
    """The task's model with our defaults, so its bases size themselves."""
    import gampymc as gm

    return gm.GAM(re.sub(r", k=\d+", "", task.formula), task.family)


def laplace(task, _):
    link = LINKS[task.family]
    return Entry(("gampymc",), _model(task).laplace, lambda step, data: link(step.predict(data)))


def fit(task, _):
    model = _model(task)

    def call(data):
        fitted = model.fit(data, progressbar=False)
        return SimpleNamespace(fit=fitted, idata=fitted.idata)

    return Entry(
        ("gampymc",),
        call,
        lambda result, data: result.fit.predict_interval(data, "link")["mean"],
        lambda result: {"ess": smallest_ess(result.idata), "route": result.fit.inference},
    )


def predict_interval(task, everything):
    fitted = _model(task).fit(everything[: task.warm_up_rows], progressbar=False)
    return Entry(
        ("gampymc",), fitted.predict_interval, lambda band, data: band["mean"][: len(data)]
    )


def _pymc_model(solution, centred):
    """The model of `to_pymc`, or the same with its coefficients centred."""
    import pymc as pm

    from gampymc.backend.joint import declare_coefficients
    from gampymc.backend.variables import coordinates, declare_hypers, observe, prior_sds
    from gampymc.latent.names import ROW

    structure, seen = solution.structure, solution.problem.observations

    def standard(part):
        sds = prior_sds(part, values)
        return pm.Normal(f"{part.name}_u", 0, sds, shape=part.size) / sds

    with pm.Model(coords=coordinates(structure) | {ROW: seen.rows}) as model:
        values = declare_hypers(structure)
        coefficients = declare_coefficients(structure, values, standard if centred else None)
        felt = structure.felt(solution.mode.rho)
        observe(structure, seen, solution.problem.response, coefficients, values, felt)
    return model


def joint_nuts(task, everything, centred, adaptation):
    import pymc as pm

    solution = _model(task).laplace(everything).solution
    options = NUTS | {"model": _pymc_model(solution, centred), "nuts": {"adaptation": adaptation}}

    def call(_, draws=task.draws):
        return pm.sample(2 * draws, tune=draws, nuts_sampler="nutpie", **options)

    def link(idata, data):
        table = solution.problem.observations.table.take(slice(len(data)))
        means = idata["posterior"].to_dataset().mean(("chain", "draw"))
        return sum(
            term.basis.rows(table).matrix() @ np.atleast_1d(means[label])
            for label, term in solution.structure.by_label.items()
        )

    return Entry(("pymc", "nutpie"), call, link, _sampler_notes, partial(call, draws=5))


def _smooths(task):
    """The column and the basis size of each `s(x, k=)` in the formula."""
    return {name: int(k) for name, k in re.findall(r"s\((\w+), k=(\d+)\)", task.formula)}


def gamfit_reml(task, _):
    import gamfit

    return Entry(
        ("gamfit",),
        partial(gamfit.fit, formula=task.formula, family=task.family),
        lambda model, data: model.predict(data, interval=0.9)["linear_predictor_plugin"],
    )


def pygam_search(task, _):
    import pygam

    smooths = _smooths(task)
    kind = {"gaussian": "LinearGAM", "poisson": "PoissonGAM", "bernoulli": "LogisticGAM"}

    def call(data):
        terms = [pygam.s(i, n_splines=k) for i, k in enumerate(smooths.values())]
        model = getattr(pygam, kind[task.family])(sum(terms[1:], terms[0]))
        return model.gridsearch(data[[*smooths]].to_numpy(), data["y"].to_numpy(), progress=False)

    def link(model, data):
        return LINKS[task.family](model.predict_mu(data[[*smooths]].to_numpy()))

    return Entry(("pygam",), call, link)


def _algebra(package, library, x, model):
    """The fit and the predictions of a Gaussian process plus a line."""

    def call(data):
        smooth = library.ExpSquared1d(np.linspace(0, 1, 100), corrlen=0.05, sigma=1, energy=0.9999)
        formula = smooth(x) + library.Scalar() * x + library.Scalar()
        t, y = data["x0"].to_numpy(), data["y"].to_numpy()
        return model(formula).fit(t, y).predict(t)

    return Entry((package,), call, lambda mean, data: mean[: len(data)])


def our_algebra(task, _, sigma=None):
    import gampymc as gm

    return _algebra("gampymc", gm, gm.x, partial(gm.GAM, priors=sigma and {"sigma": sigma}))


def gammy_algebra(task, _, sigma=None):
    import gammy

    pinned = sigma and partial(gammy.numpy.GAM, tau=gammy.numpy.Delta(sigma**-2))
    return _algebra("gammy", gammy, gammy.arraymapper.x, pinned or gammy.bayespy.GAM)


SAMPLERS = {
    f"NUTS, {form}, {adaptation}": partial(joint_nuts, centred=centred, adaptation=adaptation)
    for form, centred in [("centred", True), ("non-centred", False)]
    for adaptation in ("diag", "low_rank")
}
CONTENDERS = {
    "`laplace`": laplace,
    "`fit`": fit,
    "`predict_interval`": predict_interval,
    "`fit`, `predict`": our_algebra,
    "`fit`, `predict`, noise pinned": partial(our_algebra, sigma=0.3),
    **SAMPLERS,
    "gamfit": gamfit_reml,
    "pyGAM grid search": pygam_search,
    "gammy BayesPy": gammy_algebra,
    "gammy NumPy": partial(gammy_algebra, sigma=0.3),
}


def figures(task):
    """The time, memory and error of the task's contender, and whatever else it notes."""
    data = pd.DataFrame(
        {name: np.fromfile(Path(task.folder, name)) for name in task.columns.split()}
    )
    if "g" in data:
        data["g"] = pd.Categorical(data["g"].astype(int))
    truth = data.pop("truth")[: task.scored_rows].to_numpy()
    entry = CONTENDERS[task.contender](task, data)
    (entry.compile or entry.call)(data[: task.warm_up_rows])
    result, cost = measure(partial(entry.call, data), task.budget, task.limit)
    error = np.asarray(entry.link(result, data[: task.scored_rows])) - truth
    library = ", ".join(f"{name} {version(name)}" for name in entry.packages)
    return cost | entry.notes(result) | {"rmse": np.sqrt(np.mean(error**2)), "library": library}


if __name__ == "__main__":
    print(json.dumps(figures(SimpleNamespace(**json.loads(sys.argv[1])))))
