"""Simulate a small map, and store long NUTS on BYM2 written with `pm.ICAR`.

    python -m tests.acceptance.maps.recipe && Rscript tests/acceptance/maps/recipe.R

The map has a mainland of 50 regions, a group of 8 and two islands. Four regions have no rows.
"""

import json
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from tests.acceptance.agreement import moments
from tests.maps import bym2_covariance, icar, random_map

STORE = Path(__file__).parent
SIZES, EMPTY = (50, 8, 1, 1), [3, 20, 52, 59]


def simulate():
    rng = np.random.default_rng(0)
    parts = [random_map(n, rng)[1] if n > 1 else np.zeros((1, 1), bool) for n in SIZES]
    adjacency = sparse.block_diag(parts).toarray()
    size = len(adjacency)
    effect = 0.8 * rng.multivariate_normal(np.zeros(size), bym2_covariance(adjacency, 0.8))
    x, expected = rng.normal(size=size).round(3), rng.gamma(3, 0.6, size).round(3)
    cases = rng.poisson(expected * np.exp(0.3 * x + effect))
    data = pd.DataFrame({"region": range(size), "x": x, "expected": expected, "cases": cases})
    return data.drop(EMPTY), adjacency


def model(data, adjacency):
    with pm.Model() as written:
        sd, mix = pm.HalfNormal("sd", 1), pm.Beta("mix", 2, 2)
        ends, spatial = np.cumsum(SIZES), []
        for i, own in enumerate(map(slice, ends - SIZES, ends)):
            linked = SIZES[i] > 1
            spatial += [icar(f"s{i}", adjacency[own, own]) if linked else pm.Normal(f"s{i}")[None]]
        plain = pm.Normal("v", shape=len(adjacency))
        both = pt.sqrt(mix) * pt.concatenate(spatial) + pt.sqrt(1 - mix) * plain
        effect = pm.Deterministic("effect", sd * both)
        eta = pm.Normal("Intercept", 0, 2) + pm.Normal("x", 0, 1) * data.x.to_numpy()
        rate = data.expected.to_numpy() * pt.exp(eta + effect[data.region.to_numpy()])
        pm.Poisson("cases", rate, observed=data.cases.to_numpy())
    return written


if __name__ == "__main__":
    data, adjacency = simulate()
    data.to_csv(STORE / "counts.csv", index=False)
    pairs = np.argwhere(np.triu(adjacency + np.eye(len(adjacency))))
    pd.DataFrame(pairs, columns=["a", "b"]).to_csv(STORE / "pairs.csv", index=False)
    with model(data, adjacency):
        trace = pm.sample(10_000, tune=1000, chains=4, cores=1, target_accept=0.9, random_seed=0)
    names = ["sd", "mix", "Intercept", "x", "effect"]
    print(az.summary(trace, names[:4]), "divergences:", int(trace.sample_stats.diverging.sum()))
    found = {name: moments(trace.posterior[name]) for name in names}
    rounded = {
        name: {k: v.round(4).tolist() for k, v in own.items()} for name, own in found.items()
    }
    (STORE / "nuts.json").write_text(json.dumps(rounded) + "\n")
