"""The baseline hazard that a cox model's formula is given."""

import numpy as np

from gampymc.data.expression import x
from gampymc.errors import GAMError
from gampymc.formula.specification import Specification


def time_column(specification: Specification) -> str:
    """The column that holds a cox model's time."""
    outcome = specification.outcome
    if outcome is None or outcome.form != "Surv":
        raise GAMError(
            "The cox family needs Surv(time, event) or Surv(start, stop, event) on the left of its "
            "formula. For left or interval censoring, use family='weibull'."
        )
    name = outcome.value.columns[0]
    if outcome.value != x[name]:
        raise GAMError(
            f"The time of a cox model must be a column, and {outcome.name} is not. Compute it "
            "beforehand, or leave it in its own unit: no hazard ratio depends on that."
        )
    return name


def with_baseline(specification: Specification) -> Specification:
    """The formula with an intercept, and with a smooth of the time alone unless it has one.

    The smooth is of the log of time, so that it shrinks to a Weibull hazard. Beside effects that
    vary with the plain time it shares their axis, so that they do not depend on their origins.
    """
    time, mean = time_column(specification), specification.predictors["mu"]
    spelled = time if time.isidentifier() else f"`{time}`"
    smooths = [each.variables for each in mean.requests]
    added = [] if () in mean.interactions else ["1"]
    if not any({name for v in own for name in v.input.columns} == {time} for own in smooths):
        plain = any(v.input == x[time] for own in smooths for v in own)
        added += [f"log({spelled})", f"s({spelled})"] if plain else [f"s(log({spelled}))"]
    first, *others = np.atleast_1d(specification.formula).tolist()
    texts = [" + ".join([first, *added]), *others]
    return Specification.from_formula(texts, specification.constants, specification.select)
