"""The parts of the latent vector u, each with its own prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, takewhile

from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.penalties import root_of
from gampymc.bases.shapes import Rectifier
from gampymc.bases.shrinkage import Shrinkage
from gampymc.formula.term import Term
from gampymc.latent.grouped import Grouped, as_grouped, is_grouped


@dataclass(frozen=True)
class Part:
    """Terms that share coordinates u: one term, or all the unpenalised terms of a predictor.

    Every coordinate of a finished `shrinkage` has a precision: the defaults are in `fixed`.
    The last coordinates may be the levels of a `factor` among the labels; see `level_means`.
    With a `cone`, the term's in the predictor's unit, u is first put through `rectifier`.
    """

    name: str
    predictor: str
    labels: tuple[str, ...]
    shrinkage: Shrinkage
    linear: bool
    factor: str | None = None
    cone: sparse.csr_array | None = None

    @property
    def size(self) -> int:
        return len(self.shrinkage.fixed)

    @cached_property
    def rectifier(self) -> Rectifier:
        return Rectifier.of(self.cone, self.shrinkage)

    def coefficients(self, u: Floats) -> Floats:
        """The terms' coefficients from this part's rectified coordinates, along the last axis."""
        root = self.shrinkage.root
        if root is not None:
            flat = u.reshape(math.prod(u.shape[:-1]), self.size)
            u = (flat @ root.T).reshape(*u.shape[:-1], root.shape[0])
        return self.shrinkage.mean + u


def sd_name(name: str, prior: Shrinkage) -> str:
    """The hyperparameter that holds the sds of the term of this name."""
    if prior.borrowed:
        return prior.borrowed
    return f"{name}_centred_sd" if prior.effects and prior.root is not None else f"{name}_sd"


def grouped_parts(parts: Sequence[Part], terms: Mapping[str, Term]) -> list[Grouped]:
    """The grouped terms with which the parts end."""
    last = takewhile(lambda part: is_grouped(terms[part.labels[0]]), reversed(parts))
    found = [as_grouped(terms[part.labels[0]], part.shrinkage) for part in last]
    for part in parts:
        if part.factor is not None:
            term, spans = (
                terms[part.factor],
                consecutive({k: terms[k].basis.size for k in part.labels}),
            )
            root = root_of(part.shrinkage)[spans[term.label], -term.basis.size :]
            found.append(Grouped(term, replace(term.shrinkage, root=sparse.csr_array(root))))
    return found[::-1]


def consecutive(sizes: Mapping[str, int], start: int = 0) -> dict[str, slice]:
    """Slices of these sizes, one after another."""
    ends = pairwise(accumulate(sizes.values(), initial=start))
    return {name: slice(*pair) for name, pair in zip(sizes, ends, strict=True)}
