"""Count the models in mgcv's help pages whose formulas run unchanged, and agree. It needs R.

    python -m tests.studies.mgcv_examples FOLDER [--verbose]

`mgcv_examples.R` fills the folder, unless it is there, with each model's formula, up to 400 rows of
its data, and mgcv's REML fit. The R variables that a formula names go to `constants=`. A formula
is tried on its own response where R gave one and the family is in FAMILIES, and otherwise on a
stand-in, which tests the first formula's terms alone: mgcv's predictor, if any, plus noise. It
agrees if the two predictors differ by less than mgcv's standard error, in rms. Where `k` is too
small for the data, each basis misses in its own way, and mgcv's own bases disagree as much.
"""

import argparse
import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import gampymc as gm
from gampymc.families import get_family

FAMILIES = {"gaussian": "gaussian", "poisson": "poisson", "binomial": "bernoulli"}
FAMILIES |= {"Gamma": "gamma", "negative binomial": "negativebinomial", "Beta regression": "beta"}
FAMILIES |= {"Negative Binomial": "negativebinomial", "Tweedie": "tweedie", "scaled t": "t"}
FAMILIES |= {"inverse.gaussian": "wald"}


def read(stem):
    """The columns and the constants."""
    data, constants = {}, {}
    for path in stem.parent.glob(f"{stem.name}~*~csv"):
        _, kind, name, _ = path.name.split("~")
        factor = kind in ("factor", "ordered")
        values = pd.read_csv(path, dtype=str if factor else None, skip_blank_lines=False)
        values = values.squeeze("columns").to_numpy()
        if factor and values.ndim == 1:
            levels = Path(f"{stem}~levels~{name}").read_text().splitlines()
            values = pd.Categorical(values, levels, ordered=kind == "ordered")
        if kind == "constant":
            constants[name] = values[0] if len(values) == 1 else values
        else:
            data[name] = values
    return data, constants


def attempt(stem, family, link, select, formula):
    """The distance from mgcv's predictor in its standard errors, and whether the family is its own.

    The distance is NaN if mgcv gave no fit.
    """
    data, constants = read(stem)
    options = {"constants": constants, "select": select == "TRUE"}
    response, family = data.get(formula.split("~")[0].strip()), FAMILIES.get(family.split("(")[0])
    binary = family != "bernoulli" or np.isin(response, (0, 1)).all()
    own = bool(family and response is not None and binary and Path(f"{stem}.fit").exists())
    path = Path(f"{stem}.fit" if own else f"{stem}.stand-in")
    rows = len(next(iter(data.values())))
    peer = pd.read_csv(path) if path.exists() else None
    if own:
        fit = gm.GAM(formula, family, link=link, **options).laplace(data)
        ours = get_family(family, link).link.apply(fit.predict(data))
    else:
        y = np.random.default_rng(0).normal(size=rows) if peer is None else peer.stand_in
        ours = gm.GAM(formula.split("~")[1], **options).laplace(data, y).predict(data)
    if peer is None:
        return np.nan, own
    return np.sqrt(np.nanmean((ours - peer.fit) ** 2) / np.nanmean(peer["se.fit"] ** 2)), own


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    if not given.folder.exists():
        given.folder.mkdir()
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), given.folder], check=True)
    warnings.simplefilter("ignore", gm.GAMWarning)
    paths = sorted(given.folder.glob("*.Rd-*.txt"))
    paths = [path for path in paths if any(given.folder.glob(f"{path.stem}~column~*"))]
    models = {tuple(path.read_text().splitlines()[1:5]): path.with_suffix("") for path in paths}
    results, refusals = [], Counter()
    for model, stem in models.items():
        try:
            results.append(attempt(stem, *model))
            outcome = results[-1][0]
        except gm.GAMError as error:
            refusals[outcome := re.sub(r"^In .*?\), ", "", str(error))[:70]] += 1
        if given.verbose and (isinstance(outcome, str) or outcome > 1):
            print(stem.name, model[-1], outcome, sep=" | ", flush=True)
    distances, own = map(np.array, zip(*results, strict=True))
    print(f"{len(distances)} of {len(models)} formulas run unchanged.")
    print(f"{np.sum(distances[own] < 1)} of {own.sum()} agree on their own response.")
    print(f"{np.sum(distances[~own] < 1)} of {np.sum(~own)} agree on a stand-in.")
    print(f"The median distance is {np.nanmedian(distances):.2f} standard errors.")
    for reason, count in refusals.most_common():
        print(count, reason)
