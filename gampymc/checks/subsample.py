"""Bounded subsets of the training rows, each of which keeps one kind of neighbours together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gampymc.arrays import Booleans, Integers
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.representative_rows import joined
from gampymc.data.table import Table
from gampymc.families.start import Batch
from gampymc.parallel import slices

MOST_ROWS = 10_000
"""Up to this many rows, every subset is all of them."""

_SUBSET = 4_000
_RUN = 500
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Subsample:
    """Subsets of the rows, each in the order of the data.

    Attributes
    ----------
    runs
        Runs of consecutive rows, evenly spread.
    ties
        Chosen by a hash of the covariates, so that a row comes with its copies.
    windows : by input
        The rows in a middle stretch of that input.
    suspects
        The rows at both ends of the response and of each column, among some others. Only these
        keep their positions in the whole of a Dask DataFrame.
    """

    runs: Batch
    ties: Batch
    windows: dict[ArrayMapper, Batch]
    suspects: Batch


def subsample(rows: Parts[Batch], axes: Iterable[ArrayMapper]) -> Subsample:
    """The subsets, in one pass, with a window along each of the `axes`."""
    sample, share = rows.sample, _SUBSET / rows.n_rows
    if rows.n_rows <= MOST_ROWS:
        return Subsample(sample, sample, dict.fromkeys(axes, sample), sample)
    windows = {axis: _window(sample.table, axis, share) for axis in axes}

    def pick(part: Batch) -> list[Batch]:
        table, limit = part.table, np.uint64(share * 2**64)
        masks = [hashes(table) < limit]
        for axis, (low, high) in windows.items():
            values = table.numbers(axis)
            masks.append((values >= low) & (values <= high))
        return [_take(part, each) for each in (_runs(len(part), share), *map(_first, masks))]

    runs, ties, *others = rows.fold(pick, lambda a, b: list(map(_joined, a, b)))
    return Subsample(runs, ties, dict(zip(windows, others, strict=True)), _suspects(sample))


def hashes(table: Table, names: Iterable[str] = ()) -> NDArray[np.uint64]:
    """An (n,) number that rows share in any part if they agree in these columns, or in all."""
    mixed = np.zeros(len(table), np.uint64)
    for name in names or table.columns:
        column = table.columns[name]
        if column.is_factor:
            bits = pd.util.hash_array(np.array(column.levels, dtype=object))[column.values]
        else:
            bits = column.values.astype(np.float64, copy=False).view(np.uint64)
        for entry in np.atleast_2d(bits.T):
            mixed += entry
            mixed ^= mixed >> np.uint64(32)
            mixed *= _MIX
    return mixed


def _take(batch: Batch, rows: Integers) -> Batch:
    """Some of the rows, without their offsets, which the table holds too."""
    return Batch(batch.table.take(rows), batch.response.take(rows), {})


def _suspects(sample: Batch) -> Batch:
    if len(sample) <= 2 * MOST_ROWS:
        return sample
    columns = [sample.response.y, *(column.values for column in sample.table.plain.values())]
    ends = [end for values in columns for end in (values.argmin(), values.argmax())]
    return _take(sample, np.union1d(ends, np.arange(0, len(sample), len(sample) // _SUBSET)))


def _window(table: Table, axis: ArrayMapper, share: float) -> tuple[float, float]:
    values = table.numbers(axis)[:: 1 + len(table) // (2 * MOST_ROWS)]
    reach = max(share, 0.002) / 2  # a narrower stretch could not be placed from these few values
    low, high = np.quantile(values, [0.5 - reach, 0.5 + reach])
    return low, low + (high - low) * share / (2 * reach)


def _runs(n_rows: int, share: float) -> Integers:
    spans = slices(n_rows, int(_RUN / share))
    return np.concatenate([s.start + np.arange(1 + int(share * (s.stop - s.start))) for s in spans])


def _first(chosen: Booleans) -> Integers:
    return np.flatnonzero(chosen)[:MOST_ROWS]


def _joined(first: Batch, second: Batch) -> Batch:
    if len(first) >= MOST_ROWS:
        return first
    a, b = first.response, second.response
    response = replace(
        a,
        y=np.concatenate([a.y, b.y]),
        weights=np.concatenate([a.weights, b.weights]),
        trials=None if a.trials is None or b.trials is None else np.append(a.trials, b.trials),
        censoring=a.censoring and b.censoring and a.censoring.followed_by(b.censoring),
    )
    return Batch(joined(first.table, second.table), response, {})
