"""A whole model's formulas, in either spelling, before any data are seen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gampymc.arrays import Booleans
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.observations import Observations, Outcome, observe
from gampymc.data.partitions import observe_partitions
from gampymc.data.parts import Parts
from gampymc.data.prediction import read_like
from gampymc.data.source import is_dask
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.parsing.constants import read_constants
from gampymc.formula.parsing.parser import algebra_terms, parse
from gampymc.formula.predictor import Predictor
from gampymc.formula.term import TermSpec
from gampymc.formula.terms.summation import smoother_of

UNNAMED = "~"
"""What starts the key of a further formula that names no parameter."""


@dataclass(frozen=True, eq=False)
class Specification:
    """What was asked for.

    Attributes
    ----------
    formula
        The strings, or the algebra's formula, from which `from_formula` rebuilds all of this.
    predictors
        By distribution parameter, with ``"mu"`` first.
    outcome
        The left side of the first string; None where the response is passed as ``y``.
    constants
        The values that the strings name.
    select : bool
        Whether the straight parts of all smooths are penalised.
    """

    formula: Any
    predictors: dict[str, Predictor]
    outcome: Outcome | None = None
    constants: dict[str, Any] = field(default_factory=dict)
    select: bool = False

    @classmethod
    def from_formula(
        cls, formula: Any, constants: Any = None, select: bool = False
    ) -> Specification:
        """Check a string, a list of strings (one a distribution parameter) or a `Formula`."""
        if not isinstance(select, bool | np.bool_):
            raise GAMError(f"select is {select!r:.80}. Give True or False.")
        texts = list(formula) if isinstance(formula, list | tuple) else [formula]
        if {isinstance(text, str) for text in texts} == {True}:
            named = read_constants(constants, texts)
            source = formula if isinstance(formula, str) else tuple(texts)
            return cls(source, *_parse_all(texts, named), named, bool(select))
        if not isinstance(formula, Formula):
            raise GAMError(
                "The formula must be a string such as 'y ~ s(x)', a list of strings, or a "
                f"Formula with at least one term, not {formula!r:.200}."
            )
        if constants or select:
            raise GAMError("constants= and select= concern strings, not a formula of the algebra.")
        return cls(formula, {"mu": Predictor((), algebra_terms(formula, "term", numbered=True))})

    @property
    def texts(self) -> tuple[str, ...]:
        """The strings, of which a formula of the algebra has none."""
        formula = self.formula
        return formula if isinstance(formula, tuple) else (formula,) * isinstance(formula, str)

    @property
    def response_name(self) -> str:
        """The response as the formula spells it, or ``"y"``."""
        return "y" if self.outcome is None else self.outcome.name

    @property
    def trials(self) -> ArrayMapper | None:
        """The number of trials of a binomial response, if the formula gives it."""
        return None if self.outcome is None else self.outcome.trials

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """Every expression that the terms and the offsets read."""
        return tuple(input for each in self.predictors.values() for input in each.inputs)

    def observe(self, data: Any, y: Any = None, weights: Any = None) -> Parts[Observations]:
        """Read training data, leaving out the rows that are incomplete or weigh nothing.

        A Dask DataFrame stays where it is.
        """
        if not is_dask(data):
            return observe(data, self.inputs, self.outcome, y, weights)
        terms = [term for each in self.predictors.values() for term in each.variables]
        groups = [tuple(v.input for v in term) for term in terms]
        factors = {v.input for term in terms for v in term if v.role == "factor"}
        return observe_partitions(data, groups, factors, self.outcome, y, weights)

    def read(
        self, data: Any, training: Table, inputs: Iterable[ArrayMapper] | None = None
    ) -> tuple[Table, Booleans]:
        """Read new data: the complete rows, and which rows of `data` those are."""
        return read_like(data, training, self.inputs if inputs is None else inputs)

    def resolve(self, table: Table) -> dict[str, tuple[TermSpec, ...]]:
        """Settle what depends on the columns' kinds, and give each term its unique label."""
        taken: set[str] = set()

        def labelled(spec: Any, parameter: str) -> TermSpec:
            label = stem = spec.label if parameter == "mu" else f"{parameter}_{spec.label}"
            repeat = 1
            while label.replace(" ", "") in taken:
                repeat += 1
                label = f"{stem}_{repeat}"
            taken.add(label.replace(" ", ""))
            return spec if label == spec.label else replace(spec, label=label)

        found = {key: each.resolve(table, self.select) for key, each in self.predictors.items()}
        owners: dict[Any, Predictor] = {}
        for key, predictor in self.predictors.items():
            for id in (each.id for each in map(smoother_of, found[key]) if each):
                if id is not None and owners.setdefault(id, predictor) is not predictor:
                    raise GAMError(
                        f"id={id!r} is in two formulas, whose sds are on different scales and "
                        "cannot be shared. Give each formula its own ids."
                    )
        return {key: tuple(labelled(spec, key) for spec in own) for key, own in found.items()}


def _parse_all(
    formulas: Sequence[str], constants: dict[str, Any]
) -> tuple[dict[str, Predictor], Outcome | None]:
    outcome, mean = parse(formulas[0], constants)
    predictors = {"mu": mean}
    for formula in formulas[1:]:
        left, predictor = parse(formula, constants)
        if left is None:
            predictors[f"{UNNAMED}{len(predictors)}"] = predictor
            continue
        if left != Outcome(left.name, x[left.name]):
            raise GAMError(
                "Each formula after the first names a parameter of the family, as in "
                f"'sigma ~ s(x)', or has no left side, but {formula!r:.200} is neither."
            )
        if left.name in predictors:
            raise GAMError(f"There are two formulas for {left.name!r}. Join their terms in one.")
        predictors[left.name] = predictor
    return predictors, outcome
