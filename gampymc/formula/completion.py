"""What a string leaves to the data: the columns of ``.``, and the moments for ``scale``.

Both become constants, and are saved as such.
"""

from typing import Any

from gampymc.data.parts import Parts
from gampymc.data.source import Source, is_dask, open_source
from gampymc.data.spelling import matches, tidy
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parser import sides
from gampymc.formula.specification import Specification
from gampymc.formula.standardising import learn_moments
from gampymc.formula.syntax import names_in


def with_columns(specification: Specification, data: Any, *taken: Any) -> Specification:
    """With ``.`` as the columns, not `taken`, that no response, smooth, group or offset reads.

    The covariate of a random slope stays among them, since those slopes have the mean zero.
    """
    _refuse_constants_as_columns(specification, data)
    if "." in specification.constants or not any("." in names_in(t) for t in _texts(specification)):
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
    return _reread(specification, {**specification.constants, ".": others})


def with_moments(specification: Specification, rows: Parts[Table]) -> Specification:
    """With the mean and sd, over these rows, of whatever ``scale`` and ``poly`` standardise."""
    constants: Any = specification.constants
    for text in _texts(specification):
        constants = learn_moments(sides(text, constants)[1], rows)
    return (
        specification if constants is specification.constants else _reread(specification, constants)
    )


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


def _texts(specification: Specification) -> tuple[str, ...]:
    formula = specification.formula
    return formula if isinstance(formula, tuple) else (formula,) * isinstance(formula, str)


def _reread(specification: Specification, constants: Any) -> Specification:
    return Specification.from_formula(specification.formula, constants, specification.select)
