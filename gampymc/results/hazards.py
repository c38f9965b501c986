"""A cox model's hazard at some rows through all of time, and what follows from that."""

from dataclasses import dataclass, replace

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.data.expression import ArrayMapper
from gampymc.families import Response
from gampymc.families.cox import Cox, grouping_term
from gampymc.families.jet import Jet
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.draws.predictive import Predictive
from gampymc.results.fitted import Fitted


@dataclass(frozen=True)
class Hazards:
    """S draws of the log hazard of m rows in J stretches of time: `level` plus `course`.

    Attributes
    ----------
    level : (m, S)
        The terms that do not read the time.
    course : (m, J, S), or (1, J, S) where hazards are proportional
    """

    family: Cox
    level: Floats
    course: Floats

    @classmethod
    def at(cls, linear: LinearPredictor, span: slice, mean: bool = False) -> "Hazards":
        """At a few rows. With `mean`, the posterior mean is the only draw."""
        family, table = linear.ensemble.structure.family, linear.table.take(span)
        assert isinstance(family, Cox)

        def timed(*inputs: ArrayMapper) -> bool:
            return family.time in table.sources(*inputs)

        def part(of_time: bool) -> LinearPredictor:
            terms = tuple(term for term in linear.terms if timed(*term.inputs) == of_time)
            offsets = tuple(offset for offset in linear.offsets if timed(offset) == of_time)
            return replace(linear, terms=terms, offsets=offsets, table=table)

        def values(own: LinearPredictor) -> Floats:
            block = own.block(slice(0, len(own)))
            return block.mean[:, None] if mean else block.draws()

        course, middles = part(True), family.middles
        read = table.sources(*(i for term in course.terms for i in term.inputs), *course.offsets)
        rows = np.arange(len(table) if len(read) > 1 else min(len(table), 1))
        repeated = table.take(rows.repeat(len(middles)))
        course = replace(course, table=family.with_time(repeated, np.tile(middles, len(rows))))
        level = values(part(False))
        return cls(family, level, values(course).reshape(len(rows), len(middles), level.shape[1]))

    def cumulative(self, exposures: Floats) -> Floats:
        """The (m, T, S) hazards summed over T spans of time at risk, (m or 1, T, J)."""
        peak = self.course.max(axis=1, keepdims=True)
        return exposures @ np.exp(self.course - peak) * np.exp(self.level[:, None] + peak)

    def log_likelihood(self, response: Response) -> Floats:
        """(S, m)."""
        cumulative, events, eta, margins = self._followed(response)
        return response.weigh((events * (eta + grouping_term(eta, margins)) - cumulative).T)

    def until_exit(self, response: Response) -> Floats:
        """(3, m, S): each row's cumulative hazard as expected, at least and at most.

        They differ only for a tied event, whose time is not known.
        """
        cumulative, _, eta, margins = self._followed(response)
        spared = grouping_term(Jet.variable(eta, 0, 1), margins).derivative(0)
        return cumulative + np.array([-spared, -margins * np.exp(eta), margins * np.exp(eta)])

    def _followed(self, response: Response) -> tuple[Floats, ...]:
        """Each row's cumulative hazard and its events, and the log hazard and margin of those."""
        exposures, counts, margins = (each[:, None] for each in self.family.at_risk(response))
        eta = (counts @ self.course)[:, 0] + self.level
        return self.cumulative(exposures)[:, 0], counts.sum(axis=2), eta, margins.sum(axis=2)


def baseline_terms(fit: Fitted) -> list[str]:
    """The labels of a cox model's terms that read only the time. Other families have none."""
    sources, terms = fit.observations.table.sources, fit.structure.by_label.items()
    time = fit.structure.family.time
    return [label for label, term in terms if time and sources(*term.inputs) == (time,)]


def cumulative_hazards(linear: LinearPredictor, response: Response) -> Floats:
    """`Hazards.until_exit` at the posterior mean, (3, n)."""
    spans = linear.blocks(2048)
    found = [Hazards.at(linear, s, mean=True).until_exit(response.take(s)) for s in spans]
    return np.concatenate(found, axis=1)[..., 0]


def risk_scores(fit: Fitted) -> Floats:
    """The (n,) posterior mean of what does not read the time in each training row's log hazard."""
    linear = Predictive.at(fit.ensemble, fit.observations.table).mu
    levels = (Hazards.at(linear, span, mean=True).level for span in linear.blocks(2048))
    return np.concatenate(list(levels)).ravel()


def by_episode(fit: Fitted) -> tuple[Fitted, Integers]:
    """A cox fit with the rows that its likelihood has, and the stretch of time of each."""
    family = fit.structure.family
    assert isinstance(family, Cox)
    table, response = family.episodes(fit.observations.table, fit.response)
    episodes = replace(fit, observations=replace(fit.observations, table=table), response=response)
    return episodes, family.stretch_of(table.columns[family.time].values)
