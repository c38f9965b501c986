"""MATLAB's peaks surface from 100 noisy points, by the product of two Gaussian processes."""

import numpy as np

import gampymc as gm
from gampymc import x


def peaks(u, v):
    return (
        3 * (1 - u) ** 2 * np.exp(-(u**2) - (v + 1) ** 2)
        - 10 * (u / 5 - u**3 - v**5) * np.exp(-(u**2) - v**2)
        - np.exp(-((u + 1) ** 2) - v**2) / 3
    )


rng = np.random.default_rng(7)
inputs = rng.uniform(-3, 3, (100, 2))
y = 4 + peaks(*inputs.T) + rng.normal(0, 0.3, len(inputs))

margin = gm.ExpSquared1d(np.linspace(-3, 3, 61), corrlen=0.5, sigma=2)
surface = gm.Kron(margin(x[:, 0]), margin(x[:, 1]), name="surface")
fit = gm.GAM(surface + gm.Scalar(name="constant")).fit(inputs, y)

limits = [[-3, 3], [-3, 3]]
gm.plot.validation_plot(fit, inputs, y, limits, input_maps=[x, x[:, 0]]).savefig("peaks.png")

new = rng.uniform(-3, 3, (2000, 2))
truth, band = 4 + peaks(*new.T), fit.predict_interval(new, ci_prob=0.95)
explained = 1 - np.mean((band["mean"] - truth) ** 2) / truth.var()
covered = np.mean((band["lower"] < truth) & (truth < band["upper"]))
print(f"{explained:.0%} of the surface's variance is explained, and the band covers {covered:.0%}")
assert explained > 0.85 and covered > 0.85
