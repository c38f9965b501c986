"""First-order autocorrelation: ``ar(t)``, and the exact form of ``gp(t, kernel="ou")``."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gampymc.bases.basis import column
from gampymc.bases.knots import ROUNDING, require_variation
from gampymc.bases.markov import Times
from gampymc.bases.penalties import exchangeable
from gampymc.bases.plain import Columns
from gampymc.bases.series import TIED, Autoregression, Timeline
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.call import Call
from gampymc.formula.predictor import TermRequest
from gampymc.formula.term import Covariate, Size, Term, TermSpec, describe
from gampymc.formula.terms.parametric import Unsized

MOST_TIMES = 30_000
"""The most distinct times of an exact ``gp``. Each is a coefficient in every draw."""

_CLOSEST = 1e-4  # of the usual gap. Closer times share a value, or rounding would spoil the solver.


@dataclass(frozen=True)
class Autoregressive(Unsized):
    """For Gaussian data, the correlation of the errors. For others, a latent process.

    Attributes
    ----------
    stated : "corr" or "corrlen", optional
        The parameter for which the user has a prior.
    """

    time: ArrayMapper
    by: ArrayMapper | None = None
    stated: str | None = None
    automatic = True  # no size was stated

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return (self.time,) if self.by is None else (self.time, self.by)

    def place(self, rows: Parts[Table]) -> tuple[Autoregression, Timeline]:
        """The rows in order, and the parameter that suits their gaps."""
        if not isinstance(rows, Table):
            raise GAMError(
                f"{self.label} links each row to the one before it in time, so it does not take a "
                "Dask DataFrame. Call compute() on the frame, or on some whole series of it."
            )
        line = Timeline.of(rows, self.time, self.by)
        gaps = line.gaps[np.isfinite(line.gaps)]
        if not len(gaps):
            raise GAMError(f"{self.label} has no series with two rows in it. Leave it out.")
        if len(tied := np.flatnonzero(line.gaps <= TIED * np.quantile(gaps, 0.75))):
            first, second = sorted(rows.rows[line.order[tied[0] - 1 : tied[0] + 1]])
            raise GAMError(
                f"{self.label} has tied times: rows {first} and {second} have the same {self.time}"
                f"{'' if self.by is None else f' and {self.by}'}. If they belong to separate "
                f"series, name those, as in ar({self.time}, by=g). For a process that the rows at "
                f"one time share, write gp({self.time}, kernel='ou')."
            )
        own = Autoregression.over(self.label, self.time, self.by, gaps)
        return own.with_parameter(self.stated, gaps) if self.stated else own, line

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        process, line = self.place(rows)
        levels, tied = tuple(line.levels.tolist()), TIED * process.step
        basis = Times(process, line.series, line.times, levels, tied, per_unit=True)
        return _term(basis, process.default_prior, rows.sample)


def autoregression(call: Call) -> TermRequest:
    (time,) = call.numeric(*call.count(1, 1, "ar(t), or ar(t, by=g) for several series"))
    (by,) = call.get("by")
    if by and (by.role == "number" or by.input == time):
        raise call.error("by= takes a factor, with a level for each series")
    group = by.input if by else None
    request = TermRequest.of(Autoregressive(call.label("ar"), time, group), group)
    return replace(request, group=None)  # Its time is no covariate of a random effect.


def exact_process(
    label: str, time: ArrayMapper, corrlen: float | None, rows: Parts[Table]
) -> Term | None:
    """The Ornstein-Uhlenbeck process at each distinct time, or None if they are too many."""
    require_variation(label, time, column(rows.sample, time))
    times = rows.fold(
        lambda table: np.unique(column(table, time))[: MOST_TIMES + 1],
        lambda a, b: np.union1d(a, b)[: MOST_TIMES + 1],
    )
    if len(times) > MOST_TIMES:
        return None
    gaps = np.diff(times)
    step = float(np.median(gaps[gaps >= min(ROUNDING * np.abs(times).max(), gaps.max())]))
    times = times[np.unique(np.rint((times - times[0]) / (_CLOSEST * step)), return_index=True)[1]]
    process = Autoregression(label, label, time, None, "corrlen", step, False)
    basis = Times(process, np.zeros(len(times), int), times, (0,), _CLOSEST * step, corrlen)
    # The default spans the lengths that the data can tell: from one step to most of their range.
    short, long = np.log([step, max(step, np.ptp(times) / 4)])
    spread = {"mu": float(short + long) / 2, "sigma": max(1.0, float(long - short) / 3)}
    return _term(basis, ("LogNormal", spread), rows.sample)


def _term(basis: Times, default: tuple[str, dict[str, float]], table: Table) -> Term:
    own, prior = basis.process, replace(exchangeable(basis.size), field=basis.field(default))
    covariates = describe(Columns(own.time), table)
    if own.by is not None:
        covariates += (Covariate(own.by, "by", basis.levels),)
    kind = "smooth" if own.by is None else "group"
    return Term(own.label, kind, basis, prior, np.zeros(basis.size), covariates)


def with_priors(spec: TermSpec, labels: Iterable[str]) -> TermSpec:
    """The term, with the parameter that one of the `labels` of the user's priors names."""
    if not isinstance(spec, Autoregressive):
        return spec
    ignored = str.maketrans("", "", " `")
    named = {str(label).translate(ignored) for label in labels}
    stated = (p for p in ("corr", "corrlen") if f"{spec.label}_{p}".translate(ignored) in named)
    return replace(spec, stated=next(stated, None))
