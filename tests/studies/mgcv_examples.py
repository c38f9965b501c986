"""Count the models in mgcv's help pages whose formulas run unchanged, and agree. It needs R.

    python -m tests.studies.mgcv_examples FOLDER [--verbose]

`mgcv_examples.R` fills the folder, unless it is there, with each model's formula, up to 400 rows of
its data, and mgcv's REML fit. The R variables that a formula names go to `constants=`. A formula
is tried on its own response where R gave one and the family is in FAMILIES, and otherwise on
Gaussian noise, which tests the terms alone. It agrees if the two predictors differ by less than
mgcv's standard error, in rms. Where `k` is too small for the data, each basis misses in its own
way, and mgcv's own bases disagree as much.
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
    """The distance from mgcv's predictor in its standard errors, or NaN if that is unknown."""
    data, constants = read(stem)
    options = {"constants": constants, "select": select == "TRUE"}
    response = data.get(formula.split("~")[0].strip())
    binary = family != "binomial" or np.isin(response, (0, 1)).all()
    if family not in FAMILIES or response is None or not binary:
        noise = np.random.default_rng(0).normal(size=len(next(iter(data.values()))))
        gm.GAM(formula.split("~")[1], **options).laplace(data, noise)
        return np.nan
    fit = gm.GAM(formula, FAMILIES[family], link=link, **options).laplace(data)
    if not Path(f"{stem}.fit").exists():
        return np.nan
    eta, se = pd.read_csv(f"{stem}.fit").to_numpy().T
    ours = get_family(FAMILIES[family], link).link.apply(fit.predict(data))
    return np.sqrt(np.nanmean((ours - eta) ** 2) / np.nanmean(se**2))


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
    distances, refusals = [], Counter()
    for model, stem in models.items():
        try:
            distances.append(outcome := attempt(stem, *model))
        except gm.GAMError as error:
            refusals[outcome := re.sub(r"^In .*?\), ", "", str(error))[:70]] += 1
        if given.verbose and (isinstance(outcome, str) or outcome > 1):
            print(stem.name, model[-1], outcome, sep=" | ", flush=True)
    known = np.array(distances)[np.isfinite(distances)]
    print(f"{len(distances)} of {len(models)} formulas run unchanged.")
    print(f"{np.sum(known < 1)} of the {len(known)} that can be compared agree.")
    print(f"Their median distance is {np.median(known):.2f} standard errors.")
    for reason, count in refusals.most_common():
        print(count, reason)
