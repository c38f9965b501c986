"""A noise-free staircase under three kernels.

The smooth kernels ring at each jump and count the misfit as noise. The rough one does neither.
"""

import matplotlib.pyplot as plt
import numpy as np

import gampymc as gm


def stairs(t):
    return np.array([0.0, 1, 3, 2, 4])[np.minimum(5 * t, 4).astype(int)]


t = np.linspace(0.005, 0.995, 100)
y = stairs(t)

grid = np.linspace(0, 1, 401)
kernels = {
    "Squared exponential": gm.ExpSquared1d(grid, corrlen=0.02, sigma=2, energy=0.9999),
    "Rational quadratic": gm.RationalQuadratic1d(grid, 0.02, sigma=2, alpha=1, energy=0.9999),
    "Ornstein-Uhlenbeck": gm.OrnsteinUhlenbeck1d(grid, corrlen=0.5, sigma=2, energy=0.999),
}

fine = np.linspace(0, 1, 1000)
flat = np.abs(fine[:, None] - [0.2, 0.4, 0.6, 0.8]).min(axis=1) > 0.02
errors = {}
figure, axes = plt.subplots(3, figsize=(8, 8), sharex=True, sharey=True, layout="constrained")
for (name, kernel), ax in zip(kernels.items(), axes, strict=True):
    band = gm.GAM(kernel + gm.Scalar()).fit(t, y).predict_interval(fine, ci_prob=0.95)
    errors[name] = np.sqrt(np.mean((band["mean"] - stairs(fine))[flat] ** 2))
    print(f"{name:<20} RMSE between the jumps {errors[name]:.3f}")
    ax.fill_between(fine, band["lower"], band["upper"], alpha=0.25, lw=0, label="95% interval")
    ax.plot(fine, band["mean"], label="posterior mean")
    ax.plot(t, y, "k.", ms=3, label="data")
    ax.set(title=name, ylabel="y")
axes[0].legend()
axes[-1].set(xlabel="t")
figure.savefig("staircase.png")

assert max(errors.values()) < 0.1
assert min(errors, key=errors.get) == "Ornstein-Uhlenbeck"
