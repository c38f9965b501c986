"""The draws, which a file holds once: as the variables of ArviZ's `posterior` group.

The latent vector u follows from ρ and the non-centred variables z, up to rounding. The archive
holds only what u differs by, which is mostly zeros, so that a loaded fit is the same bit for bit.
"""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.posterior import Posterior
from gampymc.latent.structure import Structure
from gampymc.storage.escapes import legal_name
from gampymc.storage.schema import stored

_REST = stored(
    Posterior,
    "mean precision=exact edf stats method reason warning=problem certificate rho_hat hessian",
)


def split(structure: Structure, posterior: Posterior, group: Mapping[str, Any]) -> dict[str, Any]:
    """What the `posterior` group leaves out, and a checksum of the variables that this rests on."""
    variables = _variables(structure, group)
    remainder = posterior.latent - _latent(structure, posterior.rho, variables)
    return _REST.split(posterior) | {"remainder": remainder, "checksum": _crc(variables.values())}


def join(structure: Structure, fields: dict[str, Any], group: Mapping[str, Any]) -> Posterior:
    """The inverse of `split`. The fields of an older format have `rho` and `latent` whole."""
    fields = dict(fields)
    if "latent" in fields:
        rho, latent = fields.pop("rho"), fields.pop("latent")
    else:
        variables, remainder = _variables(structure, group), fields.pop("remainder")
        if _crc(variables.values()) != fields.pop("checksum"):
            raise ValueError("its posterior group has been changed")
        rho = variables.get("rho", np.empty((*remainder.shape[:2], 0)))
        latent = _latent(structure, rho, variables) + remainder
    return Posterior(rho=rho, latent=latent, **{_REST.fields[k]: v for k, v in fields.items()})


def _variables(structure: Structure, group: Mapping[str, Any]) -> dict[str, Floats]:
    names = ["rho"] * any(hyper.prior is not None for hyper in structure.hypers)
    return {
        name: np.ascontiguousarray(group[legal_name(name)], float)
        for name in (*names, *structure.standard_spans)
    }


def _latent(structure: Structure, rho: Floats, variables: Mapping[str, Floats]) -> Floats:
    """u, (chains, draws, size). It is zero for the coefficients that have no z."""
    count = rho.shape[0] * rho.shape[1]
    z = np.zeros((count, sum(part.size for part in structure.parts)))
    for name, span in structure.standard_spans.items():
        z[:, span] = variables[name].reshape(count, -1)
    logs = structure.hyperprior.to_logs(rho.reshape(count, rho.shape[-1]))
    return structure.penalty.unstandardise(logs, z).reshape(*rho.shape[:2], -1)


def _crc(arrays: Iterable[Floats]) -> tuple[int, ...]:
    return tuple(zlib.crc32(array.astype("<f8", copy=False).data) for array in arrays)
