"""The sums of a spline's rows and of their products, without evaluating it at any row.

On each interval the functions are polynomials, so sums of powers of the position there suffice.
"""

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import Sums, column
from gampymc.bases.spline import Spline, intervals, wrap
from gampymc.data.table import Table
from gampymc.jit import jit
from gampymc.parallel import slices, thread_map

_BLOCK = 65_536


def spline_sums(spline: Spline, table: Table) -> Sums:
    """`Sums.of` a spline of degree 3 at most, whose breaks span the table's values."""
    values, breaks = column(table, spline.input), spline.breaks

    def powers(block: slice) -> Floats:
        own = wrap(values[block], breaks[0], spline.period) if spline.period else values[block]
        return _powers(own, breaks)

    totals = sum(thread_map(powers, slices(len(values), _BLOCK)))
    return Sums(len(values), *_products(totals, spline.pieces, spline.size))


@jit(error_model="numpy")
def _powers(values: Floats, breaks: Floats) -> Floats:
    """For each interval, the sums of the powers 0 to 6 of the position within it."""
    sums, found = np.zeros((len(breaks) - 1, 7)), intervals(breaks, values)
    for i in range(len(values)):
        at = np.uint32(found[i])
        position, power = (values[i] - breaks[at]) / (breaks[at + 1] - breaks[at]), 1.0
        for p in range(7):
            sums[at, p] += power
            power *= position
    return sums


@jit()
def _products(powers: Floats, pieces: Floats, size: int) -> tuple[Floats, Floats]:
    first, second, order = np.zeros(size), np.zeros((size, size)), pieces.shape[1]
    for i in range(len(powers)):
        piece = pieces[i + 1]
        for a in range(order):
            for p in range(order):
                first[(i + a) % size] += piece[a, p] * powers[i, p]
                for b in range(order):
                    for q in range(order):
                        product = piece[a, p] * piece[b, q] * powers[i, p + q]
                        second[(i + a) % size, (i + b) % size] += product
    return first, second
