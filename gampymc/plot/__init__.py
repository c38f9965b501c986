"""Figures of the tables in `results`. Matplotlib is imported only when one is drawn."""

from gampymc.plot.algebra import (
    basis_plot,
    covariance_plot,
    gaussian1d_density_plot,
    validation_plot,
)
from gampymc.plot.checks import certificate_plot, residual_plot
from gampymc.plot.terms import term_plot

__all__ = [
    "basis_plot",
    "certificate_plot",
    "covariance_plot",
    "gaussian1d_density_plot",
    "residual_plot",
    "term_plot",
    "validation_plot",
]
