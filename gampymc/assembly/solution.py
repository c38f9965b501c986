"""The Laplace step: build the terms, find the modes, and grow any basis that proves too small."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from gampymc.arrays import Floats
from gampymc.assembly.assembled import assemble
from gampymc.assembly.limits import build_within_limits, has_room
from gampymc.assembly.linear import Normal
from gampymc.assembly.problem import Problem
from gampymc.assembly.stand_in import matched_normal
from gampymc.assembly.structure import Structure
from gampymc.bases.penalties import split
from gampymc.bases.spline import Spline
from gampymc.design import Block, Design
from gampymc.errors import GAMError, warn
from gampymc.formula.sizing import Learned, at_limit, resize
from gampymc.formula.smooths import CURVE_SIZE
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.likelihood import RowLikelihood
from gampymc.laplace.modes import Mode, shares
from gampymc.laplace.search import gaussian_modes, general_modes
from gampymc.priors import DefaultPrior

_GROWTH_ROUNDS = 5
_WORTH_GROWING = 1.0  # nats of evidence
_LENGTH_SHIFT = 0.15  # in the log of a length scale's low quantile
_OUTGROWN = 1.25  # the edf that a larger basis takes, over the size of the first
_COARSE = 4  # one in this many of a grown curve's functions is coarse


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
            for d in range(len(residuals)):
                residuals[d], weights[d] = working_values(residuals[d], weights[d], of_mean=d == 0)
        return residuals, weights

    @property
    def log_evidence(self) -> float:
        """log π(y) by the Laplace approximation, up to a constant that no basis changes."""
        volume = len(self.mode.rho) / 2 * np.log(2 * np.pi)
        return float(logsumexp([mode.log_evidence for mode in self.modes]) + volume)

    def learned(self, label: str) -> Learned | None:
        """What sizes a process, if the term is one that has a length scale."""
        structure, name = self.structure, self.structure.names[label]
        if f"{name}_corrlen" not in structure.hyper_spans:
            return None
        reached = [
            mode.rho - 2 * np.linalg.norm(mode.scale, axis=1)
            for mode, share in zip(self.modes, shares(self.modes), strict=True)
            if share > 0.01
        ]
        lengths = structure.values(np.array(reached))[f"{name}_corrlen"]
        return Learned(lengths.min(), structure.values(self.mode.rho)[f"{name}_sd"].min())


def working_values(score: Floats, curvature: Floats, *, of_mean: bool) -> tuple[Floats, Floats]:
    """One predictor's (n,) working residuals and weights, from each row's score and curvature."""
    if not of_mean or curvature.min() < 0:  # then curvature is no guide to a score's variance
        curvature = np.full(len(score), np.mean(score**2))
    weights = np.maximum(curvature, 1e-200)
    return score / weights, weights


def solve(problem: Problem) -> Solution:
    """Take the Laplace step, and warn of what the user should change."""
    table = problem.observations.table
    specs = problem.specification.resolve(table)
    terms = build_within_limits(specs, table)
    built = {term.label: term for group in terms.values() for term in group}
    solution = _solve_terms(problem, specs, built)
    wanted, tried, no_room = list(_too_small(solution, specs)), set(), set()
    for _ in range(_GROWTH_ROUNDS):
        before = solution
        for spec, term, size in wanted:
            if spec.automatic and size != term.size and (spec.label, size) not in tried:
                tried.add((spec.label, size))
                if has_room(solution.structure.terms, larger := spec.build(table, size)):
                    solution = _grown(solution, specs, larger)
                else:
                    no_room.add(spec.label)
        if solution is before:
            break
        wanted = list(_too_small(solution, specs))
    for spec, term, size in wanted:
        if size == term.size or spec.label in no_room:
            warn(at_limit(term))
        elif not spec.automatic:
            warn(spec.too_small(size))
    if solution.aliased and not problem.algebraic:
        warn(
            f"The data cannot separate the coefficients of {', '.join(solution.aliased)}: some "
            "columns are constant, empty or combinations of others. Only the prior splits their "
            "joint effect. Drop one of them."
        )
    return solution


def _grown(solution: Solution, specs: Mapping[str, tuple[TermSpec, ...]], larger: Term) -> Solution:
    """The solution with this larger term in it, if that makes a difference, or else as it was."""
    label, problem, terms = larger.label, solution.problem, solution.structure.by_label
    worthwhile = solution.log_evidence + _WORTH_GROWING
    grown = _solve_terms(problem, specs, terms | {label: larger})
    old, new = solution.learned(label), grown.learned(label)
    if old and new and abs(np.log(new.corrlen / old.corrlen)) > _LENGTH_SHIFT:
        return grown
    # A first basis that is used up may win on evidence, but its bands would leave out its bias.
    edf = grown.structure.edf(grown.mode.point.edf())[label]
    if terms[label].size == CURVE_SIZE and edf > _OUTGROWN * terms[label].basis.size:
        return grown
    if grown.log_evidence < worthwhile and _held_back(grown, larger):
        prior = split(larger.shrinkage, larger.basis.size // _COARSE)
        grown = _solve_terms(problem, specs, terms | {label: replace(larger, shrinkage=prior)})
    return grown if grown.log_evidence > worthwhile else solution


def _held_back(solution: Solution, term: Term) -> bool:
    """Whether the term is a curve that leaves most of its basis unused, under one default sd."""
    structure = solution.structure
    name = f"{structure.names[term.label]}_sd"
    default = any(h.name == name and isinstance(h.prior, DefaultPrior) for h in structure.hypers)
    curve = isinstance(term.basis, Spline) and len(term.shrinkage.penalties) == 1
    edf = structure.edf(solution.mode.point.edf())[term.label]
    return default and curve and edf < term.basis.size / 2


def _solve_terms(
    problem: Problem, specs: Mapping[str, tuple[TermSpec, ...]], built: Mapping[str, Term]
) -> Solution:
    terms = {key: tuple(built[str(spec.label)] for spec in group) for key, group in specs.items()}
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


def _too_small(
    solution: Solution, specs: Mapping[str, tuple[TermSpec, ...]]
) -> Iterator[tuple[TermSpec, Term, Size]]:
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
        term, learned = structure.by_label[label], solution.learned(label)
        size = resize(spec, term, table, residuals[d], weights[d], own, learned)
        if size is not None:
            yield spec, term, size
