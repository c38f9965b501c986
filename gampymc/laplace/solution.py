"""A problem at the modes of its posterior, with its terms as they are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from gampymc.arrays import Integers
from gampymc.bases.basis import MOST_COEFFICIENTS
from gampymc.errors import GAMError
from gampymc.families import Family
from gampymc.formula.term import Term
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.matched_normal import Tilted
from gampymc.laplace.modes import Mode
from gampymc.laplace.robust import Guess, robust_starts
from gampymc.laplace.search import further_modes, gaussian_modes, general_modes
from gampymc.laplace.widening import default_coordinates, widened
from gampymc.latent.g_prior import Normal
from gampymc.latent.likelihood import RowLikelihood
from gampymc.latent.model import LatentModel, assemble
from gampymc.latent.pooled import Pooled
from gampymc.latent.problem import Problem
from gampymc.latent.structure import Structure

_WIDENINGS = 6  # each moves ρ, and with it what the likelihood determines
_ROBUST_ROUNDS = 3  # a better mode has other sds, under which other fits are found


class NoModeError(GAMError):
    """The search found no point at which the criterion is finite."""


@dataclass(frozen=True)
class Solution(LatentModel):
    """A model at its modes, heaviest first, with the robust `starts` that were also tried."""

    modes: list[Mode]
    starts: Sequence[Guess] = ()
    widened: bool = False  # whether a default prior has given way to the likelihood

    @cached_property
    def criterion(self) -> Criterion:
        return Criterion(self.likelihood, self.structure.penalty, self.structure.hyperprior)

    @property
    def mode(self) -> Mode:
        return self.modes[0]

    @property
    def log_evidence(self) -> float:
        """log π(y) by the Laplace approximation, up to a constant that no basis changes."""
        # The hyperprior's tables are densities of power · ρ.
        volume = np.log(np.sqrt(2 * np.pi) * np.abs(self.structure.hyperprior.power)).sum()
        return float(logsumexp([mode.log_evidence for mode in self.modes]) + volume)


def solve_terms(
    problem: Problem, terms: dict[str, tuple[Term, ...]], pooled: Pooled | None = None
) -> Solution:
    """Find the modes, and again as the Normals matched to any non-Normal priors settle."""
    solution = _search(problem, terms, {}, pooled)
    for _ in range(3 if solution.structure.non_normal else 0):
        structure, point = solution.structure, solution.mode.point
        normals = {k: Tilted.at(structure, point, k).matched_normal() for k in structure.non_normal}
        solution = _search(problem, terms, normals)
    return solution


def _search(
    problem: Problem,
    terms: dict[str, tuple[Term, ...]],
    matched: Mapping[str, Normal],
    pooled: Pooled | None = None,
) -> Solution:
    """Find the modes, and again for as long as a default prior holds them back."""
    solution = solve_model(assemble(problem, terms, matched, pooled))
    for _ in range(_WIDENINGS):
        wider = widened(solution, solution.mode.point, solution.starts, solution.widened)
        if wider is None:
            break
        solution = replace(solve_model(wider), widened=True)
    return solution


def solve_model(model: LatentModel) -> Solution:
    """Find the modes, under the priors as they stand."""
    problem, structure, design = model.problem, model.structure, model.design
    criterion = Criterion(model.likelihood, structure.penalty, structure.hyperprior)
    if isinstance(criterion.likelihood, RowLikelihood):
        modes = general_modes(criterion, design.n_rows)
    else:
        criterion, modes = gaussian_modes(criterion, design, structure.floor)
    if not modes:
        raise _no_mode(problem.family)
    starts: list[Guess] = []
    for _ in range(_ROBUST_ROUNDS * problem.family.heavy_tailed):
        best = modes[0]
        starts = list(robust_starts(criterion, best.point, *_refitted(structure)))
        modes = further_modes(criterion, modes, starts, design.n_rows)
        if modes[0] is best:
            break
    return Solution(problem, structure, design, criterion.likelihood, model.aliased, modes, starts)


def _refitted(structure: Structure) -> tuple[Integers, Integers]:
    """The coordinates that a robust start fits, and the `default_coordinates`.

    Its algebra is dense, so it holds grouped random effects, and any grouped term beyond the limit.
    """
    kinds = [structure.by_label[part.labels[0]].kind for part in structure.parts]
    random = np.repeat(np.equal(kinds, "group"), [part.size for part in structure.parts])
    free = (structure.penalty.levels < 0) | (~random & ((~random).sum() <= MOST_COEFFICIENTS))
    return np.flatnonzero(free), default_coordinates(structure)


def _no_mode(family: Family) -> NoModeError:
    advice = "Check that pinned values and priors are in the data's units."
    if family.link_has_edge and family.link_name != family.links[0]:
        advice = (
            "That link allows impossible means, and the best fit may put one on the edge. Use "
            f"link={family.links[0]!r}, and `contrast` for a difference or a ratio. {advice}"
        )
    return NoModeError(
        f"The {family.name} model with the {family.link.name} link has no finite mode for these "
        f"data. {advice}"
    )
