"""B-splines against SciPy, and their prior against quadrature of the squared curvature."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline, RBFInterpolator

from gampymc.bases.spline import Spline
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.expression import x
from gampymc.data.table import Table

BREAKS = np.array([-1.0, -0.9, -0.2, 0.0, 0.05, 0.7, 1.5, 3.0])


def curvature(reference, breaks):
    """∫ B″ B″' by Gauss quadrature, with the breaks' span as the unit of length."""
    nodes, weights = np.polynomial.legendre.leggauss(6)
    half = np.diff(breaks)[:, None] / 2
    second = reference((breaks[:-1, None] + half * (nodes + 1)).ravel(), nu=2)
    return (second.T * (half * weights).ravel()) @ second * np.ptp(breaks) ** 3


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=9), st.integers(0, 3))
def test_rows_agree_with_scipy(gaps, degree):
    breaks = np.cumsum([5.0, *gaps])
    spline = Spline.clamped(x, breaks, degree)
    at = np.concatenate([breaks, np.linspace(breaks[0], breaks[-1], 50)])
    expected = BSpline.design_matrix(at, spline.knots, degree).toarray()
    np.testing.assert_allclose(spline.at(at).dense(), expected, atol=1e-12)


def test_goes_on_along_its_tangent():
    spline = Spline.clamped(x, BREAKS)
    reference = BSpline(spline.knots, np.eye(spline.size), 3)
    for end, step in [(-1.0, -2.5), (3.0, 7.0)]:
        expected = reference(end) + step * reference(end, nu=1)
        np.testing.assert_allclose(
            spline.at(np.array([end + step])).dense()[0], expected, atol=1e-10
        )


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_the_penalty_root_inverts_the_integrated_curvature(degree):
    spline = Spline.clamped(x, BREAKS, degree)
    penalty = curvature(BSpline(spline.knots, np.eye(spline.size), degree), BREAKS)
    lines, root = spline.penalty_root()
    np.testing.assert_allclose(root.T @ penalty @ root, np.eye(spline.size - 2), atol=1e-8)
    np.testing.assert_allclose(penalty @ lines, 0, atol=1e-7)


@pytest.mark.parametrize("breaks", [BREAKS, BREAKS[[0, 3, 5]]])
def test_cyclic_spline_repeats_and_has_the_exact_penalty(breaks):
    spline = Spline.cyclic(x, breaks, 5.0)
    folded = np.eye(spline.size)[np.arange(spline.size + 3) % spline.size]
    reference = BSpline(spline.knots, folded, 3, extrapolate="periodic")
    at = np.linspace(-12, 12, 97)
    np.testing.assert_allclose(spline.at(at).dense(), reference(at), atol=1e-12)
    _, root = spline.penalty_root()
    penalty = curvature(reference, spline.breaks)
    np.testing.assert_allclose(root.T @ penalty @ root, np.eye(spline.size - 1), atol=1e-8)


def test_thin_plate_interpolates_as_scipy_does():
    rng = np.random.default_rng(0)
    knots, values, at = (
        50 + 9 * rng.random((15, 2)),
        rng.normal(size=15),
        50 + 12 * rng.random((40, 2)),
    )
    basis = ThinPlate.through((x[:, 0], x[:, 1]), knots)
    ours = basis.rows(Table.read(at)).dense() @ values
    np.testing.assert_allclose(ours, RBFInterpolator(knots, values)(at), atol=1e-8)


def test_thin_plate_prior_has_the_variogram_of_its_radial_function():
    knots = np.random.default_rng(0).random((12, 2))
    basis = ThinPlate.through((x[:, 0], x[:, 1]), knots)
    _, root = basis.penalty_root()
    # A surface's bending energy is its values times its radial weights.
    np.testing.assert_allclose(root.T @ basis.cardinal[:12] @ root, np.eye(9), atol=1e-9)
