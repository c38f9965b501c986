"""Seeded random models that are hard to draw: many terms or levels, and sparse or misfit data."""

import numpy as np
import pandas as pd

from gampymc.families import get_family
from tests.studies.random_models import Case, Columns, pick, respond

DEMANDING = 10_000_000
"""The soak's seeds from here on."""

FAMILIES = {"gaussian": 5, "poisson": 5, "bernoulli": 5, "negativebinomial": 2, "gamma": 1, "t": 1}
# {g} and {h} have many levels, and {a} is a number.
GROUPINGS = {
    "": 6,
    "re({g})": 6,
    "{g}": 3,
    "re({g}) + re({h})": 3,
    "{h} + re({g})": 1,
    "(1 + {a} | {g})": 2,
    "fs({a}, {h}, k=5)": 1,
}


def demanding_case(seed):
    rng = np.random.default_rng(seed)
    family, n = pick(rng, FAMILIES), int(np.exp(rng.uniform(np.log(300), np.log(10_000))))
    columns, grouping = Columns(rng, n), pick(rng, GROUPINGS)
    count = pick(rng, {1: 4, 2: 3, 4: 2} if grouping else {4: 2, 8: 3, 15: 2, 25: 1})
    terms, signals = [], []
    for _ in range(min(count, n // 60)):
        name, u = columns.number()
        terms.append(f"s({name})")
        signals.append(columns.curve(u) * rng.integers(2) / np.sqrt(max(1, count / 4)))
    data, quirks = columns.data, columns.quirks
    if grouping:
        rows = pick(rng, {2: 2, 4: 3, 10: 3, 40: 2})
        most = 300 if grouping == "{g}" else n
        for key, levels in (("g", min(n // rows, most)), ("h", min(n // 15, 100))):
            codes = rng.integers(levels, size=n)
            data[key] = pd.Categorical(codes)
            sd = rng.choice([0, 0.4, 1, 2]) * (f"{{{key}}}" in grouping)
            signals.append(sd * rng.normal(size=levels)[codes])
        data["a"] = rng.uniform(-1, 1, n)
        terms.append(grouping.format(g="g", h="h", a="a"))
        quirks.append(f"{rows} rows a level")

    signal = sum(signals)
    if family != "gaussian" and rng.random() < 0.4:
        signal -= 3
        quirks.append("sparse")
    link, misfit = get_family(family).links[0], rng.random() < 0.3
    y, truth = respond(rng, family, link, signal + misfit * rng.normal(size=n), np.full(n, 0.7), 1)
    if misfit:
        truth = np.full(n, np.nan)
        quirks.append("unexplained variation")
    frame = pd.DataFrame(data | {"y": y})
    return Case(f"y ~ {' + '.join(terms)}", family, link, frame, None, None, truth, quirks)
