"""What a string leaves to the data: the columns of ``.``, and the moments for ``scale``.

Both become constants, and are saved as such.
"""

from typing import Any

from gampymc.data.parts import Parts
from gampymc.data.source import is_dask, open_source
from gampymc.data.spelling import tidy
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
    if "." in specification.constants or not any("." in names_in(t) for t in _texts(specification)):
        return specification
    source = open_source(dict.fromkeys(data.columns) if is_dask(data) else data)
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


def _texts(specification: Specification) -> tuple[str, ...]:
    formula = specification.formula
    return formula if isinstance(formula, tuple) else (formula,) * isinstance(formula, str)


def _reread(specification: Specification, constants: Any) -> Specification:
    return Specification.from_formula(specification.formula, constants, specification.select)
