"""``scale(x)`` and ``poly(x, 2)``, whose centre and unit are learned from the training rows."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gampymc.bases.basis import column
from gampymc.bases.knots import require_variation
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula.summation import require_plain
from gampymc.formula.syntax import Side
from gampymc.formula.variables import moments_key, variable


def standardised_in(side: Side) -> list[ast.expr]:
    """The first argument of each ``scale`` and ``poly``, innermost first."""
    calls = [node for node in ast.walk(side.tree) if isinstance(node, ast.Call) and node.args]
    return [node.args[0] for node in reversed(calls) if side.called(node) in ("scale", "poly")]


def learn_moments(side: Side, rows: Parts[Table]) -> Mapping[str, Any]:
    """The side's constants, with the mean and the sd of everything that it standardises."""
    for node in standardised_in(side):
        found = _moments(side.text(node), variable(side, node).input, rows)
        side = replace(side, constants={**side.constants, moments_key(side, node): found})
    return side.constants


def _moments(label: str, input: ArrayMapper, rows: Parts[Table]) -> tuple[float, float]:
    require_plain([input], rows.sample)
    some = column(rows.sample, input)
    require_variation(f"Standardising {label}", input, some)
    origin, n = some.mean(), rows.n_rows

    def sums(table: Table) -> tuple[float, float]:
        values = column(table, input) - origin
        return float(values.sum()), float(values @ values)

    first, second = rows.fold(sums)
    return float(origin + first / n), float(np.sqrt((second - first**2 / n) / (n - 1)))
