"""What the methods are given, and what they give back. They all have one signature, `Method`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.errors import GAMError
from gampymc.inference.certificate import N_SAMPLES, Certificate, psis
from gampymc.inference.proposal import Proposal
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.modes import Mode, leading, minimise
from gampymc.laplace.solution import Solution
from gampymc.laplace.surrogate import Surrogate, surrogate
from gampymc.latent.likelihood import Quadratic

MAX_DRAWN_VALUES = 500_000_000  # chains × draws × coefficients
_FEWEST_DRAWS = 2200  # diagnostics need this many, however few are to be kept
_SHORTEST_CHAIN = 275  # each is resampled on its own, which would undo the weights of a few draws


@dataclass(frozen=True)
class Request:
    """How many draws are wanted, and from which stream."""

    draws: int
    chains: int
    rng: np.random.Generator
    nuts_sampler: str

    @property
    def length(self) -> int:
        """The draws that each chain works with, before they are thinned to `draws`."""
        return max(self.draws, -(-_FEWEST_DRAWS // self.chains), _SHORTEST_CHAIN)

    @property
    def total(self) -> int:
        return self.chains * self.length

    @property
    def least_ess(self) -> float:
        return self.total / 4


def check_drawn(draws: int, size: int) -> None:
    """Refuse too many draws, in all chains together, of `size` coefficients."""
    if draws * size > MAX_DRAWN_VALUES:
        raise GAMError(
            f"{draws:,} draws of {size:,} coefficients are more than the limit of "
            f"{MAX_DRAWN_VALUES:,} values. Ask for fewer draws."
        )


@dataclass(frozen=True)
class Weighed:
    """Draws of ρ (m, K) from the Laplace approximation, their criterion, and the certificate."""

    proposal: Proposal
    rho: Floats
    values: Floats
    certificate: Certificate


@dataclass(frozen=True)
class Target:
    """π(ρ | y), or its stand-in where `surrogate` is set, with that density's own modes."""

    solution: Solution
    marginal: Marginal
    modes: list[Mode]
    surrogate: Surrogate | None
    request: Request

    @classmethod
    def from_solution(cls, solution: Solution, request: Request) -> Self:
        criterion, modes, stand_in = solution.criterion, solution.modes, None
        if not isinstance(criterion.likelihood, Quadratic):
            stand_in = surrogate(criterion, modes, walls=solution.widened)
            criterion = stand_in.quadratic
        marginal = Marginal.from_criterion(criterion)
        if stand_in is not None:
            near = [(marginal.descend(mode.rho, 1e-5), mode.point.latent) for mode in modes]
            moved = [minimise(criterion, rho, u, 1e-4) for rho, u in near]
            modes = leading([mode for mode in moved if mode] or modes)
        return cls(solution, marginal, modes, stand_in, request)

    @property
    def dimension(self) -> int:
        return len(self.modes[0].rho)

    @property
    def gaussian(self) -> bool:
        """Whether the coefficients given ρ are exactly Gaussian."""
        return self.surrogate is None and not self.solution.structure.non_normal

    @cached_property
    def weighed(self) -> Weighed:
        """The certificate's draws. They are made once: k̂ is never drawn again."""
        proposal = Proposal.laplace(self.modes)
        rho = proposal.sample(N_SAMPLES, self.request.rng)
        values = self.marginal.values(rho)
        certificate = psis(-values - proposal.log_density(rho))
        if certificate is None or not all(mode.regular for mode in self.modes):
            certificate = Certificate(np.inf, np.zeros(N_SAMPLES))
        return Weighed(proposal, rho, values, certificate)


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws, with `Request.length` in each chain.

    Attributes
    ----------
    rho : (chains, length, K)
    stats : arrays of shape (chains, length)
    flaw : str, optional
        Why they should not be trusted as they stand.
    latent : (chains, length, size), optional
        The coefficients, if the method has drawn them too.
    mean : (size,), optional
        Their mean, if the method knows it better than their average does.
    """

    rho: Floats
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    flaw: str | None = None
    latent: Floats | None = None
    mean: Floats | None = None

    def take(self, index: Integers) -> "Draws":
        """The draws at `index` (chains, m), each within its own chain."""
        chain = np.arange(len(index))[:, None]
        latent = None if self.latent is None else self.latent[chain, index]
        stats = {name: values[chain, index] for name, values in self.stats.items()}
        return Draws(self.rho[chain, index], stats, self.flaw, latent, self.mean)


type Method = Callable[[Target], Draws]


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Resample each row of `weights` systematically, to (rows, count) indices.

    Repeats stay adjacent, where ArviZ sees them, so that its ESS and MCSE tell the truth.
    """
    totals = np.cumsum(weights, axis=1)
    points = (np.arange(count) + rng.random((len(weights), 1))) / count * totals[:, -1:]
    found = [np.searchsorted(*pair, side="right") for pair in zip(totals, points, strict=True)]
    return np.minimum(found, weights.shape[1] - 1)


def from_weights(request: Request, rho: Floats, values: Floats, weights: Floats) -> Draws:
    """Deal weighted proposals out to the chains, so that none shares one, and resample."""
    order = request.rng.permutation(len(rho))[: len(rho) // request.chains * request.chains]
    order = order.reshape(request.chains, -1)
    dealt = Draws(rho[order], {"lp": -values[order]})
    return dealt.take(resample(weights[order], request.length, request.rng))
