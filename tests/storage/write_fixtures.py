"""Save some fits in the current format, with what every later release must make of them.

    python tests/storage/write_fixtures.py

Run it once for each new format. The files of a released format are never written again, so
replacing them takes `--replace`.
"""

import argparse
import json
import tempfile
import warnings
import zipfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm

import gampymc as gm
from gampymc import x
from gampymc.families import POSITIVE, Family
from gampymc.storage import schema

SAVED = Path(__file__).parents[1] / "data" / "saved"
FEW = {"inference": "plugin", "draws": 4, "chains": 2}


def stored_fields():
    return {name: list(entry.fields) for name, entry in schema.TYPES.items()}


def training():
    rng, n = np.random.default_rng(0), 80
    frame = pd.DataFrame(rng.random((n, 3)), columns=["a", "b", "c"])
    frame["g"], frame["site"] = np.resize(["u", "v"], n), np.resize([1, 2, 3], n)
    frame["day"] = pd.date_range("2020-01-01", periods=n)
    signal = np.sin(3 * frame.a) + frame.b * (frame.g == "u")
    frame["y"] = signal + rng.normal(0, 0.3, n)
    frame["status"] = pd.Categorical.from_codes(1 * (frame.y > 1), ["well", "ill"])
    frame["count"] = rng.poisson(np.exp(signal) * (1 + frame.c))
    frame["time"] = pd.date_range("2020-03-28", periods=n, freq="h", tz="Europe/Helsinki")
    return frame


def fine_wave():
    """Rows for which a smooth's first basis is too small."""
    rng = np.random.default_rng(0)
    a = rng.random(400)
    return pd.DataFrame({"a": a, "y": np.sin(60 * a) + rng.normal(0, 0.1, len(a))})


def new_rows():
    """Rows inside the data and beyond them, one of them in a new group."""
    columns = {"a": [0.2, 0.7, 1.6], "b": [0.5, 0.1, -0.4], "c": [0.3, 0.9, 1.5]}
    days = pd.to_datetime(["2020-01-10", "2020-02-20", "2020-06-01"])
    times = pd.to_datetime(["2020-03-28 05:00", "2020-03-30 12:00", "2020-04-09 00:00"], utc=True)
    labels = {"g": ["u", "v", "u"], "site": [3, 1, 9], "past": [[0.2, 0.4], [0.9, 0.1], [2, 0]]}
    return pd.DataFrame(columns | labels | {"day": days, "time": times})


def algebra():
    """A formula with functions of the user's own."""
    grid = np.linspace(0, 1, 4)
    brownian = gm.create_from_kernel1d(lambda s, t, shift: np.minimum(s, t.T) + shift)
    return (
        gm.Scalar(prior=(0, 0.1))
        + gm.Function(np.sin)(x["a"])
        + gm.Function(lambda t: t**3)(x["b"])
        + gm.Flatten(gm.Polynomial([1, 2]) + gm.ReLU(grid))(x["c"])
        + gm.BSpline1d(grid)(x["a"]) * x["b"]
        + gm.Kron(gm.ExpSquared1d(grid, 1, 1)(x["a"]), gm.Matern1d(grid, 1, 1, 1.5)(x["c"]))
        + brownian(grid, shift=1.0, sd=pm.HalfNormal.dist(1.0))(x["b"])
    )


class Exponential(Family):
    name = "exponential"
    links = ("log",)
    support = POSITIVE

    def log_likelihood(self, response, eta):
        return response.weigh(-eta - response.y * np.exp(-eta))


def load(path):
    """One of the saved fits, with the code that its name calls for."""
    own = {"algebra": {"formula": algebra()}, "own_family": {"family": Exponential}}
    return gm.load(path, **own.get(Path(path).stem, {}))


def further_fits():
    """The kinds of fit in `format_2_further.zip`, which release 0.1.0 wrote."""
    frame, grid = training(), np.linspace(0, 1, 4)
    grouped = frame.assign(site=np.arange(len(frame)) % 40 + 1)
    mixed = pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(0.0, 0.5), pm.Laplace.dist(0.0, 2.0)])
    pinned = {"s(a)": 1, "re(site)": 0.5, "sigma": 0.3, "b": 0.5}
    periodic = gm.ExpSineSquared1d(grid, 1, 1, 2)(x["a"]) + gm.WhiteNoise1d(grid, 1)(x["b"])
    processes = (
        "y ~ gp(a, b, corrlen=2, energy=0.9) + gp(c, period=2, energy=0.3) + te(a, c, k=3)"
        " + s(b, k=4, by=c)"
    )
    weighted = gm.GAM("y ~ s(a, k=4) + b", "t", priors={"b": mixed})
    return {
        "exact_groups": gm.GAM("y ~ s(a, k=4) + b + re(site)", priors=pinned).fit(grouped, **FEW),
        "groups": gm.GAM("count ~ a + re(site) + re(g, b)", "poisson").fit(grouped, **FEW),
        "processes": gm.GAM(processes).fit(frame, **FEW),
        "periodic": gm.GAM(gm.Scalar() + periodic).fit(frame, "y", **FEW),
        "weighted": weighted.fit(frame, weights=1 + frame.c, **FEW | {"inference": "importance"}),
        "trials": gm.GAM("p(count, I(count + 3)) ~ a * g", "binomial").fit(frame, **FEW),
        "own_family": gm.GAM("I(count + 1) ~ a", Exponential).fit(frame, **FEW),
        "dask": gm.GAM("y ~ s(a, k=4) + g").fit(dd.from_pandas(frame, 2), **FEW),
    }


def fits():
    truncated = pm.Truncated.dist(pm.StudentT.dist(3.0, mu=0.0, sigma=1.0), lower=0)
    splines = "y ~ s(a, k=4, by=g) + ti(a, b, k=3) + s(day, k=4, period=7) + re(site) + I(c**2)"
    others = "count ~ s(a, b, k=6) + gp(c, energy=0.3) + fs(a, site, k=3) + offset(log1p(c))"
    spelled = "y ~ s(a, knots=K, id=1) + s(b, k=4, id=1) + s(a, g, bs='sz', k=3) + poly(c, 2)"
    models = {
        "splines": (gm.GAM([splines, "sigma ~ g"], priors={"re(site)": truncated}), None),
        "counts": (gm.GAM(others, "negativebinomial", priors={"alpha": 20}), None),
        "binary": (gm.GAM("status ~ a", "bernoulli", link="probit"), None),
        "exact": (gm.GAM("y ~ s(a, k=4)", priors={"s(a)": 1, "sigma": 0.3}), None),
        "algebra": (gm.GAM(algebra()), "y"),
        "correlated": (gm.GAM("y ~ a + (1 + a | site) + (1 + b || g) + re(site, by=g)"), None),
        "centred": (gm.GAM("y ~ a + (I(a + 2000) | site)"), None),
        "level_means": (gm.GAM("y ~ g + s(a, by=g, k=26)"), None),
        "zoned": (gm.GAM("y ~ s(time, k=5, period=1)"), None),
        "errors": (gm.GAM("y ~ a + ar(time, by=g) + gp(c, kernel='ou')"), None),
        "series": (gm.GAM("count ~ a + ar(day)", "poisson"), None),
        "map": (gm.GAM("y ~ mrf(site, graph=W)", constants={"W": [(1, 2), (2, 9), (3, 3)]}), None),
        "amounts": (gm.GAM(["count ~ a", "~ b"], "tweedie"), None),
        "ordered": (gm.GAM("site ~ s(a, k=4)", "cumulative", link="probit"), None),
        "unordered": (gm.GAM("site ~ a", "categorical"), None),
        "spelled": (gm.GAM(spelled, constants={"K": [0.5]}, select=True), None),
        "cox": (gm.GAM("Surv(c - 1, c, y > 0.5) ~ a + s(c, k=4)", "cox"), None),
        "censored": (gm.GAM("interval(b, b + c) ~ a", "weibull"), None),
        "summed": (gm.GAM("y ~ s(past, k=4) + s(c, bs='ad', k=6)"), None),
        "sphere": (gm.GAM("y ~ te(a, b, c, d=(2, 1), k=(4, 3), bs=('sos', 'cr'))"), None),
        "grown": (gm.GAM("y ~ s(a)"), None),
        "no_rows": (gm.GAM("y ~ s(a, k=4) + g + re(site)"), None),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gm.GAMWarning)  # The bases are small, and the draws few.
        many = training().assign(g=np.resize(list("stuvwxyz"), 80))
        summed = training().assign(past=training()[["a", "b"]].to_numpy().tolist())
        data = {"grown": fine_wave(), "level_means": many, "summed": summed}
        shaped = gm.GAM("y ~ s(a, k=4, by=g, shape='increasing')")
        by_nuts = {"shaped": shaped.fit(training(), **FEW | {"inference": "auto"})}
        return (further_fits() | by_nuts) | {
            name: model.fit(data.get(name, training()), y, **FEW)
            for name, (model, y) in models.items()
        }


def expectations(fit):
    """What does not depend on any random stream: means, and draws inside the data."""
    return {
        "mean": fit.predict(new_rows()[:2]).tolist(),
        "link": fit.predict_draws(new_rows()[:2], "link").to_numpy().tolist(),
        "sd": fit.predict_interval(new_rows()[:2], "link")["sd"].tolist(),
        "beyond": np.array(fit.predict_marginals(new_rows()[2:])).tolist(),
        "edf": list(fit.edf.values()),
    }


def write(path, mode="x"):
    with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
        for name, fit in fits().items():
            with tempfile.TemporaryDirectory() as folder:
                fit.save(Path(folder) / "fit.nc", data=name != "no_rows")
                archive.write(Path(folder) / "fit.nc", f"{name}.nc")
            archive.writestr(f"{name}.json", json.dumps(expectations(fit)))
        archive.writestr("fields", json.dumps(stored_fields()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true")
    path = SAVED / f"format_{schema.VERSION}.zip"
    write(path, "w" if parser.parse_args().replace else "x")
    print(f"Wrote {path}: {path.stat().st_size:,} bytes")
