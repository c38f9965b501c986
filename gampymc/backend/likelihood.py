"""PyMC's likelihood of the linear predictors, compiled to a C function.

This is all that joint NUTS compiles for a model. It holds no matrices, and so takes a moment.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors, graph_replace, rewrite_graph

from gampymc.arrays import Floats
from gampymc.backend.pointers import CALLEE
from gampymc.backend.variables import Tensor, likelihood
from gampymc.laplace.solution import Solution
from gampymc.latent.names import ROW

_SMALL = 10_000  # elements of a constant that may stay in the code


@dataclass(frozen=True)
class CompiledLikelihood:
    """`function(inputs, data, gradient)` gives the log-likelihood, and writes its gradient.

    The inputs are the predictors end to end, the logs of the hyperparameters, and the coefficients
    with non-Normal priors. Those priors are included. With `rows`, the offsets (m,) and columns
    (size, m) of m rows in u stand for the design.
    """

    function: Any
    data: Floats
    rows: tuple[Floats, Floats] | None = None


def compile_likelihood(solution: Solution) -> CompiledLikelihood:
    model = _model(solution)
    (inputs,) = model.value_vars
    value = rewrite_graph(model.logp(), include=("canonicalize", "stabilize"))
    value, packed, data = _without_constants(value)
    outputs = [value, pt.grad(value, inputs)]
    with model:  # PyMC reads `check_bounds` from the open model, which could be the user's.
        compiled = pm.compile([inputs, packed], outputs, mode="NUMBA", on_unused_input="ignore")
    evaluate, size, length = compiled.vm.jit_fn, inputs.type.shape[0], len(data)

    @numba.cfunc(CALLEE)
    def function(inputs: Any, data: Any, gradient: Any) -> float:
        try:
            value, slope = evaluate(numba.carray(inputs, size), numba.carray(data, length))
        except Exception:  # C cannot raise, and would return zero. This makes it a divergence.
            return np.nan
        for k in range(size):
            gradient[k] = slope[k]
        return value.item()

    return CompiledLikelihood(function, data)


def _model(solution: Solution) -> pm.Model:
    structure, problem, rows = solution.structure, solution.problem, solution.design.n_rows
    spans = {label: structure.user_prior_spans[label] for label in structure.non_normal}
    sizes = [rows] * len(structure.terms) + [len(hyper.value) for hyper in structure.hypers]
    ends = np.cumsum([0, *sizes, *(span.stop - span.start for span in spans.values())]).tolist()
    with pm.Model(coords={ROW: problem.rows.sample.table.rows}, model=None) as model:
        inputs = pm.Flat("inputs", shape=ends[-1], dtype="float64")
        pieces = (inputs[start:stop] for start, stop in pairwise(ends))
        predictors = {key: next(pieces) for key in structure.terms}
        values = {hyper.name: hyper.link.inverse(next(pieces)) for hyper in structure.hypers}
        for label, prior in structure.non_normal.items():
            pm.Potential(structure.names[label], pm.logp(prior.distribution(), next(pieces)).sum())
        seen = problem.rows.sample
        likelihood(structure, seen.table, seen.response, predictors, values, structure.floor)
    return model


def _without_constants(value: Tensor) -> tuple[Tensor, Tensor, Floats]:
    """The graph with its arrays read from one new input, that input, and its value.

    Numba would otherwise build them into the code, which it cannot cache if they are large.
    """
    shared = [a for a in ancestors([value]) if isinstance(a, SharedVariable)]  # in a stated prior
    value = graph_replace(value, {a: pt.constant(a.get_value()) for a in shared})
    arrays = [a for a in ancestors([value]) if isinstance(a, Constant) and np.size(a.data) > _SMALL]
    packed, ends = pt.dvector("data"), np.cumsum([0, *(a.data.size for a in arrays)]).tolist()
    pieces = {
        a: packed[start:stop].reshape(a.data.shape).astype(a.dtype)
        for a, (start, stop) in zip(arrays, pairwise(ends), strict=True)
    }
    data = np.concatenate([np.empty(0), *(a.data.ravel() for a in arrays)])
    return graph_replace(value, pieces), packed, data
