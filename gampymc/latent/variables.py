"""A model's variables as users see them, including those that follow from the hyperparameters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.markov import Times
from gampymc.bases.partial_correlations import correlation_root
from gampymc.latent.hypers import Hyper
from gampymc.latent.parts import sd_name
from gampymc.latent.structure import Structure


def correlations(structure: Structure, values: Mapping[str, Any], xp: Any = np) -> dict[str, Any]:
    """Each matrix `<term>_corr`, (..., effects, effects), from `values` or their tensors.

    Where the hyperparameters are those of centred effects, `<term>_sd` follows from them too.
    """
    found = {}
    for part in structure.parts:
        if not (count := part.shrinkage.effects):
            continue
        root = correlation_root(values[f"{part.name}_partial"], count, xp)
        if part.shrinkage.root is not None:
            centring = sparse.csr_array(part.shrinkage.root[:count, :count]).toarray()
            root = centring @ (values[sd_name(part.name, part.shrinkage)][..., None] * root)
            sds = found[f"{part.name}_sd"] = xp.sqrt((root**2).sum(axis=-1))
            root = root / sds[..., None]
        found[f"{part.name}_corr"] = root @ root.mT
    return found


def unit_correlations(
    structure: Structure, values: Mapping[str, Any], xp: Any = np
) -> dict[str, Any]:
    """Each `ar(t)_corr` (..., 1) that is not itself a hyperparameter."""
    latent = [
        replace(term.basis.process, variable=structure.names[label])
        for label, term in structure.by_label.items()
        if isinstance(term.basis, Times) and term.basis.per_unit
    ]
    return {
        f"{own.variable}_corr": own.per_unit(values[own.name], xp)
        for own in filter(None, [structure.errors, *latent])
        if own.parameter != "corr"
    }


def reported(structure: Structure, values: Mapping[str, Floats]) -> list[Hyper]:
    """The hyperparameters with these `values`, but `correlations` in place of their sources.

    Any `unit_correlations` come last.
    """
    found = {hyper.name: replace(hyper, value=values[hyper.name]) for hyper in structure.hypers}
    for name, value in correlations(structure, values).items():
        stem, _, kind = name.rpartition("_")
        key = f"{stem}_partial" if kind == "corr" else f"{stem}_centred_sd"
        value = value[..., np.tri(value.shape[-1], k=-1) > 0] if kind == "corr" else value
        found[key] = replace(found[key], name=name, value=value)
    for name, value in unit_correlations(structure, values).items():
        found[name] = Hyper(name, (), 1.0, None, value, (-1.0, 1.0))
    return list(found.values())


def named_draws(
    structure: Structure, rho: Floats, latent: Floats, coefficients: Floats, with_z: bool = True
) -> dict[str, Floats]:
    """Draws of the joint PyMC model's variables, by name. Pinned values are left out.

    The arguments have shapes (..., K), (..., size) and (..., coefficients). A variable keeps
    its last axis only if it is in `dims`. The `_z` variables take most of the time.
    """
    found = {
        structure.names[label]: coefficients[..., span]
        for label, span in structure.spans.items()
        if not isinstance(structure.user_priors.get(label), np.ndarray)
    }
    values = structure.values(rho)
    found |= {
        hyper.name: values[hyper.name] for hyper in structure.hypers if hyper.prior is not None
    }
    if rho.shape[-1]:
        found["rho"] = rho
    if with_z:
        flat = latent.reshape(-1, latent.shape[-1])
        logs = structure.hyperprior.to_logs(rho.reshape(len(flat), rho.shape[-1]))
        z = structure.penalty.standardise(logs, flat).reshape(latent.shape)
        found |= {name: z[..., span] for name, span in structure.standard_spans.items()}
    found |= correlations(structure, values) | unit_correlations(structure, values)
    return {name: v if name in structure.dims else v[..., 0] for name, v in found.items()}
