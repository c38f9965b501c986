"""A family of your own, with a real parameter, and a location that is not its mean.

A parameter can be given a prior, be pinned, or have a formula on the scale of its link.

    bounds              link                                default prior     start
    none                log                                 LogNormal(0, 3)   1
    (-np.inf, np.inf)   identity                            Normal(0, 1)      0.1
    finite              logit of the position between them  Uniform           the middle

`guess` replaces the start and the prior, so that both follow the data's units. A `DefaultPrior` is
a Normal, Uniform, Beta, LogNormal, Gamma, InverseGamma, HalfCauchy or HalfStudentT, with PyMC's
arguments. Once a family has `mean`, its `variance`, `cdf`, `random` and `quantile` take the
location too. `mean` may apply to the location only what `log_likelihood` may use.

If the number of parameters is a setting, make the family a frozen dataclass with that field, and
`parameters` a property.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import special, stats

import gampymc as gm
from gampymc.families import DefaultPrior, Family, Parameter


class SkewNormal(Family):
    name = "skew_normal"
    links = ("identity",)
    parameters = (Parameter("sigma"), Parameter("alpha", bounds=(-np.inf, np.inf)))

    def log_likelihood(self, response, eta, log_sigma, alpha):
        z = (response.y - eta) / np.exp(log_sigma)
        normal = -(z**2) / 2 - log_sigma + np.log(2 / np.pi) / 2
        return response.weigh(normal + special.log_ndtr(alpha * z))

    def mean(self, location, sigma, alpha):
        return location + sigma * alpha * np.sqrt(2 / np.pi / (1 + alpha**2))

    def guess(self, response, mean):
        sd, side = np.std(response.y - mean), np.sign(stats.skew(response.y))
        return {
            "sigma": (sd, DefaultPrior("HalfStudentT", {"nu": 3, "sigma": sd})),
            "alpha": (side, DefaultPrior("Normal", {"mu": 0, "sigma": 4})),
        }


rng = np.random.default_rng(0)
x = rng.random(400)
y = stats.skewnorm.rvs(-5, loc=100 * np.sin(3 * x), scale=80, random_state=rng)
skewed = gm.GAM("y ~ s(x)", SkewNormal).fit({"x": x, "y": y})
assert skewed.idata.posterior["alpha"].mean() < -3

band = skewed.predict_grid("x")
figure, ax = plt.subplots(layout="constrained")
ax.plot(x, y, "k.", ms=3, label="data")
ax.fill_between(band["x"], band["lower"], band["upper"], alpha=0.5, lw=0, label="the mean")
ax.set(xlabel="x", ylabel="y")
ax.legend()
figure.savefig("skew_normal.png")
