"""The whole Laplace step: build the terms, solve, and grow any basis that proves too small."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gampymc.assembly.limits import build_within_limits, has_room, replaced
from gampymc.assembly.pooled import Pooled
from gampymc.assembly.problem import Problem
from gampymc.assembly.solution import NoModeError, Solution, solve_terms
from gampymc.assembly.working import tally
from gampymc.bases.penalties import split
from gampymc.bases.spline import Spline
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import warn
from gampymc.formula.sizing import Learned, SizeTest, at_limit
from gampymc.formula.smooths import CURVE_SIZE
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.laplace.modes import shares
from gampymc.priors import DefaultPrior

_GROWTH_ROUNDS = 5
_WORTH_GROWING = 1.0  # nats of evidence
_LENGTH_SHIFT = 0.15  # in the log of a length scale's low quantile
_OUTGROWN = 1.25  # the edf that a larger basis takes, over the size of the first
_COARSE = 4  # one in this many of a grown curve's functions is coarse


def solve(problem: Problem) -> Solution:
    """Take the Laplace step, and warn of what the user should change."""
    rows, specs = problem.tables, problem.specification.resolve(problem.observations.table)
    solution = solve_terms(problem, build_within_limits(specs, rows))
    wanted, no_room = _too_small(solution, specs), set()
    tried: set[tuple[str | None, Size]] = set()
    for _ in range(_GROWTH_ROUNDS):
        before = solution
        trials = [
            (spec, size)
            for spec, term, size in wanted
            if spec.automatic and size != term.size and (spec.label, size) not in tried
        ]
        tried |= {(spec.label, size) for spec, size in trials}
        built = list(rows.each(lambda own, trial: trial[0].build(own, trial[1]), trials))
        pooled = Pooled.of(problem, solution.structure, built)
        for larger in built:
            if not has_room(solution.structure.terms, larger):
                no_room.add(larger.label)
                continue
            try:
                solution = _grown(solution, larger, pooled)
            except NoModeError:  # a mean that passes through the rows lets a modelled noise vanish
                no_room.add(larger.label)
        if solution is before:
            break
        wanted = _too_small(solution, specs)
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


def _grown(solution: Solution, larger: Term, pooled: Pooled | None) -> Solution:
    """The solution with this larger term in it, if that makes a difference, or else as it was."""
    label, problem, terms = larger.label, solution.problem, solution.structure.terms
    smaller = solution.structure.by_label[label]
    worthwhile = solution.log_evidence + _WORTH_GROWING
    grown = solve_terms(problem, replaced(terms, larger), pooled)
    old, new = _learned(solution, label), _learned(grown, label)
    if old and new and abs(np.log(new.corrlen / old.corrlen)) > _LENGTH_SHIFT:
        return grown
    # A first basis that is used up may win on evidence, but its bands would leave out its bias.
    edf = grown.structure.edf(grown.mode.point.edf())[label]
    if smaller.size == CURVE_SIZE and edf > _OUTGROWN * smaller.basis.size:
        return grown
    if grown.log_evidence < worthwhile and _held_back(grown, larger):
        prior = split(larger.shrinkage, larger.basis.size // _COARSE)
        grown = solve_terms(problem, replaced(terms, replace(larger, shrinkage=prior)), pooled)
    return grown if grown.log_evidence > worthwhile else solution


def _held_back(solution: Solution, term: Term) -> bool:
    """Whether the term is a curve that leaves most of its basis unused, under one default sd."""
    structure = solution.structure
    name = f"{structure.names[term.label]}_sd"
    default = any(h.name == name and isinstance(h.prior, DefaultPrior) for h in structure.hypers)
    curve = isinstance(term.basis, Spline) and len(term.shrinkage.penalties) == 1
    edf = structure.edf(solution.mode.point.edf())[term.label]
    return default and curve and edf < term.basis.size / 2


def _too_small(
    solution: Solution, specs: Mapping[str, tuple[TermSpec, ...]]
) -> list[tuple[TermSpec, Term, Size]]:
    """The terms whose basis the data outgrow, each with the size that they ask for."""
    structure, rows = solution.structure, solution.problem.tables
    by_label = {spec.label: spec for group in specs.values() for spec in group}
    parts = {part.labels[0]: part for part in structure.parts if not part.linear}
    tests = [SizeTest.of(by_label[k], structure.by_label[k], rows.n_rows) for k in parts]
    if not (tests := [test for test in tests if test.probes]):
        return []
    predictors, edf = list(structure.terms), solution.mode.point.edf()
    totals = tally(solution, [(predictors.index(parts[t.term.label].predictor), t) for t in tests])

    def resize(own: Parts[Table], i: int) -> Size | None:
        label = tests[i].term.label
        span = structure.latent_spans[parts[label].name]
        return tests[i].resize(own, totals[i], edf[span], _learned(solution, label))

    sizes = zip(tests, rows.each(resize, range(len(tests))), strict=True)
    return [(test.spec, test.term, size) for test, size in sizes if size is not None]


def _learned(solution: Solution, label: str) -> Learned | None:
    """What sizes a process, if the term is one that has a length scale."""
    structure, name = solution.structure, solution.structure.names[label]
    if f"{name}_corrlen" not in structure.hyper_spans:
        return None
    reached = [
        mode.rho - 2 * np.linalg.norm(mode.scale, axis=1)
        for mode, share in zip(solution.modes, shares(solution.modes), strict=True)
        if share > 0.01
    ]
    lengths = structure.values(np.array(reached))[f"{name}_corrlen"]
    return Learned(lengths.min(), structure.values(solution.mode.rho)[f"{name}_sd"].min())
