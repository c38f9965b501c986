"""The terms of string formulas, in one place."""

from gampymc.formula.groups import RandomEffect
from gampymc.formula.parametric import Factor, Parametric
from gampymc.formula.processes import GaussianProcess
from gampymc.formula.smooths import Smooth, Surface, Tensor
from gampymc.formula.varying import By, FactorSmooth

__all__ = [
    "By",
    "Factor",
    "FactorSmooth",
    "GaussianProcess",
    "Parametric",
    "RandomEffect",
    "Smooth",
    "Surface",
    "Tensor",
]
