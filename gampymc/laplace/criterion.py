"""The criterion −log π(ρ | y), with its exact gradient and Hessian.

    V(ρ) = f(û, φ) + ½ û'Pû + ½ log|G + P| − ½ log|P| − log π(ρ),

where û is the mode of u given ρ, and G = f_uu there. This is REML for Gaussian data, and its
Laplace version for the other families. `kernel.solve` gives the value for a quadratic f, and for
any other it is a step of PIRLS (Wood 2011), on f's expansion.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace import kernel
from gampymc.laplace.paths import Paths
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.latent.likelihood import Expansion, Likelihood, Quadratic, RowLikelihood
from gampymc.latent.penalty import Penalty, Precision, expected_gradient
from gampymc.latent.serial import SerialQuadratic
from gampymc.linalg import Cholesky, Symmetric

_MAX_HALVINGS = 40


@dataclass(frozen=True)
class Point:
    """The criterion at one ρ, with the mode of u, the factor of G + P, and f's expansion there.

    `prior` is the `precision` P as compiled code takes it.
    """

    rho: Floats
    value: float
    latent: Floats
    factor: Cholesky
    precision: Symmetric
    expansion: Expansion
    prior: Precision

    @property
    def posterior_precision(self) -> Symmetric:
        """G + P."""
        return self.expansion.curvature + self.precision

    def edf(self) -> Floats:
        """Each coordinate's effective degrees of freedom: the diagonal of I − (G + P)⁻¹P."""
        return 1 - self.factor.inverse.product_diagonal(self.precision)


class Derivatives(NamedTuple):
    """The criterion's gradient (K,) and Hessian (K, K), and dû/dρ (K, size)."""

    gradient: Floats
    hessian: Floats
    jacobian: Floats


@dataclass(frozen=True)
class Criterion:
    """A `LatentModel`'s arrays alone. Working models replace its likelihood or its priors."""

    likelihood: Likelihood
    penalty: Penalty
    hyperprior: Hyperprior

    @cached_property
    def family(self) -> slice:
        """Where φ lies among the logs of the hyperparameters."""
        shapes = {index for block in self.penalty.coupled for index in block.shapes}
        return slice(len(self.penalty.strengths), len(self.hyperprior.logs) - len(shapes))

    @property
    def sums(self) -> Quadratic:
        """The likelihood, where it is known to be quadratic."""
        assert isinstance(self.likelihood, Quadratic)
        return self.likelihood

    @property
    def rows(self) -> RowLikelihood:
        """The likelihood, where it is known to be summed over the rows."""
        assert isinstance(self.likelihood, RowLikelihood)
        return self.likelihood

    def phi(self, rho: Floats) -> Floats:
        """The logs of the family's parameters, from ρ along the last axis."""
        return self.hyperprior.to_logs(rho)[..., self.family]

    def at(
        self, rho: Floats, start: Floats, tolerance: float = 3e-8, steps: int = 100
    ) -> Point | None:
        """Evaluate at ρ, seeking û from `start` to `tolerance` sds in so many Newton `steps`.

        None means that ρ is infeasible, or that û was not found.
        """
        logs, _, cost = unpack(self.hyperprior, rho)
        f, phi = self.likelihood, logs[self.family]
        with np.errstate(all="ignore"):
            if isinstance(f, Quadratic):
                solved = kernel.solve(compiled(f, self.penalty), logs)
                u, expansion = solved.mean, f.expand(solved.mean, phi)
                precision = self.penalty.precision(logs, f.gram)[0]
            else:
                expansion = f.expand(start, phi)
                precision = self.penalty.precision(logs, expansion.curvature)[0]
                try:
                    u, expansion, solved = self._pirls(
                        start, expansion, logs, precision, tolerance, steps
                    )
                except np.linalg.LinAlgError:
                    return None
        if not np.isfinite(value := float(solved.value + cost[0].sum())):
            return None
        factor = Cholesky.of(solved.factor, precision)
        return Point(rho, value, u, factor, precision, expansion, solved.precision)

    def _pirls(
        self,
        u: Floats,
        expansion: Expansion,
        logs: Floats,
        precision: Symmetric,
        tolerance: float,
        steps: int,
    ) -> tuple[Floats, Expansion, kernel.Solved]:
        previous, phi = np.inf, logs[self.family]
        for _ in range(steps):
            working = Quadratic(u, 2 * expansion.value, -expansion.gradient, expansion.curvature, 0)
            solved = kernel.solve(compiled(working, self.penalty), logs)
            gradient, step = expansion.gradient + precision @ u, solved.mean - u
            if solved.value == np.inf:  # not convex here, but this still gives a step downhill
                step = -(expansion.curvature + precision).definite().factor().solve(gradient)
            decrement = float(-step @ gradient)
            if decrement < tolerance**2 or previous / 2 < decrement < 1e-8:  # or rounding rules
                return u, expansion, solved
            previous = decrement
            u, expansion = descend(self.likelihood, phi, precision, u, expansion, step)
        raise np.linalg.LinAlgError("The coefficients do not settle.")

    @np.errstate(over="ignore", invalid="ignore")  # far out they overflow, and the search gives up
    def derivatives(self, point: Point) -> Derivatives:
        """Differentiate at `point`, through û and through the curvature's dependence on it."""
        logs, chain, cost = unpack(self.hyperprior, point.rho)
        gradient, hessian, jacobian = self._by_logs(point, logs)
        jacobian *= chain[0][:, None]
        return Derivatives(
            chain[0] * gradient + cost[1],
            np.outer(chain[0], chain[0]) * hessian + np.diag(chain[1] * gradient + cost[2]),
            jacobian,
        )

    def _by_logs(self, point: Point, logs: Floats) -> Derivatives:
        """Derivatives with respect to the free logs, without the prior on ρ."""
        u, factor, f, free = point.latent, point.factor, point.expansion, self.hyperprior.free
        place = {int(index): k for k, index in enumerate(free)}
        prior = self.penalty.derivatives(logs)
        slopes = [prior.first.get(i, []) for i in place]
        dphi = np.eye(len(logs))[free, self.family]

        paths = Paths.through(self.likelihood, u, factor, slopes, dphi, f.mixed)
        du = paths.jacobian()
        hessian = dphi @ (f.phi_hessian @ dphi.T + f.mixed @ du.T)
        hessian -= prior.hessian[np.ix_(free, free)] / 2

        # The rest is ½ log|G + P|, and what the change in P does to the path.
        bend = paths.determinant(logs[self.family])
        twice, pulled = bend.hessian, u - bend.adjoint
        for row, pieces in zip(hessian, slopes, strict=True):
            for piece in pieces:
                row += du[:, piece.span] @ piece.times(pulled)
        for (i, j), pieces in prior.second.items():
            for piece in pieces if i in place and j in place else ():
                term = factor.inverse.trace(piece) + pulled[piece.span] @ piece.times(u)
                twice[place[i], place[j]] += term if i == j else 2 * term
        hessian += twice / 2

        arrays = self.penalty.arrays, self.penalty.couplings_if_any, logs, point.prior
        gradient = expected_gradient(*arrays, u, factor.selected_inverse)[0][free]
        gradient += dphi @ (f.phi_gradient + bend.phi_gradient / 2) + du @ bend.gradient / 2
        return Derivatives(gradient, (hessian + hessian.T) / 2, du)


def compiled(f: Quadratic, penalty: Penalty) -> kernel.Arrays:
    serial = kernel.Serial(f.nodes, f.pairs) if isinstance(f, SerialQuadratic) else None
    centre, score = np.ascontiguousarray(f.centre), np.ascontiguousarray(f.score)
    sums = f.gram.storage, centre, score, float(f.squares), float(f.count)
    return kernel.Arrays(*sums, penalty.arrays, penalty.couplings_if_any, serial)


@np.errstate(all="ignore")  # a trial step may overflow, and is then rejected
def descend(
    likelihood: Likelihood,
    phi: Floats,
    precision: Symmetric,
    u: Floats,
    expansion: Expansion,
    step: Floats,
) -> tuple[Floats, Expansion]:
    """Take `step`, halved until f + ½u'Pu does not rise by more than rounding."""
    before = expansion.value + u @ (precision @ u) / 2
    for halvings in range(_MAX_HALVINGS):
        trial = u + step / 2**halvings
        there = likelihood.expand(trial, phi)
        after = there.value + trial @ (precision @ trial) / 2
        if after <= before + 1e-9 + 1e-12 * abs(before) and np.isfinite(there.gradient).all():
            return trial, there
    raise np.linalg.LinAlgError("No step lowers the penalised deviance.")
