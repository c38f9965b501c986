"""The default prior of an adaptive curve's sds, centred on the one sd that fits the whole curve.

Each sd sees few data, and a fast curve's sds lie decades above the usual median. Under independent
priors each would pay for that distance, and a fit that smooths the detail away would win. So their
common level is estimated first, as in empirical Bayes, and they pay only for differing. They may
differ widely unless the evidence is against it.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import chain

import numpy as np

from gampymc.formula.term import Term, TermSpec
from gampymc.formula.terms.adaptive import AdaptiveSmooth, curves_of, tied
from gampymc.formula.terms.summation import smoother_of
from gampymc.laplace.solution import Solution, solve_terms
from gampymc.latent.limits import replaced
from gampymc.latent.names import bare
from gampymc.latent.pooled import Pooled
from gampymc.latent.problem import Problem

_WIDE, _NARROW = 2.5, 0.5  # the prior sd of a log sd
_AGAINST = -0.5  # in log evidence. A plain curve has about −2, and a mild burst about 0.


def solve_centred(
    problem: Problem,
    terms: dict[str, tuple[Term, ...]],
    specs: Iterable[TermSpec],
    pooled: Pooled | None = None,
) -> tuple[Solution, float]:
    """The solution, and the log evidence that adaptive curves among `specs` gain by adapting."""
    stated = {bare(key).removesuffix("_sd") for key in problem.priors}
    labels = {s.label for s in specs if isinstance(smoother_of(s), AdaptiveSmooth)}
    adaptive = [
        term
        for term in chain(*terms.values())
        if term.label in labels and len(term.shrinkage.names) > 1
        if term.id is None and bare(term.label) not in stated
    ]

    def solve(changed: Iterable[Term]) -> Solution:
        return solve_terms(problem, reduce(replaced, changed, terms), pooled)

    even = solve(replace(term, shrinkage=tied(term.shrinkage)) for term in adaptive)
    if not adaptive:
        return even, 0.0
    solution = solve(_centred(term, even, _WIDE) for term in adaptive)
    if (gain := solution.log_evidence - even.log_evidence) < _AGAINST:
        solution = solve(_centred(term, even, _NARROW) for term in adaptive)
    return solution, gain


def _centred(term: Term, even: Solution, spread: float) -> Term:
    """The term, with its sds' median a little below the `even` sd, which the roughest part sets."""
    structure, prior = even.structure, term.shrinkage
    name = f"{structure.names[term.label]}_sd"
    median = next(hyper.value for hyper in structure.hypers if hyper.name == name)
    moved = (structure.values(even.mode.rho)[name] / median)[curves_of(prior)]
    reach = prior.reach * moved / np.exp(spread / 2)
    return replace(term, shrinkage=replace(prior, reach=reach, spread=spread))
