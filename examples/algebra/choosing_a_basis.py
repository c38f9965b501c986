"""Five models of 1.3 + sin(1/t)·eᵗ, from 50 noisy points.

A basis that holds the truth is best. Without one, a flexible basis beats a wrong parametric form.
"""

import matplotlib.pyplot as plt
import numpy as np

import gampymc as gm
from gampymc import x


def wave(t):
    return np.sin(1 / t) * np.exp(t)


rng = np.random.default_rng(1)
t = np.linspace(0.01, 1, 50)
truth = 1.3 + wave(t)
y = truth + rng.normal(0, 0.1, len(t))

grid = np.linspace(0, 1, 101)
formulas = {
    "Line and exponential": gm.Scalar() + gm.Scalar() * x + gm.Function(np.exp),
    "The true basis": gm.Scalar() + gm.Function(wave),
    "Polynomial": gm.Polynomial(range(7)),
    "Squared exponential": gm.Scalar() + gm.ExpSquared1d(grid, corrlen=0.05, sigma=1),
    "Piecewise linear": gm.Scalar() + gm.WhiteNoise1d(grid[::5], sigma=1),
}
fits = {name: gm.GAM(formula).fit(t, y) for name, formula in formulas.items()}

fine = np.linspace(0.01, 1, 1000)
figure, axes = plt.subplots(5, 2, figsize=(10, 13), width_ratios=(2, 1), layout="constrained")
for (name, fit), (left, right) in zip(fits.items(), axes, strict=True):
    band = fit.predict_interval(fine, kind="observation", ci_prob=0.95)
    left.fill_between(fine, band["lower"], band["upper"], alpha=0.25, lw=0, label="95% predictive")
    left.plot(fine, band["mean"], label="posterior mean")
    left.plot(fine, 1.3 + wave(fine), "k", lw=0.6, label="truth")
    left.plot(t, y, "k.", ms=4)
    left.set(title=name, xlabel="t", ylabel="y", ylim=(-1, 5.5))
    gm.plot.covariance_plot(fit, ax=right)
axes[0, 0].legend(loc="lower right")
figure.savefig("choosing_a_basis.png")

# Below t = 0.1 the wave is faster than the points can follow.
errors = {name: np.sqrt(np.mean((f.predict(t) - truth)[t > 0.1] ** 2)) for name, f in fits.items()}
for name, error in errors.items():
    print(f"{name:<22} RMSE {error:.3f}")
np.testing.assert_allclose(np.concatenate(fits["The true basis"].mean_theta), [1.3, 1], atol=0.06)
assert min(errors, key=errors.get) == "The true basis"
assert max(errors, key=errors.get) == "Line and exponential"
assert max(errors["Squared exponential"], errors["Piecewise linear"]) < 0.25
