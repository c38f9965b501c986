"""Which Gaussian models can have autocorrelated errors, and the prior of their correlation."""

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.series import Autoregression
from gampymc.errors import GAMError
from gampymc.formula.term import TermSpec
from gampymc.formula.terms.autoregression import Autoregressive, with_priors
from gampymc.latent.hypers import Hyper
from gampymc.latent.problem import Problem
from gampymc.latent.serial import Series
from gampymc.priors import DefaultPrior, UserPrior

_START = 0.3  # not 0, where the gradient in the correlation of a long lag vanishes


def term_specs(problem: Problem) -> dict[str, tuple[TermSpec, ...]]:
    """Each predictor's terms as they were asked for. Autocorrelated errors are no term."""
    series = series_of(problem)
    return {
        name: tuple(spec for spec in specs if not (series and spec.label == series.errors.label))
        for name, specs in _asked(problem).items()
    }


def _asked(problem: Problem) -> dict[str, list[TermSpec]]:
    groups = problem.specification.resolve(problem.observations.table).items()
    return {name: [with_priors(spec, problem.priors) for spec in specs] for name, specs in groups}


def series_of(problem: Problem) -> Series | None:
    """The errors' series, if the mean of a Gaussian model has ``ar()``."""
    if ("series",) not in problem.measured:
        problem.measured["series",] = (
            _series(problem) if problem.family.name == "gaussian" else None
        )
    return problem.measured["series",]


def _series(problem: Problem) -> Series | None:
    specs = _asked(problem)["mu"]
    asked = [spec for spec in specs if isinstance(spec, Autoregressive)]
    if not asked:
        return None
    first = asked[0]
    process = f"gp({first.time}, kernel='ou')"
    if len(asked) > 1:
        raise GAMError(f"The errors can have only one ar(). For a further process, add {process}.")
    if problem.by_rows:
        raise GAMError(
            f"{first.label} on Gaussian errors needs the identity link, a constant sigma and no "
            f"censoring. Use {process} instead, a process with independent noise about it."
        )
    if len(specs) == 1:
        raise GAMError(f"{first.label} leaves no term to fit. Keep the intercept.")
    return Series(*first.place(problem.tables))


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
