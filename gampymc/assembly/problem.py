"""Terms, data and priors in; a `Structure`, its design and its criterion out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from gampymc.arrays import Floats
from gampymc.assembly.hypers import SD_POWER, Hyper
from gampymc.assembly.limits import build_within_limits, check_size, tail_term
from gampymc.assembly.linear import Linear, Normal, columns
from gampymc.assembly.structure import Part, Structure, match, variable_names
from gampymc.bases.penalties import ROUGHNESS_SPREAD
from gampymc.bases.rows import Rows
from gampymc.design import Block, Design, stack
from gampymc.errors import GAMError
from gampymc.families import Family, Response, Start
from gampymc.formula.specification import Observations, Specification
from gampymc.formula.term import Term
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.likelihood import Likelihood, Quadratic, RowLikelihood
from gampymc.parallel import slices
from gampymc.priors import DefaultPrior, StatedPrior, read_prior

_BLOCK_ROWS = 2**14

# The sd of a free coordinate's default prior, in units of the predictor.
_WIDTH_ALGEBRA, _WIDTH_IDENTITY, _WIDTH_LINK = 1000.0, 10.0, 2.5

type Stated = dict[str, StatedPrior | Floats]


@dataclass(frozen=True)
class Problem:
    """A model that has met its data, before any terms are built."""

    specification: Specification
    family: Family
    priors: Stated
    observations: Observations
    response: Response
    offsets: dict[str, Floats | None]
    start: Start

    @classmethod
    def pose(
        cls,
        specification: Specification,
        family: Family,
        priors: Stated,
        observations: Observations,
    ) -> "Problem":
        seen = observations
        name = specification.response_name
        response = family.read(seen.response, seen.trials, seen.weights, name, seen.rows)
        offsets = {
            key: sum(map(seen.table.numbers, predictor.offsets)) if predictor.offsets else None
            for key, predictor in specification.predictors.items()
        }
        start = family.start(response, offsets["mu"])
        return cls(specification, family, priors, seen, response, offsets, start)

    @property
    def algebraic(self) -> bool:
        """Whether the formula is one of the algebra, and not strings."""
        return not isinstance(self.specification.formula, str | tuple)

    def unfitted(self) -> Structure:
        """The model with each basis at its first size."""
        table = self.observations.table
        terms = build_within_limits(self.specification.resolve(table), table)
        return assemble(self, terms, {}).structure

    def scale(self, predictor: str) -> tuple[float, float, float]:
        """A predictor's location and unit, and the width of its default priors in that unit."""
        if predictor != "mu":
            offset = self.offsets[predictor]
            shift = 0.0 if offset is None else float(offset.mean())
            return float(np.log(self.start.values[predictor])) - shift, 1.0, _WIDTH_LINK
        width = _WIDTH_IDENTITY if self.family.link.name == "identity" else _WIDTH_LINK
        if self.family.exact and self.algebraic:
            width = _WIDTH_ALGEBRA
        return self.start.location, self.start.unit, width


@dataclass(frozen=True)
class Assembled:
    """A problem with its terms built. `aliased` lists terms that the data cannot tell apart."""

    structure: Structure
    design: Design
    criterion: Criterion
    aliased: list[str]


def assemble(
    problem: Problem, terms: dict[str, tuple[Term, ...]], stand_ins: Mapping[str, Normal]
) -> Assembled:
    """Lay out the coordinates, make one pass over the rows, and scale the default priors by it.

    `stand_ins` are the Normals that the engine uses for non-Normal priors on coefficients.
    """
    family = problem.family
    terms = {
        key: terms[key] for key in ["mu", *(p.name for p in family.parameters)] if key in terms
    }
    check_size(terms)
    by_label = {term.label: term for group in terms.values() for term in group}
    response, names = variable_names(problem.specification.response_name, by_label, family)
    stated = _by_variable(problem, by_label, names)
    coefficients = {label: stated[names[label]] for label in by_label if names[label] in stated}
    parts, aliased = [], []
    for predictor, group in terms.items():
        found, unresolved = _parts(problem, predictor, group, names, coefficients, stand_ins)
        parts, aliased = parts + found, aliased + unresolved
    parts, tail = _tail_last(parts, tail_term(terms))
    design = _design(problem, parts, by_label, tail)

    likelihood: Likelihood
    if family.exact and len(terms) == 1:
        likelihood = Quadratic.from_gaussian(design, np.zeros(design.size))
        gram = likelihood.gram
    else:
        modelled = tuple(parameter.name in terms for parameter in family.parameters)
        likelihood = RowLikelihood(design, family, modelled, problem.start.floor)
        each = np.eye(len(terms))[:, :, None]
        sums = design.sum(lambda block: (block.matrix.gram(each * block.response.weights),))
        gram = design.lower_gram(sums[0])
    ends = np.cumsum([part.size for part in parts])
    squares = np.split(gram.diagonal() / problem.response.weights.sum(), ends[:-1])
    parts = [_with_defaults(problem, *pair) for pair in zip(parts, squares, strict=True)]
    hypers = _hypers(problem, parts, squares, stated)
    structure = Structure(
        problem.specification, family, terms, tuple(parts), tail, hypers, coefficients, names,
        response, design.n_rows * problem.start.floor,
    )  # fmt: skip
    criterion = Criterion(likelihood, structure.penalty, structure.hyperprior)
    return Assembled(structure, design, criterion, aliased)


def _unpenalised(term: Term) -> bool:
    return term.shrinkage.root is None and bool(term.shrinkage.free.all())


def _by_variable(problem: Problem, terms: dict[str, Term], names: dict[str, str]) -> Stated:
    """The user's priors, by the name of the variable that each concerns."""
    variables, stated = {}, {}
    for label, term in terms.items():
        name = names[label]
        if _unpenalised(term):
            variables |= {label: name, name: name}
        elif len(term.shrinkage.penalties):
            variables |= {label: f"{name}_sd", f"{label}_sd": f"{name}_sd"}
            if term.sd is not None:
                stated[f"{name}_sd"] = read_prior(label, term.sd)
        if term.shrinkage.correlation is not None:
            variables[f"{label}_corrlen"] = f"{name}_corrlen"
    for parameter in problem.family.parameters:
        if parameter.name not in problem.specification.predictors:
            variables[parameter.name] = parameter.name
    for label, prior in problem.priors.items():
        if label in terms and label not in variables:
            raise GAMError(
                f"priors= names {label!r}, which has no sd to learn: its prior is already fixed, "
                "or its covariate has too few values for a curve. Leave it out."
            )
        variable = variables[match(label, variables, "prior label")]
        if variable in stated:
            raise GAMError(f"The prior for {variable!r} is stated twice. Keep one of them.")
        stated[variable] = prior
    return stated


def _parts(
    problem: Problem,
    predictor: str,
    terms: Sequence[Term],
    names: dict[str, str],
    stated: Stated,
    stand_ins: Mapping[str, Normal],
) -> tuple[list[Part], list[str]]:
    """One predictor's parts, with the data's location put in the first that can hold it."""
    location, unit, width = problem.scale(predictor)
    parts = [
        Part(names[term.label], predictor, (term.label,), term.shrinkage, linear=False)
        for term in terms
        if not _unpenalised(term)
    ]
    plain = [term for term in terms if _unpenalised(term)]
    table, weights = problem.observations.table, problem.response.weights
    linear = Linear.measure(plain, table, weights) if plain else None
    for i, part in enumerate(parts):
        constant = part.shrinkage.constant
        if constant is not None and not (linear and linear.spans_constant()):
            mean = part.shrinkage.mean + location * constant
            parts[i], location = replace(part, shrinkage=replace(part.shrinkage, mean=mean)), 0.0
            break
    if linear is None:
        return parts, []
    normals = {
        term.label: stand_ins.get(term.label) or _normal(term, stated[term.label], linear, unit)
        for term in plain
        if term.label in stated
    }
    name = "linear" if predictor == "mu" else f"{predictor}_linear"
    shrinkage = linear.shrinkage(normals, location, unit, width)
    joint = Part(name, predictor, tuple(term.label for term in plain), shrinkage, linear=True)
    return [joint, *parts], linear.aliased(normals)


def _normal(term: Term, prior: StatedPrior | Floats, linear: Linear, unit: float) -> Normal:
    """A stated prior's mean and sd, or a vague first stand-in if it is not Normal."""
    size = term.basis.size
    if prior.shape not in ((), (1,), (size,)):
        raise GAMError(
            f"The prior for {term.label!r} has shape {prior.shape}, but the term has {size} "
            "coefficients. Give one prior for all, or one each."
        )
    if isinstance(prior, np.ndarray):
        return np.resize(prior, size), np.zeros(size)
    mean, sd = prior.normal or (prior.typical, _WIDTH_IDENTITY * unit / linear.spread(term))
    return np.resize(mean, size), np.resize(sd, size)


def _tail_last(parts: list[Part], group: Term | None) -> tuple[list[Part], int]:
    """Move the part that holds `group` to the end, and give its size."""
    tail = [part for part in parts if group and part.labels == (group.label,)]
    head = [part for part in parts if not (tail and part is tail[0])]
    if not any(part.size for part in parts):
        raise GAMError(
            "Every coefficient is pinned, so there is nothing to fit. Free at least one."
        )
    return head + tail, sum(part.size for part in tail)


def _design(problem: Problem, parts: list[Part], terms: dict[str, Term], tail: int) -> Design:
    # The linear part is transformed row by row, since its raw columns may be nearly collinear.
    roots = [
        np.eye(part.size) if part.linear or part.shrinkage.root is None else part.shrinkage.root
        for part in parts[: len(parts) - bool(tail)]
    ]
    transform = block_diag(*roots) if roots else np.empty((0, 0))
    firsts = np.cumsum([0, *map(len, roots)]).tolist()
    rows = int(np.clip(2**23 // max(1, len(transform)), 4096, _BLOCK_ROWS))
    spans = slices(len(problem.response.y), rows)
    if len(spans) == 1 and spans[0].stop > 6000:
        spans = slices(spans[0].stop, spans[0].stop // 2 + 1)
    evaluate = partial(_block, problem, parts, terms, firsts, tail)
    return Design(evaluate, spans, transform, tail)


def _block(
    problem: Problem,
    parts: list[Part],
    terms: dict[str, Term],
    firsts: list[int],
    tail: int,
    span: slice,
) -> Block:
    table = problem.observations.table.take(span)
    pieces: dict[str, list[tuple[int, Rows]]] = {"mu": []}
    offsets = {
        key: np.zeros(len(table)) if offset is None else offset[span].copy()
        for key, offset in problem.offsets.items()
    }
    for part, first in zip(parts, firsts, strict=False):
        prior = part.shrinkage
        if part.linear:
            x = columns([terms[label] for label in part.labels], table)
            rows = Rows(np.dot(x, prior.root), None, part.size)  # type: ignore[arg-type]
            offsets[part.predictor] += np.dot(x, prior.mean)
        else:
            rows = terms[part.labels[0]].basis.rows(table)
            if prior.mean.any():
                offsets[part.predictor] += rows.matrix() @ prior.mean
        pieces.setdefault(part.predictor, []).append((first, rows))
    matrix = stack(list(pieces.values()), firsts[-1] + tail, tail)
    return Block(matrix, np.stack([offsets[key] for key in pieces]), problem.response.take(span))


def _with_defaults(problem: Problem, part: Part, squares: Floats) -> Part:
    """Give free coordinates their default precision, from their columns' mean `squares`."""
    _, unit, width = problem.scale(part.predictor)
    prior = part.shrinkage
    squares = np.where(squares > 1e-12 * squares.max(initial=0) + 1e-190, squares, 1.0)
    fixed = np.where(prior.free, squares / (width * unit) ** 2, prior.fixed)
    return replace(part, shrinkage=replace(prior, fixed=fixed))


def _hypers(
    problem: Problem, parts: list[Part], squares: list[Floats], stated: Stated
) -> tuple[Hyper, ...]:
    sds, lengths = [], []
    for part, square in zip(parts, squares, strict=True):
        prior, (_, unit, _) = part.shrinkage, problem.scale(part.predictor)
        if not len(prior.penalties):
            continue
        variance = square / (prior.fixed + prior.penalties.sum(axis=0))
        if (correlation := prior.correlation) is not None:
            name = f"{part.name}_corrlen"
            default = DefaultPrior("LogNormal", {"mu": np.log(correlation.typical), "sigma": 1.0})
            lengths.append(Hyper.choose(name, 1.0, default, stated.get(name)))
            middle = (np.log(correlation.typical) - correlation.low) / correlation.step
            variance *= np.resize((correlation.table[int(middle) + 1] ** 2).sum(axis=1), part.size)
        rms = np.sqrt((prior.penalties > 0) @ variance)
        scale = unit * prior.reach / np.where(rms > 1e-90, rms, 1.0)
        name, coordinates = f"{part.name}_sd", prior.names if any(prior.names) else ()
        scale = scale if coordinates else scale[0]
        default = (
            DefaultPrior("LogNormal", {"mu": np.log(scale), "sigma": ROUGHNESS_SPREAD})
            if prior.rough
            else DefaultPrior("HalfCauchy", {"beta": scale})
        )
        sds.append(Hyper.choose(name, SD_POWER, default, stated.get(name), coordinates))
    start = problem.start
    own = [
        Hyper.choose(
            p.name, p.power, start.priors[p.name], stated.get(p.name), (), start.values[p.name]
        )
        for p in problem.family.parameters
        if p.name not in problem.specification.predictors
    ]
    return (*sds, *own, *lengths)
