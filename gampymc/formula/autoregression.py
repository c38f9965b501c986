"""The term ``ar(t)``: first-order autocorrelation, in one series or in one for each level."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gampymc.bases.series import TIED, Autoregression, Timeline
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Size, Term, TermSpec


@dataclass(frozen=True)
class Autoregressive:
    """For Gaussian data, the correlation of the errors. For others, a latent process.

    Attributes
    ----------
    stated : "corr" or "corrlen", optional
        The parameter for which the user has a prior.
    """

    label: str
    time: ArrayMapper
    by: ArrayMapper | None = None
    stated: str | None = None
    automatic = True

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
        raise GAMError(f"{self.label} needs the gaussian family. Use gp({self.time}, kernel='ou').")

    def too_small(self, size: Size) -> str:
        raise NotImplementedError


def with_priors(spec: TermSpec, labels: Iterable[str]) -> TermSpec:
    """The term, with the parameter that one of the `labels` of the user's priors names."""
    if not isinstance(spec, Autoregressive):
        return spec
    ignored = str.maketrans("", "", " `")
    named = {str(label).translate(ignored) for label in labels}
    stated = (p for p in ("corr", "corrlen") if f"{spec.label}_{p}".translate(ignored) in named)
    return replace(spec, stated=next(stated, None))
