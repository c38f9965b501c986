"""Which Gaussian models can have autocorrelated errors, and the prior of their correlation."""

from collections.abc import Sequence

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.series import Autoregression
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.autoregression import Autoregressive
from gampymc.formula.term import TermSpec
from gampymc.latent.hypers import Hyper
from gampymc.latent.serial import Series
from gampymc.priors import DefaultPrior, UserPrior

_START = 0.3  # not 0, where the gradient in the correlation of a long lag vanishes


def series_of(specs: Sequence[TermSpec], rows: Parts[Table], by_rows: bool) -> Series | None:
    """The errors' series, if ``ar()`` is among the `specs` of a Gaussian model's mean."""
    asked = [spec for spec in specs if isinstance(spec, Autoregressive)]
    if not asked:
        return None
    first = asked[0]
    process = f"gp({first.time}, kernel='ou')"
    if len(asked) > 1:
        raise GAMError(f"The errors can have only one ar(). For a further process, add {process}.")
    if by_rows:
        raise GAMError(
            f"{first.label} on Gaussian errors needs the identity link, a constant sigma and no "
            f"censoring. Use {process} instead, a process with independent noise about it."
        )
    if len(specs) == 1:
        raise GAMError(f"{first.label} leaves no term to fit. Keep the intercept.")
    return Series(*first.place(rows))


def correlation_hyper(own: Autoregression, stated: UserPrior | Floats | None) -> Hyper:
    """Its parameter, under the `stated` prior or the default."""
    least = stated.support[0] if isinstance(stated, UserPrior) else stated
    if own.parameter == "corr" and not own.whole and least is not None and np.any(least < 0):
        raise GAMError(
            f"The prior for {own.name!r} allows a negative correlation, which has no meaning "
            f"where the steps in {own.time} are not whole numbers. Keep it between 0 and 1."
        )
    start = None if stated is not None or own.parameter == "corrlen" else _START
    default = DefaultPrior(*own.default_prior)
    return Hyper.choose(own.name, 1.0, default, stated, start=start, limits=own.limits)
