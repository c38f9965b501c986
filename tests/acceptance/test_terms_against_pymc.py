"""Every type of term against plain `pm.sample` on the model that `to_pymc` gives.

The data are weak, so that the hyperparameters matter and the non-centred model mixes well. The
priors have light tails, so that a few thousand draws fix each posterior sd to about 2%.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import gampymc as gm
from tests.acceptance.agreement import assert_agree, moments

MODELS = {
    "gaussian": "s(a, by=g, k=6) + s(b, by=z, k=6) + s(hour, period=24, k=6)"
    " + s(c, knots=[0.2, 0.3, 0.7]) + re(site) + re(site, z)",
    "poisson": "s(a, b, k=10) + te(c, hour, k=4, period=(None, 24)) + ti(a, z, k=4)"
    " + fs(b, site, k=4) + gp(d, energy=0.999) + offset(log(exposure))",
}


def simulate(family, n=150):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(n, 4)), columns=list("abcd")).assign(
        z=rng.normal(size=n),
        hour=rng.uniform(0, 24, n),
        g=rng.choice(["p", "q"], n),
        site=rng.integers(6, size=n),
        exposure=rng.uniform(2, 4, n),
    )
    curves = np.sin(4 * data.a) + data.b * data.z + np.cos(data.hour / 24 * 2 * np.pi)
    eta = (curves + 4 * (data.c - 0.5) ** 2 + rng.normal(size=6)[data.site]) / 3
    if family == "gaussian":
        return data.assign(y=rng.normal(eta, 0.7))
    return data.assign(y=rng.poisson(data.exposure * np.exp(eta + np.sin(4 * data.d) / 3)))


@pytest.mark.parametrize("family", MODELS)
def test_terms_match_nuts_on_the_joint_model(family):
    data, formula = simulate(family), f"y ~ {MODELS[family]}"
    structure = gm.GAM(formula, family).laplace(data).solution.structure
    priors = {h.name: pm.Gamma.dist(3, 12) for h in structure.hypers}
    model = gm.GAM(formula, family, priors=priors)

    fit = model.fit(data, draws=2000, progressbar=False)
    assert fit.inference in ("importance", "nuts")
    options = {"tune": 600, "chains": 2, "target_accept": 0.95, "progressbar": False}
    trace = pm.sample(3000, model=model.to_pymc(data), random_seed=1, **options)
    assert trace.sample_stats["diverging"].mean() < 0.001

    table, total = fit.observations.table.take(slice(15)), 0
    for label in fit.labels:
        basis = fit.structure.term(label).basis.rows(table).dense()
        ours, theirs = (
            np.atleast_3d(each.posterior[label].values) @ basis.T for each in (fit.idata, trace)
        )
        seen, total = basis.any(axis=1), total + theirs
        assert_agree(moments(ours[..., seen]), moments(theirs[..., seen]), label)
    if family == "poisson":
        total += np.log(data.exposure.values[:15])
    assert_agree(moments(fit.predict_draws(data[:15], "link")), moments(total), "the link")
    assert_agree(moments(fit.idata.posterior["rho"]), moments(trace.posterior["rho"]), "rho")
