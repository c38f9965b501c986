"""One linear predictor as it was asked for, and the decisions about it that wait for data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import mul

import pandas as pd

from gampymc.data.expression import ArrayMapper, crossed
from gampymc.data.representative_rows import FEW_INTEGERS
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.expansion import full_rank
from gampymc.formula.groups import CorrelatedEffects
from gampymc.formula.smooths import Smoother
from gampymc.formula.term import TermSpec
from gampymc.formula.terms import By, Factor, FactorSmooth, Parametric, RandomEffect
from gampymc.formula.variables import Variable

_AMBIGUOUS = range(3, FEW_INTEGERS + 1)  # So many distinct integers may well be codes for groups.


@dataclass(frozen=True)
class Interaction:
    """A product of variables, each of which may be a factor. With none, the intercept."""

    variables: tuple[Variable, ...]

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """The expressions that it reads."""
        return tuple(variable.input for variable in self.variables)


@dataclass(frozen=True)
class Varying:
    """A smooth with a ``by=`` variable, which may be a factor or a multiplier."""

    label: str
    term: Smoother
    by: Variable

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """The expressions that it reads."""
        return (*self.term.inputs, self.by.input)

    def resolve(self, table: Table) -> By:
        """The term for these data."""
        factor = self.by.is_factor(table)
        if self.by.role is None and not factor and table.kind(self.by.input) == "integer":
            count = len(pd.unique(table.numbers(self.by.input)))
            if count in _AMBIGUOUS:
                raise GAMError(
                    f"{self.label} is ambiguous: {self.by.label!r} holds {count} distinct "
                    f"integers. Write by=C({self.by.label}) for one curve a level, or "
                    f"by=I({self.by.label}) to multiply one curve by it."
                )
        return By(self.label, self.term, self.by.input, factor)


@dataclass(frozen=True)
class RandomPair:
    """mgcv's ``s(a, b, bs="re")``, where either variable, or both, may be the group."""

    first: Variable
    second: Variable

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """The expressions that it reads."""
        return self.first.input, self.second.input

    def resolve(self, table: Table) -> RandomEffect:
        """The term for these data."""
        a, b = self.first, self.second
        if a.is_factor(table, group=True) and b.is_factor(table, group=True):
            return RandomEffect(f"re({a.label}:{b.label})", crossed(*self.inputs))
        for group, slope in ((a, b), (b, a)):
            if group.is_factor(table, group=True):
                return RandomEffect(f"re({group.label}, {slope.label})", group.input, slope.input)
        raise GAMError(
            f"In s({a.label}, {b.label}, bs='re'), neither variable is a factor. Write "
            "re(group, slope) instead."
        )


@dataclass(frozen=True)
class Grouped:
    """lme4's ``(effects|group)``, or ``(effects||group)`` if they are not `correlated`."""

    group: Variable
    effects: tuple[Interaction, ...]
    correlated: bool

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """The expressions that it reads."""
        return self.group.input, *(input for effect in self.effects for input in effect.inputs)

    def resolve(self, table: Table) -> list[TermSpec]:
        """The terms for these data. A lone column has nothing to be correlated with."""
        effects = _parametric(list(self.effects), table)
        lone = len(effects) == 1 and all(f.coding == "numeric" for f in effects[0].factors)
        if lone or not self.correlated:
            return [self._independent(effect) for effect in effects]
        labels = [effect.label for effect in effects if effect.factors]
        listed = " + ".join(["1" if len(labels) < len(effects) else "0", *labels])
        label = f"re({self.group.label}, {listed})"
        return [CorrelatedEffects(label, self.group.input, tuple(effects))]

    def _independent(self, effect: Parametric) -> RandomEffect:
        group = self.group
        label = f"re({group.label}, {effect.label})" if effect.factors else f"re({group.label})"
        numbers = [each.input for each in effect.factors if each.coding == "numeric"]
        factors = tuple(each for each in effect.factors if each.coding != "numeric")
        return RandomEffect(label, group.input, reduce(mul, numbers) if numbers else None, factors)


type Request = TermSpec | Interaction | Varying | RandomPair | Grouped


@dataclass(frozen=True)
class Predictor:
    """The terms and the offsets of one distribution parameter."""

    specs: tuple[Request, ...]
    offsets: tuple[ArrayMapper, ...] = ()

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """Every expression that the terms and the offsets read."""
        return (*(mapper for spec in self.specs for mapper in spec.inputs), *self.offsets)

    @property
    def factors(self) -> Iterator[ArrayMapper]:
        """The inputs that are used as factors, whatever they hold."""
        for spec in self.specs:
            variables: tuple[Variable, ...] = ()
            match spec:
                case RandomEffect(group=group, by=ArrayMapper() as by):
                    yield from (group, by)
                case RandomEffect() | FactorSmooth():
                    yield spec.group
                case Grouped():
                    yield spec.group.input
                    variables = tuple(v for effect in spec.effects for v in effect.variables)
                case Interaction():
                    variables = spec.variables
                case Varying():
                    variables = (spec.by,)
                case RandomPair():
                    variables = spec.first, spec.second
            yield from (variable.input for variable in variables if variable.role == "factor")

    def resolve(self, table: Table) -> tuple[TermSpec, ...]:
        """The terms for these data: the parametric ones of a string first, then the others."""
        interactions = [spec for spec in self.specs if isinstance(spec, Interaction)]
        others: list[TermSpec] = []
        by_factors = []
        for spec in self.specs:
            if isinstance(spec, Varying):
                others.append(term := spec.resolve(table))
                by_factors += [spec.by] if term.factor else []
            elif isinstance(spec, RandomPair):
                others.append(spec.resolve(table))
            elif isinstance(spec, Grouped):
                others += spec.resolve(table)
            elif not isinstance(spec, Interaction):
                others.append(spec)
        for by in by_factors:
            present: list[Request] = [*others, *interactions]
            if not any(_holds_means(term, by.input, table) for term in present):
                interactions.append(Interaction((by,)))
        return (*_parametric(interactions, table), *others)


def _holds_means(term: Request, group: ArrayMapper, table: Table) -> bool:
    """Whether a term has a mean for each level of `group`."""
    match term:
        case Interaction():
            return group in term.inputs and all(v.is_factor(table) for v in term.variables)
        case FactorSmooth() | RandomEffect(slope=None, factors=()):
            return term.group == group
        case CorrelatedEffects():
            return term.group == group and not term.effects[0].factors
    return False


def _parametric(interactions: list[Interaction], table: Table) -> list[Parametric]:
    """Code the factors to full rank. Two spellings of one variable, g and C(g), count once."""
    numbers: dict[tuple[ArrayMapper, bool], int] = {}
    atoms: dict[Variable, int] = {}
    for variable in dict.fromkeys(v for term in interactions for v in term.variables):
        key = variable.input, variable.is_factor(table)
        atoms[variable] = numbers.setdefault(key, len(numbers))
    factors = frozenset(number for (_, factor), number in numbers.items() if factor)

    distinct: dict[frozenset[int], dict[int, Variable]] = {}
    for term in sorted(interactions, key=lambda term: len(term.variables)):
        product = {atoms[variable]: variable for variable in term.variables}
        distinct.setdefault(frozenset(product), product)
    products = list(distinct.values())

    terms = []
    for product, blocks in zip(
        products, full_rank(tuple(map(tuple, products)), factors), strict=True
    ):
        for block in blocks:
            used = {atom: variable for atom, variable in product.items() if atom in block}
            coded = tuple(
                Factor(v.input, "contrast" if block[a] else "full" if a in factors else "numeric")
                for a, v in used.items()
            )
            terms.append(Parametric(":".join(v.label for v in used.values()) or "Intercept", coded))
    return terms
