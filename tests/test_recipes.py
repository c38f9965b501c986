"""Every recipe on the manual's first page builds its terms, its family and its priors."""

import ast
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gampymc as gm
from gampymc.latent.model import unfitted

PAGE = Path(__file__).parents[1] / "docs/index.md"
ROWS, REGIONS = 200, 10
RING = {i: [(i - 1) % REGIONS, (i + 1) % REGIONS] for i in range(REGIONS)}


def recipes():
    table = PAGE.read_text(encoding="utf-8").partition("## Recipes")[2]
    for row in re.findall(r"^\| (.*) \|$", table, re.MULTILINE)[1:]:
        _, cell, family = row.split(" | ")
        formula = html.unescape(re.sub(r"`|</?code>", "", cell))
        yield ast.literal_eval(formula) if formula[0] == "[" else formula, family.strip("`")


def columns():
    rng = np.random.default_rng(0)
    x, z, exposure = rng.random(ROWS), rng.random(ROWS), rng.uniform(1, 3, ROWS)
    signal = np.sin(1.5 * x)
    y = signal + rng.normal(0, 0.2, ROWS)
    return {
        "x": x,
        "z": z,
        "f": rng.choice(["a", "b", "c"], ROWS),
        "subject": rng.integers(10, size=ROWS),
        "region": rng.integers(REGIONS, size=ROWS),
        "date": pd.date_range("2020-01-01", periods=ROWS, freq="W"),
        "lon": rng.uniform(-180, 180, ROWS),
        "lat": rng.uniform(-80, 80, ROWS),
        "lag": np.tile(np.arange(10), (ROWS, 1)),
        "past": rng.normal(size=(ROWS, 10)),
        "exposure": exposure,
        "trials": np.full(ROWS, 10),
        "y": y,
        "count": rng.poisson(exposure * np.exp(signal)),
        "amount": rng.gamma(rng.poisson(np.exp(signal))),
        "event": rng.random(ROWS) < 0.2 + 0.6 * signal,
        "successes": rng.binomial(10, 0.2 + 0.6 * signal),
        "share": y.clip(0, 1),
        "rating": 1 + np.digitize(y, [0.3, 0.6, 0.9]),
        "time": rng.exponential(np.exp(signal)),
        "status": np.where(y < 0.1, "left", "none"),
    }


@pytest.mark.parametrize(("formula", "family"), list(recipes()), ids=str)
def test_a_recipe_builds(formula, family):
    model = gm.GAM(formula, family, constants={"W": RING})
    structure = unfitted(model._pose(columns(), None, None))
    assert structure.family.name == family
    assert set(structure.by_label) - {"Intercept"}
