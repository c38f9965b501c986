"""Proportional hazards, as a Poisson model of each row's episodes at risk (Holford 1980).

η is the log hazard. Time is cut into a few stretches, and within each the terms are read at its
middle, so any term may depend on time. The number of stretches does not grow with the rows.

A tied event is known only to have happened since the event before it. Its likelihood is that of
grouped times (Prentice and Gloeckler 1978), which stays unbiased however many tie.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.expression import x
from gampymc.data.observations import Observations, Outcome
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families.censored import read_response
from gampymc.families.counts import Poisson
from gampymc.families.family import Family
from gampymc.families.jet import at_rows, log_gompertz, summed_at_rows
from gampymc.families.response import Response, Support

# Shares of the events at which time is cut. They are closer at the ends, where hazards bend most.
_EVENT_SHARES = np.sin(np.linspace(0, np.pi / 2, 17)[1:-1]) ** 2
_TIME_SHARES = np.arange(1, 10) / 10
_ENTRY_SHARES = (0.05, 0.15, 0.3, 0.5, 0.75)
_LEAST_TIED = 0.002  # of the events
_INSTANT = 1e-9  # of a stretch: the time at risk of a row that ends as the stretch begins

type Spans = tuple[Floats, Floats, Booleans]
"""When each row starts and stops being at risk, and whether an event stops it."""


@dataclass(frozen=True, eq=False)
class Episodes(Response):
    """Rows within one stretch each, whose `trials` are their times at risk.

    Attributes
    ----------
    margins : (n,)
        How long before or after the end of that time a tied event may be. Otherwise 0.
    """

    margins: Floats = field(kw_only=True)

    def take(self, rows: slice | Integers | Booleans) -> "Episodes":
        return Episodes(**vars(super().take(rows)), margins=self.margins[rows])


def grouping_term(eta: Any, margins: Floats) -> Any:
    """What an event adds to its log-likelihood by being anywhere within ± `margins` of its time.

    It is log(sinh h / h), for h = margin · exp η. η may be a jet.
    """
    log_width = eta + np.log(np.where(margins > 0, 2 * margins, 1))
    return (log_gompertz(log_width) - log_width + np.exp(log_width) / 2) * (margins > 0)


@dataclass(frozen=True)
class Cox(Family):
    """Times to an event whose hazard is exp η. A row's weight multiplies its log-likelihood.

    Attributes
    ----------
    time
        The column that terms read as the time.
    edges
        The ends of the stretches of time. The last stretch goes on beyond its end.
    tied, leads
        Times that several events share, and how long before each they happened on average.
    grouped
        Whether each of those events may be that much earlier or later again.
    zero
        The time that counts in place of 0, so that events then have had some time to happen in.
    """

    time: str = ""
    edges: tuple[float, ...] = ()
    tied: tuple[float, ...] = ()
    leads: tuple[float, ...] = ()
    grouped: bool = False
    zero: float = 0.0

    name = "cox"
    links = ("log",)
    support = Support(lambda y: y >= 0, "times of 0 or more.", lower=0)
    generative = False

    def with_outcome(self, outcome: Outcome | None) -> Self:
        if outcome is None or outcome.form != "Surv":
            raise GAMError(
                "The cox family needs Surv(time, event) or Surv(start, stop, event) on the left of "
                "its formula. For left or interval censoring, use family='weibull'."
            )
        name = outcome.value.columns[0]
        if outcome.value != x[name]:
            raise GAMError(
                f"The time of a cox model must be a column, and {outcome.name} is not. Compute it "
                "beforehand, or leave it in its own unit: no hazard ratio depends on that."
            )
        return replace(self, time=name)

    def adapted(self, observations: Parts[Observations]) -> Self:
        """The family with its stretches fitted to the rows at hand.

        Tied events lie in the gap since the event before them, less the share that one would take.
        """
        response = read_response(self, observations.sample, observations.sample.response_name)
        if not np.ptp(response.y):
            raise GAMError(
                f"{self.time} is always {response.y[0]:g}, so there is no hazard over time to "
                "fit. Model the event with family='bernoulli'."
            )
        family = replace(self, zero=float(response.y[response.y > 0].min()) / 2)
        starts, stops, _ = spans = family._spans(response)
        events, first, last = _EventTimes.of(spans, response.weights), starts.min(), stops.max()
        times, counts, cuts, _ = events
        by_time = np.searchsorted(cuts, first + (last - first) * _TIME_SHARES, "right") - 1
        edges = np.unique([first, *events.cuts_at(_EVENT_SHARES), *cuts[by_time.clip(0)], last])
        # Before the first events, rows that enter late are at risk for only part of the time.
        edges = np.union1d(edges, np.quantile(starts[starts <= edges[1:2]], _ENTRY_SHARES))
        tied = counts > max(1, _LEAST_TIED * counts.sum())
        leads = np.diff(times, prepend=first) * (1 - 1 / counts) / 2
        return replace(
            family,
            edges=tuple(edges.tolist()),
            tied=tuple(times[tied].tolist()),
            leads=tuple(leads[tied].tolist()),
            grouped=True,
        )

    def possible_cuts(self, response: Response, most: int) -> Floats:
        """Times between the events, with equal shares of those between them."""
        events = _EventTimes.of(self._spans(response), response.weights)
        return np.unique(events.cuts_at(np.arange(most) / most))

    @property
    def middles(self) -> Floats:
        return np.convolve(self.edges, [0.5, 0.5], "valid")

    def stretch_of(self, times: Floats) -> Integers:
        """The stretch that each time is in. An edge belongs to the one that it ends."""
        return np.searchsorted(self.edges[1:-1], times)

    def time_within(self, starts: Any, stops: Floats) -> Floats:
        """How much of each span (...) lies in each stretch, (..., J)."""
        lower, upper = np.array(self.edges[:-1]), np.array([*self.edges[1:-1], np.inf])
        starts = np.expand_dims(starts, -1)
        return np.maximum(np.minimum(stops[..., None], upper) - np.maximum(starts, lower), 0)

    def _spans(self, response: Response) -> Spans:
        known = response.censoring
        assert known is not None
        return np.maximum(known.entry, 0), np.where(response.y, response.y, self.zero), known.exact

    def at_risk(self, response: Response) -> tuple[Floats, Floats, Floats]:
        """Each row's time at risk in each stretch, its events there, and their margins: (n, J)."""
        starts, stops, events = self._spans(response)
        last = np.arange(len(stops)), self.stretch_of(stops)
        place = np.searchsorted(self.tied, stops)
        tied = events & (np.append(self.tied, np.nan)[place] == stops)
        leads = tied * np.minimum(np.append(self.leads, 0)[place], (stops - starts) / 2)
        exposures = self.time_within(starts, stops - leads)
        exposures[last] = np.maximum(exposures[last], _INSTANT * np.diff(self.edges)[last[1]])
        counts, margins = np.zeros((2, *exposures.shape))
        counts[last], margins[last] = events, np.minimum(leads, exposures[last]) * self.grouped
        return exposures, counts, margins

    def with_time(self, table: Table, times: Floats) -> Table:
        """The table with other values in the time's column."""
        column = replace(table.columns[self.time], values=times)
        return replace(table, columns=table.columns | {self.time: column})

    def readable(self, table: Table) -> Table:
        """The table with any time of 0, which has no log, moved into the first stretch."""
        times = table.columns[self.time].values
        return self.with_time(table, np.where(times == 0, self.middles[0], times))

    def episodes(self, table: Table, response: Response) -> tuple[Table, Episodes]:
        """A row for each stretch that a row reaches."""
        exposures, counts, margins = self.at_risk(response)
        rows, stretches = at = np.nonzero(exposures)
        times = exposures[at]
        rates, weights = counts[at] / times, response.weights[rows] * times
        episodes = Episodes(rates, weights, times, discrete=True, margins=margins[at])
        return self.with_time(table.take(rows), self.middles[stretches]), episodes

    def log_likelihood(self, response: Response, eta: Any) -> Any:
        """That of `episodes`."""
        poisson = (response.y * eta - np.exp(eta)) * response.weights
        if not (isinstance(response, Episodes) and response.margins.any()):
            return poisson
        own = response.take(tied := np.flatnonzero(response.margins))
        added = grouping_term(at_rows(tied, eta), own.margins) * own.repeats
        return poisson + summed_at_rows([(tied, added)], [eta], len(response))

    def observe(self, name: str, eta: Any, _: Any, response: Any, dims: Any = None) -> Any:
        import pymc as pm

        if len(tied := np.flatnonzero(response.margins)):
            width = eta[tied].exp() * (2 * response.margins[tied])
            added = pm.math.log1mexp(-width) - width.log() + width / 2
            pm.Potential(f"{name}_ties", added @ response.repeats[tied])
        events = Response(response.observed, response.repeats, discrete=True)
        return Poisson().observe(name, eta + np.log(response.trials), {}, events, dims)

    def cdf(self, *_: Any, **__: Any) -> NoReturn:
        raise GAMError(
            "A cox model says nothing of times beyond its follow-up, so it has no distribution of "
            "a new observation. Use predict_survival(), or family='weibull'."
        )

    variance = random = cdf


class _EventTimes(NamedTuple):
    """The distinct times of events, how many each has, and the share that has happened by then.

    The cut after each lies halfway to the next, so that events favour neither end of a stretch.
    """

    times: Floats
    counts: Floats
    cuts: Floats
    shares: Floats

    @classmethod
    def of(cls, spans: Spans, weights: Floats) -> Self:
        _, stops, events = spans
        times, which, repeats = np.unique(stops[events], return_inverse=True, return_counts=True)
        masses = np.bincount(which, weights[events]).astype(float)
        # A whole weight repeats its row.
        counts = repeats.astype(float) if (weights % 1).any() else masses
        cuts = times + np.diff(times, append=stops.max()) / np.append(counts[1:], 1) / 2
        return cls(times, counts, cuts, masses.cumsum() / masses.sum())

    def cuts_at(self, shares: Floats) -> Floats:
        return self.cuts[np.searchsorted(self.shares, shares)]
