"""The noise-free monkey saddle u³ − 3uv², as a polynomial in u plus u times a function of v."""

import numpy as np

import gampymc as gm
from gampymc import x

rng = np.random.default_rng(2)
inputs = rng.uniform(-1, 1, (300, 2))
u, v = inputs.T
y = u**3 - 3 * u * v**2

grid = np.linspace(-1, 1, 21)
cubic = gm.Polynomial([0, 2, 3], name="cubic")(x[:, 0])  # The next term holds the slope in u.
varying = gm.WhiteNoise1d(grid, sigma=1, name="varying")(x[:, 1]) * x[:, 0]
fit = gm.GAM(cubic + varying).fit(inputs, y)

figure = gm.plot.validation_plot(
    fit,
    inputs,
    y,
    grid_limits=[[-1, 1], [-1, 1]],
    input_maps=[x[:, 0], x],
    titles=["Polynomial in u", "u times a piecewise linear function of v"],
    xlabels=["u", ("u", "v")],
)
figure.savefig("monkey_saddle.png")

# A chord of 3v² over a step h is off by up to 3h²/4. Least squares may be worse at a few points.
chord = 3 * 0.1**2 / 4
new = rng.uniform(-1, 1, (1000, 2))
error = fit.predict(new) - (new[:, 0] ** 3 - 3 * new[:, 0] * new[:, 1] ** 2)
print(f"Largest error at new points: {np.abs(error).max():.4f}")
assert error.std() < chord / 2 and np.abs(error).max() < 2 * chord
np.testing.assert_allclose(fit.mean_theta[0], [0, 0, 1], atol=chord)
np.testing.assert_allclose(fit.mean_theta[1], -3 * grid**2, atol=2 * chord)
