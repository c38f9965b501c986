"""A field in a PyMC model: u = T⁻¹z, by a sparse triangular solve."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import shared
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from gampymc.arrays import Floats, Integers
from gampymc.bases.field import Field
from gampymc.jit import jit

type Tensor = Any


def field_from_z(name: str, field: Field, z: Tensor, shape: Tensor | None) -> Tensor:
    """A field's coordinates at an sd of 1, from standard normal z and its shape's (1,) value."""

    def data(suffix: str, array: np.ndarray) -> Tensor:  # Numba would build a constant into code
        return shared(array, pm.modelcontext(None).name_for(f"{name}_{suffix}"), shape=array.shape)

    t = field.constants.tocoo()
    values = data("constants", t.data)
    if field.shape is not None and shape is not None:
        x = shape[0] if np.isfinite(field.shape.limits[1]) else pt.exp(-1 / shape[0])
        a, b, c = field.powers.T
        weights = pt.ones(len(a))[a != 0].set(x ** a[a != 0])
        weights *= pt.ones(len(c))[c != 0].set((1 - x ** b[c != 0]) ** c[c != 0])
        values *= weights[data("weight_of", field.weight_of)]
    return _SolveLower(False)(data("rows", t.row), data("earlier", t.col), values, z)


@jit(error_model="numpy")
def _solve(rows: Integers, columns: Integers, values: Floats, right: Floats, flip: bool) -> Floats:
    out = right.copy()
    for step in range(len(values)):
        e = len(values) - 1 - step if flip else step
        i, j = (columns[e], rows[e]) if flip else (rows[e], columns[e])
        out[i] = out[i] / values[e] if i == j else out[i] - values[e] * out[j]
    return out


class _SolveLower(Op):
    """T⁻¹b, or T⁻ᵀb, for a lower triangular T whose entries are sorted by row and column."""

    __props__ = ("transposed",)

    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    def make_node(self, rows: Tensor, columns: Tensor, values: Tensor, right: Tensor) -> Apply:
        values, right = pt.cast(values, "float64"), pt.cast(right, "float64")
        return Apply(self, [rows, columns, values, right], [right.type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = _solve(*inputs, self.transposed)

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][-1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [False], [True], [True]]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: Any) -> list[Any]:
        rows, columns, values, _ = inputs
        by_right = _SolveLower(not self.transposed)(rows, columns, values, cotangents[0])
        left, right = (outputs[0], by_right) if self.transposed else (by_right, outputs[0])
        return [disconnected_type(), disconnected_type(), -left[rows] * right[columns], by_right]


@numba_funcify.register(_SolveLower)
def _compile(op: _SolveLower, **_: Any) -> Any:
    transposed = op.transposed

    @numba_njit
    def call(rows: Integers, columns: Integers, values: Floats, right: Floats) -> Floats:
        return _solve(rows, columns, values, right, transposed)

    return call
