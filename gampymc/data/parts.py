"""Rows in parts, and folds over them: all that fitting may ask of its data.

Data in memory are one part. Data beyond memory are many, and each fold is a pass over them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

MOST_GATHERED = 100_000
"""The most values of one kind that a fold brings together. More are summarised, in memory too."""

type Merge[R] = Callable[[R, R], R]


def add(total: Any, part: Any) -> Any:
    """The sum of two values, or of two tuples element by element."""
    return tuple(map(add, total, part)) if isinstance(part, tuple) else total + part


def append(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """The rows of one array, then those of the other."""
    return np.concatenate([first, second])


class InMemory:
    """Rows in memory, which are their own only part. `Partitioned` has the same methods."""

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def sample(self) -> Self:
        """Rows at hand, which hold every level and both ends of every input, level by level."""
        return self

    @property
    def n_rows(self) -> int:
        return len(self)

    def fold[R](self, function: Callable[[Self], R], merge: Merge[R] = add) -> R:
        """`function` of each part, merged in order. Neither may change its arguments."""
        return function(self)

    def map(self, function: Callable[[Self], Any]) -> Parts[Any]:
        """The same rows in another form, which must be `InMemory` too."""
        return function(self)

    def each[I, R](self, job: Callable[[Any, I], R], items: Sequence[I]) -> Iterable[R]:
        """`job` of these rows and each item, with the jobs' folds sharing their passes.

        A job may be started several times, so it must always do the same, and nothing else.
        """
        return (job(self, item) for item in items)


type Parts[T: InMemory] = T | Partitioned[T]
"""Rows held in one or more values of the type T, none of them empty."""

type Pass = Callable[[Callable[[Any], Any], Merge[Any]], Any]


@dataclass(frozen=True, eq=False)
class Partitioned[T: InMemory]:
    """Rows that are elsewhere. `run` makes one pass over them."""

    sample: T
    n_rows: int
    run: Pass

    def fold[R](self, function: Callable[[T], R], merge: Merge[R] = add) -> R:
        return self.run(function, merge)

    def map(self, function: Callable[[T], Any]) -> Partitioned[Any]:
        def run(then: Callable[[Any], Any], merge: Merge[Any]) -> Any:
            return self.run(lambda part: then(function(part)), merge)

        return Partitioned(function(self.sample), self.n_rows, run)

    def each[I, R](self, job: Callable[[Parts[T], I], R], items: Sequence[I]) -> list[R]:
        """Pass each job up to its first unanswered fold, answer them all at once, and repeat."""
        answers: list[list[Any]] = [[] for _ in items]
        results: dict[int, R] = {}
        while True:
            asked = {}
            for i in sorted(set(range(len(items))) - results.keys()):
                try:
                    results[i] = job(replace(self, run=_replay(answers[i])), items[i])
                except _Unanswered as fold:
                    asked[i] = fold.args
            if not asked:
                return [results[i] for i in range(len(items))]
            for i, answer in zip(asked, self._fold_all(list(asked.values())), strict=True):
                answers[i].append(answer)

    def _fold_all(self, folds: list[tuple[Any, ...]]) -> list[Any]:
        return self.run(
            lambda part: [function(part) for function, _ in folds],
            lambda a, b: [merge(*pair) for (_, merge), *pair in zip(folds, a, b, strict=True)],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the count is pickled, so that a task which refers to the rows carries none."""
        return Partitioned, (None, self.n_rows, None)


class _Unanswered(Exception):
    """Stops a job at a fold that needs a new pass. It holds the function and the merge."""


def _replay(answers: list[Any]) -> Pass:
    known = answers[::-1]

    def run(function: Callable[[Any], Any], merge: Merge[Any]) -> Any:
        if not known:
            raise _Unanswered(function, merge)
        return known.pop()

    return run
