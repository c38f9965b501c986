"""Columns, transforms and option values in a formula, read through a list of what is allowed."""

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np

from gampymc.data.expression import ArrayMapper, crossed, x
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.formula import options
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.parsing.constants import FrozenMapping
from gampymc.formula.parsing.syntax import MAX_DEPTH, Side

TERM_FUNCTIONS = (*options.OPTIONS, "offset")

_ORDER_MARKS = ("ordered", "as.ordered")
_FACTOR_MARKS = ("C", "factor", "as.factor", *_ORDER_MARKS)
_NUMBER_MARKS = ("I", "as.numeric", "as.double")
_HIGHEST_DEGREE = 10
_UFUNCS = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "power"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    *("arcsinh", "arccosh", "arctanh", "deg2rad", "hypot", "floor", "ceil", "sign"),
    *("minimum", "maximum"),
)
_FUNCTIONS = {name: name for name in _UFUNCS} | {
    "abs": "absolute",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "asinh": "arcsinh",
    "ceiling": "ceil",
    "as.integer": "trunc",
    "pmin": "minimum",
    "pmax": "maximum",
}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_TRUTHS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
_CONSTANTS = {"None": None, "NULL": None, "NA": None, "T": True, "F": False} | _TRUTHS


@dataclass(frozen=True)
class Variable:
    """A column or a transform, and the role that ``C()``, ``I()`` or a transform forces on it.

    It is `ordered` in ``ordered(g)``, and stands for its powers up to the `degree` in ``poly``.
    Unless those are raw, the data combine them into `polynomials`.
    """

    label: str
    input: ArrayMapper
    role: Literal["factor", "number"] | None
    ordered: bool = False
    degree: int = 1
    polynomials: tuple[tuple[float, ...], ...] = ()

    def is_factor(self, table: Table, group: bool = False) -> bool:
        """Whether it is a factor in these data, or with `group`, may group a random effect."""
        return table.is_factor(self.input, group) if self.role is None else self.role == "factor"

    def crossed(self, other: "Variable") -> "Variable":
        """The factor of the combinations of both variables' levels."""
        return Variable(f"{self.label}:{other.label}", crossed(self.input, other.input), "factor")


def combination(side: Side, node: ast.expr) -> Variable:
    """A variable, or the combinations ``a:b`` of several."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return combination(side, node.left).crossed(combination(side, node.right))
    return variable(side, node)


def variable(side: Side, node: ast.expr) -> Variable:
    """Read ``x``, ``C(g)``, ``log(x)``, ``I(x**2)`` and their like."""
    label = side.text(node)
    if stands_for_terms(side, node):
        raise GAMError(f"{label} is a formula of the algebra, so it can only be added as a term.")
    if (name := side.leaf(node, "name", "quoted")) is not None:
        return Variable(label, x[name], None)
    if side.called(node) in _FACTOR_MARKS:
        fix = " To choose the reference level, put it first in a categorical column."
        (inner,) = arguments(side, node, 1, fix)
        return Variable(
            label, variable(side, inner).input, "factor", side.called(node) in _ORDER_MARKS
        )
    mapper = _expression(side, node)
    if not isinstance(mapper, ArrayMapper) or not mapper.columns:
        raise GAMError(f"{label} uses no column. Put a column name that is a number in backticks.")
    return Variable(label, mapper, "number")


def operand(side: Side, node: ast.expr) -> Variable:
    """A `variable` of a parametric term, where it may also be ``poly(x, 2)``."""
    if not isinstance(node, ast.Call) or side.called(node) != "poly":
        return variable(side, node)
    label, given = side.text(node), _options(side, node, "degree", "raw")
    degree = options.whole(label, "degree", given.get("degree", 1), 1)
    if degree > _HIGHEST_DEGREE:
        raise GAMError(f"{label} has a degree above {_HIGHEST_DEGREE}. Use s(x) for a curve.")
    raw = options.flag(label, "raw", given.get("raw"))
    input = variable(side, node.args[0]).input
    if raw:
        return Variable(label, input, "number", degree=degree)
    mean, sd = _moments(side, node.args[0])
    polynomials = side.constants.get(polynomials_key(side, node), ())
    if len(polynomials) == 1:  # A line stays a plain number, as a random slope needs.
        return Variable(label, (input - mean) / (sd / polynomials[0][1]), "number")
    return Variable(label, (input - mean) / sd, "number", degree=degree, polynomials=polynomials)


def orthogonal_in(side: Side) -> list[ast.Call]:
    """Each ``poly`` that is not raw."""
    calls = (node for node in ast.walk(side.tree) if isinstance(node, ast.Call))
    polys = (node for node in calls if side.called(node) == "poly")
    return [node for node in polys if not _options(side, node, "degree", "raw").get("raw")]


def polynomials_key(side: Side, node: ast.Call) -> str:
    """The constant that holds the polynomials of a ``poly``, once there are data."""
    degree = _options(side, node, "degree", "raw").get("degree", 1)
    return f"poly({side.text(node.args[0])}, {degree})"


def standardised_in(side: Side) -> list[ast.expr]:
    """The first argument of each ``scale`` and ``poly``, innermost first."""
    calls = [node for node in ast.walk(side.tree) if isinstance(node, ast.Call) and node.args]
    return [node.args[0] for node in reversed(calls) if side.called(node) in ("scale", "poly")]


def moments_key(side: Side, node: ast.expr) -> str:
    """The constant that holds an expression's mean and sd, once there are data."""
    return f"scale({side.text(node)})"


def _moments(side: Side, node: ast.expr) -> tuple[float, float]:
    return side.constants.get(moments_key(side, node), (0.0, 1.0))


def _scaled(side: Side, node: ast.Call) -> ArrayMapper:
    """R's ``scale(x)``, or with ``scale=FALSE``, x less its mean."""
    given = {"center": True, "scale": True} | _options(side, node, "center", "scale")
    if given["center"] is not True or not isinstance(given["scale"], bool):
        raise GAMError(f"{side.text(node)} takes only scale=FALSE. Write I((x - a) / b) instead.")
    mean, sd = _moments(side, node.args[0])
    centred = variable(side, node.args[0]).input - mean
    return centred / sd if given["scale"] else centred


def _options(side: Side, node: ast.Call, *names: str) -> dict[str, Any]:
    """The values that follow a call's one variable, by position or by name."""
    given = dict(zip(names, node.args[1:], strict=False))
    given |= {side.token(keyword).text: keyword.value for keyword in node.keywords}
    if len(given) != len(node.args) - 1 + len(node.keywords) or not set(given) <= set(names):
        raise GAMError(
            f"{side.text(node)} takes one variable, and then {' and '.join(names)}. "
            "Write one call for each variable."
        )
    return {name: constant(side, value) for name, value in given.items()}


def stands_for_terms(side: Side, node: ast.expr) -> bool:
    """Whether it names a constant that is a formula of the algebra."""
    return isinstance(side.constants.get(side.leaf(node, "name") or ""), Formula)


def arguments(side: Side, call: Any, count: int, fix: str = "") -> list[ast.expr]:
    """The arguments of a call that takes `count` of them, and no option."""
    if len(call.args) != count or call.keywords:
        raise GAMError(
            f"In {side.text(call)}, {side.called(call)}() takes {count} argument(s) and no "
            f"options.{fix}"
        )
    return list(call.args)


def constant(side: Side, node: ast.expr) -> Any:
    """An option's value: None, text, a flag, a finite number, a list of those, or a constant."""
    if (text := side.leaf(node, "string")) is not None:
        return text
    if (name := side.leaf(node, "name")) in side.constants:
        return side.constants[str(name)]
    if name in _CONSTANTS:
        return _CONSTANTS[str(name)]
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(constant(side, item) for item in node.elts)
    if isinstance(node, ast.Call) and side.called(node) in ("c", "list") and not node.keywords:
        return tuple(constant(side, item) for item in node.args)
    if isinstance(node, ast.Call) and side.called(node) in ("c", "list") and not node.args:
        pairs = ((side.token(each).text, constant(side, each.value)) for each in node.keywords)
        return FrozenMapping(tuple(pairs))
    if isinstance(node, ast.Subscript) and side.leaf(node.value, "name") in side.constants:
        raise GAMError(
            f"R counts from 1 and Python from 0, so {side.text(node)} is ambiguous. Give that "
            "entry a name of its own in constants=."
        )
    mapper = _expression(side, node)
    for name in mapper.columns if isinstance(mapper, ArrayMapper) else ():
        if name not in side.constants:
            raise GAMError(
                f"An option cannot refer to {name!r}, since a formula sees no Python variables. "
                f"Pass constants={{{name!r}: ...}}, or write the value itself, with text in quotes."
            )
        if not isinstance(side.constants[name], int | float):
            raise GAMError(f"In {side.text(node)}, the constant {name!r} must be a single number.")
    with np.errstate(all="ignore"):
        value = _fold(mapper, side.constants)
    if not math.isfinite(value):
        raise GAMError(f"The option value {side.text(node)} is not a finite number.")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _fold(node: Any, constants: Mapping[str, Any]) -> float:
    if not isinstance(node, ArrayMapper):
        return float(node)
    if node.op == "pi":
        return math.pi
    if node.op == "index":
        return float(constants[node.args[1]])
    return float(getattr(np, str(node.op))(*(_fold(each, constants) for each in node.args)))


def _expression(side: Side, node: ast.expr, depth: int = 0) -> ArrayMapper | float:
    def apply(name: str, *operands: ast.expr) -> ArrayMapper:
        return ArrayMapper(
            name, tuple(_expression(side, operand, depth + 1) for operand in operands)
        )

    if depth > MAX_DEPTH:
        raise GAMError(
            f"A transform chains more than {MAX_DEPTH} operations. Compute it beforehand."
        )
    if (number := side.leaf(node, "number")) is not None:
        return float(number)
    if (name := side.leaf(node, "name")) in ("pi", "np.pi"):
        return ArrayMapper("pi") if name == "pi" else math.pi
    if name in _TRUTHS:
        return float(_TRUTHS[str(name)])
    if (name := side.leaf(node, "name", "quoted")) is not None:
        return x[name]
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(op, operand):
            return apply(_OPERATORS[type(op)], operand)
        case ast.BoolOp(op, values):
            operands = [_expression(side, value, depth + len(values)) for value in values]
            return reduce(lambda a, b: ArrayMapper(_OPERATORS[type(op)], (a, b)), operands)
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            column, text = side.leaf(left, "name", "quoted"), side.leaf(right, "string")
            if column is not None and text is not None:
                return ArrayMapper(_OPERATORS[type(op)], (x[column], text))
            return apply(_OPERATORS[type(op)], left, right)
        case ast.Call() if (function := side.called(node)) is not None:
            if function in _NUMBER_MARKS:
                return _expression(side, arguments(side, node, 1)[0], depth + 1)
            if function == "scale":
                return _scaled(side, node)
            ufunc = _ufunc(function)
            fix = " Write log2(x), log10(x) or I(log(x) / log(base))." * (ufunc == "log")
            return apply(ufunc, *arguments(side, node, getattr(np, ufunc).nin, fix))
    raise GAMError(
        f"{side.text(node)[:200]} is not allowed here. A formula takes columns, numbers, "
        "arithmetic, comparisons and functions such as log; compute anything else beforehand."
    )


def _ufunc(function: str) -> str:
    name = function.removeprefix("np.").removeprefix("numpy.")
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    if function in (*TERM_FUNCTIONS, *_FACTOR_MARKS, "poly"):
        raise GAMError(f"{function}() cannot be used inside a transform, a smooth or the response.")
    raise unknown("function", function, (*TERM_FUNCTIONS, "C", "I", "scale", "poly", *_FUNCTIONS))
