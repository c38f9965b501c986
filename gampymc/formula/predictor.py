"""One linear predictor as it was asked for, and the decisions about it that wait for data."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.expansion import full_rank
from gampymc.formula.parsing.variables import Variable
from gampymc.formula.term import TermSpec
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.groups import CorrelatedEffects, RandomEffect
from gampymc.formula.terms.level_means import missing_means
from gampymc.formula.terms.parametric import CodedInput, Parametric
from gampymc.formula.terms.smooths import Smooth, Smoother, Tensor
from gampymc.formula.terms.summation import Summation, require_plain, smoother_of, summed
from gampymc.formula.terms.varying import By

type Interaction = tuple[Variable, ...]
"""A product of variables, each of which may be a factor. With none, the intercept."""


@dataclass(frozen=True)
class TermRequest:
    """What a string's call or a term of the algebra asks for.

    Attributes
    ----------
    resolve
        Its terms for some data, whose columns decide which of the `variables` are factors.
    group
        For random effects, their factor. They leave the other variables' mean effects unfitted.
    check
        It refuses, or warns of, what the training rows make ambiguous. A fit calls it once.
    """

    variables: tuple[Variable, ...]
    resolve: Callable[[Table], Sequence[TermSpec]]
    group: ArrayMapper | None = None
    check: Callable[[Table], None] | None = None

    @classmethod
    def of(cls, spec: TermSpec, group: ArrayMapper | None = None) -> "TermRequest":
        """A term that is the same for any data. Its inputs are numbers, but for any `group`."""
        variables = (
            Variable(str(input), input, "factor" if input == group else "number")
            for input in spec.inputs
        )
        return cls(tuple(variables), partial(_only, spec), group)


def _only(spec: TermSpec, table: Table) -> list[TermSpec]:
    return [spec]


@dataclass(frozen=True)
class Predictor:
    """The terms and the offsets of one distribution parameter.

    In a `subset` of the data, such as a training fold, a factor that has only one level drops out
    of the parametric terms. Otherwise it is refused.
    """

    interactions: tuple[Interaction, ...]
    requests: tuple[TermRequest, ...]
    offsets: tuple[ArrayMapper, ...] = ()
    subset: bool = False

    @property
    def variables(self) -> list[tuple[Variable, ...]]:
        """What each term reads, and each offset."""
        offsets = ((Variable(str(offset), offset, "number"),) for offset in self.offsets)
        return [*self.interactions, *(request.variables for request in self.requests), *offsets]

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return tuple(v.input for variables in self.variables for v in variables)

    def resolve(self, table: Table, select: bool = False) -> tuple[TermSpec, ...]:
        """The terms for these data: the parametric ones of a string first, then the others.

        A smooth by a factor is centred in each level, so the levels' means are added, as far as
        no term holds them. With `select`, every smooth may vanish.
        """
        interactions = list(self.interactions)
        require_plain([*self.offsets, *(v.input for term in interactions for v in term)], table)
        asked = [(r, summed(spec, table)) for r in self.requests for spec in r.resolve(table)]
        asked = [(request, _with_days(spec, table)) for request, spec in asked]
        for _, spec in asked:
            _require_near_point(spec, table)
        if self.subset:
            interactions = [tuple(v for v in own if _varies(v, table)) for own in interactions]
        overall = {_domain(spec) for _, spec in asked if isinstance(spec, Smoother)}
        smooths = filter(None, (smoother_of(spec) for _, spec in asked))
        candidates = sum(select or each.shrink for each in smooths)
        penalised = (_beside(spec, overall, select, candidates) for _, spec in asked)
        return (*_with_level_means(parametric(interactions, table), asked, table), *penalised)


def _with_level_means(
    terms: list[Parametric], asked: list[tuple[TermRequest, TermSpec]], table: Table
) -> list[Parametric]:
    """With what they lack of the means of each ``by`` factor, which go before any interaction."""
    groups = [group for _, spec in asked if (group := _means_of(spec))]
    slopes = [Parametric("", (CodedInput(x, "numeric"),)) for _, s in asked if (x := _slope_of(s))]
    for request, spec in asked:
        held = groups + [term.inputs[0] for term in terms if _is_factor(term)]
        if isinstance(spec, By) and spec.factor and spec.by not in held:
            at = next((i for i, term in enumerate(terms) if len(term.factors) > 1), len(terms))
            label = request.variables[-1].label
            added = missing_means(label, spec.by, terms + slopes, groups, table)
            terms = [*terms[:at], *added, *terms[at:]]
    return terms


def _slope_of(spec: TermSpec) -> ArrayMapper | None:
    """The input whose slope a smooth holds, with no penalty."""
    match spec:
        case By(factor=False, term=Smoother(point=None)):
            return spec.by
        case Smooth(period=None, bends_only=False):
            return spec.input
    return None


def _is_factor(term: Parametric) -> bool:
    return [each.coding for each in term.factors] in (["full"], ["contrast"])


def _varies(variable: Variable, table: Table) -> bool:
    return not variable.is_factor(table) or len(table.factor(variable.input).categories) > 1


def _beside[T: TermSpec](spec: T, overall: set[Hashable], select: bool, candidates: int) -> T:
    """The term in a predictor whose plain smooths have the domains `overall`."""
    if isinstance(spec, By):
        spec = replace(spec, departure=spec.factor and _domain(spec.term) in overall)
    if isinstance(spec, By | Summation):
        return replace(spec, term=_beside(spec.term, overall, select, candidates))
    if isinstance(spec, Smoother) and (select or spec.shrink):
        return replace(spec, shrink=True, candidates=candidates)
    return spec


def _domain(term: Smoother) -> Hashable:
    """What it is a function of: its inputs with their periods, and whether only jointly."""
    return frozenset(_axes(term)), isinstance(term, Tensor) and term.interaction_only


def _axes(term: Smoother) -> list[tuple[ArrayMapper, float | None]]:
    parts = term.margins if isinstance(term, Tensor) else (term,)
    return [(input, getattr(part, "period", None)) for part in parts for input in part.inputs]


def _with_days[T: TermSpec](spec: T, table: Table) -> T:
    """The term with the dates in its ``pc`` as days."""
    if isinstance(spec, By | Summation):
        return replace(spec, term=_with_days(spec.term, table))
    if not isinstance(spec, Smoother) or spec.point is None:
        return spec

    def days(input: ArrayMapper, text: str) -> float:
        if table.kind(input) != "date":
            raise GAMError(f"{spec.label} has pc={text!r}, but {input} is no date. Give a number.")
        return table.instant(input, text, f"the pc of {spec.label}")

    pairs = zip(_axes(spec), spec.point, strict=True)
    point = tuple(days(input, at) if isinstance(at, str) else at for (input, _), at in pairs)
    return replace(spec, point=point)


def _require_near_point(spec: TermSpec, table: Table) -> None:
    """The intercept is the value at ``pc``. Far from the data, its prior would bend the fit."""
    term = spec.term if isinstance(spec, By) and spec.factor else spec
    if not isinstance(term, Smoother) or term.point is None:
        return
    for (input, period), at in zip(_axes(term), term.point, strict=True):
        low, high = (values := table.numbers(input)).min(), values.max()
        if period is None and max(low - at, at - high) > high - low:
            dated = table.kind(input) == "date" and abs(at) < 1e9
            point, first, last = (
                np.datetime64(int(v), "D") if dated else f"{v:g}" for v in (at, low, high)
            )
            raise GAMError(
                f"{term.label} has pc={point}, far from the values of {input}, which run from "
                f"{first} to {last}. Give a point among them."
            )


def _means_of(spec: TermSpec) -> ArrayMapper | None:
    """The group for each of whose levels a term has a random intercept."""
    match spec:
        case FactorSmooth(term=Tensor(interaction_only=True)):
            return None
        case FactorSmooth() | RandomEffect(slope=None, factors=()):
            return spec.group
        case CorrelatedEffects(effects=[Parametric(factors=()), *_]):
            return spec.group
    return None


def parametric(interactions: Sequence[Interaction], table: Table) -> list[Parametric]:
    """Code the factors to full rank. Two spellings of one variable, g and C(g), count once."""
    numbers: dict[tuple[ArrayMapper, int, Hashable, bool], int] = {}
    atoms: dict[Variable, int] = {}
    for variable in dict.fromkeys(v for term in interactions for v in term):
        key = variable.input, variable.degree, variable.polynomials, variable.is_factor(table)
        atoms[variable] = numbers.setdefault(key, len(numbers))
    factors = frozenset(number for (*_, factor), number in numbers.items() if factor)

    distinct: dict[frozenset[int], dict[int, Variable]] = {}
    for term in sorted(interactions, key=len):
        product = {atoms[variable]: variable for variable in term}
        distinct.setdefault(frozenset(product), product)
    products = list(distinct.values())

    terms = []
    codings = full_rank(tuple(map(tuple, products)), factors)
    for product, blocks in zip(products, codings, strict=True):
        for block in blocks:
            used = {atom: variable for atom, variable in product.items() if atom in block}
            coded = tuple(
                CodedInput(v.input, "powers", v.degree, v.polynomials)
                if v.degree > 1
                else CodedInput(
                    v.input, "contrast" if block[a] else "full" if a in factors else "numeric"
                )
                for a, v in used.items()
            )
            terms.append(Parametric(":".join(v.label for v in used.values()) or "Intercept", coded))
    return terms
