"""A problem at the modes of its posterior, with its terms as they are given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from gampymc.assembly.assembled import assemble
from gampymc.assembly.linear import Normal
from gampymc.assembly.pooled import Pooled
from gampymc.assembly.problem import Problem
from gampymc.assembly.stand_in import matched_normal
from gampymc.assembly.structure import Structure
from gampymc.design import Design
from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.likelihood import RowLikelihood
from gampymc.laplace.modes import Mode
from gampymc.laplace.search import gaussian_modes, general_modes


class NoModeError(GAMError):
    """The search found no point at which the criterion is finite."""


@dataclass(frozen=True)
class Solution:
    """A problem at its modes, heaviest first."""

    problem: Problem
    structure: Structure
    design: Design
    criterion: Criterion
    modes: list[Mode]
    aliased: list[str]

    @property
    def mode(self) -> Mode:
        return self.modes[0]

    @property
    def log_evidence(self) -> float:
        """log π(y) by the Laplace approximation, up to a constant that no basis changes."""
        volume = len(self.mode.rho) / 2 * np.log(2 * np.pi)
        return float(logsumexp([mode.log_evidence for mode in self.modes]) + volume)


def solve_terms(
    problem: Problem, terms: dict[str, tuple[Term, ...]], pooled: Pooled | None = None
) -> Solution:
    """Find the modes, and again as the stand-ins for any non-Normal priors settle."""
    solution = _search(problem, terms, {}, pooled)
    for _ in range(3 if solution.structure.non_normal else 0):
        solution = _search(problem, terms, dict(_stand_ins(solution)))
    return solution


def _search(
    problem: Problem,
    terms: dict[str, tuple[Term, ...]],
    stand_ins: Mapping[str, Normal],
    pooled: Pooled | None = None,
) -> Solution:
    built = assemble(problem, terms, stand_ins, pooled)
    criterion, design = built.criterion, built.design
    if isinstance(criterion.likelihood, RowLikelihood):
        modes = general_modes(criterion, design.n_rows)
    else:
        criterion, modes = gaussian_modes(criterion, design, built.structure.floor)
    if not modes:
        family = problem.family
        raise NoModeError(
            f"The {family.name} model with the {family.link.name} link has no finite mode for "
            "these data. Check that the link keeps the mean valid and that pinned values and "
            "priors are in the data's units."
        )
    return Solution(problem, built.structure, design, criterion, modes, built.aliased)


def _stand_ins(solution: Solution) -> Iterator[tuple[str, Normal]]:
    structure, point = solution.structure, solution.mode.point
    variance, mean = point.factor.inverse.diagonal(), structure.coefficients(point.latent)
    for label, prior in structure.non_normal.items():
        span, posterior = structure.stated_spans[label], mean[structure.spans[label]]
        used = posterior - point.latent[span], structure.penalty.fixed[span] ** -0.5
        yield label, matched_normal(prior, used, (posterior, np.sqrt(variance[span])))
