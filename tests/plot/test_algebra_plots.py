"""The plots that follow gammy's."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gampymc as gm
from gampymc import x
from gampymc.results.panels import validation

GRID = np.linspace(0, 1, 8)
RNG = np.random.default_rng(0)
INPUTS = RNG.random((80, 2))
Y = INPUTS[:, 0] ** 2 + INPUTS[:, 0] * INPUTS[:, 1] + RNG.normal(0, 0.1, 80)
FORMULA = gm.Polynomial([0, 2], name="_$p_$")(x[:, 0]) + gm.Scalar() * x[:, 0] * x[:, 1]
LIMITS = [[-1, 2], [0, 3]]


@pytest.fixture(scope="module")
def fit():
    return gm.GAM(FORMULA, priors={"sigma": 0.1}).fit(INPUTS, Y)


def test_validation_draws_predictions_then_terms_with_their_residuals(fit):
    figure = gm.plot.validation_plot(
        fit, INPUTS, Y, LIMITS, [x[:, 0], x[:, 0:2]], ["$a_$", "b"], xlabels=[None, ("u", "v")]
    )
    agreement, curve, surface, _ = figure.axes
    np.testing.assert_allclose(agreement.collections[0].get_offsets().T, [Y, fit.predict(INPUTS)])
    grid, mean = curve.lines[0].get_data()
    np.testing.assert_allclose(grid[[0, -1]], LIMITS[0])
    np.testing.assert_allclose(mean, fit.mean_theta[0] @ [grid**0, grid**2])
    partial = Y - fit.mean_theta[1] * INPUTS.prod(axis=1)
    np.testing.assert_allclose(curve.collections[0].get_offsets().T, [INPUTS[:, 0], partial])
    assert [list(surface.get_xlim()), list(surface.get_ylim())] == LIMITS
    assert (curve.get_xlabel(), surface.get_xlabel(), surface.get_ylabel()) == ("x[:, 0]", "u", "v")


@pytest.mark.parametrize("mapper", [x, x[:, [1, 0]], x[:, 0] * x[:, 1]], ids=str)
def test_a_term_of_two_columns_is_right_under_any_map(fit, mapper):
    panel = validation(fit, INPUTS, Y, LIMITS, [x[:, 0], mapper], 7, 0.9)[2][1]
    product = np.prod([axis.grid for axis in panel.axes], axis=0)
    np.testing.assert_allclose(panel.band[..., 0], fit.mean_theta[1] * product, atol=1e-12)


def test_a_column_that_the_map_leaves_out_is_held_midway_and_named(fit):
    ax = gm.plot.validation_plot(fit, INPUTS, Y, LIMITS, [x[:, 0], x[:, 0]]).axes[2]
    grid, mean = ax.lines[0].get_data()
    np.testing.assert_allclose(mean, fit.mean_theta[1] * grid * 1.5, atol=1e-12)
    assert ax.get_title("left").endswith("x[:, 1] = 1.5")


def test_validation_takes_a_frame_with_dates_and_gaps():
    frame = pd.DataFrame({"y": Y, "day": pd.date_range("2024-01-01", periods=80)})
    fit = gm.GAM(gm.Scalar() * x["day"] + gm.Scalar(), priors={"sigma": 1}).fit(frame, "y")
    frame.loc[3, "y"], frame.loc[5, "day"] = np.nan, pd.NaT
    ends = pd.to_datetime(["2023-12-01", "2024-06-01"])
    for limits in (ends, [ends], {"day": ends}):
        ax = gm.plot.validation_plot(fit, frame, "y", limits, [x["day"]] * 2).axes[1]
        assert list(ax.lines[0].get_xdata()[[0, -1]]) == list(ends)
        assert len(ax.collections[0].get_offsets()) == 78


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_maps": [x]}, "2 term"),
        ({"input_maps": [x, x[:, [0, 1, 0]]]}, "makes 3 column"),
        ({"grid_limits": [[0, 1]] * 3}, "3 pairs"),
        ({"grid_limits": [1, 0]}, "increasing"),
        ({"grid_limits": None}, "increasing"),
        ({"grid_limits": {"x[:, 0]": [0, 1]}}, "no pair for"),
        ({"titles": ["one"]}, "list of 2"),
        ({"gridsize": 10**6}, "gridsize"),
        ({"y": Y[:5]}, "5 values"),
    ],
)
def test_validation_refusals(fit, change, message):
    arguments = {"y": Y, "grid_limits": LIMITS, "input_maps": [x[:, 0], x]} | change
    with pytest.raises(gm.GAMError, match=message):
        gm.plot.validation_plot(fit, INPUTS, **arguments)


def test_densities_are_those_of_the_exact_posterior(fit):
    lines = [line for ax in gm.plot.gaussian1d_density_plot(fit).axes for line in ax.lines]
    means, sds = np.concatenate(fit.mean_theta), np.sqrt(np.diag(fit.covariance_theta))
    for line, mean, sd in zip(lines, means, sds, strict=True):
        grid, density = line.get_data()
        # From 4,000 draws, the estimate's error has an sd of about 0.011 and a bias of 0.01.
        np.testing.assert_allclose(density * sd, stats.norm.pdf((grid - mean) / sd), atol=0.055)


def test_densities_include_free_hyperparameters_and_pinned_coefficients():
    model = gm.GAM(gm.BSpline1d(GRID, name="f") + gm.Scalar(name="c"), priors={"c": 2})
    axes = gm.plot.gaussian1d_density_plot(model.fit(INPUTS[:, 0], Y)).axes
    assert [ax.get_title("left") for ax in axes] == ["f", "c", "f_sd", "sigma"]
    assert list(axes[1].lines[0].get_xdata()) == [2, 2]


def test_covariance_plot_returns_the_axes_and_the_image(fit):
    own = plt.gca()
    ax, image = gm.plot.covariance_plot(fit, own, cmap="gray", vmin=0)
    assert ax is own and image.get_cmap().name == "gray" and image.norm.vmin == 0
    _, image = gm.plot.covariance_plot(fit)
    design = FORMULA.design_matrix(INPUTS)
    np.testing.assert_allclose(image.get_array(), 0.01 * np.linalg.inv(design.T @ design), 1e-4)
    assert image.norm(0) == pytest.approx(0.5)


def test_basis_plot_draws_each_function():
    formula = gm.BSpline1d(GRID) + gm.Polynomial([3])
    spline, cube = gm.plot.basis_plot(formula, [0, 1], [x, x]).axes
    assert len(spline.lines) == 9
    np.testing.assert_allclose(sum(line.get_ydata() for line in spline.lines), 1)
    np.testing.assert_allclose(cube.lines[0].get_ydata(), cube.lines[0].get_xdata() ** 3)


def test_basis_plot_of_a_surface_with_named_columns():
    formula = gm.Kron(gm.BSpline1d(GRID)(x["u"]), gm.BSpline1d(GRID)(x["v"]))
    (ax,) = gm.plot.basis_plot(formula, {"u": [0, 1], "v": [0, 1]}, [x[["u", "v"]]]).axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")
    assert ax.get_title("left") == "term_0, 16 of 81" and len(ax.child_axes) == 16
