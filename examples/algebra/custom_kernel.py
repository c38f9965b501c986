"""Prior paths from a kernel of your own: min(s, t), which is Brownian motion's."""

import matplotlib.pyplot as plt
import numpy as np

import gampymc as gm


def brownian(s, t):
    return np.minimum(s, t.T)


grid = np.linspace(0, 1, 1000)
formula = gm.create_from_kernel1d(brownian)(grid, energy=0.999)

rng = np.random.default_rng(5)
columns = formula.design_matrix(grid)
mean, precision = formula.prior
paths = rng.multivariate_normal(mean, np.linalg.inv(precision), 2000) @ columns.T

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.fill_between(grid, -2 * np.sqrt(grid), 2 * np.sqrt(grid), color="0.92", label="±2√t")
left.plot(grid, paths[:6].T, lw=0.8)
left.set(title=f"Prior paths from {columns.shape[1]} functions", xlabel="t")
left.legend(loc="upper left")
right.plot(grid, columns[:, :5])
right.set(title="The first five functions", xlabel="t")
figure.savefig("custom_kernel.png")

# The eigenfunctions of Brownian motion are sines, and its variance at t is t.
frequencies = (np.arange(5) + 0.5) * np.pi
sines = np.sqrt(2) * np.sin(np.outer(grid, frequencies)) / frequencies
np.testing.assert_allclose(columns[:, :5], sines, atol=2e-3)
np.testing.assert_allclose(columns @ columns.T, np.minimum.outer(grid, grid), atol=2e-3)
np.testing.assert_allclose(paths.var(axis=0), grid, atol=2e-3, rtol=4 * np.sqrt(2 / len(paths)))
