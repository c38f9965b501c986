"""The problem as posed: a formula, a family and priors, with the data that they must fit."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.observations import Observations
from gampymc.data.parts import InMemory, Partitioned, Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Family, Response, Start
from gampymc.families.censored import read_response, require_bounded
from gampymc.families.start import Batch
from gampymc.formula.specification import Specification
from gampymc.formula.terms.summation import require_plain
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
    given, rows
        The checked rows, and those that the likelihood sums over: for cox, their episodes.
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
    given: Parts[Batch]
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
        name = specification.response_name
        require_bounded(name, observations.sample.censoring)
        family = family.adapted(observations)
        specification = for_family(specification, family)
        _refuse_outcome_as_input(specification, family, observations.sample.table)
        asked = {key: each.offsets for key, each in specification.predictors.items()}
        require_plain(chain(*asked.values()), observations.sample.table)

        def started(rows: Parts[Batch]) -> Any:
            if isinstance(rows, Batch):
                offset = rows.offsets["mu"]
                return family.start(rows.response, None if isinstance(offset, float) else offset)
            return family.start_from(rows)

        def totals(part: Batch) -> tuple[Any, ...]:
            return len(part), part.response.weights.sum(), *map(np.sum, part.offsets.values())

        def checked(seen: Observations) -> Batch:
            table = family.readable(seen.table)
            return batch_of(specification, table, read_response(family, seen, name))

        given = observations.map(checked)
        rows = _episodes(specification, family, given) if family.time else given
        jobs = [started, lambda own: own.fold(totals)]
        start, (count, mass, *sums) = rows.each(lambda own, job: job(own), jobs)
        rows = replace(rows, n_rows=count) if isinstance(rows, Partitioned) else rows
        shifts = {key: float(total / rows.n_rows) for key, total in zip(asked, sums, strict=True)}
        seen = replace(observations.sample, table=given.sample.table, labels=None)
        return cls(specification, family, priors, seen, given, rows, start, mass, shifts)

    def recut(self, family: Family) -> "Problem":
        """A cox problem with other stretches of time."""
        rows = _episodes(self.specification, family, self.given)
        if isinstance(rows, Partitioned):
            rows = replace(rows, n_rows=rows.fold(lambda part: (len(part),))[0])
        return replace(self, family=family, rows=rows, measured={})

    @property
    def response(self) -> Response:
        """That of `observations`."""
        return self.given.sample.response

    @property
    def tables(self) -> Parts[Table]:
        """The rows, with only the columns that the terms read."""
        return self.given.map(lambda batch: batch.table)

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


def batch_of(specification: Specification, table: Table, response: Response) -> Batch:
    """Some rows with their offsets."""
    offsets = {
        key: reduce(np.add, map(table.numbers, each.offsets)) if each.offsets else 0.0
        for key, each in specification.predictors.items()
    }
    return Batch(table, response, offsets)


def _episodes(specification: Specification, family: Family, given: Parts[Batch]) -> Parts[Batch]:
    return given.map(
        lambda part: batch_of(specification, *family.episodes(part.table, part.response))
    )


def _refuse_outcome_as_input(specification: Specification, family: Family, table: Table) -> None:
    """Refuse terms that read a censored response. Only the time of entry is known beforehand."""
    known_after = specification.outcome.arguments[-2:] if specification.outcome else ()
    read = table.columns.keys() - {family.time}
    for name in (name for each in known_after for name in each.columns if name in read):
        raise GAMError(
            f"Column {name!r} is both in the response and an input. Remove it from the terms. For "
            "effects that vary with time, use family='cox'."
        )
