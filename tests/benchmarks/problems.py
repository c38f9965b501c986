"""Simulated problems. Each frame holds `truth`, the predictor that made its response."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.simulate import gu_wahba, reference_data, reference_formula

# The predictors of `tests.simulate.respond`, from its signal.
PREDICTORS = {
    "gaussian": lambda signal: signal,
    "poisson": lambda signal: 1.5 + signal / 5,
    "bernoulli": lambda signal: signal / 2,
}


@dataclass(frozen=True)
class Problem:
    """A model, and `simulate(rows)` for its data. A column g holds the codes of a factor."""

    name: str
    rows: int
    formula: str
    simulate: Callable[[int], pd.DataFrame]
    family: str = "gaussian"


def reference(family, rows, terms=4):
    """Splines on Gu and Wahba's functions. With three terms, the null one is left out."""

    def simulate(n):
        data = reference_data(n, family, seed=7).drop(columns=["g", "h"])
        signal = gu_wahba(data.to_numpy().T).sum(axis=0) - 7.9
        return data.assign(truth=PREDICTORS[family](signal))

    name = family if terms == 4 else f"{family}, no null term"
    return Problem(name, rows, reference_formula(terms), simulate, family)


def _gaussian(name, rows, formula, truth, inputs=1, levels=None, noise=1.0):
    """`truth(data)` plus noise, on uniform columns x0, x1, ... and a factor g."""

    def simulate(n):
        rng = np.random.default_rng(0)
        data = pd.DataFrame({f"x{i}": rng.uniform(size=n) for i in range(inputs)})
        if levels:
            data["g"] = rng.integers(levels, size=n)
        return data.assign(truth=truth(data), y=rng.normal(truth(data), noise))

    return Problem(name, rows, formula, simulate)


def waves(data, count):
    """The sum of a wave in each of the first `count` columns, of growing frequency."""
    return sum(np.sin((2 + i / 2) * data[f"x{i}"]) for i in range(count))


def larger_models(rows):
    """A tensor product, many smooths, and a smooth for each level of a factor."""
    many = "y ~ " + " + ".join(f"s(x{i}, k=10)" for i in range(20))
    by, tensor = "y ~ g + s(x0, by=g, k=20)", "y ~ te(x0, x1, k=8)"
    return [
        _gaussian("`te`", rows, tensor, lambda d: 2 * np.sin(4 * d.x0) * np.cos(3 * d.x1), 2),
        _gaussian("20 smooths", rows, many, lambda d: waves(d, 20), 20),
        _gaussian("by 10 levels", rows, by, lambda d: np.sin(6 * d.x0 + d.g), levels=10),
    ]


def grouped(levels):
    """A curve and a random intercept, with ten rows a level."""
    effects = np.random.default_rng(1).normal(size=levels)
    return _gaussian(
        f"{levels:,} levels",
        10 * levels,
        "y ~ s(x0, k=20) + re(g)",
        lambda d: np.sin(6 * d.x0) + effects[d.g],
        levels=levels,
    )


def process_and_line(rows):
    """The algebra's problem. Its contenders build the model themselves."""
    return _gaussian("algebra", rows, "", lambda d: np.sin(20 * d.x0) + d.x0, noise=0.3)
