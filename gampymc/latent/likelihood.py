"""The negative log-likelihood f(u, φ), with the derivatives that the criterion needs.

u holds the engine's coordinates, and φ the family's F parameters on the scales of their links.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple, Protocol

import numpy as np

from gampymc.arrays import Floats
from gampymc.families import Family, Response
from gampymc.families.jet import Jet
from gampymc.linalg import Symmetric
from gampymc.linalg.design import Block, Design
from gampymc.parallel import slices, thread_map

_VALUES_AT_ONCE = 2**16


class Expansion(NamedTuple):
    """f and its derivatives to second order: f_u, G = f_uu, f_φ, f_φφ and f_φu."""

    value: float
    gradient: Floats
    curvature: Symmetric
    phi_gradient: Floats
    phi_hessian: Floats
    mixed: Floats

    def quadratic(self, u: Floats) -> "Quadratic":
        """The working model: this expansion about u, made convex, as a likelihood."""
        return Quadratic(u, 0.0, -self.gradient, self.curvature.definite(), 0)


class HessianDerivatives(NamedTuple):
    """How the curvature G changes, for a fixed matrix V and K directions in (u, φ).

    Attributes
    ----------
    gradient : (size,)
        The gradient of tr(VG) in u.
    phi_gradient : (F,)
        Its gradient in φ.
    hessian : (K, size + F)
        The derivative of both gradients along each direction.
    changes : K matrices, or None where one is zero
        The derivative of G along each direction.
    mixed : (K, F, size)
        The derivative of f_φu along each direction.
    """

    gradient: Floats
    phi_gradient: Floats
    hessian: Floats
    changes: tuple[Symmetric | None, ...]
    mixed: Floats


class Likelihood(Protocol):
    def expand(self, u: Floats, phi: Floats) -> Expansion: ...

    def totals(self, u: Floats, phi: Floats) -> Floats:
        """f at m draws, (m, size) and (m, F)."""

    def hessian_derivatives(
        self, u: Floats, phi: Floats, v: Symmetric, du: Floats, dphi: Floats
    ) -> HessianDerivatives:
        """For directions `du` (K, size) and `dphi` (K, F)."""


@dataclass(frozen=True)
class Quadratic:
    """f = τ/2 · (squares − 2 score'δ + δ' gram δ) + count · log σ, with δ = u − centre.

    For Gaussian data this is exact, with τ = 1/σ², and free of the number of rows. With a
    `count` of zero, τ is 1 and φ plays no part: that form stands in for the other families.
    """

    centre: Floats
    squares: float
    score: Floats
    gram: Symmetric
    count: int

    @classmethod
    def from_gaussian(cls, design: Design, centre: Floats) -> "Quadratic":
        """One pass over Gaussian data. The sums are most accurate near `centre`."""
        coefficients = design.lift(centre)
        squares, score, gram = design.sum(lambda block: gaussian_sums(block, coefficients))
        gram = design.lower_gram(gram).definite()
        return cls(centre, squares, design.lower(score), gram, design.n_rows)

    def around(self, design: Design, centre: Floats) -> "Quadratic":
        """The same sums, taken again about another centre."""
        return self.from_gaussian(design, centre)

    def lifted(self, floor: float) -> "Quadratic":
        """The sums as if the rows had further, independent noise with this sum of squares."""
        return replace(self, squares=self.squares + floor)

    def residual_squares(self, u: Floats) -> Floats:
        """The bracket in f, for u of shape (size,) or (m, size)."""
        delta = u - self.centre
        return self.squares + np.vecdot(delta, (self.gram @ delta.T).T - 2 * self.score)

    def _noise(self, phi: Floats) -> tuple[float, Floats]:
        """τ, and which element of φ is log σ."""
        which = np.full(len(phi), float(self.count > 0))
        return float(np.exp(-2 * which @ phi)), which

    def totals(self, u: Floats, phi: Floats) -> Floats:
        log_sigma = phi @ self._noise(phi[0])[1]
        return np.exp(-2 * log_sigma) * self.residual_squares(u) / 2 + self.count * log_sigma

    def expand(self, u: Floats, phi: Floats) -> Expansion:
        tau, which = self._noise(phi)
        squares = tau * float(self.residual_squares(u))
        if self.count and squares < 0:  # rounding has taken over
            squares = np.inf
        gradient = tau * (self.gram @ (u - self.centre) - self.score)
        return Expansion(
            value=squares / 2 + self.count * float(which @ phi),
            gradient=gradient,
            curvature=tau * self.gram,
            phi_gradient=(self.count - squares) * which,
            phi_hessian=2 * squares * np.diag(which),
            mixed=-2 * np.outer(which, gradient),
        )

    def hessian_derivatives(
        self, u: Floats, phi: Floats, v: Symmetric, du: Floats, dphi: Floats
    ) -> HessianDerivatives:
        tau, which = self._noise(phi)
        trace, along = tau * v.product_diagonal(self.gram).sum(), dphi @ which
        return HessianDerivatives(
            gradient=np.zeros(len(u)),
            phi_gradient=-2 * trace * which,
            hessian=np.hstack([np.zeros(du.shape), 4 * trace * np.outer(along, which)]),
            changes=tuple(-2 * tau * step * self.gram if step else None for step in along),
            mixed=np.zeros((*dphi.shape, len(u))),  # it only ever multiplies the zero gradient
        )


def gaussian_sums(
    block: Block, coefficients: Floats, scale: Floats | None = None
) -> tuple[float, Floats, Symmetric]:
    """A block's squares, score and gram about the coefficients, with its weights times `scale`."""
    eta = block.predictors(coefficients) if coefficients.any() else block.offset
    weights = block.response.weights if scale is None else scale * block.response.weights
    residual, matrix = block.response.y - eta, block.matrix
    weighted, gram = weights * residual, matrix.gram(weights[None, None])
    return float(weighted[0] @ residual[0]), matrix.transpose_times(weighted), gram


@dataclass(frozen=True)
class RowLikelihood:
    """Any family, summed over the rows.

    Attributes
    ----------
    modelled : one flag for each of the family's parameters
        Whether a linear predictor gives it, and not an element of φ.
    floor : float
        See `Family.floor`.
    """

    design: Design
    family: Family
    modelled: tuple[bool, ...]
    floor: float = 0.0

    @property
    def predictors(self) -> int:
        return 1 + sum(self.modelled)

    @cached_property
    def _order(self) -> list[int]:
        """The place among the family's arguments of each predictor, then each element of φ."""
        return [0, *(1 + int(i) for i in np.argsort(np.logical_not(self.modelled), stable=True))]

    def arguments(self, eta: Floats, phi: Floats) -> list[Floats]:
        """The family's arguments, from predictors and φ along their first axes."""
        ours = [*eta, *phi]
        return [ours[self._order.index(i)] for i in range(len(ours))]

    def values(self, block: Block, eta: Floats, phi: Floats) -> Floats:
        """f over one block, summed over the last axis."""
        return -self.each(block.response, self.arguments(eta, phi)).sum(axis=-1)

    def totals(self, u: Floats, phi: Floats) -> Floats:
        """f at m draws, (m, size) and (m, F), in one pass."""
        coefficients, phi = self.design.lift(u), phi.T[:, :, None]

        def sums(block: Block) -> tuple[Floats]:
            @np.errstate(all="ignore")
            def some(part: slice) -> Floats:
                return self.values(block, block.predictors(coefficients[part]), phi[:, part])

            parts = slices(len(coefficients), max(4, _VALUES_AT_ONCE // block.offset.shape[1]))
            return (np.concatenate(list(thread_map(some, parts))),)

        return self.design.sum(sums)[0]

    def gradients(self, u: Floats, phi: Floats) -> Floats:
        """f_u at m draws, (m, size) and (m, F)."""
        coefficients, phi = self.design.lift(u), phi.T[:, :, None]

        def sums(block: Block) -> tuple[Floats]:
            jet = self._jet(block.response, block.predictors(coefficients), phi, 1)
            first = np.stack([-jet.derivative(i).T for i in self._indices[: self.predictors]])
            return (block.matrix.transpose_times(first.swapaxes(1, 2)),)

        return self.design.lower(self.design.sum(sums)[0])

    def each(self, response: Response, arguments: list[Any]) -> Any:
        """Each row's log-likelihood, with what the floor adds. The `arguments` may be jets."""
        rows = self.family.log_probability(response, *arguments)
        return rows - self.family.precision(arguments[1]) * (self.floor / 2) if self.floor else rows

    def tensors(self, response: Response, eta: Floats, phi: Floats, order: int) -> list[Floats]:
        """Each row's f and its derivatives, of shapes (n,), (E, n), (E, E, n) and so on.

        The E variables are the predictors, then φ.
        """
        jet = self._jet(response, eta, phi, order)
        return [_negated(jet, *[self._indices] * degree) for degree in range(order + 1)]

    @cached_property
    def _indices(self) -> list[int]:
        """Each variable's index in a jet. Those of φ are negative: two derivatives are enough."""
        return [place if e < self.predictors else -place for e, place in enumerate(self._order)]

    def _jet(self, response: Response, eta: Floats, phi: Floats, order: int) -> Jet:
        """Each row's log-likelihood."""
        pairs = zip(self.arguments(eta, phi), sorted(self._indices, key=abs), strict=True)
        seeds = [Jet.variable(value, index, order) for value, index in pairs]
        return self.each(response, seeds)

    def expand(self, u: Floats, phi: Floats) -> Expansion:
        design, coefficients, d = self.design, self.design.lift(u), self.predictors

        def sums(block: Block) -> tuple[float, Floats, Symmetric, Floats, Floats, Floats]:
            value, first, second = self.tensors(
                block.response, block.predictors(coefficients), phi, 2
            )
            matrix = block.matrix
            mixed = [matrix.transpose_times(part[:d]) for part in second[d:]]
            return (
                float(value.sum()),
                matrix.transpose_times(first[:d]),
                matrix.gram(second[:d, :d]),
                first[d:].sum(axis=-1),
                second[d:, d:].sum(axis=-1),
                np.reshape(mixed, (len(phi), len(coefficients))),
            )

        value, gradient, curvature, phi_gradient, phi_hessian, mixed = design.sum(sums)
        return Expansion(
            value,
            design.lower(gradient),
            design.lower_gram(curvature),
            phi_gradient,
            phi_hessian,
            design.lower(mixed),
        )

    def hessian_derivatives(
        self, u: Floats, phi: Floats, v: Symmetric, du: Floats, dphi: Floats
    ) -> HessianDerivatives:
        design, d, every = self.design, self.predictors, self._indices
        coefficients, steps, covariance = design.lift(u), design.lift(du), design.lift_covariance(v)

        def sums(block: Block) -> tuple[Floats, Floats, Floats, tuple[Symmetric, ...], Floats]:
            matrix = block.matrix
            jet = self._jet(block.response, block.predictors(coefficients), phi, 4)
            third, leverage = _negated(jet, every[:d], every, every), matrix.leverage(covariance)
            slope = np.einsum("abn,aben->en", leverage, third[:, :d])
            curve = sum(
                _negated(jet, [every[a]], [every[b]], every, every)[0, 0]
                * (leverage[a, b] if a == b else 2 * leverage[a, b])
                for a, b in combinations_with_replacement(range(d), 2)
            )
            moves = np.empty((len(du), len(every), leverage.shape[-1]))
            moves[:, :d], moves[:, d:] = matrix.times(steps).swapaxes(0, 1), dphi[:, :, None]
            changes = np.einsum("aefn,kfn->kaen", third, moves)
            mixed = [matrix.transpose_times(c[:, e]) for c in changes for e in range(d, len(every))]
            hessian = [
                np.append(matrix.transpose_times(each[:d]), each[d:].sum(axis=-1))
                for each in np.einsum("efn,kfn->ken", curve, moves)
            ]
            return (
                matrix.transpose_times(slope[:d]),
                slope[d:].sum(axis=-1),
                np.reshape(hessian, (len(du), len(coefficients) + len(phi))),
                tuple(matrix.gram(np.ascontiguousarray(change[:, :d])) for change in changes),
                np.reshape(mixed, (*dphi.shape, len(coefficients))),
            )

        gradient, phi_gradient, hessian, changes, mixed = design.sum(sums)
        gradient, hessian, mixed = map(design.lower, (gradient, hessian, mixed))
        changes = tuple(map(design.lower_gram, changes))
        return HessianDerivatives(gradient, phi_gradient, hessian, changes, mixed)


def _negated(jet: Jet, *axes: list[int]) -> Floats:
    """Minus a jet's derivatives along one variable from each of the `axes`, with the rows last."""
    tensor = np.empty((*map(len, axes), len(jet.derivative())))
    for row, indices in zip(tensor.reshape(-1, tensor.shape[-1]), product(*axes), strict=True):
        np.negative(jet.derivative(*indices), out=row)
    return tensor
