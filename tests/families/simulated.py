"""Data from each family of zeros, categories and skew, drawn with NumPy and SciPy alone."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

FOUR_SMOOTHS = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"


def tweedie(rng, f):
    mean, power, phi = np.exp(f), 1.4, 1.5
    count = rng.poisson(mean ** (2 - power) / (phi * (2 - power)))
    return rng.gamma(count * (2 - power) / (power - 1), phi * (power - 1) * mean ** (power - 1))


def ordered_beta(rng, f):
    latent, between = f + rng.logistic(size=len(f)), rng.beta(8 * expit(f), 8 * expit(-f))
    return np.select([latent < -2, latent > 2.5], [0, 1], between.clip(1e-4, 1 - 1e-4))


def categorical(rng, f):
    return np.argmax(rng.gumbel(size=(3, len(f))) + np.array([0 * f, f, 0.5 - f / 2]), axis=0)


def thinned(draw):
    return lambda rng, f: draw(rng, np.exp(1 + f)) * (rng.random(len(f)) < 0.7)


def truncated_poisson(rng, mean):
    return stats.poisson.isf(rng.random(len(mean)) * -np.expm1(-mean), mean)


RESPONSES = {
    "tweedie": tweedie,
    "wald": lambda rng, f: rng.wald(np.exp(f), 6),
    "zero_inflated_poisson": thinned(lambda rng, mean: rng.poisson(mean)),
    "zero_inflated_negativebinomial": thinned(lambda rng, m: rng.poisson(rng.gamma(4, m / 4))),
    "hurdle_poisson": thinned(truncated_poisson),
    "hurdle_gamma": thinned(lambda rng, mean: rng.gamma(3, mean / 3)),
    "ordered_beta": ordered_beta,
    "gev": lambda rng, f: stats.genextreme.rvs(-0.1, f, 0.6, random_state=rng),
    "shash": lambda rng, f: f + np.sinh((np.arcsinh(rng.normal(size=len(f))) + 0.4) / 0.9) / 2,
    "cumulative": lambda rng, f: (
        1 + np.digitize(2 * f + rng.logistic(size=len(f)), [-2, -0.5, 1, 2.5])
    ),
    "categorical": categorical,
}
"""By family, the response given a generator and a signal f, whose sd is about 0.7."""


def four_smooths(family, n, seed=0):
    """A sine, an exponential, a bump and a covariate with no effect, in x0 to x3."""
    rng = np.random.default_rng([seed, n])
    x = rng.random((4, n))
    f = 0.5 * np.sin(2 * np.pi * x[0]) + np.exp(2 * x[1]) / 4 + np.exp(-40 * (x[2] - 0.3) ** 2)
    columns = {f"x{j}": each for j, each in enumerate(x)}
    return pd.DataFrame(columns | {"y": RESPONSES[family](rng, f - 1.08)})
