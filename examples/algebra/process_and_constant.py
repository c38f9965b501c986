"""A Gaussian process plus a constant, on 30 noisy points.

The kernel's variance, 0.01, is far too small for these data. That does no harm, because the
term's sd multiplies the kernel's, and is learned.
"""

import numpy as np

import gampymc as gm
from gampymc import x


def truth(t):
    return 3 + 4 * t * np.sin(2 * np.pi * t)


rng = np.random.default_rng(3)
t = rng.uniform(0, 1, 30)
y = truth(t) + rng.normal(0, 0.2, len(t))

grid = np.arange(0, 1, 0.05)
process = gm.ExpSquared1d(grid, corrlen=0.1, sigma=0.01, name="process")
fit = gm.GAM(process(x) + gm.Scalar(name="constant")).fit(t, y)

figure = gm.plot.validation_plot(fit, t, y, grid_limits=[0, 1], input_maps=[x, x])
figure.savefig("process_and_constant.png")
gm.plot.gaussian1d_density_plot(fit).savefig("process_and_constant_densities.png")

new = np.linspace(t.min(), t.max(), 200)
band = fit.predict_interval(new, ci_prob=0.95)
error = np.sqrt(np.mean((band["mean"] - truth(new)) ** 2))
covered = np.mean((band["lower"] < truth(new)) & (truth(new) < band["upper"]))
sd = float(fit.idata.posterior["process_sd"].median())
print(f"RMSE {error:.2f}; the 95% band covers {covered:.0%} of the truth; the sd is {sd:.0f}")
assert error < 0.25 and covered > 0.8 and sd > 5
