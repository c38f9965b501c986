"""The penalised terms of a string formula: s, te, ti, gp, re, fs and (1|g)."""

import ast
from dataclasses import replace
from typing import Any

from gampymc.data.expression import ArrayMapper, crossed
from gampymc.errors import GAMError, unknown
from gampymc.formula.expansion import atoms, expand
from gampymc.formula.predictor import Grouped, Interaction, RandomPair, Request, Varying
from gampymc.formula.smooths import Smoother
from gampymc.formula.syntax import Side, summands
from gampymc.formula.terms import (
    FactorSmooth,
    GaussianProcess,
    RandomEffect,
    Smooth,
    Surface,
    Tensor,
)
from gampymc.formula.variables import Variable, constant, variable

OPTIONS = {
    "s": ("k", "by", "knots", "period", "bs"),
    "te": ("k", "by", "knots", "period", "bs"),
    "ti": ("k", "by", "knots", "period", "bs"),
    "gp": ("kernel", "corrlen", "period", "energy", "by"),
    "re": ("by",),
    "fs": ("k", "period"),
}
_SPLINES = ("ps", "cr", "tp", "cc")


class _Call:
    """The variables and the options of one term."""

    def __init__(self, side: Side, node: ast.Call) -> None:
        self.function, self.text = str(side.called(node)), side.text(node)
        self.variables = [_group(side, argument) for argument in node.args]
        self.options: dict[str, Any] = {}
        for keyword in node.keywords:
            name = side.token(keyword).text
            if name not in OPTIONS[self.function]:
                raise unknown(f"{self.function}() option", name, OPTIONS[self.function])
            if name in self.options:
                raise self.error(f"{name}= is given twice. Remove one")
            self.options[name] = (_group if name == "by" else constant)(side, keyword.value)
        if len({v.input for v in self.variables}) < len(self.variables):
            raise self.error("a variable is given twice. Remove one")

    def error(self, fault: str) -> GAMError:
        return GAMError(f"In {self.text}, {fault}.")

    def label(self, function: str, *extra: str) -> str:
        return f"{function}({', '.join([*(v.label for v in self.variables), *extra])})"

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


def penalised(side: Side, node: ast.Call) -> Request:
    """The term for a call of one of the functions in `OPTIONS`."""
    match side.called(node), node.args:
        case "re", [group, ast.BinOp() as effects] if _states_intercept(side, effects):
            if node.keywords:
                raise GAMError(f"In {side.text(node)}, correlated effects take no options.")
            return Grouped(_group(side, group), _effects(side, effects), correlated=True)
    call = _Call(side, node)
    function, (basis, by) = call.function, call.get("bs", "by")
    if function == "s" and basis in ("re", "fs"):
        function = basis
        call.allow("bs", *OPTIONS[function], context=f"with bs={basis!r}")
    if function == "re":
        return _random_effect(call)
    if function == "fs":
        covariate, grouping = call.count(2, 2, "fs(x, g)")
        (along,) = call.numeric(covariate)
        return FactorSmooth(call.label("fs"), along, grouping.input, *call.get("k", "period"))
    label = call.label(function) if by is None else call.label(function, f"by={by.label}")
    term = {"s": _smooth, "gp": _process, "te": _tensor, "ti": _tensor}[function](call, label)
    return term if by is None else Varying(label, term, by)


def bar(side: Side, node: ast.BoolOp) -> list[Grouped]:
    """The terms for lme4's ``(1 + x|g)`` and ``(1 + x||g)``, where g may be ``a:b`` or ``a/b``."""
    if isinstance(node.op, ast.And) or len(node.values) != 2:
        raise GAMError(f"Put logical operations inside I(): I({side.text(node)}).")
    effects, grouping = node.values
    correlated = "||" not in side.between(effects, grouping)
    return [
        Grouped(group, _effects(side, effects), correlated) for group in _nested(side, grouping)
    ]


def _states_intercept(side: Side, node: ast.expr) -> bool:
    """Whether it is a sum that starts with 0 or 1, as in the label ``re(g, 1 + x)``."""
    return side.leaf(summands(node)[0], "number") in ("0", "1")


def _effects(side: Side, node: ast.expr) -> tuple[Interaction, ...]:
    """What varies by group: a formula of its own, with an intercept unless it says otherwise."""
    own = replace(side, tree=node)
    found = {atom: variable(own, atom) for atom in atoms(own)}
    variables = list(dict.fromkeys(found.values()))
    products = expand(own, {atom: variables.index(each) for atom, each in found.items()})
    if not products:
        raise GAMError(f"{side.text(node)[:200]!r} leaves nothing to vary by group. Write (1|g).")
    return tuple(Interaction(tuple(variables[i] for i in product)) for product in products)


def _group(side: Side, node: ast.expr) -> Variable:
    """A variable, or the combinations ``a:b`` of several."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return _crossed(_group(side, node.left), _group(side, node.right))
    return variable(side, node)


def _nested(side: Side, node: ast.expr) -> list[Variable]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        outer = _nested(side, node.left)
        return [*outer, _crossed(outer[-1], _group(side, node.right))]
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
        raise GAMError(f"{side.text(node)[:200]} is not a group. Write (1|a) + (1|b), or (1|a:b).")
    return [_group(side, node)]


def _crossed(a: Variable, b: Variable) -> Variable:
    return Variable(f"{a.label}:{b.label}", crossed(a.input, b.input), "factor")


def _random_effect(call: _Call) -> Request:
    group, *slope = call.count(1, 2, "re(g) for intercepts or re(g, x) for slopes")
    (by,) = call.get("by")
    if by and call.function == "s":
        raise call.error(
            "by= is not supported with bs='re'. Write re(g, by=h) for one sd for each level of h, "
            "or re(g, x) for slopes"
        )
    if slope and call.function == "s":
        return RandomPair(group, *slope)
    multiplier = call.numeric(*slope)[0] if slope else None
    if by is None:
        return RandomEffect(call.label("re"), group.input, multiplier)
    if by.role == "number" or by.input == group.input:
        raise call.error("by= takes another factor, and gives each of its levels an sd")
    return RandomEffect(call.label("re", f"by={by.label}"), group.input, multiplier, by=by.input)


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
