"""The default fit of each model in `benchmarks/cliffs.py`, against long NUTS on its PyMC model.

    python -m tests.studies.cliffs [--only separated surfaces ...] [--draws 4000] [--store]

The reference is nutpie on the plain non-centred model. It takes from the fit only its first point,
since a chain that starts at a rate of e³⁰ never recovers. It needs a minute for a small model,
and far longer for the largest. `--store` keeps its summaries for `acceptance/test_cliffs.py`, which
needs new ones if a default prior or basis changes. Toenail and grouseticks are read from R.
"""

import argparse
import warnings

import arviz as az
import numpy as np
import nutpie

from tests.acceptance.agreement import MEAN_TOLERANCE, SD_TOLERANCE, errors, moments
from tests.acceptance.references import compared_rows, store
from tests.benchmarks.cliffs import CASES


def quantities(fit, posterior, data):
    """The link at some rows, and any ρ, from draws of the model's variables."""
    table, structure, link = fit.observations.table.take(compared_rows(data)), fit.structure, 0.0
    for term in structure.terms["mu"]:
        draws = np.atleast_3d(posterior[structure.names[term.label]].values)
        link = link + draws @ term.basis.rows(table).dense().T
    return {"link": link, "rho": posterior["rho"].values}


def worst_error(draws, method):
    """The largest Monte Carlo error of a mean or an sd, in sds."""
    error = az.mcse(draws, method=method, chain_axis=0, draw_axis=1)
    return np.max(error / moments(draws)["sd"])


def compare(name, options):
    case = CASES[name]
    data = case.typed(case.data())
    fit = case.model().fit(data, progressbar=False)
    model, posterior = fit.pymc_model, fit.idata.posterior
    start = {rv.name: posterior[rv.name].values[0, 0] for rv in model.free_RVs}
    compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
    settings = {"tune": 700, "chains": options.chains, "target_accept": options.accept}
    trace = nutpie.sample(compiled, draws=options.draws, seed=1, progress_bar=False, **settings)
    ours, theirs = (quantities(fit, each.posterior, data) for each in (fit.idata, trace))
    divergences = int(trace.sample_stats["diverging"].sum())
    if options.store:
        store(name, data[[]], theirs, divergences)
    for key, draws in theirs.items():
        mean, sd = errors(moments(ours[key]), moments(draws))
        noise = [np.hypot(*(worst_error(q, m) for q in (ours[key], draws))) for m in ("mean", "sd")]
        excess = np.max((np.array([mean, sd]) - (MEAN_TOLERANCE, SD_TOLERANCE)) / noise)
        verdict = "met" if excess < 0 else "too noisy to tell" if excess < 2 else "**missed**"
        cells = name, fit.posterior.problem or fit.inference, divergences, key, mean, sd, *noise
        row = "| {} | {} | {} | {} | {:.2f} | {:.0%} | {:.2f}, {:.0%} |".format(*cells)
        print(f"{row} {verdict} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=4000, help="in each chain of the reference")
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--accept", type=float, default=0.97, help="its target_accept")
    parser.add_argument("--store", action="store_true")
    arguments = parser.parse_args()
    print(
        "| Model | Route | The reference's divergences | Of | Worst mean, in sds | Worst sd ",
        end="",
    )
    print("| Monte Carlo errors | |\n|---|---|--:|---|--:|--:|--:|---|")
    with warnings.catch_warnings(action="ignore"):
        for each in arguments.only:
            compare(each, arguments)
