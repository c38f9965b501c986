"""The problem as posed: a formula, a family and priors, with the data that they must fit."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from gampymc.arrays import Floats
from gampymc.families import Family, Response, Start
from gampymc.formula.specification import Observations, Specification
from gampymc.priors import StatedPrior

type Stated = dict[str, StatedPrior | Floats]


@dataclass(frozen=True)
class Problem:
    """A model that has met its data, before any terms are built."""

    specification: Specification
    family: Family
    priors: Stated
    observations: Observations
    response: Response
    offsets: dict[str, Floats | None]
    start: Start

    @classmethod
    def pose(
        cls,
        specification: Specification,
        family: Family,
        priors: Stated,
        observations: Observations,
    ) -> "Problem":
        seen = observations
        name = specification.response_name
        response = family.read(seen.response, seen.trials, seen.weights, name, seen.rows)
        offsets = {
            key: reduce(np.add, map(seen.table.numbers, each.offsets)) if each.offsets else None
            for key, each in specification.predictors.items()
        }
        start = family.start(response, offsets["mu"])
        return cls(specification, family, priors, seen, response, offsets, start)

    @property
    def algebraic(self) -> bool:
        """Whether the formula is one of the algebra, and not strings."""
        return not isinstance(self.specification.formula, str | tuple)
