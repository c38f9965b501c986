"""The whole Laplace step: build the terms, solve, and grow any basis that proves too small.

The evidence believes the likelihood, so it rewards a basis for fitting noise that the model does
not expect. Growth looks at the residuals instead, summed in fine cells so that rows which share
their inputs count once. Overdispersion, outliers, repeated rows and autocorrelation spread evenly
over places, and evenly or fading slowly over frequencies. Structure is concentrated:

- a steady wave is a peak in the periodogram, above white plus red noise fitted to the rest;
- a smooth signal's power falls more steeply than that of autocorrelation or of clusters;
- the edge of a step or a bump stands out from most places at its scale, and from the scatter by it;
- other strong detail lets a larger basis remove most of the variance, and leave white noise;
- a used-up basis has more edf than the noise just beyond it, or any one row, can explain.

The larger basis is kept if the fit uses it and the evidence allows. A process with a stated length
scale grows until its truncation does not show.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

from gampymc.bases.composite import leaves
from gampymc.bases.penalties import split
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.bases.summed import Summed
from gampymc.bases.trend import with_trends
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import warn
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.formula.terms.adaptive import AdaptiveSmooth
from gampymc.formula.terms.smooths import Tensor
from gampymc.formula.terms.summation import smoother_of
from gampymc.laplace.basis_size.jumps import with_jumps
from gampymc.laplace.basis_size.residual_field import ResidualField
from gampymc.laplace.basis_size.sizing import SizeTest, at_limit, copies, fixed_kernel, unresolved
from gampymc.laplace.basis_size.stretches import with_short_stretches
from gampymc.laplace.basis_size.trial import confirmed
from gampymc.laplace.basis_size.working import Question, tally
from gampymc.laplace.local_sds import solve_centred
from gampymc.laplace.solution import NoModeError, Solution, solve_terms
from gampymc.laplace.vanishing import with_floor, with_some_noise
from gampymc.latent.limits import build_within_limits, has_room, replaced
from gampymc.latent.pooled import Pooled
from gampymc.latent.problem import Problem
from gampymc.latent.serial_errors import term_specs
from gampymc.priors import DefaultPrior

_GROWTH_ROUNDS = 5
_COARSE = 4  # one in this many of a grown curve's functions is coarse
_CLEARLY = 3.0  # in log evidence, which is strong for Kass and Raftery (1995)
_UNEVEN = 11.0  # the log evidence for varying smoothness, which steady noise does not reach


class _Wish(NamedTuple):
    """A larger size for a term. If it is only a guess, `doubt` holds the residuals behind it."""

    spec: TermSpec
    term: Term
    size: Size
    doubt: ResidualField | None


def solve(problem: Problem) -> Solution:
    """Take the Laplace step, and warn of what the user should change."""
    rows, specs = problem.tables, term_specs(problem)
    terms, floor = build_within_limits(specs, rows), problem.start.floor

    def solved(posed: Problem) -> Solution:
        return solve_centred(posed, terms, chain(*specs.values()))[0]

    solution = first = with_short_stretches(with_some_noise(problem, solved))
    problem = solution.problem
    wanted, no_room = _too_small(solution, specs), set()
    tried: set[tuple[str | None, Size]] = set()
    for _ in range(_GROWTH_ROUNDS):
        before = solution
        trials = [
            wish
            for wish in wanted
            if wish.spec.automatic and wish.size != wish.term.size
            if (wish.spec.label, wish.size) not in tried
        ]
        tried |= {(wish.spec.label, wish.size) for wish in trials}
        built = rows.each(lambda own, wish: wish.spec.build(own, wish.size), trials)
        built = [_following_trend(*pair, first) for pair in zip(trials, built, strict=True)]
        pooled = Pooled.of(problem, solution.structure, built)
        for wish, larger in zip(trials, built, strict=True):
            if not has_room(solution.structure.terms, larger, problem.by_rows):
                no_room.add(larger.label)
                continue
            try:
                solution = _grown(solution, wish, larger, pooled, first)
            except NoModeError:  # a mean that passes through the rows lets a modelled noise vanish
                no_room.add(larger.label)
        if solution is before:
            break
        wanted = _too_small(solution, specs)
    smooth, solution = solution, with_jumps(solution, chain(*specs.values()))
    wanted = wanted if solution is smooth else _too_small(solution, specs)
    for spec, term, size, _ in (wish for wish in wanted if wish.doubt is None):
        if size == term.size or spec.label in no_room:
            warn(at_limit(term))
        elif not spec.automatic:
            warn(spec.too_small(size))
    values = solution.structure.values(solution.mode.rho)
    for label, term in solution.structure.by_label.items():
        if unresolved(term, values.get(f"{solution.structure.names[label]}_corrlen")):
            warn(
                f"The length scale of {label} is too short for its truncated basis, and the true "
                "one may be far shorter. For autocorrelated noise, use ar(), which is exact."
            )
    if solution.aliased and not problem.algebraic:
        warn(
            f"The data cannot separate the coefficients of {', '.join(solution.aliased)}: some "
            "columns are constant, empty or combinations of others. Only the prior splits their "
            "joint effect. Drop one of them."
        )
    return solution if problem.start.floor == floor else with_floor(solution, floor)


def _grown(
    solution: Solution, wish: _Wish, larger: Term, pooled: Pooled | None, first: Solution
) -> Solution:
    """The solution with this larger term in it, if that is the better one, or else as it was.

    The fit must use it. A used-up `first` size may win a little on evidence although its bands
    leave out its bias, but one that wins clearly has none, and a larger one only adds variance.
    Later sizes must raise the evidence, and so must a tensor's, which add many functions.
    A stated process is judged by its truncation alone.
    """
    label, tensor = larger.label, isinstance(smoother_of(wish.spec), Tensor)
    grown, adapting = _under_best_prior(solution, wish.spec, larger, pooled)
    gain = grown.log_evidence - solution.log_evidence
    if wish.term.size == first.structure.by_label[label].size and not tensor:
        better = gain > -_CLEARLY or fixed_kernel(larger)
    else:
        better = gain > 1
    if not better or _edf(grown, label) < _edf(solution, label) + 0.5:
        return solution
    if wish.doubt is None or adapting > _UNEVEN:
        return grown
    n_rows = grown.design.n_rows
    test = SizeTest.of(wish.spec, grown.structure.by_label[label], n_rows).with_margins(n_rows)
    ((totals, influential),) = tally(grown, [_question(grown, test, doubted=True)])
    edf = _edf(solution, label), _edf(grown, label)
    real = not influential and confirmed(wish.doubt, test.fields(totals), *edf)
    return grown if real else solution


def _under_best_prior(
    solution: Solution, spec: TermSpec, term: Term, pooled: Pooled | None
) -> tuple[Solution, float]:
    """The solution with this term in it, and the log evidence that it gains by adapting.

    A curve under its default prior has others to try. An adaptive one may be rough everywhere, and
    one that leaves most of its basis unused may be held back by having only one sd.
    """
    problem, structure = solution.problem, solution.structure

    def under(prior: Shrinkage) -> Solution:
        terms = replaced(structure.terms, replace(term, shrinkage=prior))
        return solve_terms(problem, terms, pooled)

    grown, adapting = solve_centred(problem, replaced(structure.terms, term), [spec], pooled)
    name, found, prior = f"{structure.names[term.label]}_sd", [grown], term.shrinkage
    default = any(h.name == name and isinstance(h.prior, DefaultPrior) for h in structure.hypers)
    if default and isinstance(term.basis, Spline) and term.id is None:
        if isinstance(spec, AdaptiveSmooth) and spec.sds is None and adapting < _UNEVEN:
            prior = replace(spec, sds=1).build(problem.tables, term.size).shrinkage
            found.append(under(prior))
        if len(prior.penalties) == 1 and _edf(found[-1], term.label) < term.basis.size / _COARSE:
            found.append(under(split(prior, term.basis.size // _COARSE)))
    return max(found, key=lambda each: each.log_evidence), adapting


def _question(solution: Solution, test: SizeTest, *, doubted: bool) -> Question:
    """If the term's wiggles are `doubted`, rows that hold half of its penalty are counted."""
    structure, term = solution.structure, test.term
    part = structure.part_of(term.label)
    span = structure.latent_spans[part.name]
    half = solution.mode.point.edf()[span].sum() / copies(term.basis) / 2
    return Question(
        test, list(structure.terms).index(part.predictor), span if doubted else None, half
    )


def _following_trend(wish: _Wish, larger: Term, first: Solution) -> Term:
    """The term, made to go on beyond its data as smoothly as it did at its first size.

    One that must be zero at a point keeps its tangent, since that point may lie beyond the data.
    So does one with a shape, which a turn into its trend would break.
    """
    if larger.cone is not None or ((smoother := smoother_of(wish.spec)) and smoother.point):
        return larger
    splines = (p for p in leaves(larger.basis) if isinstance(p, Spline) or len(p.inputs) > 1)
    axes = sum(len(part.inputs) for part in splines)
    if larger.kind == "algebra" or isinstance(larger.basis, Summed) or not axes:
        return larger
    edf = (1 + _edf(first, larger.label) / copies(larger.basis)) ** (1 / axes)
    basis = with_trends(larger.basis, first.structure.by_label[larger.label].basis, edf)
    return replace(larger, basis=basis)


def _edf(solution: Solution, label: str) -> float:
    return solution.structure.edf(solution.mode.point.edf())[label]


def _too_small(solution: Solution, specs: Mapping[str, tuple[TermSpec, ...]]) -> list[_Wish]:
    """The terms whose basis the data outgrow, each with the size that they ask for."""
    structure, rows = solution.structure, solution.problem.tables
    by_label = {spec.label: spec for group in specs.values() for spec in group}
    parts = {part.labels[0]: part for part in structure.parts if not part.linear}
    tests = [
        SizeTest.of(
            by_label[k], structure.by_label[k], rows.n_rows, structure.terms[part.predictor]
        )
        for k, part in parts.items()
    ]
    if not (tests := [test for test in tests if test.applies]):
        return []
    edf = solution.mode.point.edf()
    edfs = [edf[structure.latent_spans[parts[test.term.label].name]] for test in tests]
    surpluses = list(map(SizeTest.surplus, tests, edfs))
    values = structure.values(solution.mode.rho)

    def wishes(doubts: list[bool]) -> list[_Wish | None]:
        pairs = zip(tests, doubts, strict=True)
        answers = tally(solution, [_question(solution, t, doubted=doubt) for t, doubt in pairs])

        def wish(own: Parts[Table], i: int) -> _Wish | None:
            test, (totals, influential) = tests[i], answers[i]
            name, doubt = parts[test.term.label].name, None
            sd = values[f"{name}_sd"].min() if f"{name}_corrlen" in values else 0.0
            size = test.resize(own, totals, sd, 0.0 if influential else surpluses[i])
            if size is None and test.spec.automatic and test.probes:
                size = test.guess(own, doubt := test.fields(totals)[0], sd, edfs[i])
            return None if size is None else _Wish(test.spec, test.term, size, doubt)

        return list(rows.each(wish, range(len(tests))))

    # One row can use up a basis. In memory, leverages cost more than a second pass, and so they
    # wait until such a basis asks to grow.
    doubts = [s > 0 and not fixed_kernel(t.term) for t, s in zip(tests, surpluses, strict=True)]
    if solution.problem.in_memory:
        found = wishes([False] * len(tests))
        if not any(compress(found, doubts)):
            return list(filter(None, found))
    return list(filter(None, wishes(doubts)))
