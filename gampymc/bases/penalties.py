"""Ways to make a `Shrinkage`: from a roughness, from a stated precision, and from others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from gampymc.arrays import Booleans, Floats
from gampymc.bases.shrinkage import Shrinkage

ROUGHNESS_REACH = 0.3
"""Most curves in real data bend by a fraction of the response's sd, or not at all."""

AMPLITUDE_REACH = 1.0
"""The sd of a group effect or of a Gaussian process is close to its rms."""

_RELEVANT = 3  # the number of smooths that are expected to survive selection
_BENT = 0.15  # Under selection, the reach of the bends over that of the slope.
_EVERYWHERE = 1e-10  # The measure's share that is not on the data, which keeps it definite.


def kron(arrays: Iterable[Any]) -> Any:
    """The Kronecker product of any number of arrays."""
    return reduce(np.kron, arrays)


def unpenalised(size: int, constant: Floats | None = None) -> Shrinkage:
    """Coefficients that are all free."""
    zeros = np.zeros(size)
    return Shrinkage(zeros, None, zeros, np.empty((0, size)), (), np.empty(0), constant=constant)


def exchangeable(size: int) -> Shrinkage:
    """Independent coefficients with one sd."""
    zeros = np.zeros(size)
    return Shrinkage(zeros, None, zeros, np.ones((1, size)), ("",), np.array([AMPLITUDE_REACH]))


def stated(mean: Floats, precision: Floats) -> Shrinkage:
    """Normal(mean, precision⁻¹). Directions that have no precision are free."""
    root, fixed = None, np.diag(precision)
    if np.count_nonzero(precision) > np.count_nonzero(fixed):
        scale = np.sqrt(np.where(fixed > 0, fixed, 1))
        fixed, vectors = np.linalg.eigh(precision / scale / scale[:, None])
        root, fixed = vectors / scale[:, None], np.where(fixed > 1e-13 * fixed[-1], fixed, 0)
    return replace(unpenalised(len(mean)), mean=mean, root=root, fixed=fixed)


def roughness(lines: Floats, bends: Floats, gram: Floats) -> Shrinkage:
    """A smoothness prior in the coordinates of Demmler and Reinsch, for a basis that sums to one.

    The coordinates are the constant, the lines, then ever faster bends, and they are orthonormal
    under `gram`. At sd = 1 the bends have a prior mean square of one under it.

    Parameters
    ----------
    lines : (size, d)
        The functions, other than the constant, that are not penalised.
    bends : (size, r)
        A root of the covariance of the others.
    gram : (size, size)
        The mean outer product of the basis' rows.
    """
    size = len(gram)
    measure = np.linalg.cholesky(gram + _EVERYWHERE * (gram.trace() or 1) / size * np.eye(size)).T
    flat = np.column_stack([np.ones(size), lines])
    triangle = np.linalg.qr(measure @ flat, mode="r")
    flat = flat @ np.linalg.inv(triangle) * np.sign(np.diag(triangle))
    bends = bends - flat @ ((measure @ flat).T @ (measure @ bends))
    _, spread, turn = np.linalg.svd(measure @ bends, full_matrices=False)
    on_data = np.sum(bends * (gram @ bends))
    if on_data <= 1e-3 * np.sum(spread**2):  # Too few distinct points to show any bend.
        return replace(unpenalised(flat.shape[1], np.ones(size)), mean=np.zeros(size), root=flat)
    spread = np.maximum(spread, 1e-15 * spread[0])
    root = np.hstack([flat, bends @ turn.T / spread])
    penalty = np.concatenate([np.zeros(flat.shape[1]), on_data / spread**2])
    return Shrinkage(
        mean=np.zeros(size),
        root=root,
        fixed=np.zeros(len(penalty)),
        penalties=penalty[None],
        names=("",),
        reach=np.array([ROUGHNESS_REACH]),
        constant=np.ones(size),
        rough=True,
    )


def root_of(prior: Shrinkage) -> Floats:
    """The root as an array, also where it is the identity or sparse."""
    root = np.eye(len(prior.mean)) if prior.root is None else prior.root
    return root if isinstance(root, np.ndarray) else root.toarray()


def restricted(prior: Shrinkage, kept: slice | Booleans) -> Shrinkage:
    """The prior of some of the coordinates."""
    root = root_of(prior) if prior.root is None else prior.root
    fixed, penalties = prior.fixed[kept], prior.penalties[:, kept]
    return replace(prior, root=root[:, kept], fixed=fixed, penalties=penalties, constant=None)


def without_constant(prior: Shrinkage) -> Shrinkage:
    """Drop the first coordinate, which in a `roughness` and in products of them is the constant."""
    return restricted(prior, slice(1, None))


def centred(prior: Shrinkage, means: Floats) -> Shrinkage:
    """Shift each coordinate's function to mean zero, given the means of a basis that sums to 1."""
    root = root_of(prior)
    return replace(prior, root=root - means @ root)


def rescaled(prior: Shrinkage, gram: Floats, which: Booleans | None = None) -> Shrinkage:
    """Scale the penalties so that each, on its own and at sd = 1, leaves a mean square of one."""
    root, penalties = root_of(prior), prior.penalties
    squares = np.sum(root * (gram @ root), axis=0)
    total = np.divide(squares, penalties, np.zeros_like(penalties), where=penalties > 0).sum(axis=1)
    wanted = total > 0 if which is None else which & (total > 0)
    return replace(prior, penalties=penalties * np.where(wanted, total, 1)[:, None])


def without_penalties(prior: Shrinkage) -> Shrinkage:
    """The same functions, all free."""
    free = unpenalised(len(prior.fixed), prior.constant)
    return replace(free, mean=prior.mean, root=prior.root)


def penalised_straight(prior: Shrinkage, which: Booleans, name: str, reach: float) -> Shrinkage:
    """The prior with one more sd, for some coordinates that were free, if there are any."""
    if not which.any():
        return prior
    names = tuple(each or "wiggle" for each in prior.names)
    return replace(
        prior,
        penalties=np.vstack([prior.penalties, which]),
        names=(*names, f"{name}:{len(names)}" if name in names else name),
        reach=np.append(prior.reach, reach),
        straight=prior.straight + 1,
    )


def selected(prior: Shrinkage, n_rows: int, candidates: int) -> Shrinkage:
    """A smooth's prior under which all of it can vanish (Marra and Wood 2011).

    As for a horseshoe (Piironen and Vehtari 2017), the sds' medians are what the rows can detect,
    times the prior odds that this one of the `candidates` matters.
    """
    share = _RELEVANT / max(candidates - _RELEVANT, 1) / np.sqrt(n_rows)
    prior = replace(prior, reach=prior.reach * _BENT * share, rough=True)
    return penalised_straight(prior, prior.free, "slope", ROUGHNESS_REACH * share)


def split(prior: Shrinkage, count: int) -> Shrinkage:
    """A lone roughness penalty, with one sd for its `count` slowest bends and one for the rest.

    Under one sd, a fast wave frees every slower bend too, and a weak wave cannot pay for that.
    """
    penalty = prior.penalties[0]
    bends = np.flatnonzero(penalty)
    penalties = np.zeros((2, len(penalty)))
    for row, run in zip(penalties, np.split(bends, [count]), strict=True):
        row[run] = penalty[run] * np.sum(1 / penalty[run]) / np.sum(1 / penalty[bends])
    return replace(
        prior, penalties=penalties, names=("coarse", "fine"), reach=prior.reach.repeat(2)
    )


def kronecker_sum(margins: Sequence[Shrinkage], names: Sequence[str]) -> Shrinkage:
    """The prior of a tensor product: each margin's precision acts along its own axis."""
    counts = [len(margin.fixed) for margin in margins]

    def along(axis: int, precision: Floats) -> Floats:
        parts = [precision if i == axis else np.ones(count) for i, count in enumerate(counts)]
        return kron(parts)

    fixed = np.sum([along(axis, margin.fixed) for axis, margin in enumerate(margins)], axis=0)
    penalties = [along(axis, row) for axis, each in enumerate(margins) for row in each.penalties]
    constants = [margin.constant for margin in margins if margin.constant is not None]
    return Shrinkage(
        mean=kron([margin.mean for margin in margins]),
        root=kron(map(root_of, margins)),
        fixed=fixed,
        penalties=np.reshape(penalties, (-1, len(fixed))),
        names=_names(margins, names),
        reach=np.concatenate([margin.reach for margin in margins]),
        constant=kron(constants) if len(constants) == len(margins) else None,
        rough=any(margin.rough for margin in margins),
    )


def joined(parts: Sequence[Shrinkage], names: Sequence[str]) -> Shrinkage:
    """Independent priors on consecutive runs of coefficients, each with its own sds."""
    plain = all(part.root is None for part in parts)
    roots = [sparse.coo_array(root_of(part)) for part in parts]
    ones = next((i for i, part in enumerate(parts) if part.constant is not None), None)
    runs: list[Any] = [
        part.constant if i == ones else np.zeros(len(part.mean)) for i, part in enumerate(parts)
    ]
    return Shrinkage(
        mean=np.concatenate([part.mean for part in parts]),
        root=None if plain else sparse.block_diag(roots, format="csr"),
        fixed=np.concatenate([part.fixed for part in parts]),
        penalties=block_diag(*[part.penalties for part in parts]),
        names=_names(parts, names),
        reach=np.concatenate([part.reach for part in parts]),
        correlation=parts[0].correlation,
        constant=None if ones is None else np.concatenate(runs),
        rough=any(part.rough for part in parts),
        spread=parts[0].spread,
    )


def sharing_sds(parts: Sequence[Shrinkage]) -> Shrinkage:
    """Independent priors of one form on consecutive runs of coefficients, with the same sds."""
    return replace(
        parts[0],
        mean=np.concatenate([part.mean for part in parts]),
        root=sparse.block_diag([sparse.coo_array(root_of(part)) for part in parts], format="csr"),
        fixed=np.concatenate([part.fixed for part in parts]),
        penalties=np.hstack([part.penalties for part in parts]),
    )


def _names(parts: Sequence[Shrinkage], names: Sequence[str]) -> tuple[str, ...]:
    full = [
        f"{name}:{own}" if own else name
        for part, name in zip(parts, names, strict=True)
        for own in part.names
    ]
    if len(full) == 1:
        return ("",)
    return tuple(name if full.count(name) == 1 else f"{name}:{i}" for i, name in enumerate(full))
