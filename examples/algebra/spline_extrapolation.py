"""A linear B-spline fitted to a noisy parabola, and continued beyond the data both ways."""

import numpy as np

import gampymc as gm
from gampymc import x


def truth(t):
    return 5 + (t - 4) ** 2


rng = np.random.default_rng(6)
t = rng.uniform(0, 10, 80)
y = truth(t) + rng.normal(0, 1.5, len(t))

knots = np.linspace(0, 10, 6)
fit = gm.GAM(gm.BSpline1d(knots, order=2, name="spline")(x)).fit(t, y)

figure = gm.plot.validation_plot(fit, t, y, grid_limits=[-3, 13], input_maps=[x])
figure.savefig("spline_extrapolation.png")

inside = np.linspace(0, 10, 101)
assert np.sqrt(np.mean((fit.predict(inside) - truth(inside)) ** 2)) < 1

# Each end goes on along the parabola's last chord, and the band widens as it does.
for steps in ([2, 0, -2, -4], [8, 10, 12, 14]):
    band = fit.predict_interval(np.array(steps))
    rises = np.diff(band["mean"])
    print(f"From {steps[0]} to {steps[-1]}: rises of {rises.round(1)}")
    np.testing.assert_allclose(rises, rises[0])
    np.testing.assert_allclose(rises[0], truth(steps[1]) - truth(steps[0]), atol=3)
    assert (np.diff(band["sd"]) > 0).all()
