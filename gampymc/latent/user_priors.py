"""The priors that the user stated, matched to the variables that they concern."""

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.partial_correlations import effect_count, shares_of
from gampymc.bases.series import Autoregression
from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.latent.g_prior import Linear, Normal
from gampymc.latent.names import match
from gampymc.latent.problem import Problem, UserPriors
from gampymc.priors import LKJPrior, UserPrior, read_prior

_VAGUE = 10.0  # the first matched Normal's sd, in units of the predictor


def by_variable(
    problem: Problem, terms: dict[str, Term], names: dict[str, str], errors: Autoregression | None
) -> UserPriors:
    """The user's priors, by the name of the variable that each concerns."""
    variables: dict[str, str] = {}
    stated: UserPriors = {}
    counts: dict[str, int] = {}
    for label, term in terms.items():
        name = names[label]
        if term.unpenalised:
            variables |= {label: name, name: name}
        elif len(term.shrinkage.penalties):
            variables |= dict.fromkeys(
                [label, f"{label}_sd"], term.shrinkage.borrowed or f"{name}_sd"
            )
            if term.sd is not None:
                stated[f"{name}_sd"] = read_prior(label, term.sd)
        if term.shrinkage.correlation is not None:
            variables[f"{label}_corrlen"] = f"{name}_corrlen"
        if (field := term.shrinkage.field) and field.shape:
            variables[f"{label}_{field.shape.name}"] = f"{name}_{field.shape.name}"
        if term.shrinkage.effects:
            variables[f"{label}_corr"] = f"{name}_partial"
            counts[f"{name}_partial"] = term.shrinkage.effects
    for parameter in problem.family.parameters:
        if parameter.name not in problem.specification.predictors:
            variables[parameter.name] = parameter.name
    if errors:
        variables[f"{errors.label}_{errors.parameter}"] = errors.name
    for label, prior in problem.priors.items():
        if label in terms and label not in variables:
            raise GAMError(
                f"priors= names {label!r}, which has no sd to learn: its prior is already fixed, "
                "or its covariate has too few values for a curve. Leave it out."
            )
        variable = variables[match(label, variables, "prior label")]
        if variable in stated:
            raise GAMError(f"The prior for {variable!r} is stated twice. Keep one of them.")
        if variable in counts:
            stated[variable] = _on_shares(label, prior, counts[variable])
        elif isinstance(prior, LKJPrior):
            raise GAMError(
                f"LKJCorr is a prior for a correlation matrix, such as 're(g, 1 + x)_corr', but "
                f"{label!r} is not one."
            )
        else:
            stated[variable] = prior
    return stated


def _on_shares(label: str, prior: UserPrior | Floats, count: int) -> UserPrior | Floats:
    """A prior on a correlation matrix, as one on the shares of `partial_correlations`."""
    if isinstance(prior, LKJPrior) and effect_count(prior.shape[0]) == count:
        return UserPrior(prior.variable)
    if isinstance(prior, np.ndarray) and prior.shape in ((), (count, count)):
        matrix = prior if prior.ndim else np.where(np.eye(count), 1, prior)
        plain = np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)
        if plain and np.linalg.eigvalsh(matrix)[0] > 1e-12:
            return shares_of(matrix)
    raise GAMError(
        f"The prior for {label!r} must be pm.LKJCorr.dist(n={count}, eta=...), or pin a positive "
        f"definite correlation matrix: {count} by {count}, or one number for every pair."
    )


def as_normal(term: Term, prior: UserPrior | Floats, linear: Linear, unit: float) -> Normal:
    """A stated prior's mean and sd, or a vague first match if it is not Normal."""
    size = term.basis.size
    if prior.shape not in ((), (1,), (size,)):
        raise GAMError(
            f"The prior for {term.label!r} has shape {prior.shape}, but the term has {size} "
            "coefficients. Give one prior for all, or one each."
        )
    if isinstance(prior, np.ndarray):
        return np.resize(prior, size), np.zeros(size)
    mean, sd = prior.normal or (prior.typical, _VAGUE * unit / linear.spread(term))
    return np.resize(mean, size), np.resize(sd, size)
