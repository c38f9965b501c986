"""The variables and tensors of an `Additive` in one PyMC model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from gampymc.arrays import Floats
from gampymc.backend.joint import declare_coefficients
from gampymc.backend.variables import (
    Tensor,
    contribution,
    coordinates,
    correlation_diagonal,
    declare_hypers,
    dims,
    prior_sds,
)
from gampymc.bases.out_of_sample import TermDraws
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.latent.parts import Part, sd_name
from gampymc.latent.structure import Structure

_SIGNAL_TO_NOISE = 2.0  # A guess, which shapes the sampler's coordinates but not the prior.


@dataclass(frozen=True, eq=False)
class Embedding:
    """A structure's variables in a model.

    Attributes
    ----------
    values : each hyperparameter as a vector, by name
    coefficients : each term's, by label
    """

    model: pm.Model
    structure: Structure
    values: dict[str, Tensor]
    coefficients: dict[str, Tensor]

    @classmethod
    def declare(cls, name: str, structure: Structure, table: Table, scale: float) -> "Embedding":
        """Add the variables to the current model, with `name` in front of theirs."""
        model = _model(name)

        def renamed[T: (Part, Term)](each: T) -> T:
            if not (sds := each.shrinkage.borrowed):
                return each
            return replace(each, shrinkage=replace(each.shrinkage, borrowed=f"{name}_{sds}"))

        structure = replace(
            structure,
            names={label: f"{name}_{own}" for label, own in structure.names.items()},
            parts=tuple(replace(renamed(p), name=f"{name}_{p.name}") for p in structure.parts),
            terms={key: tuple(map(renamed, own)) for key, own in structure.terms.items()},
            hypers=tuple(replace(each, name=f"{name}_{each.name}") for each in structure.hypers),
        )
        model.add_coords({dim: v for dim, v in coordinates(structure).items() if dim != "rho_dim"})
        values = declare_hypers(structure)
        standard = partial(_partly_centred, structure, table, scale / _SIGNAL_TO_NOISE, values)
        return cls(model.root, structure, values, declare_coefficients(structure, values, standard))

    def is_current(self) -> bool:
        """Whether the variables are in the current model."""
        return self.model is getattr(pm.Model.get_context(error_if_none=False), "root", None)

    def total(self, name: str, table: Table, dims: Any, new: bool) -> Tensor:
        """Record the sum at the table's rows; if they are `new`, with what the bases leave out."""
        _model(name)
        structure = self.structure
        offsets = structure.specification.predictors["mu"].offsets
        total = pt.as_tensor(sum(map(table.numbers, offsets), np.zeros(len(table))))
        for label, term in structure.by_label.items():
            own, coefficients = structure.names[label], self.coefficients[label]
            stem = f"{name}_{own}" if new else own
            total += contribution(stem, term.basis.rows(table), coefficients)
            if new and (extra := _OutOfSample(term, table)).any():
                sd = self.values.get(sd_name(own, term.shrinkage), pt.zeros(0))
                shapes = self.values.get(f"{own}_{term.shrinkage.shape}", pt.zeros(0))
                seed = pm.Normal(f"{stem}_seed", shape=1)
                total += extra(coefficients, sd, shapes, seed)
        return pm.Deterministic(name, total, dims=dims)


def _model(name: str) -> pm.Model:
    """The current model, in which `name` must be free."""
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        raise GAMError("There is no PyMC model to add to. Call this inside `with pm.Model():`.")
    if not (isinstance(name, str) and name) or model.name_for(name) in model.named_vars:
        raise GAMError(f"The name {name!r} is taken or is not text. Give one new to the model.")
    return model


def _partly_centred(
    structure: Structure, table: Table, noise: float, values: Mapping[str, Tensor], part: Part
) -> Tensor:
    """A part's standard normal z, as w / √(1 + g s²) for w ~ Normal(0, 1 + g s²).

    s is a coordinate's prior sd, and g the precision that rows with this `noise` would give it.
    So the sampler sees centred coordinates where the data are likely to fix them, and non-centred
    ones where the prior does.
    """
    name, prior = f"{part.name}_z", part.shrinkage
    size, named = len(structure.vectors[name].coordinates), dims(structure, name)
    if not len(prior.penalties):
        return pm.Normal(name, dims=named, shape=size)
    matrix = structure.by_label[part.labels[0]].basis.rows(table).matrix()
    gram = matrix.T @ matrix
    squares = gram.diagonal() if prior.root is None else (prior.root * (gram @ prior.root)).sum(0)
    sds = prior_sds(part, values)
    if prior.correlation is not None:
        diagonal = correlation_diagonal(prior.correlation, values[f"{part.name}_corrlen"])
        sds *= pt.tile(diagonal, len(prior.penalties))
    spread = pt.sqrt(1 + np.abs(squares) / noise**2 * sds**2)
    return pm.Normal(f"{part.name}_raw", sigma=spread, dims=named, shape=size) / spread


class _OutOfSample(Op):
    """One draw of what a term's coefficients leave out at a table's rows.

    Its inputs are vectors: the coefficients, the sds, any length scale or partial correlations,
    and a random number whose bits seed the draw.
    """

    def __init__(self, term: Term, table: Table) -> None:
        self.term, self.table = term, table

    def any(self) -> bool:
        """Whether anything is left out, which does not depend on the draw."""
        prior = self.term.shrinkage
        shares = [0.5] * (1 if prior.field else math.comb(prior.effects, 2))
        shapes = [prior.correlation.typical] if prior.correlation else shares
        inputs = np.zeros(self.term.basis.size), np.ones(len(prior.penalties)), np.array(shapes)
        return bool(self.draw(*inputs, np.zeros(1)).any())

    def draw(self, coefficients: Floats, sd: Floats, shapes: Floats, seed: Floats) -> Floats:
        draws = TermDraws(lambda: coefficients[None], sd[None], shapes[None])
        rng = np.random.default_rng(np.array(seed).view(np.uint64))
        extra = self.term.out_of_sample(self.table, draws, rng)
        return np.zeros(len(self.table)) if extra is None else extra.draws(slice(None)).ravel()

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, [pt.cast(each, "float64") for each in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.draw(*inputs)

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: Any) -> Any:
        raise GAMError(
            f"{self.term.label} has no gradient at new groups or beyond its data. Rows that enter "
            "the likelihood belong in the data of Additive itself."
        )


@numba_funcify.register(_OutOfSample)
def _compile(op: _OutOfSample, **_: Any) -> Any:
    draw = op.draw

    @numba_njit
    def call(coefficients: Floats, sd: Floats, shapes: Floats, seed: Floats) -> Floats:
        with numba.objmode(values="float64[::1]"):
            values = draw(coefficients, sd, shapes, seed)
        return values

    return call
