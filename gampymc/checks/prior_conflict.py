"""Whether a stated prior conflicts with the data.

The statistic is the deviance that the data gain when the prior is made vague, plus the squared
normal score of how far out in the prior the posterior lies. For a Normal prior and likelihood this
is (estimate − prior mean)² / (prior variance + standard error²), the prior predictive check of Box
(1980), and is χ² when the prior is right. A prior that is merely vague adds to neither term.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from gampymc.arrays import Floats, Integers
from gampymc.laplace.matched_normal import prior_grid
from gampymc.laplace.solution import NoModeError, Solution, solve_model
from gampymc.latent.hypers import Hyper
from gampymc.latent.model import LatentModel
from gampymc.latent.problem import Problem
from gampymc.latent.structure import Part, Structure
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
    subjects = list(_subjects(fit))
    as_stated, rows, problems = cache(partial(refit, fit, fit.structure)), {}, []
    for subject in subjects:
        posterior = np.median(subject.draws(fit), axis=0)
        surprise, data = subject.surprise(fit), posterior
        statistic, freedom = surprise.sum(), len(surprise)
        if fit.has_data and subject.needs_refit(fit):
            stated = as_stated()
            if stated and (vague := refit(fit, subject.relaxed(stated))):
                statistic += max(0, 2 * (subject.cost(stated) - subject.cost(vague)))
                freedom *= 1 if fit.total_rows is None else 2  # a sample's deviance is apart
                data = subject.estimate(vague)
        worst, p_value = np.abs(data - posterior).argmax(), chdtrc(freedom, statistic)
        rows[subject.label] = subject.described, posterior[worst], data[worst], p_value
        if p_value < _LEVEL / len(subjects):
            problems.append(
                f"The prior for {subject.label!r}, {subject.described}, conflicts with the data: "
                f"they point to {number(data[worst])}, and the posterior is at "
                f"{number(posterior[worst])}. Check the prior's units, widen it, or leave it out."
            )
    columns = ["prior", "posterior", "data", "p_value"]
    return pd.DataFrame(list(rows.values()), list(rows), columns), problems


def _subjects(fit: Fitted) -> Iterator["_Coefficients | _Hyperparameter"]:
    structure = fit.structure
    for part in structure.parts:
        start = structure.latent_spans[part.name].start
        for label in part.labels:
            if span := structure.user_prior_spans.get(label):
                yield _Coefficients(label, structure, part, np.r_[span])
            elif len(own := np.flatnonzero(structure.by_label[label].shrinkage.fixed)):
                yield _Coefficients(label, structure, part, start + own)  # stated in the algebra
    for hyper in structure.hypers:
        if isinstance(hyper.prior, UserPrior) and not hyper.name.endswith("_partial"):
            yield _Hyperparameter(hyper, hyper.prior)


def refit(fit: Fitted, structure: Structure) -> Solution | None:
    """The Laplace step on the rows that the fit holds."""
    problem = Problem.pose(structure.specification, structure.family, {}, fit.observations)
    try:
        with one_blas_thread():
            return solve_model(LatentModel.of(problem, structure, []))
    except NoModeError:
        return None


def _surprise(prior: UserPrior, draws: Floats) -> Floats:
    """For each element, the χ² of the prior's mass where its density is below that at the draws."""
    grid = prior_grid(prior, draws.std(axis=0) + 1e-300, 1e12, np.median(draws, axis=0))
    logs = np.nan_to_num(prior.log_density(grid), nan=-np.inf, posinf=-np.inf)
    below = logs <= np.median(prior.log_density(draws), axis=0) + 1e-9
    tail = (np.exp(logs) * np.gradient(grid, axis=0) * below).sum(axis=0)
    return chdtri(1, tail.clip(1e-300, 1))


@dataclass(frozen=True)
class _Coefficients:
    """A term's coefficients, whose stated prior is that of the coordinates at `places` in u."""

    label: str
    structure: Structure
    part: Part
    places: Integers

    @property
    def described(self) -> str:
        return str(self.structure.user_priors.get(self.label, "as in the formula"))

    def draws(self, fit: Fitted) -> Floats:
        return fit.ensemble.coefficients(self.label)

    def surprise(self, fit: Fitted) -> Floats:
        if prior := self.structure.non_normal.get(self.label):
            return _surprise(prior, self.draws(fit))
        squares = np.median(fit.posterior.latent[..., self.places] ** 2, axis=(0, 1))
        return squares * self.structure.penalty.fixed[self.places]

    def needs_refit(self, fit: Fitted) -> bool:
        enough = len(fit.response) >= _ROWS_EACH * len(self.places)
        return bool(enough and fit.posterior.edf[self.places].min() < _DOMINATED)

    def relaxed(self, stated: Solution) -> Structure:
        information = np.abs(stated.mode.point.expansion.curvature.diagonal()[self.places])
        fixed = self.part.shrinkage.fixed.copy()
        own = self.places - self.structure.latent_spans[self.part.name].start
        fixed[own] = np.minimum(fixed[own], 1e-10 * (information + 1e-6 * fixed[own]))
        part = replace(self.part, shrinkage=replace(self.part.shrinkage, fixed=fixed))
        parts = tuple(part if each is self.part else each for each in self.structure.parts)
        return replace(self.structure, parts=parts)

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
        return coefficients[self.structure.spans[self.label]]


@dataclass(frozen=True)
class _Hyperparameter:
    """An sd, a parameter of the family or a length scale. Its methods match `_Coefficients`."""

    hyper: Hyper
    prior: UserPrior

    @property
    def label(self) -> str:
        return self.hyper.name

    @property
    def described(self) -> str:
        return str(self.prior)

    def draws(self, fit: Fitted) -> Floats:
        return fit.ensemble.values[self.label]

    def surprise(self, fit: Fitted) -> Floats:
        return _surprise(self.prior, self.draws(fit))

    def needs_refit(self, fit: Fitted) -> bool:
        return True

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
