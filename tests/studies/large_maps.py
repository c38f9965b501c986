"""A large map's default route against long NUTS on the same BYM2 model, written with `pm.ICAR`.

    python -m tests.studies.large_maps [--regions 3000] [--count 1] [--spatial 0.24] [--noise 0]

Means should agree within 0.15 sd, and sds within 10%. It takes a few minutes.
"""

import argparse

import numpy as np
import nutpie
import pymc as pm

import gampymc as gm
from tests.benchmarks.maps import FORMULA, PYMC_DRAWS, bym2_model, convergence, simulate
from tests.maps import neighbours

NAMES = {"sd": "mrf(region)_sd", "mix": "mrf(region)_mix", "Intercept": "Intercept", "x": "x"}


def main(**settings):
    data, adjacency = simulate(**settings)
    priors = dict.fromkeys(["Intercept", "x"], pm.Normal.dist(0, 2.5))
    priors["mrf(region)_sd"] = pm.HalfNormal.dist(1)
    graph = {"W": neighbours(adjacency, range(len(data)))}
    model = gm.GAM(FORMULA, "poisson", priors=priors, constants=graph)
    ours = model.fit(data, progressbar=False).idata.posterior
    compiled = nutpie.compile_pymc_model(bym2_model(data, adjacency, pm.HalfNormal.dist(1)))
    theirs = nutpie.sample(compiled, draws=PYMC_DRAWS, chains=4, seed=0, progress_bar=False)
    divergences = int(theirs.sample_stats["diverging"].sum())
    print(f"NUTS: {convergence(theirs.posterior, NAMES, 'effect')}, {divergences} divergences")
    print("| Variable | Greatest shift of a mean, in sds | Ratios of sds |\n|---|--:|--:|")
    for name, own in (NAMES | {"effect": "mrf(region)"}).items():
        a, b = (np.atleast_3d(each)[..., :100] for each in (ours[own], theirs.posterior[name]))
        shifts = (a.mean((0, 1)) - b.mean((0, 1))) / b.std((0, 1))
        ratios = a.std((0, 1)) / b.std((0, 1))
        print(f"| {name} | {np.abs(shifts).max():.3f} | {ratios.min():.3f} to {ratios.max():.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", type=int, default=3000)
    for option, default in {"count": 1, "spatial": 0.24, "noise": 0}.items():
        parser.add_argument(f"--{option}", type=float, default=default)
    main(**vars(parser.parse_args()))
