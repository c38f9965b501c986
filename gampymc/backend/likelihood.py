"""PyMC's likelihood of the linear predictors, compiled to a C function.

This is all that joint NUTS compiles for a model. It holds no matrices, and so takes a moment.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors, graph_replace, rewrite_graph

from gampymc.arrays import Floats, Integers
from gampymc.backend.tape import Tape, signature, span, view
from gampymc.backend.variables import Tensor, likelihood
from gampymc.laplace.solution import Solution
from gampymc.latent.names import ROW

_SMALL = 10_000  # elements of a constant that may stay in the code


@dataclass(frozen=True)
class CompiledLikelihood:
    """A step that gives the log-likelihood, with the non-Normal priors on coefficients.

    With `rows`, the offsets (m,) and columns (size, m) of m rows in u stand for the design.
    """

    function: Any
    data: Floats
    rows: tuple[Floats, Floats] | None = None

    def add_to(self, tape: Tape, eta: Integers, logs: Integers, stated: Integers) -> None:
        """At the predictors, the logs of the hyperparameters, and those coefficients."""
        tape.step(self.function, (span(eta), span(logs), span(stated), self.data))


def compile_likelihood(solution: Solution) -> CompiledLikelihood:
    model = _model(solution)
    inputs = model.value_vars
    value = rewrite_graph(model.logp(), include=("canonicalize", "stabilize"))
    value, packed, data = _without_constants(value)
    outputs = [value, *pt.grad(value, inputs, disconnected_inputs="ignore")]
    with model:  # PyMC reads `check_bounds` from the open model, which could be the user's.
        compiled = pm.compile([*inputs, packed], outputs, mode="NUMBA", on_unused_input="ignore")
    evaluate = compiled.vm.jit_fn

    @numba.cfunc(signature(numba.typeof(((0, 0), (0, 0), (0, 0), data))))
    def function(own: Any, x: Any, by: Any) -> float:
        eta, logs, stated, data = own[0]
        try:
            found = evaluate(view(x, eta), view(x, logs), view(x, stated), data)
        except Exception:  # C cannot raise, and would return zero. This makes it a divergence.
            return np.nan
        value, by_eta, by_logs, by_stated = found
        for k in range(len(by_eta)):
            by[eta[0] + k] += by_eta[k]
        for k in range(len(by_logs)):
            by[logs[0] + k] += by_logs[k]
        for k in range(len(by_stated)):
            by[stated[0] + k] += by_stated[k]
        return value.item()

    return CompiledLikelihood(function, data)


def _model(solution: Solution) -> pm.Model:
    structure, problem, rows = solution.structure, solution.problem, solution.design.n_rows
    spans = {label: structure.user_prior_spans[label] for label in structure.non_normal}
    with pm.Model(coords={ROW: problem.rows.sample.table.rows}, model=None) as model:
        eta = _pieces("eta", [rows] * len(structure.terms))
        logs = _pieces("logs", [len(hyper.value) for hyper in structure.hypers])
        stated = _pieces("stated", [at.stop - at.start for at in spans.values()])
        predictors = dict(zip(structure.terms, eta, strict=True))
        values = {hyper.name: hyper.link.inverse(next(logs)) for hyper in structure.hypers}
        for label, prior in structure.non_normal.items():
            pm.Potential(structure.names[label], pm.logp(prior.distribution(), next(stated)).sum())
        seen = problem.rows.sample
        likelihood(structure, seen.table, seen.response, predictors, values, structure.floor)
    return model


def _pieces(name: str, sizes: list[int]) -> Iterator[Tensor]:
    """A new input of the current model, cut into pieces."""
    ends = np.cumsum([0, *sizes]).tolist()
    whole = pm.Flat(name, shape=ends[-1], dtype="float64")
    return (whole[start:stop] for start, stop in pairwise(ends))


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
