"""R's other coding of an event: 1 for a censored time, and 2 for an event."""

import re
from typing import Any

import numpy as np

from gampymc.data.censoring import OneTwoCodingError
from gampymc.data.observations import Observations
from gampymc.data.parts import Parts
from gampymc.formula.specification import Specification

_TO_LAST_ARGUMENT = re.compile(r"""((?:`[^`]*`|'[^']*'|"[^"]*"|[^`'"~])*?)(?=[\s,]*\)\s*~)""")


def observe_with_coding(
    specification: Specification, data: Any, y: Any, weights: Any
) -> tuple[Specification, Parts[Observations]]:
    """The training rows, and the specification that reads them.

    Where the event holds both 1 and 2 and nothing else, the formula gains a ``- 1``. So the coding
    is settled once, and is the same for any partition, fold or new row.
    """
    try:
        return specification, specification.observe(data, y, weights)
    except OneTwoCodingError:
        first, *others = np.atleast_1d(specification.formula).tolist()
        texts = [_TO_LAST_ARGUMENT.sub(r"\1 - 1", first, count=1), *others]
        recoded = Specification.from_formula(texts, specification.constants, specification.select)
    return recoded, recoded.observe(data, y, weights)
