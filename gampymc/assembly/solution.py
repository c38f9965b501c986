"""The Laplace step: build the terms, find the modes, and grow any basis that proves too small."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Floats
from gampymc.assembly.linear import Normal
from gampymc.assembly.problem import Problem, assemble
from gampymc.assembly.stand_in import matched_normal
from gampymc.assembly.structure import Structure
from gampymc.design import Block, Design
from gampymc.errors import GAMError, warn
from gampymc.formula.sizing import resize
from gampymc.formula.term import Term, TermSpec
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.likelihood import RowLikelihood
from gampymc.laplace.modes import Mode, shares
from gampymc.laplace.search import gaussian_modes, general_modes

_GROWTH_ROUNDS = 5
_WORTH_GROWING = 1.0  # nats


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

    def working(self) -> tuple[Floats, Floats]:
        """Each predictor's working residuals and weights at the mode, both (D, n)."""
        rows, point = self.criterion.likelihood, self.mode.point
        coefficients = self.design.lift(point.latent)
        phi = self.criterion.hyperprior.to_logs(point.rho)[self.criterion.family]

        def pieces(block: Block) -> Floats:
            eta, response = block.predictors(coefficients), block.response
            if not isinstance(rows, RowLikelihood):
                return np.stack([response.y - eta, response.weights[None] * np.exp(-2 * phi)])
            _, first, second = rows.tensors(response, eta, phi, 2)
            return np.stack([-first[: len(eta)], second.diagonal().T[: len(eta)]])

        residuals, weights = np.concatenate(list(self.design.map(pieces)), axis=-1)
        if isinstance(rows, RowLikelihood):
            for d, score in enumerate(residuals):
                if d or weights[d].min() < 0:  # then curvature is no guide to a score's variance
                    weights[d] = np.mean(score**2)
            residuals /= np.maximum(weights, 1e-200, out=weights)
        return residuals, weights

    def shortest_length(self, label: str) -> float | None:
        """A low quantile of a term's length scale, if it has one."""
        name = f"{self.structure.names[label]}_corrlen"
        if name not in self.structure.hyper_spans:
            return None
        reached = [
            mode.rho - 2 * np.linalg.norm(mode.scale, axis=1)
            for mode, share in zip(self.modes, shares(self.modes), strict=True)
            if share > 0.01
        ]
        return float(self.structure.values(np.array(reached))[name].min())


def solve(problem: Problem) -> Solution:
    """Take the Laplace step, and warn of what the user should change."""
    table = problem.observations.table
    specs = problem.specification.resolve(table)
    terms = {spec.label: spec.build(table) for group in specs.values() for spec in group}
    solution = _solve_terms(problem, specs, terms)
    wanted = list(_too_small(solution, specs))
    for _ in range(_GROWTH_ROUNDS):
        larger = {spec.label: spec.build(table, size) for spec, size in wanted if spec.automatic}
        if not larger:
            break
        grown = _solve_terms(problem, specs, terms | larger)
        # A length scale needs its basis whether or not the mode itself gains by it.
        needed = any(term.shrinkage.correlation is not None for term in larger.values())
        if not needed and grown.mode.point.value > solution.mode.point.value - _WORTH_GROWING:
            break
        terms, solution = terms | larger, grown
        wanted = list(_too_small(solution, specs))
    for spec, size in wanted:
        if not spec.automatic:
            warn(spec.too_small(size))
    if solution.aliased and not problem.algebraic:
        warn(
            f"The data cannot separate the coefficients of {', '.join(solution.aliased)}: some "
            "columns are constant, empty or combinations of others. Only the prior splits their "
            "joint effect. Drop one of them."
        )
    return solution


def _solve_terms(
    problem: Problem, specs: Mapping[str, tuple[TermSpec, ...]], built: Mapping[str, Term]
) -> Solution:
    terms = {key: tuple(built[spec.label] for spec in group) for key, group in specs.items()}
    solution = _search(problem, terms, {})
    for _ in range(3 if solution.structure.non_normal else 0):
        solution = _search(problem, terms, dict(_stand_ins(solution)))
    return solution


def _search(
    problem: Problem, terms: dict[str, tuple[Term, ...]], stand_ins: Mapping[str, Normal]
) -> Solution:
    built = assemble(problem, terms, stand_ins)
    criterion, design = built.criterion, built.design
    if isinstance(criterion.likelihood, RowLikelihood):
        modes = general_modes(criterion, design.n_rows)
    else:
        criterion, modes = gaussian_modes(criterion, design, built.structure.floor)
    if not modes:
        family = problem.family
        raise GAMError(
            f"The {family.name} model with the {family.link.name} link has no finite mode for these "
            "data. Check that the link keeps the mean valid and that pinned values and priors are in "
            "the data's units."
        )
    return Solution(problem, built.structure, design, criterion, modes, built.aliased)


def _stand_ins(solution: Solution) -> Iterator[tuple[str, Normal]]:
    structure, point = solution.structure, solution.mode.point
    variance, mean = point.factor.inverse.diagonal(), structure.coefficients(point.latent)
    for label, prior in structure.non_normal.items():
        span, posterior = structure.stated_spans[label], mean[structure.spans[label]]
        used = posterior - point.latent[span], structure.penalty.fixed[span] ** -0.5
        yield label, matched_normal(prior, used, (posterior, np.sqrt(variance[span])))


def _too_small(
    solution: Solution, specs: Mapping[str, tuple[TermSpec, ...]]
) -> Iterator[tuple[TermSpec, object]]:
    """The terms whose basis the data outgrow, each with the size that they ask for."""
    structure, table = solution.structure, solution.problem.observations.table
    by_label = {spec.label: spec for group in specs.values() for spec in group}
    parts = [part for part in structure.parts if not part.linear]
    if not parts:
        return
    residuals, weights = solution.working()
    edf = solution.mode.point.edf()
    for part in parts:
        label, d = part.labels[0], list(structure.terms).index(part.predictor)
        spec, own = by_label[label], edf[structure.latent_spans[part.name]]
        length = solution.shortest_length(label)
        size = resize(spec, structure.by_label[label], table, residuals[d], weights[d], own, length)
        if size is not None:
            yield spec, size
