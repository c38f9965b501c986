"""PyMC models whose density is computed by the engine."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from gampymc.arrays import Floats
from gampymc.backend.variables import Tensor, coordinates, declare_hypers, record_rho
from gampymc.errors import GAMError
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.solution import Solution
from gampymc.latent.hyperprior import unpack
from gampymc.latent.likelihood import Quadratic

type LogDensity = Callable[[Floats], tuple[float, Floats]]  # the value and its gradient


class LogDensityOp(Op):
    """A log density of one vector, and its gradient, from a Python function."""

    def __init__(self, function: LogDensity) -> None:
        self.function = function

    def make_node(self, position: Tensor) -> Apply:
        return Apply(self, [pt.cast(position, "float64")], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        value, gradient = self.function(inputs[0].copy())
        outputs[0][0], outputs[1][0] = np.array(value), gradient

    def pullback(
        self, inputs: list[Tensor], outputs: list[Tensor], cotangents: Any
    ) -> list[Tensor]:
        return [cotangents[0] * outputs[1]]


@numba_funcify.register(LogDensityOp)
def _compile(op: LogDensityOp, **_: Any) -> Any:
    function = op.function

    @numba_njit
    def call(position: Floats) -> tuple[Floats, Floats]:
        with numba.objmode(value="float64", gradient="float64[::1]"):
            value, gradient = function(position.copy())
        return np.array(value), gradient

    return call


def density_model(function: LogDensity, size: int) -> pm.Model:
    """The model of one vector, `position`, with this log density."""
    with pm.Model(model=None) as model:
        pm.Potential("density", LogDensityOp(function)(pm.Flat("position", shape=size))[0])
    return model


def marginal_model(solution: Solution) -> pm.Model:
    """The model of the hyperparameters alone: their priors, and the marginal likelihood."""
    structure = solution.structure
    if labels := [*structure.non_normal, *structure.shaped]:
        raise GAMError(
            f"The coefficients of {', '.join(labels)} have non-Normal priors, so "
            "they cannot be integrated out. Use marginal=False."
        )
    if not len(solution.mode.rho):
        raise GAMError("The model has no free hyperparameters to sample. Use marginal=False.")
    function = _LogEvidence(solution.criterion, solution.mode.point.latent)
    with pm.Model(coords=coordinates(structure), model=None) as model:
        rho = record_rho(structure, declare_hypers(structure))
        pm.Potential("marginal_likelihood", LogDensityOp(function)(rho)[0])
    return model


class _LogEvidence:
    """log p(y | ρ) up to a constant: minus the criterion, without the prior on ρ."""

    def __init__(self, criterion: Criterion, start: Floats) -> None:
        self.criterion, self.start = criterion, start
        quadratic = isinstance(criterion.likelihood, Quadratic)
        self.marginal = Marginal.from_criterion(criterion) if quadratic else None

    def __call__(self, rho: Floats) -> tuple[float, Floats]:
        if self.marginal is not None:
            value, gradient = self.marginal.gradient(rho)
        elif point := self.criterion.at(rho, self.start):
            value, gradient = point.value, self.criterion.derivatives(point).gradient
        else:
            return -np.inf, np.zeros(len(rho))
        cost = unpack(self.criterion.hyperprior, rho)[2]
        return cost[0].sum() - value, cost[1] - gradient
