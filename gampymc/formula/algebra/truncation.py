"""The truncations of the algebra's processes that were left open, and how to change them.

One is open if no energy was stated, and the prior is the same for each of its weights.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gampymc.bases.basis import Basis
from gampymc.bases.composite import Product, Stack, leaves, with_leaves
from gampymc.bases.eigenbasis import Eigenbasis, on_grid
from gampymc.formula.algebra.priors import AlgebraPrior, Composite, Stated


def open_sizes(basis: Basis, prior: AlgebraPrior) -> tuple[int, ...]:
    """The number of functions in each process whose truncation is open, in order."""
    if isinstance(prior, Composite):
        return sum((open_sizes(*pair) for pair in prior.pairs(basis)), ())
    if isinstance(prior, Stated) and not _exchangeable(prior):
        return ()
    return tuple(
        leaf.size for leaf in leaves(basis) if isinstance(leaf, Eigenbasis) and leaf.automatic
    )


def truncated(
    basis: Basis, prior: AlgebraPrior, sizes: Iterator[int | None], energy: float = 1.0
) -> tuple[Basis, AlgebraPrior]:
    """The basis and prior, with each open process cut at the next of `sizes`, or at `energy`."""
    if not open_sizes(basis, prior):
        return basis, prior
    if isinstance(prior, Composite) and isinstance(basis, Product | Stack):
        cut = [truncated(*pair, sizes, energy) for pair in prior.pairs(basis)]
        parts, priors = zip(*cut, strict=True)
        return replace(basis, parts=parts + basis.parts[len(cut) :]), replace(prior, parts=priors)
    basis = with_leaves(basis, lambda leaf: _cut(leaf, sizes, energy))
    if isinstance(prior, Stated):
        prior = Stated(np.zeros(basis.size), prior.precision[0, 0] * np.eye(basis.size))
    return basis, prior


def _cut(leaf: Basis, sizes: Iterator[int | None], energy: float) -> Basis:
    if not (isinstance(leaf, Eigenbasis) and leaf.automatic):
        return leaf
    cut = on_grid(leaf.inputs[0], leaf.kernel, leaf.nodes[:, 0], energy, next(sizes))
    return replace(cut, automatic=True)


def _exchangeable(prior: Stated) -> bool:
    alike = prior.precision[0, 0] * np.eye(len(prior.mean))
    return not prior.mean.any() and bool((prior.precision == alike).all())
