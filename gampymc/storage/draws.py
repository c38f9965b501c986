"""The draws, which a file holds once: as the variables of ArviZ's `posterior` group.

The latent vector u follows, up to rounding, from ρ and the non-centred variables z. A grouped term
is too large to have both z and coefficients, so its part of u follows from the coefficients. The
archive holds only what u differs by, so that a loaded fit is the same bit for bit.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.posterior import Posterior
from gampymc.latent.grouped import Grouped
from gampymc.latent.structure import Structure
from gampymc.parallel import slices
from gampymc.storage.escapes import legal_name
from gampymc.storage.schema import stored

type Run = tuple[int, slice]  # a chain, and some of its draws

_CHANGED = "its posterior group has been changed"
_REST = stored(
    Posterior,
    "mean precision=exact edf stats method reason warning=problem certificate rho_hat hessian",
)


def without_z(structure: Structure) -> dict[str, Grouped]:
    """The grouped terms whose coefficients determine their coordinates, by their variables."""
    terms = (each for each in structure.grouped if not (each.term.unpenalised or each.prior.field))
    return {structure.names[each.term.label]: each for each in terms}


def runs(shape: tuple[int, ...]) -> list[Run]:
    """The draws of u, of this shape, a few megabytes at a time."""
    return [
        (chain, span) for chain in range(shape[0]) for span in slices(shape[1], 2**21 // shape[2])
    ]


def coefficients(structure: Structure, posterior: Posterior, name: str, run: Run) -> Floats:
    """Some draws of one of the variables `without_z`."""
    part = next(part for part in structure.parts if part.name == name)
    return part.coefficients(part.rectifier(posterior.latent[*run, structure.latent_spans[name]]))


def split(structure: Structure, posterior: Posterior, group: Mapping[str, Any]) -> dict[str, Any]:
    """What the `posterior` group leaves out, and a checksum of the variables that this rests on."""
    terms = without_z(structure)
    inverses = {name: each.inverse_roots() for name, each in terms.items()}

    def read(name: str, run: Run) -> Any:
        if name in terms:
            return coefficients(structure, posterior, name, run)
        return group[legal_name(name)][run]

    reading, shape = _Reading(structure, inverses, read, {}), posterior.latent.shape
    remainder = tuple(_packed(posterior.latent[run] - u) for run, _, u in reading.over(shape))
    own = {"remainder": remainder, "shape": shape, "inverse_roots": inverses}
    return _REST.split(posterior) | own | {"checksum": tuple(reading.checksums.values())}


def join(structure: Structure, fields: dict[str, Any], group: Mapping[str, Any]) -> Posterior:
    """The inverse of `split`. Formats 1 and 2 have u whole, and format 3 its whole remainder."""
    fields = dict(fields)
    if "latent" in fields:
        rho, latent = fields.pop("rho"), fields.pop("latent")
    else:
        latent, inverses = fields.pop("remainder"), fields.pop("inverse_roots", {})
        if shape := fields.pop("shape", None):
            packed, latent = latent, np.empty(shape)
            for run, each in zip(runs(shape), packed, strict=True):
                latent[run] = _unpacked(each).reshape(-1, shape[2])
        rho = np.empty((*latent.shape[:2], len(structure.hyperprior.free)))
        reading = _Reading(structure, inverses, lambda k, run: group[legal_name(k)][run], {})
        for run, own, u in reading.over(latent.shape):
            rho[run], latent[run] = own, u + latent[run]
        if tuple(reading.checksums.values()) != fields.pop("checksum"):
            raise ValueError(_CHANGED)
    return Posterior(rho=rho, latent=latent, **{_REST.fields[k]: v for k, v in fields.items()})


@dataclass(frozen=True)
class _Reading:
    """u from the variables that `read` gives, with a running CRC-32 of each of them."""

    structure: Structure
    inverses: Mapping[str, Floats]
    read: Callable[[str, Run], Any]
    checksums: dict[str, int]

    def over(self, shape: tuple[int, ...]) -> Iterator[tuple[Run, Floats, Floats]]:
        """Each run with its ρ and u. That is zero for coefficients with a stated prior."""
        structure, prior = self.structure, self.structure.hyperprior
        for run in runs(shape):
            z = np.zeros((run[1].stop - run[1].start, shape[2]))
            rho = self._variable("rho", run) if len(prior.free) else z[:, :0]
            for name, span in structure.standard_spans.items():
                if name.removesuffix("_z") not in self.inverses:
                    z[:, span] = self._variable(name, run)
            u = structure.penalty.unstandardise(prior.to_logs(rho), z)
            for name, inverse in self.inverses.items():
                term = without_z(structure)[name]
                own = (self._variable(name, run) - term.prior.mean).T.copy()
                own = inverse @ own.reshape(len(inverse), -1, len(u))
                used = np.arange(own.shape[1]) < term.widths[:, None]
                u[:, structure.latent_spans[name]] = own[used].T
            yield run, rho, u

    def _variable(self, name: str, run: Run) -> Floats:
        values = np.ascontiguousarray(self.read(name, run), "<f8")
        if len(values) != run[1].stop - run[1].start:
            raise ValueError(_CHANGED)
        self.checksums[name] = zlib.crc32(values.data, self.checksums.get(name, 0))
        return values


def _packed(errors: Floats) -> np.ndarray:
    """Rounding errors have few digits, so their bytes, sorted by place, are mostly runs."""
    planes = errors.astype("<f8").view(np.uint8).reshape(-1, 8).T.tobytes()
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return np.frombuffer(packer.compress(planes) + packer.flush(), np.uint8)


def _unpacked(packed: np.ndarray) -> Floats:
    return np.frombuffer(zlib.decompress(packed.data), np.uint8).reshape(8, -1).T.copy().view("<f8")
