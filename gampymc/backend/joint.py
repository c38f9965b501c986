"""The joint PyMC model of coefficients and hyperparameters, non-centred."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gampymc.arrays import Floats
from gampymc.backend.variables import (
    Tensor,
    coordinates,
    declare,
    declare_hypers,
    dims,
    latent_from_z,
    observe,
    part_coefficients,
    record_rho,
)
from gampymc.data.observations import Observations
from gampymc.families import Response
from gampymc.latent.names import ROW
from gampymc.latent.parts import Part
from gampymc.latent.structure import Structure
from gampymc.priors import UserPrior


def joint_model(
    structure: Structure, observations: Observations, response: Response, rho_hat: Floats
) -> pm.Model:
    """The model whose variables are those of `named_draws`."""
    table, response = structure.family.episodes(observations.table, response)
    observations = replace(observations, table=table)
    with pm.Model(coords=coordinates(structure) | {ROW: observations.rows}, model=None) as model:
        values = declare_hypers(structure)
        record_rho(structure, values)
        coefficients = declare_coefficients(structure, values)
        observe(structure, observations, response, coefficients, values, structure.felt(rho_hat))
    return model


def declare_coefficients(
    structure: Structure,
    values: Mapping[str, Tensor],
    standard: Callable[[Part], Tensor] | None = None,
) -> dict[str, Tensor]:
    """Each term's coefficients as a vector, by label, as variables of the current model.

    `standard` declares a part's standard normal variables in some other way than as `<part>_z`.
    """
    coefficients = {}
    for part in structure.parts:
        spans, pieces = structure.spans_in(part), [pt.zeros(0)]
        if (name := f"{part.name}_z") in structure.standard_spans:
            shape = len(structure.vectors[name].coordinates)
            z = standard(part) if standard else pm.Normal(name, dims=dims(structure, name))
            pieces = [latent_from_z(part, pt.specify_shape(z, shape), values)]
        for label in part.labels:
            if isinstance(prior := structure.user_priors.get(label), UserPrior):
                coefficients[label] = declare(structure, structure.names[label], prior)
                pieces.append(coefficients[label] - structure.prior_mean(label))
            elif isinstance(prior, np.ndarray):
                coefficients[label] = pt.constant(structure.prior_mean(label))
        together = part_coefficients(part, pt.concatenate(pieces))
        for label in part.labels:
            if label not in coefficients:
                name, own = structure.names[label], together[spans[label]]
                own = own if name in structure.vectors else own[0]
                own = pm.Deterministic(name, own, dims=dims(structure, name) or None)
                coefficients[label] = pt.atleast_1d(own)
    return coefficients
