"""The pieces that all the PyMC models share: hyperparameters, prior scales and the likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Interval
from pytensor import shared
from scipy.sparse import csr_array

from gampymc.backend.field_variables import field_from_z
from gampymc.backend.serial import observe_series
from gampymc.bases.partial_correlations import correlation_root
from gampymc.bases.rows import Rows
from gampymc.bases.shrinkage import Correlation
from gampymc.data.observations import Observations
from gampymc.data.table import Table
from gampymc.families import Link, Response
from gampymc.latent.hypers import Hyper
from gampymc.latent.names import ROW
from gampymc.latent.parts import Part, sd_name
from gampymc.latent.structure import Structure
from gampymc.latent.variables import correlations, unit_correlations
from gampymc.priors import Prior, default_transform

type Tensor = Any

_SATURATED = 30.0  # a logit, within 1e-13 of its bound
# The uniform cubic B-splines on one interval, by powers of the position in it.
_B_SPLINES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def coordinates(structure: Structure) -> dict[str, Any]:
    return {each.dim: each.coordinates for own in structure.dims.values() for each in own}


def dims(structure: Structure, name: str) -> tuple[str, ...]:
    return tuple(each.dim for each in structure.dims.get(name, ()))


def declare(structure: Structure, name: str, prior: Prior) -> Tensor:
    """Name a prior in the current model, and return it as a vector."""
    shape = (len(structure.vectors[name].coordinates),) if name in structure.vectors else ()
    variable = prior.distribution()
    if variable.type.shape != shape:
        variable = change_dist_size(variable, shape)
    transform = default_transform(variable) or _onto(prior, variable.dtype)
    pm.modelcontext(None).register_rv(
        variable, name, dims=dims(structure, name) or None, default_transform=transform
    )
    return pt.atleast_1d(variable)


def _onto(prior: Prior, dtype: str) -> Any:
    """A transform for a support that PyMC does not know to be bounded, or None if it is not."""
    ends = [pt.constant(e, dtype=dtype) if np.isfinite(e).all() else None for e in prior.support]
    return None if ends == [None, None] else Interval(bounds_fn=lambda *_: ends)


def declare_hypers(structure: Structure) -> dict[str, Tensor]:
    """Each hyperparameter as a vector. The free ones become variables of the current model."""
    values = {
        hyper.name: pt.constant(hyper.value)
        if hyper.prior is None
        else declare(structure, hyper.name, hyper.prior)
        for hyper in structure.hypers
    }
    for name, matrix in correlations(structure, values, pt).items():
        pm.Deterministic(name, matrix, dims=dims(structure, name))
    for name, value in unit_correlations(structure, values, pt).items():
        pm.Deterministic(name, value[0])
    return values


def record_rho(structure: Structure, values: Mapping[str, Tensor]) -> Tensor | None:
    """Record ρ in the current model, if there is any."""
    parts = [_rho(hyper, values[hyper.name]) for hyper in structure.hypers if hyper.prior]
    if not parts:
        return None
    return pm.Deterministic("rho", pt.concatenate(parts), dims=dims(structure, "rho"))


def _rho(hyper: Hyper, value: Tensor) -> Tensor:
    (lower, width), value = hyper.bounds, hyper.positive(value)
    if lower.any() or np.isfinite(width).any():
        return -pt.log(1 / (value - lower) - 1 / width) / hyper.power
    return pt.log(value) / hyper.power


def prior_sds(part: Part, values: Mapping[str, Tensor]) -> Tensor:
    """The prior sd of each of a part's coordinates, before any correlation."""
    prior = part.shrinkage
    if not len(prior.penalties):
        return pt.constant(prior.fixed**-0.5)
    strengths = values[sd_name(part.name, prior)][:, None] ** -2 * prior.penalties
    return (prior.fixed + strengths.sum(axis=0)) ** -0.5


def _nodes(correlation: Correlation, length: Tensor) -> tuple[Tensor, Tensor]:
    """The first of the four matrices in the table whose sum is L(ℓ), and their weights."""
    intervals = len(correlation.table) - 3
    position = pt.clip((pt.log(length[0]) - correlation.low) / correlation.step, 0, intervals)
    first = pt.clip(pt.floor(position).astype("int64"), 0, intervals - 1)
    f = position - first
    return first, pt.stack([1.0, f, f**2, f**3]) @ _B_SPLINES


def correlation_diagonal(correlation: Correlation, length: Tensor) -> Tensor:
    """The diagonal of L(ℓ), as `Correlation` defines it."""
    first, weights = _nodes(correlation, length)
    diagonals = pt.constant(correlation.table.diagonal(axis1=1, axis2=2).copy())
    return (weights[:, None] * diagonals[first + np.arange(4)]).sum(axis=0)


def latent_from_z(part: Part, z: Tensor, values: Mapping[str, Tensor]) -> Tensor:
    """The part's first coordinates, from as many standard normal variables."""
    if (correlation := part.shrinkage.correlation) is not None:
        # L(ℓ) is never formed, or its gradient would be a matrix too. The table is shared, since
        # Numba builds a constant into the code, and cannot cache code with a large one.
        first, weights = _nodes(correlation, values[f"{part.name}_corrlen"])
        name = pm.modelcontext(None).name_for(f"{part.name}_table")
        table = shared(correlation.table, name, shape=correlation.table.shape)
        runs = z.reshape((-1, 1, correlation.table.shape[1]))
        z = pt.add(*(weights[k] * (table[first + k] * runs).sum(-1) for k in range(4))).ravel()
    if field := part.shrinkage.field:
        shape = values[f"{part.name}_{field.shape.name}"] if field.shape else None
        z = field_from_z(part.name, field, z, shape)
    if count := part.shrinkage.effects:
        lower = correlation_root(values[f"{part.name}_partial"], count, pt)
        z = pt.specify_shape((z.reshape((-1, count)) @ lower.T).ravel(), part.size)
    return z * prior_sds(part, values)[: z.type.shape[0]]


def part_coefficients(part: Part, latent: Tensor) -> Tensor:
    prior = part.shrinkage
    if part.cone is not None:
        t = _sparse_dot(part.rectifier.differences, latent)
        latent += _sparse_dot(part.rectifier.sums, pt.softplus(-t))
    if prior.root is None:
        coefficients = latent
    elif isinstance(prior.root, np.ndarray):
        coefficients = pt.dot(prior.root, latent)
    else:
        coefficients = _sparse_dot(prior.root, latent)
    return coefficients + prior.mean if prior.mean.any() else coefficients


def _sparse_dot(matrix: csr_array, vector: Tensor) -> Tensor:
    entries = matrix.tocoo()
    return pt.zeros(matrix.shape[0])[entries.row].inc(entries.data * vector[entries.col])


def contribution(name: str, rows: Rows, coefficients: Tensor) -> Tensor:
    """One term's part of a predictor. Its basis becomes data of the current model."""
    if rows.index is None or rows.size <= 8 * rows.value.shape[1]:
        return pt.dot(pm.Data(f"{name}_basis", rows.dense()), coefficients)
    columns = pm.Data(f"{name}_columns", rows.index)
    return (pm.Data(f"{name}_basis", rows.value) * coefficients[columns]).sum(axis=1)


def observe(
    structure: Structure,
    observations: Observations,
    response: Response,
    coefficients: Mapping[str, Tensor],
    values: Mapping[str, Tensor],
    floor: float,
) -> None:
    """Add the likelihood to the current model, given each term's coefficients by label.

    `floor` is what the engine adds to the residual sum of squares, where that matters.
    """
    table, predictors = observations.table, {}
    for key, terms in structure.terms.items():
        parts = [table.numbers(o) for o in structure.specification.predictors[key].offsets]
        for term in terms:
            own = coefficients[term.label]
            if term.basis.inputs or term.basis.size > 1:
                parts.append(contribution(structure.names[term.label], term.basis.rows(table), own))
            else:
                parts.append(pt.broadcast_to(own, (len(table),)))
        predictors[key] = sum(parts[1:], pt.as_tensor(parts[0]))
    likelihood(structure, table, response, predictors, values, floor)


def _inside(link: Link, eta: Tensor) -> Tensor:
    """A parameter from its predictor. Rounded onto a bound, it would have no gradient in PyMC."""
    return link.inverse(pt.clip(eta, -_SATURATED, _SATURATED) if link.name == "logit" else eta)


def likelihood(
    structure: Structure,
    table: Table,
    response: Response,
    predictors: Mapping[str, Tensor],
    values: Mapping[str, Tensor],
    floor: float,
) -> None:
    """`observe`, given the linear predictors themselves."""
    parameters = {
        p.name: _inside(p.link, predictors[p.name]) if p.name in predictors else values[p.name][0]
        for p in structure.family.parameters
    }
    gain = 1.0
    if errors := structure.errors:
        arguments = predictors["mu"], parameters["sigma"], values[errors.name][0]
        gain = observe_series(structure.response, errors, table, response, arguments, ROW)
    else:
        structure.family.observe(structure.response, predictors["mu"], parameters, response, ROW)
    if floor:
        name, dispersion = next(iter(parameters.items()))
        precision = structure.family.precision(pt.log(dispersion))
        pm.Potential(f"{name}_floor", -floor / 2 * gain * precision.mean())
