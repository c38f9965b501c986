"""The input `x` and expressions of it, kept as trees that can be printed and saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gampymc.errors import GAMError

# The symbol and the binding strength of each ufunc that prints as an operator.
_INFIX = {
    "logical_or": (" | ", 1),
    "logical_and": (" & ", 2),
    "equal": (" == ", 3),
    "not_equal": (" != ", 3),
    "less": (" < ", 3),
    "less_equal": (" <= ", 3),
    "greater": (" > ", 3),
    "greater_equal": (" >= ", 3),
    "add": (" + ", 4),
    "subtract": (" - ", 4),
    "multiply": (" * ", 5),
    "divide": (" / ", 5),
    "floor_divide": (" // ", 5),
    "remainder": (" % ", 5),
    "matmul": (" @ ", 5),
    "power": ("**", 7),
}
_LOGICAL: dict[np.ufunc, np.ufunc] = {
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.invert: np.logical_not,
}
_NEGATION, _ATOM = 6, 8
_STRUCTURE = ("input", "index", "slice", "list", "cross", "pi")


@dataclass(frozen=True, repr=False)
class ArrayMapper(NDArrayOperatorsMixin):
    """A row-by-row function of the input, such as ``np.log(x["dose"])`` or ``x[:, 0] ** 2``.

    Build one from `x` by indexing, arithmetic, ordering comparisons and NumPy ufuncs, or wrap a
    function of the whole input with ``ArrayMapper(function)``. ``==`` compares two trees.

    Attributes
    ----------
    op
        ``"input"``; ``"index"``, whose arguments are a mapper and the columns to take from it;
        ``"slice"`` or ``"list"``, which spell those constants; ``"cross"``, the combinations of
        some factors; ``"pi"``, which is π unless the data have a column of that name; the name
        of a NumPy ufunc; or a Python function.
    args
        The operands: mappers, numbers and strings.
    """

    op: str | Callable[..., Any] = "input"
    args: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        if callable(self.op):
            object.__setattr__(self, "args", self.args or (ArrayMapper(),))
        elif self.op not in _STRUCTURE and not isinstance(vars(np).get(self.op), np.ufunc):
            raise GAMError(f"An expression of x takes NumPy ufuncs or a function, not {self.op!r}.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that are looked up, in order of first use."""
        if self.op == "index" and isinstance(self.args[1], str):
            return (self.args[1],)
        if self.op == "list":
            return tuple(item for item in self.args if isinstance(item, str))
        return tuple(dict.fromkeys(name for child in self.children for name in child.columns))

    @property
    def mentions(self) -> set[str]:
        """Every column name in the tree, also b in ``x[["a", "b"]]["a"]``, which is not read."""
        return set(self.columns).union(*(child.mentions for child in self.children))

    @property
    def children(self) -> tuple[ArrayMapper, ...]:
        """The operands that are themselves expressions."""
        return tuple(arg for arg in self.args if isinstance(arg, ArrayMapper))

    def compose(self, inner: ArrayMapper) -> ArrayMapper:
        """This expression with `inner` in place of the input."""
        if self.op == "input":
            return inner
        args = tuple(a.compose(inner) if isinstance(a, ArrayMapper) else a for a in self.args)
        return args[0]._index(args[1]) if self.op == "index" else ArrayMapper(self.op, args)

    def lift(self, function: Callable[..., Any]) -> ArrayMapper:
        """`function` of this expression. It must treat each row on its own."""
        return ArrayMapper(function, (self,))

    def __call__(self, data: Any) -> Any:
        """The expression's values on `data`, or its composition with another mapper."""
        from gampymc.data.table import Table

        if isinstance(data, ArrayMapper):
            return self.compose(data)
        return Table.read(data, [self]).numbers(self)

    def __getitem__(self, key: Any) -> ArrayMapper:
        if isinstance(key, str) or (isinstance(key, list) and all(isinstance(k, str) for k in key)):
            return self._index(_key(key))
        if isinstance(key, tuple) and len(key) == 2 and _is_everything(key[0]):
            return self._index(_key(key[1]))
        if _is_everything(key):
            return self
        raise GAMError(
            f"The index {key!r} of {self} picks rows. Pick columns, as in x[:, 0] or x['name']."
        )

    def _index(self, key: Any) -> ArrayMapper:
        # Picking a column commutes with a ufunc of one expression: (-x)["a"] reads only a.
        if isinstance(self.op, str) and self.op not in _STRUCTURE and len(self.children) == 1:
            args = (a._index(key) if isinstance(a, ArrayMapper) else a for a in self.args)
            return ArrayMapper(self.op, tuple(args))
        return ArrayMapper("index", (self, key))

    def __iter__(self) -> Iterator[NoReturn]:
        raise TypeError("An expression of x holds no data, so it cannot be iterated over.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        ufunc = _LOGICAL.get(ufunc, ufunc)
        name, out = ufunc.__name__, options.pop("out", ())  # `a += b` only rebinds the name.
        if method != "__call__" or options or ufunc.nout != 1 or any(a is not self for a in out):
            raise GAMError(f"Only a plain call of {name} with one result can be applied to x.")
        operands = tuple(_operand(value) for value in inputs)
        if any(operand is None for operand in operands):
            return NotImplemented
        return ArrayMapper(name if vars(np).get(name) is ufunc else ufunc, operands)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return _show(self)


x = ArrayMapper()


def crossed(*factors: ArrayMapper) -> ArrayMapper:
    """The factor of the combinations of some factors' levels."""
    parts = (factor.args if factor.op == "cross" else (factor,) for factor in factors)
    return ArrayMapper("cross", tuple(dict.fromkeys(part for own in parts for part in own)))


def _is_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))


def _operand(value: Any) -> Any:
    """`value` as it is kept in a tree, or None if it cannot be."""
    if isinstance(value, ArrayMapper):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, list | tuple) and all(isinstance(item, Real) for item in value):
        return ArrayMapper("list", tuple(map(float, value)))
    return None


def _key(columns: Any) -> Any:
    """A choice of columns as it is kept in a tree."""
    if isinstance(columns, str):
        return str(columns)
    if isinstance(columns, Integral) and not isinstance(columns, bool):
        return int(columns)
    if columns is None:
        return None
    if isinstance(columns, slice):
        return ArrayMapper("slice", tuple(map(_key, (columns.start, columns.stop, columns.step))))
    if isinstance(columns, list | tuple | np.ndarray):
        return ArrayMapper("list", tuple(map(_key, columns)))
    raise GAMError(f"Columns of x are picked by name or by position, not by {columns!r}.")


def _show(node: Any, context: int = 0) -> str:
    """`node` as text, in brackets if it binds less strongly than `context`."""
    text, strength = _spell(node)
    return f"({text})" if strength < context else text


def _spell(node: Any) -> tuple[str, int]:
    if isinstance(node, float | int):
        return f"{node:.15g}", _NEGATION if node < 0 else _ATOM
    if not isinstance(node, ArrayMapper):
        return repr(node), _ATOM
    match node.op, node.args:
        case "input", _:
            return "x", _ATOM
        case "index", (ArrayMapper(op="input"), str(name)):
            return name, _ATOM
        case "index", (whole, key):
            return f"{_show(whole, _ATOM)}[:, {_show(key)}]", _ATOM
        case "slice", bounds:
            return ":".join("" if b is None else str(b) for b in bounds).removesuffix(":"), _ATOM
        case "list", items:
            return f"[{', '.join(map(_show, items))}]", _ATOM
        case "pi", _:
            return "pi", _ATOM
        case "cross", factors:
            return ":".join(map(_show, factors)), _ATOM
        case "negative", (operand,):
            return f"-{_show(operand, _NEGATION + 1)}", _NEGATION
        case str(op), (left, right) if op in _INFIX:
            symbol, strength = _INFIX[op]
            chains = strength > 3 and op != "power"
            sides = _show(left, strength + (not chains)), _show(right, strength + 1)
            return symbol.join(sides), strength
    name = node.op if isinstance(node.op, str) else getattr(node.op, "__name__", "function")
    name = {"absolute": "abs", "<lambda>": "function"}.get(name, name)
    return f"{name}({', '.join(map(_show, node.args))})", _ATOM
