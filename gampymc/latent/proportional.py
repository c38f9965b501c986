"""A cox model's likelihood at many draws, with no pass over its episodes.

Where hazards are proportional, an episode's log hazard is its row's plus its stretch's. So the
design is needed only at each row at one time, and at one row at each time.
"""

from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import Parts
from gampymc.families.cox import Cox, grouping_term
from gampymc.families.start import Batch
from gampymc.latent.likelihood import RowLikelihood
from gampymc.latent.problem import Problem
from gampymc.linalg.design import Block, Design
from gampymc.parallel import slices, thread_map

_ROWS, _DRAWS = 2048, 64  # at once


def is_proportional(problem: Problem) -> bool:
    """Whether it is a cox model in which no offset reads the time, nor a term of other columns."""
    if not (family := problem.family).time:
        return False
    mean, sources = problem.specification.predictors["mu"], problem.observations.table.sources
    read = [sources(*(each.input for each in variables)) for variables in mean.variables]
    mixed = any(family.time in names and len(names) > 1 for names in read)
    return not mixed and family.time not in sources(*mean.offsets)


@dataclass(frozen=True)
class ProportionalLikelihood(RowLikelihood):
    """The likelihood of the episodes of the `given` rows."""

    family: Cox
    given: Parts[Batch] = field(kw_only=True)

    @classmethod
    def of(cls, problem: Problem, design: Design) -> Self:
        return cls(design, cast(Cox, problem.family), (), given=problem.given)

    def totals(self, u: Floats, phi: Floats) -> Floats:
        family, coefficients, middles = self.family, self.design.lift(u), self.family.middles
        first, repeated = self.given.sample, np.zeros(len(middles), int)
        table = family.with_time(first.table.take(repeated), middles)
        clock = Batch(table, first.response.take(repeated), {"mu": 0.0})
        course = self.design.evaluate(clock, slice(None)).predictors(coefficients)[0]
        course = course - course[:, :1]

        def at_first_time(part: Batch) -> Batch:
            return replace(part, table=family.with_time(part.table, np.full(len(part), middles[0])))

        def sums(block: Block) -> tuple[Floats]:
            weights = block.response.weights[:, None]
            exposures, events, margins = family.at_risk(block.response)
            exposures, events, tied = weights * exposures, weights * events, np.nonzero(margins)
            by_row, by_stretch = events.sum(axis=1), events.sum(axis=0)

            @np.errstate(all="ignore")
            def some(part: slice) -> Floats:
                level = block.predictors(coefficients[part])[0]
                expected = np.vecdot(np.exp(level) @ exposures, np.exp(course[part]))
                expected -= (
                    grouping_term(level[:, tied[0]] + course[part][:, tied[1]], margins[tied])
                    @ events[tied]
                )
                return expected - level @ by_row - course[part] @ by_stretch

            return (np.concatenate(list(thread_map(some, slices(len(u), _DRAWS)))),)

        rows = self.given.map(at_first_time)
        return replace(self.design, rows=rows, block_rows=_ROWS, _cache={}).sum(sums)[0]
