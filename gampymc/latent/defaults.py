"""The priors that the user did not state. They follow the data's location and scale."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.markov import Times
from gampymc.bases.partial_correlations import lkj_shapes
from gampymc.bases.series import Autoregression
from gampymc.families import Parameter
from gampymc.formula.term import Term
from gampymc.latent.hypers import SD_POWER, Hyper
from gampymc.latent.parts import Part, sd_name
from gampymc.latent.problem import Problem, UserPriors
from gampymc.latent.serial_errors import correlation_hyper
from gampymc.priors import DefaultPrior

# The sd of a free coordinate's default prior, in units of the predictor.
_WIDTH_ALGEBRA, _WIDTH_IDENTITY, _WIDTH_LINK = 1000.0, 10.0, 2.5
# Half of a shaped curve's prior is on being flat, so a wide one would hide a weak trend.
_WIDTH_SHAPED = 0.75
_LKJ_SHAPE = 2.0


def scale(problem: Problem, predictor: str) -> tuple[float, float, float]:
    """A predictor's location and unit, and the width of its default priors in that unit."""
    start, family = problem.start, problem.family
    if predictor != "mu":
        [parameter] = (each for each in family.parameters if each.name == predictor)
        location = float(parameter.link.apply(start.values[predictor])) - problem.shifts[predictor]
        return location, _real_unit(problem, parameter) or 1.0, _WIDTH_LINK
    width = _WIDTH_IDENTITY if family.link.name == "identity" else _WIDTH_LINK
    if family.exact and problem.algebraic:
        width = _WIDTH_ALGEBRA
    return start.location, start.unit, width


def _real_unit(problem: Problem, parameter: Parameter) -> float:
    """The scale of a real parameter, which is that of its default prior; 0 for any other."""
    if parameter.link.name != "identity":
        return 0.0
    prior = problem.start.priors[parameter.name]
    return float(prior.arguments["sigma"] if prior.name == "Normal" else abs(prior.typical) or 1)


def with_defaults(problem: Problem, term: Term, part: Part, squares: Floats) -> Part:
    """Give free coordinates their default precision, from their columns' mean `squares`."""
    _, unit, width = scale(problem, part.predictor)
    prior = part.shrinkage
    if term.cone is not None:
        part, width = replace(part, cone=term.cone / unit), _WIDTH_SHAPED
    squares = np.where(squares > 1e-12 * squares.max(initial=0) + 1e-190, squares, 1.0)
    fixed = np.where(prior.free, squares / (width * unit) ** 2, prior.fixed)
    return replace(part, shrinkage=replace(prior, fixed=fixed))


def choose_hypers(
    problem: Problem,
    terms: Mapping[str, Term],
    parts: list[Part],
    squares: list[Floats],
    stated: UserPriors,
    errors: Autoregression | None,
) -> tuple[Hyper, ...]:
    """The sds, the family's parameters and the blocks' shapes, each under its prior."""
    sds, shapes = [], []
    for part, square in zip(parts, squares, strict=True):
        prior, (_, unit, _) = part.shrinkage, scale(problem, part.predictor)
        if prior.borrowed or not len(prior.penalties):
            continue
        variance = square / (prior.fixed + prior.penalties.sum(axis=0))
        if (correlation := prior.correlation) is not None:
            name = f"{part.name}_corrlen"
            default = DefaultPrior("LogNormal", {"mu": np.log(correlation.typical), "sigma": 1.0})
            shapes.append(Hyper.choose(name, 1.0, default, stated.get(name)))
            middle = (np.log(correlation.typical) - correlation.low) / correlation.step
            variance *= np.resize((correlation.table[int(middle) + 1] ** 2).sum(axis=1), part.size)
        if prior.effects:
            name, b = f"{part.name}_partial", lkj_shapes(prior.effects, _LKJ_SHAPE)
            pairs = tuple(f"{a}, {z}" for i, z in enumerate(prior.names) for a in prior.names[:i])
            default = DefaultPrior("Beta", {"alpha": b, "beta": b})
            shapes.append(Hyper.choose(name, 1.0, default, stated.get(name), pairs))
        if prior.field:
            variance = np.full(part.size, 1 / part.size)
        if isinstance(basis := terms[part.labels[0]].basis, Times) and basis.per_unit:
            process = replace(basis.process, variable=part.name)
            shapes.append(correlation_hyper(process, stated.get(process.name)))
        elif prior.field and (shape := prior.field.shape):
            name, default = f"{part.name}_{shape.name}", DefaultPrior(shape.prior, shape.arguments)
            shapes.append(Hyper.choose(name, 1.0, default, stated.get(name), limits=shape.limits))
        rms = np.sqrt(np.einsum("kj,j->k", prior.penalties > 0, variance))
        typical = unit * prior.reach / np.where(rms > 1e-90, rms, 1.0)
        name, coordinates = sd_name(part.name, prior), prior.names if any(prior.names) else ()
        typical = typical if coordinates else typical[0]
        default = (
            DefaultPrior("LogNormal", {"mu": np.log(typical), "sigma": prior.spread})
            if prior.rough
            else DefaultPrior("HalfCauchy", {"beta": typical})
        )
        given = stated.get(f"{part.name}_sd")
        sds.append(Hyper.choose(name, SD_POWER, default, given, coordinates))
    start = problem.start
    own = [
        Hyper.choose(
            p.name,
            p.power,
            start.priors[p.name],
            stated.get(p.name),
            start=start.values[p.name],
            limits=(float(p.bounds[0]), float(p.bounds[1])),
            unit=_real_unit(problem, p),
        )
        for p in problem.family.parameters
        if p.name not in problem.specification.predictors
    ]
    own += [correlation_hyper(errors, stated.get(errors.name))] if errors else []
    return (*sds, *own, *shapes)
