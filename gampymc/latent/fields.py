"""Prior blocks with a sparse precision: each `Field` in its place, and its compiled functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats, Integers
from gampymc.bases.field import Field
from gampymc.jit import kernel, separate
from gampymc.linalg import solver

WEIGHT = np.dtype(
    [("sd", np.int64), ("shape", np.int64)]
    + [(name, float) for name in ("low", "high", "a", "b", "c", "count", "volume")]
)
"""One weight of a field: its places among the logs, the shape's limits, its powers, how many of
T's diagonal entries have it, and the sum of the logs of their constants."""


class Fields(NamedTuple):
    """The `WEIGHT`s of all the fields, and the lower triangle of their `Products` in u."""

    weights: np.ndarray
    places: Integers
    values: Floats


class Whitener(NamedTuple):
    """The constants of all the fields' T, as compressed rows of u. The other rows are empty."""

    starts: Integers
    columns: Integers
    values: Floats
    weight_of: Integers

    def matrix(self) -> sparse.csr_array:
        size = len(self.starts) - 1
        return sparse.csr_array((self.values, self.columns, self.starts), (size, size))


@dataclass(frozen=True)
class FieldBlock:
    """A field from the coordinate `start` on, with the places of its sd and shape in the logs."""

    start: int
    field: Field
    sds: range
    shapes: range

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.field.size)

    @property
    def weights(self) -> np.ndarray:
        """Its `WEIGHT`s."""
        field, own = self.field, np.zeros(len(self.field.powers), WEIGHT)
        own["sd"], own["shape"] = self.sds[0], self.shapes[0] if self.shapes else -1
        own["low"], own["high"] = field.shape.limits if field.shape else (0, 0)
        own["a"], own["b"], own["c"] = field.powers.T
        diagonal = field.weight_of[field.constants.indptr[1:] - 1]
        own["count"] = np.bincount(diagonal, minlength=len(own))
        own["volume"] = np.bincount(diagonal, np.log(field.constants.diagonal()), len(own))
        return own

    def along_shape(self, logs: Floats) -> tuple[list[sparse.csr_array], float]:
        """Its P with two derivatives in the shape's log, and the second derivative of log|P|."""
        weights, products, size = self.weights, self.field.products, self.field.size
        g = weights_at(weights, np.ascontiguousarray(logs))
        (a, da, dda), (b, db, ddb) = g[:, products.left], g[:, products.right]
        matrices = [
            sparse.csr_array((products.values * each, products[:2]), (size, size))
            for each in (a * b, da * b + a * db, dda * b + 2 * da * db + a * ddb)
        ]
        diagonal = weights["count"] > 0
        count, (slope, curve) = weights["count"][diagonal], g[1:, diagonal] / g[0, diagonal]
        return matrices, 2 * count @ (curve - slope**2)


def compiled(blocks: Sequence[FieldBlock]) -> Fields:
    weights, places, values = [np.empty(0, WEIGHT)], [np.empty((4, 0), np.int64)], [np.empty(0)]
    for block in blocks:
        products, first = block.field.products, sum(map(len, weights))
        lower = products.rows >= products.columns
        offsets = np.array([block.start, block.start, first, first])
        places.append(np.array(products[:4])[:, lower] + offsets[:, None])
        values.append(products.values[lower])
        weights.append(block.weights)
    joined = np.ascontiguousarray(np.hstack(places))
    return Fields(np.concatenate(weights), joined, np.concatenate(values))


def whitener(blocks: Sequence[FieldBlock], size: int) -> Whitener:
    lengths, first = np.zeros(size + 1, np.int64), 0
    pieces: list[tuple[Any, ...]] = [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    for block in blocks:
        t = block.field.constants
        lengths[1:][block.span] = np.diff(t.indptr)
        pieces.append((block.start + t.indices, t.data, first + block.field.weight_of))
        first += len(block.field.powers)
    return Whitener(lengths.cumsum(), *map(np.concatenate, zip(*pieces, strict=True)))


@kernel
def _shape(own: Any, log: float) -> tuple[float, float, float]:
    """log|x| from the log of a shape, and x'/x and x''/x."""
    if own.high > 1:
        rate = np.exp(-log)
        return -rate, rate, rate**2 - rate
    if own.low == 0:
        room = 1 / (1 + np.exp(log))
        return -np.logaddexp(0.0, -log), room, room * (2 * room - 1)
    log = log if log else 1e-30  # x = tanh(log / 2)
    return -np.log1p(2 / np.expm1(abs(log))), 1 / np.sinh(log), -1 / (1 + np.cosh(log))


@separate
def weights_at(weights: np.ndarray, logs: Floats) -> Floats:
    """Each weight and its two derivatives in the shape's log, of shape (3, M)."""
    out = np.zeros((3, len(weights)))
    for m, own in enumerate(weights):
        out[0, m] = np.exp(-logs[own.sd])
        if own.shape < 0:
            continue
        size, slope, curve = _shape(own, logs[own.shape])
        room = -np.expm1(own.b * size) if own.c else 1.0
        odds = np.exp(own.b * size) / room
        sign = -1.0 if own.low < 0 and logs[own.shape] < 0 and own.a % 2 else 1.0
        out[0, m] *= sign * np.exp(own.a * size) * room**own.c
        pull = -own.c * own.b * odds
        squares = own.a * (own.a - 1) + pull * (2 * own.a + pull - 1 + own.b / room)
        out[1, m] = out[0, m] * (own.a + pull) * slope
        out[2, m] = out[0, m] * (squares * slope**2 + (own.a + pull) * curve)
    return out


@kernel
def entries_at(f: Fields, weights: Floats) -> tuple[Floats, float]:
    """The entries of P at `places`, and log|P|, from `weights_at`."""
    entries, log_determinant = np.empty(len(f.values)), 0.0
    for e in range(len(entries)):
        entries[e] = f.values[e] * weights[0, f.places[2, e]] * weights[0, f.places[3, e]]
    for m, own in enumerate(f.weights):
        if own.count:
            log_determinant += 2 * (own.count * np.log(weights[0, m]) + own.volume)
    return entries, log_determinant


@kernel
def subtract_product(f: Fields, entries: Floats, u: Floats, out: Floats) -> float:
    """Subtract Pu from `out`, and return u'Pu."""
    total = 0.0
    for e, value in enumerate(entries):
        i, j = f.places[0, e], f.places[1, e]
        out[i] -= value * u[j]
        out[j] -= value * u[i] * (i != j)
        total += value * u[i] * u[j] * (1 + (i != j))
    return total


@kernel
def add_gradient(f: Fields, weights: Floats, by_weights: Floats, out: Floats) -> None:
    """The chain rule through `weights_at`."""
    for m, own in enumerate(f.weights):
        out[own.sd] -= by_weights[m] * weights[0, m]
        if own.shape >= 0:
            out[own.shape] += by_weights[m] * weights[1, m]


@kernel
def add_expected_gradient(
    f: Fields, logs: Floats, mean: Floats, v: solver.SelectedInverse, gradient: Floats, edf: Floats
) -> None:
    """The fields' part of `penalty.expected_gradient`. Their `edf` must start at one."""
    weights, by_weights = weights_at(f.weights, logs), np.zeros(len(f.weights))
    for e, covariance in enumerate(solver.covariances(v, f.places[0], f.places[1])):
        i, j, left, right = f.places[0, e], f.places[1, e], f.places[2, e], f.places[3, e]
        moment = f.values[e] * (covariance + mean[i] * mean[j]) * (1 + (i != j)) / 2
        by_weights[left] += moment * weights[0, right]
        by_weights[right] += moment * weights[0, left]
        share = f.values[e] * weights[0, left] * weights[0, right] * covariance
        edf[i] -= share
        edf[j] -= share * (i != j)
    for m, own in enumerate(f.weights):
        if own.count:
            by_weights[m] -= own.count / weights[0, m]
    add_gradient(f, weights, by_weights, gradient)


@kernel
def transform(f: Fields, t: Whitener, logs: Floats, u: Floats, whiten: bool) -> None:
    """Multiply the fields in each row of u by their T, or else T⁻¹, at that row's logs."""
    size = u.shape[1]
    for row in range(len(u)):
        weights, own = weights_at(f.weights, logs[row])[0], u[row]
        for step in range(size):
            i = size - 1 - step if whiten else step
            last, earlier = t.starts[i + 1] - 1, 0.0
            for e in range(t.starts[i], last):
                earlier += t.values[e] * weights[t.weight_of[e]] * own[t.columns[e]]
            if last >= t.starts[i]:
                diagonal = t.values[last] * weights[t.weight_of[last]]
                own[i] = earlier + own[i] * diagonal if whiten else (own[i] - earlier) / diagonal
