"""A log density as a list of compiled steps, differentiated in reverse mode.

All values lie in one vector x, and the density's derivatives in them lie in its twin, `by`. A step
is a C function `step(own, x, by)`, where `own[0]` holds its constants and its places in x. It
writes its outputs, and returns its term of the log density. Then the `back` of each step runs, the
last one first, and adds to the derivatives in its inputs. See Griewank and Walther (2008),
Evaluating Derivatives.

Each kind of step is compiled when a model first needs it, and is then cached for every model.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from numba import carray, cfunc, typeof, types
from scipy import sparse

from gampymc.arrays import Floats, Integers
from gampymc.backend.pointers import DOUBLES, borrow, call
from gampymc.compiler import Callback
from gampymc.jit import jit, stamped
from gampymc.linalg.simd import add_to, dot, load, plus, scaled, times

type Kernel = Callable[[Any, Any, Any], float]
type Program = tuple[Floats, Integers]
"""The first values of x, and the addresses (steps, 2) of each function and its `own`."""

_LANES = 4
_ONES = np.ones(_LANES)
_FEW_RUNS = 2000  # which take a microsecond
_TILE_SPEED = 1.6  # over that of runs, for each entry


class Tape:
    """The steps from a position of this size, which lies at the start of x."""

    def __init__(self, size: int) -> None:
        self._start: list[Floats] = []
        self._calls: tuple[list[Any], list[Any]] = [], []
        self.position = self.new(np.zeros(size))

    def new(self, values: Any) -> Integers:
        """Adjacent places, in the shape of the values that they hold before any step."""
        first, size = sum(map(len, self._start)), np.size(values)
        self._start.append(np.append(values, np.zeros(-size % _LANES)))
        return first + np.arange(size).reshape(np.shape(values))

    def step(self, forward: Any, own: Any, back: Kernel | None = None) -> None:
        """Add a step. `forward` is a `Kernel`, one that is compiled already, or None."""
        memory = borrow(own)
        for calls, kernel in zip(self._calls, (forward, back), strict=True):
            if kernel is not None:
                function = kernel if hasattr(kernel, "address") else _compiled(kernel, typeof(own))
                calls.append((function, memory, own))

    def add(self, outputs: Integers, matrix: Any, inputs: Integers) -> None:
        """x[outputs] += matrix @ x[inputs], a row at a time, so that rows may read earlier ones."""
        entries = sparse.coo_array(matrix)
        entries.eliminate_zeros()
        if not entries.nnz:
            return
        rows, row = np.unique(entries.row, return_inverse=True)
        rows, shape = outputs[rows], (len(rows), sum(map(len, self._start)))
        placed = sparse.csr_array((entries.data, (row, inputs[entries.col])), shape)
        (starts, columns, values), kernels = _runs(placed), (_product, _product_back)
        if len(columns) > _FEW_RUNS and not np.isin(placed.indices, rows).any():
            tiled, tiles = _in_tiles(rows, placed)
            if tiles.data.size < _TILE_SPEED * values.size:
                rows, kernels = tiled, (_tile_product, _tile_product_back)
                starts, columns, values = tiles.indptr, _LANES * tiles.indices, tiles.data
        own = rows, starts.astype(np.uint64), columns.astype(np.uint32), values.astype(float)
        self.step(kernels[0], own, kernels[1])

    def affine(self, constant: Any, matrix: Any, inputs: Integers) -> Integers:
        """The places of constant + matrix @ x[inputs]."""
        outputs = self.new(np.broadcast_to(constant, matrix.shape[:1]))
        self.add(outputs, matrix, inputs)
        return outputs

    def slopes(self, outputs: Integers, inputs: Integers) -> Integers:
        """Places for a step to write these partial derivatives, so that it needs no `back`."""
        slopes = self.new(np.zeros(len(outputs)))
        self.step(None, records(output=outputs, input=inputs, slope=slopes), _chain)
        return slopes

    @cached_property
    def program(self) -> Program:
        """The finished tape. It is valid for as long as this object lives."""
        calls = [*self._calls[0], *reversed(self._calls[1])]
        addresses = [(function.address, memory.ctypes.data) for function, memory, _ in calls]
        return np.concatenate(self._start), np.array(addresses, np.int64)

    def log_density(self, position: Floats) -> tuple[float, Floats]:
        """Up to a constant, with its gradient."""
        value, _, by = evaluate(self.program, np.array(position, float))
        return value, by[: len(position)]

    def read(self, places: Integers, positions: Floats) -> Floats:
        """The values at these places, for positions along the last axis."""
        values = np.empty((*positions.shape[:-1], len(places)))
        for draw in np.ndindex(positions.shape[:-1]):
            values[draw] = evaluate(self.program, np.array(positions[draw], float))[1][places]
        return values


def _in_tiles(rows: Integers, matrix: sparse.csr_array) -> tuple[Integers, sparse.bsr_array]:
    """The rows in fours, with like ones together, so that they share their reads and writes."""
    order = np.argsort((matrix != 0) @ np.arange(matrix.shape[1]) / np.diff(matrix.indptr))
    rows, matrix = rows[order], matrix[order]
    rows = np.pad(rows, (0, -len(rows) % _LANES), "edge")
    matrix.resize(len(rows), matrix.shape[1])
    return rows, matrix.tobsr((_LANES, _LANES))


def _runs(matrix: sparse.csr_array) -> tuple[Integers, Integers, Floats]:
    """Each row as vectors of adjacent entries: the rows' starts, and the columns and values.

    A vector starts at any column, so that a B-spline's row takes one. It stops within the padding
    of its last entry's places, since other values may not be finite.
    """
    columns, entry = matrix.indices, np.arange(matrix.nnz)
    apart = np.diff(columns, prepend=0) != 1
    apart[matrix.indptr[:-1]] = True
    first = (entry - np.maximum.accumulate(entry * apart)) % _LANES == 0
    run, last = first.cumsum() - 1, np.roll(first, -1)
    lowest = np.minimum(columns[first], columns[last] // _LANES * _LANES)
    values = np.zeros((len(lowest), _LANES))
    values[run, columns - lowest[run]] = matrix.data
    return np.append(run, len(lowest))[matrix.indptr], lowest, values


def records(**fields: Any) -> np.ndarray:
    """One record for each element of the broadcast fields."""
    arrays = dict(zip(fields, np.broadcast_arrays(*fields.values()), strict=True))
    kind = [(name, float if a.dtype.kind == "f" else np.int64) for name, a in arrays.items()]
    return np.asarray(np.rec.fromarrays(list(arrays.values()), kind)).view(kind)


def span(places: Integers) -> tuple[int, int]:
    """Adjacent places as their ends, for `view`."""
    first = int(places.flat[0]) if places.size else 0
    return first, first + places.size


@jit(inline="always")
def view(x: Any, ends: tuple[int, int]) -> Floats:
    return carray(x, ends[1])[ends[0] :]


def signature(own: types.Type) -> Any:
    return types.double(types.CPointer(own), DOUBLES, DOUBLES)


@cache
def _compiled(kernel: Kernel, own: types.Type) -> Any:
    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return cfunc(signature(own), cache=True, pipeline_class=Callback, **options)(kernel)


@jit()
def evaluate(program: Program, position: Floats) -> tuple[float, Floats, Floats]:
    """The log density, x and `by`."""
    start, calls = program
    value, x, by = 0.0, np.empty(len(start)), np.empty(len(start))
    for k in range(len(x)):
        x[k], by[k] = start[k], 0.0
    for k in range(len(position)):
        x[k] = position[k]
    for k in range(len(calls)):
        value += call(calls[k, 0], calls[k, 1], x.ctypes, by.ctypes)
    return value, x, by


@stamped
def _product(own: Any, x: Any, by: Any) -> float:
    (rows, starts, columns, values), every = own[0], carray(x, 0)
    for i in range(len(rows)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += dot(load(every, columns[e]), load(values, _LANES * np.int64(e)))
        x[rows[i]] += total
    return 0.0


@stamped
def _product_back(own: Any, x: Any, by: Any) -> float:
    (rows, starts, columns, values), every = own[0], carray(by, 0)
    for i in range(len(rows) - 1, -1, -1):
        scale = by[rows[i]]
        for e in range(starts[i], starts[i + 1]):
            add_to(every, columns[e], scaled(scale, load(values, _LANES * np.int64(e))))
    return 0.0


@stamped
def _tile_product(own: Any, x: Any, by: Any) -> float:
    (rows, starts, columns, values), every = own[0], carray(x, 0)
    ones = load(_ONES, 0)
    for i in range(len(starts) - 1):
        a = b = c = d = scaled(0.0, ones)
        for e in range(starts[i], starts[i + 1]):
            read, at = load(every, columns[e]), 16 * np.int64(e)
            a = plus(a, times(read, load(values, at)))
            b = plus(b, times(read, load(values, at + 4)))
            c = plus(c, times(read, load(values, at + 8)))
            d = plus(d, times(read, load(values, at + 12)))
        for r, total in enumerate((dot(a, ones), dot(b, ones), dot(c, ones), dot(d, ones))):
            x[rows[4 * i + r]] += total
    return 0.0


@stamped
def _tile_product_back(own: Any, x: Any, by: Any) -> float:
    (rows, starts, columns, values), every = own[0], carray(by, 0)
    for i in range(len(starts) - 2, -1, -1):
        a, b = by[rows[4 * i]], by[rows[4 * i + 1]]
        c, d = by[rows[4 * i + 2]], by[rows[4 * i + 3]]
        for e in range(starts[i], starts[i + 1]):
            at = 16 * np.int64(e)
            upper = plus(scaled(a, load(values, at)), scaled(b, load(values, at + 4)))
            lower = plus(scaled(c, load(values, at + 8)), scaled(d, load(values, at + 12)))
            add_to(every, columns[e], plus(upper, lower))
    return 0.0


@stamped
def _chain(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        by[at.input] += x[at.slope] * by[at.output]
    return 0.0
