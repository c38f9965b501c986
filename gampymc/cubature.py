"""Averages over several independent variables, at a cost that is quadratic in their number."""

from collections.abc import Sequence
from itertools import combinations, product
from math import prod
from typing import Any


def sparse_product(weights: Sequence[Any]) -> dict[tuple[int, ...], Any]:
    """Smolyak's (1963) combination of one rule for each variable, whose middle node is its mean.

    `weights[i][k]` is the weight of variable i's node k. The result gives a weight, which may be
    negative, to each choice of nodes in which at most two variables leave their middle. It equals
    the full product for any sum of functions of two variables.
    """
    count, middle = len(weights), [len(each) // 2 for each in weights]
    found: dict[tuple[int, ...], Any] = {}
    for size, times in ((2, 1), (1, 2 - count), (0, (count - 1) * (count - 2) // 2)):
        for moved in combinations(range(count), size):
            for nodes in product(*(range(len(weights[i])) for i in moved)):
                chosen = dict(zip(moved, nodes, strict=True))
                pick = tuple(chosen.get(i, middle[i]) for i in range(count))
                weight = times * prod(weights[i][k] for i, k in chosen.items())
                found[pick] = found.get(pick, 0.0) + weight
    return found
