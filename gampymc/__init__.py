"""Bayesian additive models on PyMC: the full posterior, quickly, with a computed check on it."""

from gampymc import plot
from gampymc.backend.additive import Additive
from gampymc.data.expression import ArrayMapper, x
from gampymc.errors import GAMError, GAMWarning
from gampymc.families import Family
from gampymc.fit import Fit, load
from gampymc.formula.algebra.constructors import (
    BSpline1d,
    FlippedReLU,
    Function,
    Lines,
    Polynomial,
    ReLU,
    Scalar,
)
from gampymc.formula.algebra.formulas import Flatten, Formula, Kron, Sum, kron
from gampymc.formula.algebra.kernels1d import (
    ExpSineSquared1d,
    ExpSquared1d,
    Matern1d,
    OrnsteinUhlenbeck1d,
    RationalQuadratic1d,
    WhiteNoise1d,
    create_from_kernel1d,
)
from gampymc.inference.certificate import Certificate, psis_certificate
from gampymc.model import GAM

__all__ = [
    "GAM",
    "Additive",
    "ArrayMapper",
    "BSpline1d",
    "Certificate",
    "ExpSineSquared1d",
    "ExpSquared1d",
    "Family",
    "Fit",
    "Flatten",
    "FlippedReLU",
    "Formula",
    "Function",
    "GAMError",
    "GAMWarning",
    "Kron",
    "Lines",
    "Matern1d",
    "OrnsteinUhlenbeck1d",
    "Polynomial",
    "RationalQuadratic1d",
    "ReLU",
    "Scalar",
    "Sum",
    "WhiteNoise1d",
    "create_from_kernel1d",
    "kron",
    "load",
    "plot",
    "psis_certificate",
    "x",
]
