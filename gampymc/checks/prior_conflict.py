"""Whether a stated prior conflicts with the data.

The statistic is the deviance that the data gain when the prior is made vague, plus the squared
normal score of how far out in the prior the posterior lies. For a Normal prior and likelihood this
is (estimate − prior mean)² / (prior variance + standard error²), the prior predictive check of Box
(1980), and is χ² when the prior is right. A prior that is merely vague adds to neither term.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from gampymc.arrays import Floats, Integers
from gampymc.laplace.matched_normal import prior_grid
from gampymc.laplace.solution import NoModeError, Solution, solve_model
from gampymc.latent.hypers import Hyper
from gampymc.latent.model import LatentModel
from gampymc.latent.parts import Part
from gampymc.latent.problem import Problem
from gampymc.latent.structure import Structure
from gampymc.parallel import one_blas_thread
from gampymc.priors import DefaultPrior, UserPrior
from gampymc.results.fitted import Fitted
from gampymc.results.report import number

_LEVEL = 5e-4  # shared among the stated priors. With few rows, false alarms are twice as common.
_VAGUE_LOG_SD = 8.0
_DOMINATED = 0.97  # an edf from which a coefficient's prior costs the data next to nothing
_ROWS_EACH = 5  # the fewest rows a coefficient at which a deviance is close to χ²


def prior_conflict(fit: Fitted) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stated prior, and a sentence for each that the data contradict.

    The columns are the `prior`, its quantity's `posterior` median, what the `data` say under a
    vague prior, and the `p_value`. A vector shows the element at which those two differ most.
    """
    priors = list(_stated_priors(fit))
    as_stated, rows, problems = cache(partial(refit, fit, fit.structure)), {}, []
    for prior in priors:
        data = posterior = np.median(prior.draws, axis=0)
        statistic, freedom = prior.scores.sum(), len(prior.scores)
        stated = as_stated() if fit.has_data and prior.needs_refit else None
        if stated and (vague := refit(fit, prior.relaxed(stated))):
            statistic += max(0, 2 * (prior.cost(stated) - prior.cost(vague)))
            freedom *= 1 if fit.total_rows is None else 2  # a sample's deviance is apart
            data = prior.estimate(vague)
        worst, p_value = np.abs(data - posterior).argmax(), chdtrc(freedom, statistic)
        rows[prior.label] = prior.text, posterior[worst], data[worst], p_value
        if p_value < _LEVEL / len(priors):
            problems.append(
                f"The prior for {prior.label!r}, {prior.text}, conflicts with the data: they "
                f"point to {number(data[worst])}, and the posterior is at "
                f"{number(posterior[worst])}. Check the prior's units, widen it, or leave it out."
            )
    columns = ["prior", "posterior", "data", "p_value"]
    return pd.DataFrame(list(rows.values()), list(rows), columns), problems


def _stated_priors(fit: Fitted) -> Iterator["_OnCoefficients | _OnHyperparameter"]:
    structure = fit.structure
    for part in structure.parts:
        start = structure.latent_spans[part.name].start
        for label in part.labels:
            if span := structure.user_prior_spans.get(label):
                yield _OnCoefficients.of(fit, label, part, np.r_[span])
            elif len(own := np.flatnonzero(structure.by_label[label].shrinkage.fixed)):
                yield _OnCoefficients.of(fit, label, part, start + own)  # stated in the algebra
    for hyper in structure.hypers:
        if isinstance(prior := hyper.prior, UserPrior) and not hyper.name.endswith("_partial"):
            draws = fit.ensemble.values[hyper.name]
            yield _OnHyperparameter(
                hyper.name, str(prior), draws, _scores(prior, draws), True, hyper
            )


def refit(fit: Fitted, structure: Structure) -> Solution | None:
    """The Laplace step on the rows that the fit holds."""
    problem = Problem.pose(structure.specification, structure.family, {}, fit.observations)
    try:
        with one_blas_thread():
            return solve_model(LatentModel.of(problem, structure, []))
    except NoModeError:
        return None


def _scores(prior: UserPrior, draws: Floats) -> Floats:
    """For each element, the χ² of the prior's mass where its density is below that at the draws."""
    grid = prior_grid(prior, draws.std(axis=0) + 1e-300, 1e12, np.median(draws, axis=0))
    logs = np.nan_to_num(prior.log_density(grid), nan=-np.inf, posinf=-np.inf)
    below = logs <= np.median(prior.log_density(draws), axis=0) + 1e-9
    tail = (np.exp(logs) * np.gradient(grid, axis=0) * below).sum(axis=0)
    return chdtri(1, tail.clip(1e-300, 1))


@dataclass(frozen=True)
class _StatedPrior:
    """A prior, with its quantity's (S, k) `draws`, and the squared normal `scores` of those."""

    label: str
    text: str
    draws: Floats
    scores: Floats
    needs_refit: bool


@dataclass(frozen=True)
class _OnCoefficients(_StatedPrior):
    """That of a term's coefficients, which is that of the coordinates at `places` in u."""

    part: Part
    places: Integers

    @classmethod
    def of(cls, fit: Fitted, label: str, part: Part, places: Integers) -> Self:
        structure, posterior, draws = fit.structure, fit.posterior, fit.ensemble.coefficients(label)
        if prior := structure.non_normal.get(label):
            scores = _scores(prior, draws)
        else:
            squares = np.median(posterior.latent[..., places] ** 2, axis=(0, 1))
            scores = squares * structure.penalty.fixed[places]
        enough = len(fit.response) >= _ROWS_EACH * len(places)
        costly = bool(enough and posterior.edf[places].min() < _DOMINATED)
        text = str(structure.user_priors.get(label, "as in the formula"))
        return cls(label, text, draws, scores, costly, part, places)

    def relaxed(self, stated: Solution) -> Structure:
        information = np.abs(stated.mode.point.expansion.curvature.diagonal()[self.places])
        fixed = self.part.shrinkage.fixed.copy()
        own = self.places - stated.structure.latent_spans[self.part.name].start
        fixed[own] = np.minimum(fixed[own], 1e-10 * (information + 1e-6 * fixed[own]))
        part = replace(self.part, shrinkage=replace(self.part.shrinkage, fixed=fixed))
        parts = tuple(part if each.name == part.name else each for each in stated.structure.parts)
        return replace(stated.structure, parts=parts)

    def cost(self, solution: Solution) -> float:
        """−log of the likelihood of these coordinates at their mode, with the rest integrated out.

        By Bayes' rule, it is the evidence times their posterior density over their prior's.
        """
        point, fixed = solution.mode.point, solution.structure.penalty.fixed[self.places]
        root = np.sqrt(fixed)[:, None] * point.factor.root_at(self.places)
        volume = np.log(np.linalg.svdvals(root)).sum()
        return float(point.value + volume - fixed @ point.latent[self.places] ** 2 / 2)

    def estimate(self, solution: Solution) -> Floats:
        coefficients = solution.structure.coefficients(solution.mode.point.latent)
        return coefficients[solution.structure.spans[self.label]]


@dataclass(frozen=True)
class _OnHyperparameter(_StatedPrior):
    """That of an sd, a parameter of the family or a length scale."""

    hyper: Hyper

    def relaxed(self, stated: Solution) -> Structure:
        hyper, (lower, upper) = self.hyper, self.hyper.limits
        centre = hyper.link.apply(self.estimate(stated))
        vague = {
            "log": DefaultPrior("LogNormal", {"mu": centre, "sigma": _VAGUE_LOG_SD}),
            "identity": DefaultPrior("Normal", {"mu": centre, "sigma": _VAGUE_LOG_SD * hyper.unit}),
            "logit": DefaultPrior("Uniform", {"lower": lower, "upper": upper}),
        }[hyper.link.name]
        hypers = stated.structure.hypers
        hypers = tuple(replace(h, prior=vague) if h is self.hyper else h for h in hypers)
        return replace(stated.structure, hypers=hypers)

    def cost(self, solution: Solution) -> float:
        """The criterion at the mode, without this prior's part in it."""
        prior, mode = solution.structure.hyperprior, solution.mode
        own = np.isin(prior.free, np.r_[solution.structure.hyper_spans[self.label]])
        return float(mode.point.value - prior.tables(mode.rho[None])[0, own].sum())

    def estimate(self, solution: Solution) -> Floats:
        return solution.structure.values(solution.mode.rho)[self.label]
