"""The problem as posed: a formula, a family and priors, with the data that they must fit."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.observations import Observations
from gampymc.data.parts import InMemory, Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Family, Response, Start
from gampymc.families.censored import bounded_sides, read_response, require_bounded
from gampymc.families.start import Batch
from gampymc.formula.specification import Specification
from gampymc.latent.predictors import for_family
from gampymc.priors import UserPrior

type UserPriors = dict[str, UserPrior | Floats]


@dataclass(frozen=True)
class Problem:
    """A model that has met its data, before any terms are built.

    Attributes
    ----------
    observations
        All of them if they are in memory, and otherwise their sample.
    mass : float
        The sum of the weights.
    shifts : by predictor
        The mean offset.
    measured
        What is known already of sets of terms that stay as others grow: the moments of the
        unpenalised ones, and the pattern of the grouped ones.
    """

    specification: Specification
    family: Family
    priors: UserPriors
    observations: Observations
    rows: Parts[Batch]
    start: Start
    mass: float
    shifts: dict[str, float]
    measured: dict[tuple[Any, ...], Any] = field(default_factory=dict, repr=False)

    @classmethod
    def pose(
        cls,
        specification: Specification,
        family: Family,
        priors: UserPriors,
        observations: Parts[Observations],
    ) -> "Problem":
        name, family = specification.response_name, family.adapted(observations)
        specification = for_family(specification, family)
        _refuse_outcome_as_input(specification, observations.sample.table)
        asked = {key: each.offsets for key, each in specification.predictors.items()}

        def batch(seen: Observations) -> Batch:
            response = read_response(family, seen, name)
            offsets = {
                key: reduce(np.add, map(seen.table.numbers, own)) if own else 0.0
                for key, own in asked.items()
            }
            return Batch(seen.table, response, offsets)

        def started(rows: Parts[Batch]) -> Any:
            if isinstance(rows, Batch):
                offset = rows.offsets["mu"]
                return family.start(rows.response, None if isinstance(offset, float) else offset)
            return family.start_from(rows)

        def totals(part: Batch) -> tuple[Any, ...]:
            response = part.response
            return (
                bounded_sides(response),
                response.weights.sum(),
                *map(np.sum, part.offsets.values()),
            )

        rows = observations.map(batch)
        jobs = [started, lambda own: own.fold(totals)]
        start, (sides, mass, *sums) = rows.each(lambda own, job: job(own), jobs)
        require_bounded(name, sides)
        shifts = {key: float(total / rows.n_rows) for key, total in zip(asked, sums, strict=True)}
        return cls(specification, family, priors, observations.sample, rows, start, mass, shifts)

    @property
    def response(self) -> Response:
        """That of `observations`."""
        return self.rows.sample.response

    @property
    def tables(self) -> Parts[Table]:
        """The rows, with only the columns that the terms read."""
        return self.rows.map(lambda batch: batch.table)

    @property
    def by_rows(self) -> bool:
        """Whether the likelihood needs the rows again and again, as Gaussian sums do not."""
        plain = self.family.exact and self.response.censoring is None
        return not plain or len(self.specification.predictors) > 1

    @property
    def in_memory(self) -> bool:
        return isinstance(self.rows, InMemory)

    @property
    def algebraic(self) -> bool:
        """Whether the formula is one of the algebra, and not strings."""
        return not isinstance(self.specification.formula, str | tuple)


def _refuse_outcome_as_input(specification: Specification, table: Table) -> None:
    """Refuse terms that read a censored response. Only the time of entry is known beforehand."""
    known_after = specification.outcome.arguments[-2:] if specification.outcome else ()
    for name in (name for each in known_after for name in each.columns if name in table.columns):
        raise GAMError(
            f"Column {name!r} is both in the response and an input. Remove it from the terms. For "
            "effects that vary with time, use family='cox'."
        )
