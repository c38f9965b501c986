"""What the methods are given, and what they give back. They all have one signature, `Method`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.errors import GAMError
from gampymc.inference.approximate.profiles import Profiles
from gampymc.inference.certificate import Certificate, psis
from gampymc.inference.posterior import Draws
from gampymc.inference.proposal import Proposal
from gampymc.inference.shared_factor import draw_latent
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.linearised import Tangent
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.modes import Mode, leading, minimise
from gampymc.laplace.ridge import Ridge
from gampymc.laplace.solution import Solution
from gampymc.laplace.surrogate import Surrogate, surrogate
from gampymc.latent.hyperprior import Hyperprior
from gampymc.latent.likelihood import Quadratic, RowLikelihood
from gampymc.parallel import slices, thread_map

MAX_DRAWN_VALUES = 500_000_000  # chains × draws × coefficients
_FEWEST_DRAWS = 2200  # diagnostics need this many, however few are to be kept
_NOISE_AT_ONCE = 2**20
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

    def noise(self, rows: int, size: int) -> Floats:
        """Standard normal values. Where they are many, threads fill parts from separate streams."""
        noise, parts = np.empty((rows, size)), slices(rows, _NOISE_AT_ONCE // max(size, 1))
        streams = [
            self.rng,
            *map(np.random.default_rng, self.rng.integers(2**63, size=len(parts) - 1)),
        ]
        list(
            thread_map(lambda i: streams[i].standard_normal(out=noise[parts[i]]), range(len(parts)))
        )
        return noise


def check_drawn(draws: int, size: int) -> None:
    """Refuse too many draws, in all chains together, of `size` coefficients."""
    if draws * size > MAX_DRAWN_VALUES:
        raise GAMError(
            f"{draws:,} draws of {size:,} coefficients are more than the limit of "
            f"{MAX_DRAWN_VALUES:,} values. Ask for fewer draws."
        )


@dataclass(frozen=True)
class Target:
    """π(ρ | y), or that of the quadratic `surrogate` if there is one, with its own modes.

    Attributes
    ----------
    criterion : Criterion
        The quadratic one, of which `marginal` is the compiled form.
    profiles : Profiles, optional
        The approximation on which ρ is drawn, where exact values are dear.
    certificate : Certificate, optional
    certified : (m, K) and (m,), optional
        The certificate's draws of ρ, and the criterion at each.
    """

    solution: Solution
    criterion: Criterion
    marginal: Marginal
    modes: list[Mode]
    surrogate: Surrogate | None
    request: Request
    profiles: Profiles | None = None
    certificate: Certificate | None = None
    certified: tuple[Floats, Floats] | None = None

    @classmethod
    def from_solution(cls, solution: Solution, request: Request) -> Self:
        criterion, modes = solution.criterion, solution.modes
        if isinstance(criterion.likelihood, Quadratic):
            marginal = Marginal.from_criterion(criterion)
            return cls(solution, criterion, marginal, modes, None, request)
        followed = solution.design.grouped and solution.problem.in_memory and len(modes) == 1
        ridge = Ridge.through(criterion, modes[0]) if followed else None
        quadratic = surrogate(criterion, modes, solution.widened, ridge)
        return cls._from_surrogate(solution, quadratic, modes, request)

    @classmethod
    def _from_surrogate(
        cls, solution: Solution, quadratic: Surrogate, modes: list[Mode], request: Request
    ) -> Self:
        """Its own modes are sought from these."""
        criterion = quadratic.quadratic
        marginal = Marginal.from_criterion(criterion)
        near = [(marginal.descend(mode.rho, 1e-5), mode.point.latent) for mode in modes]
        moved = [minimise(criterion, rho, u, 1e-4) for rho, u in near]
        modes = leading([mode for mode in moved if mode] or modes)
        return cls(solution, criterion, marginal, modes, quadratic, request)

    def tilted(self, prior: Hyperprior) -> Self:
        """With another prior on ρ in the surrogate, which the joint weights undo."""
        assert self.surrogate is not None
        quadratic = replace(self.surrogate, quadratic=replace(self.criterion, hyperprior=prior))
        return self._from_surrogate(self.solution, quadratic, self.modes, self.request)

    @property
    def quadratic(self) -> Quadratic:
        """The likelihood under which the coefficients are drawn."""
        return self.criterion.sums

    @property
    def rows(self) -> RowLikelihood:
        """The exact likelihood, where there is a surrogate."""
        return self.solution.criterion.rows

    @property
    def dimension(self) -> int:
        return len(self.modes[0].rho)

    @property
    def exact(self) -> Solution:
        """The solution with any shapes, of which `solution` is then the tangent."""
        return self.solution.exact if isinstance(self.solution, Tangent) else self.solution

    @property
    def normal(self) -> bool:
        """Whether the coefficients' prior is Normal: none has another, and no curve a shape."""
        return not (self.exact.structure.non_normal or self.exact.structure.shaped)

    @property
    def gaussian(self) -> bool:
        """Whether the coefficients given ρ are exactly Gaussian."""
        return self.surrogate is None and self.normal

    @property
    def ridge(self) -> Ridge | None:
        return self.surrogate.ridge if self.surrogate else None

    def values(self, rho: Floats) -> Floats:
        """The criterion at each row of `rho`, or its approximation where there is one."""
        return (self.marginal if self.profiles is None else self.profiles).values(rho)

    def draw(self, rho: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """One draw of u for each row of `rho`, in place of the `noise`, and their mean."""
        return draw_latent(self.criterion, self.marginal, rho, noise)

    def coupled(self, rho: Floats) -> tuple[Floats, Floats]:
        """Draws of ρ after a surrogate's `Coupling`, and what it adds to their draws of u."""
        if self.surrogate is None:
            return rho, np.zeros((len(rho), 1))
        rho = self.surrogate.coupling.correlated(rho)
        return rho, self.surrogate.coupling.shift(rho)


def certify(target: Target, proposals: Floats) -> Target:
    """The target with the certificate of these draws (m, K) from its Laplace approximation."""
    values = target.values(proposals)
    certificate = psis(-values - Proposal.laplace(target.modes).log_density(proposals))
    if certificate is None or not all(mode.regular for mode in target.modes):
        certificate = Certificate(np.inf, np.zeros(len(values)))
    return replace(target, certificate=certificate, certified=(proposals, values))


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
