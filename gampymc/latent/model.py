"""The latent Gaussian model: all that inference sees of a formula, its priors and its data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gampymc.bases.series import Autoregression
from gampymc.formula.term import Term
from gampymc.latent.defaults import choose_hypers, with_defaults
from gampymc.latent.g_prior import Normal
from gampymc.latent.grouped import level_means
from gampymc.latent.layout import design_of, grouped_last, parts_of
from gampymc.latent.likelihood import Likelihood, Quadratic, RowLikelihood
from gampymc.latent.limits import build_within_limits, check_size
from gampymc.latent.names import variable_names
from gampymc.latent.parts import Part
from gampymc.latent.pooled import Pooled
from gampymc.latent.problem import Problem, UserPriors
from gampymc.latent.proportional import ProportionalLikelihood, is_proportional
from gampymc.latent.serial import SerialQuadratic
from gampymc.latent.serial_errors import series_of, term_specs
from gampymc.latent.shared_sds import sharing
from gampymc.latent.side_conditions import identified
from gampymc.latent.structure import Structure
from gampymc.latent.user_priors import by_variable
from gampymc.linalg.design import Design


@dataclass(frozen=True)
class LatentModel:
    """y ~ likelihood(design · u, φ), with u ~ Normal(0, P(ρ)⁻¹) and a prior on ρ.

    Attributes
    ----------
    structure
        The part that holds no rows, and is saved: the terms, P and the hyperparameters.
    aliased
        The terms that the data cannot tell apart.
    """

    problem: Problem
    structure: Structure
    design: Design
    likelihood: Likelihood
    aliased: list[str]

    @staticmethod
    def of(problem: Problem, structure: Structure, aliased: list[str]) -> "LatentModel":
        """The model of a finished structure, whose priors stay as they are."""
        design = design_of(problem, list(structure.parts), structure.by_label)
        likelihood = _likelihood(problem, design, structure.terms, structure.errors)
        return LatentModel(problem, structure, design, likelihood, aliased)


def assemble(
    problem: Problem,
    terms: dict[str, tuple[Term, ...]],
    matched: Mapping[str, Normal],
    pooled: Pooled | None = None,
) -> LatentModel:
    """Lay out the coordinates, make one pass over the rows, and scale the default priors by it.

    `matched` has the Normals that the engine uses for non-Normal priors on coefficients. With
    `pooled` sums, no pass is needed.
    """
    family = problem.family
    terms = {
        key: terms[key] for key in ["mu", *(p.name for p in family.parameters)] if key in terms
    }
    by_label = {term.label: term for group in terms.values() for term in group}
    errors = series.errors if (series := series_of(problem)) else None
    labels = [*by_label, errors.label] if errors else by_label
    response, names = variable_names(problem.specification.response_name, labels, family)
    errors = errors and replace(errors, variable=names.pop(errors.label))
    by_label = {term.label: term for group in terms.values() for term in sharing(group, names)}
    stated = by_variable(problem, by_label, names, errors)
    by_label = {label: _as_stated(term, names[label], stated) for label, term in by_label.items()}
    terms = {key: tuple(by_label[term.label] for term in group) for key, group in terms.items()}
    coefficients = {label: stated[names[label]] for label in by_label if names[label] in stated}
    check_size(terms, problem.by_rows, coefficients)
    means = level_means(terms, coefficients)
    parts: list[Part] = []
    aliased: list[str] = []
    for predictor, group in terms.items():
        found, unresolved = parts_of(problem, predictor, group, names, coefficients, matched, means)
        parts, aliased = parts + found, aliased + unresolved
    parts = grouped_last(parts, by_label)
    design = design_of(problem, parts, by_label)

    known = pooled.select(parts, by_label) if pooled else None
    likelihood = known or _likelihood(problem, design, terms, errors)
    if isinstance(likelihood, Quadratic):
        gram = likelihood.gram
    else:
        each = np.eye(len(terms))[:, :, None]
        sums = design.sum(lambda block: (block.matrix.gram(each * block.response.weights),))
        gram = design.lower_gram(sums[0])
    if fewer := {term.label: term for term in identified(parts, by_label, gram)}:
        given = {key: tuple(fewer.get(t.label, t) for t in group) for key, group in terms.items()}
        return assemble(problem, given, matched)
    ends = np.cumsum([part.size for part in parts])
    squares = np.split(gram.diagonal() / problem.mass, ends[:-1])
    pairs = zip(parts, squares, strict=True)
    parts = [with_defaults(problem, by_label[part.labels[0]], part, own) for part, own in pairs]
    hypers = choose_hypers(problem, by_label, parts, squares, stated, errors)
    structure = Structure(
        problem.specification, family, terms, tuple(parts), hypers, coefficients, names,
        response, design.n_rows * problem.start.floor, errors,
    )  # fmt: skip
    return LatentModel(problem, structure, design, likelihood, aliased)


def _as_stated(term: Term, name: str, stated: UserPriors) -> Term:
    """The term, with its correlated effects uncentred if their sds or correlations are pinned.

    A pinned value is the one to report. A distribution is left on the centred effects, as a default
    is: at the year 0, any ordinary one would outweigh the data.
    """
    prior, given = term.shrinkage, [stated.get(f"{name}_{role}") for role in ("sd", "partial")]
    if prior.effects and any(isinstance(each, np.ndarray) for each in given):
        return replace(term, shrinkage=replace(prior, root=None))
    return term


def _likelihood(
    problem: Problem, design: Design, predictors: Collection[str], errors: Autoregression | None
) -> Likelihood:
    family = problem.family
    if errors and (series := series_of(problem)):
        return SerialQuadratic.of(replace(series, errors=errors), design, np.zeros(design.size))
    if not problem.by_rows:
        return Quadratic.from_gaussian(design, np.zeros(design.size))
    if is_proportional(problem):
        return ProportionalLikelihood.of(problem, design)
    modelled = tuple(parameter.name in predictors for parameter in family.parameters)
    return RowLikelihood(design, family, modelled, problem.start.floor)


def unfitted(problem: Problem) -> Structure:
    """The model with each basis at its first size."""
    terms = build_within_limits(term_specs(problem), problem.tables)
    return assemble(problem, terms, {}).structure
