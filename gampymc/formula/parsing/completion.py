"""What a string leaves to the family and to the data, settled by reading it again.

A cox model's baseline and R's coding of events change the text. The columns of ``.``, the
moments for ``scale`` and the polynomials of ``poly`` become constants. So a saved formula means
what it meant at fitting.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from gampymc.arrays import Floats
from gampymc.bases.basis import column
from gampymc.bases.knots import require_variation
from gampymc.data.censoring import OneTwoCodingError
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.observations import Observations
from gampymc.data.parts import Parts
from gampymc.data.source import Source, is_dask, open_source
from gampymc.data.spelling import in_formula, matches, tidy
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.parser import sides
from gampymc.formula.parsing.syntax import names_in
from gampymc.formula.parsing.variables import (
    Variable,
    moments_key,
    operand,
    orthogonal_in,
    polynomials_key,
    standardised_in,
    variable,
)
from gampymc.formula.specification import Specification
from gampymc.formula.terms.summation import require_plain

_DEPENDENT = 1e-10  # the share of a power that rounding leaves, where lower ones determine it
_TO_LAST_ARGUMENT = re.compile(r"""((?:`[^`]*`|'[^']*'|"[^"]*"|[^`'"~])*?)(?=[\s,]*\)\s*~)""")


def with_baseline(specification: Specification, time: str) -> Specification:
    """The formula with an intercept, and with a smooth of the time alone unless it has one.

    The smooth is of the log of time, so that it shrinks to a Weibull hazard. Beside effects that
    vary with the plain time it shares their axis, so that they do not depend on their origins.
    """
    mean, spelled = specification.predictors["mu"], in_formula(time)
    smooths = [each.variables for each in mean.requests]
    added = [] if () in mean.interactions else ["1"]
    if not any({name for v in own for name in v.input.columns} == {time} for own in smooths):
        plain = any(v.input == x[time] for own in smooths for v in own)
        added += [f"log({spelled})", f"s({spelled})"] if plain else [f"s(log({spelled}))"]
    return _with_first(specification, " + ".join([specification.texts[0], *added]))


def observe_completed(
    specification: Specification, data: Any, y: Any, weights: Any
) -> tuple[Specification, Parts[Observations]]:
    """The training rows, and the specification with all that it left to them.

    Where an event holds both 1 and 2 and nothing else, the formula gains a ``- 1``. So the coding
    is settled once, and is the same for any partition, fold or new row.
    """
    specification = with_columns(specification, data, y, weights)
    try:
        observations = specification.observe(data, y, weights)
    except OneTwoCodingError:
        recoded = _TO_LAST_ARGUMENT.sub(r"\1 - 1", specification.texts[0], count=1)
        specification = _with_first(specification, recoded)
        observations = specification.observe(data, y, weights)
    for predictor in specification.predictors.values():
        for check in filter(None, (request.check for request in predictor.requests)):
            check(observations.sample.table)
    return with_moments(specification, observations.map(lambda seen: seen.table)), observations


def with_columns(specification: Specification, data: Any, *taken: Any) -> Specification:
    """With ``.`` as the columns, not `taken`, that no response, smooth, group or offset reads.

    The covariate of a random slope stays among them, since those slopes have the mean zero.
    """
    _refuse_constants_as_columns(specification, data)
    if "." in specification.constants or not any("." in names_in(t) for t in specification.texts):
        return specification
    source = _header(data)
    if not source.named:
        raise GAMError("'.' stands for the other columns, but these data have no column names.")
    inputs = list(specification.outcome.inputs if specification.outcome else ())
    for predictor in specification.predictors.values():
        inputs += predictor.offsets
        for term in predictor.requests:
            inputs += [v.input for v in term.variables] if term.group is None else [term.group]
    used = {tidy(name) for input in inputs for name in input.columns}
    used |= {tidy(name) for name in taken if isinstance(name, str)}
    others = tuple(name for name in source.names if tidy(name) not in used)
    return _with_constants(specification, specification.constants | {".": others})


def with_moments(specification: Specification, rows: Parts[Table]) -> Specification:
    """With the means, sds and polynomials that ``scale`` and ``poly`` have over these rows."""
    constants = specification.constants
    for text in specification.texts:
        side = sides(text, constants)[1]
        for node in standardised_in(side):
            input = variable(replace(side, constants=constants), node).input
            found = _moments(side.text(node), input, rows)
            constants = constants | {moments_key(side, node): found}
        for call in orthogonal_in(side):
            key = polynomials_key(side, call)
            powers = operand(replace(side, constants=constants | {key: ()}), call)
            constants = constants | {key: _orthonormal(powers, rows)}
    unchanged = constants is specification.constants
    return specification if unchanged else _with_constants(specification, constants)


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


def _orthonormal(powers: Variable, rows: Parts[Table]) -> tuple[tuple[float, ...], ...]:
    """R's polynomials: of length one over the rows, and orthogonal to 1 and to each other."""
    size = powers.degree + 1

    def triangle(*blocks: Floats) -> Floats:
        return np.linalg.qr(np.vstack(blocks), mode="r")

    r = rows.fold(lambda own: triangle(np.vander(column(own, powers.input), size, True)), triangle)
    if len(r) < size or (abs(r.diagonal()) < _DEPENDENT * np.linalg.norm(r, axis=0)).any():
        raise GAMError(
            f"{powers.label} needs at least {size} distinct values that are well apart. "
            "Lower the degree."
        )
    return tuple(map(tuple, solve_triangular(r, np.diag(np.sign(r.diagonal()))).T[1:].tolist()))


def _refuse_constants_as_columns(specification: Specification, data: Any) -> None:
    """Outside an option a name is a column's, even if a constant has it too."""
    outcome = specification.outcome.inputs if specification.outcome else ()
    for name in (name for input in (*specification.inputs, *outcome) for name in input.columns):
        if name in specification.constants and not matches(name, _header(data).names):
            raise GAMError(
                f"The formula reads {name!r} as a column, but it is only in constants=, which "
                "holds the values of options, as in k=K. Write a number into the formula itself, "
                f"as in I(x - 3), or add {name!r} to the data."
            )


def _header(data: Any) -> Source:
    return open_source(dict.fromkeys(data.columns) if is_dask(data) else data)


def _with_first(specification: Specification, text: str) -> Specification:
    texts = [text, *specification.texts[1:]]
    return Specification.from_formula(texts, specification.constants, specification.select)


def _with_constants(specification: Specification, constants: Any) -> Specification:
    return Specification.from_formula(specification.formula, constants, specification.select)
