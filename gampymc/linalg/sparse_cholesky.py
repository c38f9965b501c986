"""A symmetric matrix S on a `Pattern`, compiled: its factor LL', solves, and selected inverse.

Each function takes the pattern `t` and the values `x` of S or of L. Sparse columns are eliminated
one at a time, and the dense ones that remain by LAPACK. Where `t` may be None, that stands for a
diagonal matrix, and spares most models the time to compile the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.jit import jit, kernel
from gampymc.linalg import lapack
from gampymc.linalg.pattern import Pattern

inlined = jit(forceinline=True)


class LevelRows(NamedTuple):
    """n rows of a term in which each row has only its own level's coordinates.

    Attributes
    ----------
    first, width : (n,)
        The level's first coordinate, and how many it has.
    value : (n, widest)
    """

    first: Integers
    width: Integers
    value: Floats


@inlined
def pivot(t: Pattern | None, j: int) -> int:
    """Where the entry (j, j) lies among the values."""
    return j if t is None else t.starts[j]


@inlined
def find(t: Pattern | None, i: int, j: int) -> int:
    """Where the entry (i, j) lies among the values. It must be on the pattern."""
    if t is None:
        return j
    column, step = (j, t.place[i]) if t.place[j] < t.place[i] else (i, t.place[j])
    low = t.starts[column]
    high = min(t.ends[column] - 1, low + step - t.place[column])
    if t.place[t.rows[high]] == step:  # as in any column without gaps
        low = high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if t.place[t.rows[middle]] < step else (low, middle)
    return low


@kernel
def find_all(t: Pattern | None, rows: Integers, columns: Integers) -> Integers:
    out = np.empty(len(rows), np.int64)
    for e in range(len(rows)):
        out[e] = find(t, rows[e], columns[e])
    return out


@kernel
def square(t: Pattern, x: Floats) -> Floats:
    """A view of the dense columns, as the upper triangle of a matrix."""
    return x[len(x) - t.dense * t.dense :].reshape((t.dense, t.dense))


@inlined
def _seek(t: Pattern, at: int, column: int, row: int) -> int:
    """`find`, for a row that lies at or below the value `at` of this column."""
    if t.place[column] >= len(t.order) - t.dense:
        at = t.starts[column] + t.place[row] - t.place[column]
    else:
        while t.rows[at] != row:
            at += 1
    return at


@inlined
def _same_rows(t: Pattern, j: int, e: int) -> bool:
    """Whether the column of value e's row has just the rows of column j from e on.

    So it is within a level's block. The values then pair off in order, which compiles to vectors.
    """
    return t.ends[t.rows[e]] - t.starts[t.rows[e]] == t.ends[j] - e


@kernel
def _update(t: Pattern, x: Floats, j: int, other: Floats) -> None:
    """Subtract (ab' + ba') / 2 from x, where a and b are x and `other` below column j's pivot."""
    for e in range(t.starts[j] + 1, t.ends[j]):
        column, a, b = t.rows[e], x[e] / 2, other[e] / 2
        at = t.starts[column]
        if _same_rows(t, j, e):
            for f in range(t.ends[j] - e):
                x[np.uint64(at + f)] -= a * other[np.uint64(e + f)] + b * x[np.uint64(e + f)]
            continue
        for f in range(e, t.ends[j]):
            at = _seek(t, at, column, t.rows[f])
            x[at] -= a * other[f] + b * x[f]


@kernel
def _times_below(t: Pattern, v: Floats, j: int, x: Floats, scale: float, out: Floats) -> None:
    """Add scale · Va to `out` below column j's pivot, where a is x there."""
    for e in range(t.starts[j] + 1, t.ends[j]):
        column, a = t.rows[e], scale * x[e]
        at = t.starts[column]
        total = v[at] * x[e]
        for f in range(e + 1, t.ends[j]):
            at = _seek(t, at, column, t.rows[f])
            total += v[at] * x[f]
            out[f] += v[at] * a
        out[e] += scale * total


@kernel
def _eliminate(t: Pattern, x: Floats, j: int) -> None:
    """Finish column j, whose pivot is already its square root, and update the later ones."""
    for e in range(t.starts[j] + 1, t.ends[j]):
        x[e] /= x[t.starts[j]]
    _update(t, x, j, x)


@kernel
def factorise(t: Pattern | None, x: Floats) -> bool:
    """Overwrite S with L, and say whether S is positive definite."""
    if t is None:
        for j in range(len(x)):
            if not x[j] > 0:
                return False
            x[j] = math.sqrt(x[j])
        return True
    for j in t.order[: len(t.order) - t.dense]:
        if not x[t.starts[j]] > 0:
            return False
        x[t.starts[j]] = math.sqrt(x[t.starts[j]])
        if t.ends[j] > t.starts[j] + 1:
            _eliminate(t, x, j)
    return lapack.cholesky(square(t, x), True)


@kernel
def factorise_modified(t: Pattern, x: Floats, scale: Floats, least: float) -> Floats:
    """Overwrite S with the factor of S + diag(d), and return d (Gill and Murray 1974).

    `scale` is the size of each diagonal entry, which bounds the squares in that row of L.
    No pivot is below the share `least` of it.
    """
    added = np.zeros(len(scale))
    for j in t.order:
        raised = max(abs(x[t.starts[j]]), least * scale[j])
        for e in range(t.starts[j] + 1, t.ends[j]):
            raised = max(raised, x[e] ** 2 / scale[t.rows[e]])
        added[j] = raised - x[t.starts[j]]
        x[t.starts[j]] = math.sqrt(raised)
        _eliminate(t, x, j)
    return added


@kernel
def _solve_square(t: Pattern, x: Floats, transpose: bool, b: Floats) -> None:
    last, own = t.order[len(t.order) - t.dense :], np.empty((t.dense, b.shape[1]))
    for i in range(t.dense):
        for c in range(b.shape[1]):
            own[i, c] = b[last[i], c]
    lapack.solve_triangular(square(t, x), True, transpose, own)
    for i in range(t.dense):
        for c in range(b.shape[1]):
            b[last[i], c] = own[i, c]


@kernel
def _divide(b: Floats, x: Floats) -> None:
    for j in range(len(x)):
        scale = 1 / x[j]
        for c in range(b.shape[1]):
            b[j, c] *= scale


@kernel
def forward(t: Pattern | None, x: Floats, b: Floats) -> None:
    """Overwrite b (q, k) with L⁻¹b."""
    if t is None:
        _divide(b, x)
        return
    for j in t.order[: len(t.order) - t.dense]:
        scale = 1 / x[t.starts[j]]
        for c in range(b.shape[1]):
            b[j, c] *= scale
        for e in range(t.starts[j] + 1, t.ends[j]):
            i, value = t.rows[e], x[e]
            for c in range(b.shape[1]):
                b[i, c] -= value * b[j, c]
    if t.dense:
        _solve_square(t, x, True, b)


@kernel
def backward(t: Pattern | None, x: Floats, b: Floats) -> None:
    """Overwrite b (q, k) with L⁻ᵀb."""
    if t is None:
        _divide(b, x)
        return
    if t.dense:
        _solve_square(t, x, False, b)
    for j in t.order[: len(t.order) - t.dense][::-1]:
        for e in range(t.starts[j] + 1, t.ends[j]):
            i, value = t.rows[e], x[e]
            for c in range(b.shape[1]):
                b[j, c] -= value * b[i, c]
        scale = 1 / x[t.starts[j]]
        for c in range(b.shape[1]):
            b[j, c] *= scale


@kernel
def add_product(t: Pattern | None, x: Floats, b: Floats, out: Floats) -> None:
    """Add Sb to `out` (q, k)."""
    if t is None:
        for j in range(len(x)):
            for c in range(b.shape[1]):
                out[j, c] += x[j] * b[j, c]
        return
    for j in range(len(t.order)):
        for e in range(t.starts[j], t.ends[j]):
            i, value = t.rows[e], x[e]
            if value != 0:
                for c in range(b.shape[1]):
                    out[i, c] += value * b[j, c]
                for c in range(b.shape[1] if i != j else 0):
                    out[j, c] += value * b[i, c]


@kernel
def add_gram(t: Pattern, x: Floats, z: Floats) -> None:
    """Add zz' to S, on its pattern."""
    for j in range(len(t.order)):
        for e in range(t.starts[j], t.ends[j]):
            i, total = t.rows[e], 0.0
            for c in range(z.shape[1]):
                total += z[i, c] * z[j, c]
            x[e] += total


@kernel
def inverse(t: Pattern | None, x: Floats) -> Floats:
    """The entries of S⁻¹ on the pattern, from L (Takahashi, Fagan and Chen 1973)."""
    v = np.zeros(len(x))
    if t is None:
        for j in range(len(x)):
            v[j] = 1 / (x[j] * x[j])
        return v
    for e in range(len(x) - t.dense * t.dense, len(x)):
        v[e] = x[e]
    lapack.invert_factored(square(t, v))
    for j in t.order[: len(t.order) - t.dense][::-1]:
        total = scale = 1 / x[t.starts[j]]
        if t.ends[j] > t.starts[j] + 1:
            _times_below(t, v, j, x, -scale, v)
            for e in range(t.starts[j] + 1, t.ends[j]):
                total -= x[e] * v[e]
        v[t.starts[j]] = total * scale
    return v


@kernel
def whiten(t: Pattern | None, x: Floats, v: Floats, a: Floats) -> Floats:
    """Overwrite A with w(A), and return w*(A), such that tr(S⁻¹AS⁻¹B) = w(A) · w*(B).

    This differentiates the factorisation along A, given L and the selected inverse v (Andersen,
    Dahl and Vandenberghe 2013). The dense columns are left as their Schur complement's derivative.
    """
    dual = np.zeros(len(a))
    if t is None:
        for j in range(len(a)):
            a[j] = dual[j] = a[j] / (x[j] * x[j])
        return dual
    for j in t.order[: len(t.order) - t.dense]:
        first, touched = t.starts[j], False
        a[first] = dual[first] = share = a[first] / x[first] ** 2
        for e in range(first + 1, t.ends[j]):
            a[e] = 2 * a[e] / x[first] - share * x[e]
            touched |= a[e] != 0 or share != 0
        if touched:
            _update(t, a, j, x)
            for e in range(first + 1, t.ends[j]):
                a[e] = (a[e] - share * x[e]) / 2
            _times_below(t, v, j, a, 2.0, dual)
    return dual


@kernel
def add_rows(t: Pattern, x: Floats, left: LevelRows, right: LevelRows, weights: Floats) -> None:
    """Add the products of two terms' rows to S. `left` must not be eliminated after `right`."""
    for i in range(len(weights)):
        same = left.first[i] == right.first[i]
        for a in range(left.width[i] if right.width[i] else 0):
            skipped = a if same else 0
            at = find(t, left.first[i] + a, right.first[i] + skipped) - skipped
            scale = weights[i] * left.value[i, a]
            for b in range(skipped, right.width[i]):
                x[np.uint64(at + b)] += scale * right.value[i, np.uint64(b)]


@kernel
def bilinear(t: Pattern, x: Floats, left: LevelRows, right: LevelRows) -> Floats:
    """Each row's left' S right, for terms as in `add_rows`."""
    out = np.zeros(len(left.first))
    for i in range(len(out)):
        same = left.first[i] == right.first[i]
        for a in range(left.width[i] if right.width[i] else 0):
            skipped, total = a if same else 0, 0.0
            at = find(t, left.first[i] + a, right.first[i] + skipped) - skipped
            for b in range(skipped, right.width[i]):
                total += x[np.uint64(at + b)] * right.value[i, np.uint64(b)]
            out[i] += left.value[i, a] * (
                2 * total - x[at + a] * right.value[i, a] if same else total
            )
    return out
