"""The penalised terms of a string formula: s, te, ti, gp, re and fs."""

import ast
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from gampymc.data.expression import ArrayMapper
from gampymc.data.representative_rows import FEW_INTEGERS
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.formula.bars import grouped
from gampymc.formula.groups import RandomEffect
from gampymc.formula.predictor import TermRequest
from gampymc.formula.processes import GaussianProcess
from gampymc.formula.smooths import Smooth, Smoother, Surface, Tensor
from gampymc.formula.syntax import Side, summands
from gampymc.formula.variables import Variable, combination, constant
from gampymc.formula.varying import By, FactorSmooth

OPTIONS = {
    "s": ("k", "by", "knots", "period", "bs"),
    "te": ("k", "by", "knots", "period", "bs"),
    "ti": ("k", "by", "knots", "period", "bs"),
    "gp": ("kernel", "corrlen", "period", "energy", "by"),
    "re": ("by",),
    "fs": ("k", "period"),
}
_SPLINES = ("ps", "cr", "tp", "cc")
_AMBIGUOUS = range(3, FEW_INTEGERS + 1)  # So many distinct integers may well be codes for groups.


class _Call:
    """The variables and the options of one term."""

    def __init__(self, side: Side, node: ast.Call) -> None:
        self.function, self.text = str(side.called(node)), side.text(node)
        self.variables = [combination(side, argument) for argument in node.args]
        self.options: dict[str, Any] = {}
        for keyword in node.keywords:
            name = side.token(keyword).text
            if name not in OPTIONS[self.function]:
                raise unknown(f"{self.function}() option", name, OPTIONS[self.function])
            if name in self.options:
                raise self.error(f"{name}= is given twice. Remove one")
            self.options[name] = (combination if name == "by" else constant)(side, keyword.value)
        if len({v.input for v in self.variables}) < len(self.variables):
            raise self.error("a variable is given twice. Remove one")

    def error(self, fault: str) -> GAMError:
        return GAMError(f"In {self.text}, {fault}.")

    def label(self, function: str) -> str:
        """The call without its options, but for ``by``."""
        by = [f"by={self.options['by'].label}"] if "by" in self.options else []
        return f"{function}({', '.join([*(v.label for v in self.variables), *by])})"

    def count(self, fewest: int, most: int, usage: str) -> list[Variable]:
        if not fewest <= len(self.variables) <= most:
            raise self.error(f"the number of variables is wrong. Write {usage}")
        return self.variables

    def numeric(self, *variables: Variable) -> tuple[ArrayMapper, ...]:
        for v in variables:
            if v.role == "factor":
                raise self.error(f"{v.label} is a factor where numbers are needed. Use by= or re()")
        return tuple(v.input for v in variables)

    def allow(self, *names: str, context: str) -> None:
        for name in self.options:
            if name not in names:
                raise self.error(f"{name}= is not supported {context}. Remove it")

    def get(self, *names: str) -> list[Any]:
        return [self.options.get(name) for name in names]

    def margins(self, name: str) -> tuple[Any, ...]:
        """An option with one entry for each variable; a single value serves them all."""
        value, count = self.options.get(name), len(self.variables)
        values = value if isinstance(value, tuple) else (value,) * count
        if len(values) != count:
            raise self.error(f"{name} needs one entry for each of the {count} variables")
        return values


def penalised(side: Side, node: ast.Call) -> TermRequest:
    """What a call of one of the functions in `OPTIONS` asks for."""
    if side.called(node) == "re" and len(node.args) == 2 and _states_intercept(side, node.args[1]):
        if node.keywords:
            raise GAMError(f"In {side.text(node)}, correlated effects take no options.")
        return grouped(side, node.args[1], combination(side, node.args[0]), correlated=True)
    call = _Call(side, node)
    function, (basis, by) = call.function, call.get("bs", "by")
    if function == "s" and basis in ("re", "fs"):
        function = basis
        call.allow("bs", *OPTIONS[function], context=f"with bs={basis!r}")
    if function == "re":
        return _random_effect(call)
    if function == "fs":
        covariate, group = call.count(2, 2, "fs(x, g)")
        (along,) = call.numeric(covariate)
        curves = FactorSmooth(call.label("fs"), along, group.input, *call.get("k", "period"))
        return TermRequest.of(curves, group.input)
    make = {"s": _smooth, "gp": _process, "te": _tensor, "ti": _tensor}[function]
    term = make(call, call.label(function))
    return (
        TermRequest.of(term)
        if by is None
        else TermRequest((*call.variables, by), partial(_by, term, by))
    )


def _states_intercept(side: Side, node: ast.expr) -> bool:
    """Whether it is a sum that starts with 0 or 1, as in the label ``re(g, 1 + x)``."""
    return isinstance(node, ast.BinOp) and side.leaf(summands(node)[0], "number") in ("0", "1")


def _by(term: Smoother, by: Variable, table: Table) -> list[By]:
    """A smooth with a ``by=`` variable, which the data make a factor or a multiplier."""
    factor = by.is_factor(table)
    if by.role is None and not factor and table.kind(by.input) == "integer":
        count = len(pd.unique(table.numbers(by.input)))
        if count in _AMBIGUOUS:
            raise GAMError(
                f"{term.label} is ambiguous: {by.label!r} holds {count} distinct integers. Write "
                f"by=C({by.label}) for one curve a level, or by=I({by.label}) to multiply one "
                "curve by it."
            )
    return [By(term.label, term, by.input, factor)]


def _random_effect(call: _Call) -> TermRequest:
    group, *slope = call.count(1, 2, "re(g) for intercepts or re(g, x) for slopes")
    (by,) = call.get("by")
    if by and call.function == "s":
        raise call.error(
            "by= is not supported with bs='re'. Write re(g, by=h) for one sd for each level of h, "
            "or re(g, x) for slopes"
        )
    if slope and call.function == "s":
        return TermRequest((group, *slope), partial(_random_pair, group, slope[0]))
    multiplier = call.numeric(*slope)[0] if slope else None
    effect = RandomEffect(call.label("re"), group.input, multiplier)
    request = TermRequest.of(effect, group.input)
    if by is None:
        return request
    if by.role == "number" or by.input == group.input:
        raise call.error("by= takes another factor, and gives each of its levels an sd")
    variables = *request.variables, replace(by, role="factor")
    return TermRequest(variables, partial(_sd_by_level, effect, by))


def _sd_by_level(effect: RandomEffect, by: Variable, table: Table) -> list[RandomEffect]:
    if by.role is None and table.kind(by.input) == "number":
        raise GAMError(
            f"{effect.label} has one sd for each level of {by.label}, which holds fractions. For a "
            f"slope, write re({effect.group}, {by.label}). For levels, write by=C({by.label})."
        )
    return [replace(effect, by=by.input)]


def _random_pair(a: Variable, b: Variable, table: Table) -> list[RandomEffect]:
    """mgcv's ``s(a, b, bs="re")``, where either variable, or both, may be the group."""
    if a.is_factor(table, group=True) and b.is_factor(table, group=True):
        both = a.crossed(b)
        return [RandomEffect(f"re({both.label})", both.input)]
    for group, slope in ((a, b), (b, a)):
        if group.is_factor(table, group=True):
            return [RandomEffect(f"re({group.label}, {slope.label})", group.input, slope.input)]
    raise GAMError(
        f"In s({a.label}, {b.label}, bs='re'), neither variable is a factor. Write "
        "re(group, slope) instead."
    )


def _check_basis(call: _Call, basis: Any, period: Any) -> None:
    choices = (*_SPLINES, "re", "fs") if call.function == "s" else _SPLINES
    if basis is not None and basis not in choices:
        raise unknown(f"{call.function}() basis", basis, choices)
    if basis == "cc" and period is None:
        raise call.error("bs='cc' needs period=, since a period is never guessed from the data")


def _smooth(call: _Call, label: str) -> Smoother:
    inputs = call.numeric(*call.count(1, 3, "s(x), s(a, b) or s(a, b, c); te() takes more"))
    basis, k, knots, period = call.get("bs", "k", "knots", "period")
    if len(inputs) == 1:
        _check_basis(call, basis, period)
        return Smooth(label, inputs[0], k, knots, period)
    call.allow("k", "by", "bs", context="for a surface, only for te()")
    if basis not in (None, "tp"):
        raise call.error(f"bs={basis!r} is not supported: a surface is 'tp'. Use te() for others")
    return Surface(label, inputs, k)


def _tensor(call: _Call, label: str) -> Smoother:
    inputs = call.numeric(*call.count(1, 8, f"{call.function}(a, b), with at most 8 variables"))
    if len(inputs) == 1:  # mgcv's ti(x), the main effect beside ti(x, z), is a plain smooth.
        return _smooth(call, label)
    bases, periods = call.margins("bs"), call.margins("period")
    if isinstance(shared := call.options.get("period"), int | float):
        if "cc" not in bases:
            raise call.error("period needs one entry a variable, as in period=(None, 24)")
        periods = tuple(shared if basis == "cc" else None for basis in bases)
    for basis, period in zip(bases, periods, strict=True):
        _check_basis(call, basis, period)
    k, knots = call.margins("k"), call.margins("knots")
    return Tensor(label, inputs, k, periods, knots, interaction_only=call.function == "ti")


def _process(call: _Call, label: str) -> Smoother:
    inputs = call.numeric(*call.count(1, 4, "gp(x) or gp(a, b), with at most 4 variables"))
    kernel = call.options.get("kernel", "expsquared")
    return GaussianProcess(label, inputs, kernel, *call.get("corrlen", "period", "energy"))
