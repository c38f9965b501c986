"""The PyMC distributions that users state, and the check that each is a proper density."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.partial_correlations import lkj_shapes
from gampymc.errors import GAMError
from gampymc.priors.spec import (
    DistributionSpec,
    components,
    evaluate,
    name_of,
    parameters,
    shape_of,
)
from gampymc.priors.support import LogDensity, support_of, typical_of


@dataclass(frozen=True, eq=False)
class UserPrior:
    """A PyMC distribution from the user, such as `pm.HalfCauchy.dist(5)`, taken literally."""

    variable: Any

    @cached_property
    def spec(self) -> DistributionSpec | None:
        """The distribution as data, unless it is of the user's own making."""
        return DistributionSpec.of(self.variable)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.variable)

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        """The lower and upper bound, which broadcast to `shape`."""
        return support_of(self.variable)

    @cached_property
    def typical(self) -> Floats:
        """A value in the bulk of the mass, and strictly inside the support."""
        return typical_of(self.variable)

    @cached_property
    def normal(self) -> tuple[Floats, Floats] | None:
        """The mean and sd, if this is a Normal."""
        if name_of(self.variable) != "Normal":
            return None
        mean, sd = map(evaluate, parameters(self.variable))
        return mean, sd

    def log_density(self, value: Floats) -> Floats:
        """The log density of each element. A vector of priors runs along the last axis."""
        return self._log_density(value)

    @cached_property
    def _log_density(self) -> LogDensity:
        return LogDensity(self.variable)

    def distribution(self) -> Any:
        """A copy of the distribution with a random stream of its own, for a model to name."""
        from pymc.distributions.shape_utils import change_dist_size

        return change_dist_size(self.variable, self.shape)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        import pymc as pm
        from pymc.distributions.shape_utils import change_dist_size

        variable = change_dist_size(self.distribution(), shape)
        try:
            return np.asarray(pm.draw(variable, random_seed=rng, mode="FAST_COMPILE"), dtype=float)
        except NotImplementedError:
            raise GAMError(
                f"PyMC cannot draw from the prior {self}. Give its CustomDist a dist= or a random=."
            ) from None

    def __str__(self) -> str:
        from pymc.printing import str_for_dist

        return str(self.spec or str_for_dist(self.variable))


class LKJPrior(UserPrior):
    """A user's `pm.LKJCorr`, as the Beta priors of `bases.partial_correlations`."""


def read_prior(label: str, prior: Any) -> UserPrior | Floats:
    """Check what the user gave for `label`: a distribution, or numbers that pin the value."""

    def refusal(fault: str) -> GAMError:
        return GAMError(
            f"The prior for {label!r} {fault}. Give a number, or a PyMC distribution such as "
            "pm.HalfNormal.dist(1)."
        )

    if isinstance(prior, UserPrior):
        return prior
    if not hasattr(prior, "owner"):
        try:
            pinned = np.asarray(prior)
        except ValueError:
            raise refusal("has rows of different lengths") from None
        if pinned.dtype.kind not in "iuf" or not pinned.size or not np.isfinite(pinned).all():
            raise refusal(f"is {prior!r:.200}")
        return pinned.astype(float)

    import pymc as pm
    from pymc.logprob.utils import ParameterValueError

    if prior.owner and isinstance(prior.owner.op, pm.LKJCorr.rv_type):
        count, eta = map(evaluate, parameters(prior)[-2:])
        if eta.ndim or not (eta > 0 and count > 1):
            raise refusal("has parameters outside their range")
        shapes = lkj_shapes(int(count), float(eta))
        return LKJPrior(pm.Beta.dist(shapes, shapes))
    if fault := _fault(prior):
        raise refusal(fault)
    stated = UserPrior(prior)
    try:
        with np.errstate(all="ignore"):
            valid = bool(np.isfinite(stated.log_density(stated.typical)).all())
    except ParameterValueError:
        valid = False
    except NotImplementedError:
        raise refusal("has no log density that PyMC can compute") from None
    if not valid:
        raise refusal("has parameters outside their range")
    return stated


def _fault(variable: Any) -> str | None:
    """What keeps a tensor from being a proper density of independent numbers."""
    import pymc as pm
    from pymc.distributions.mixture import _HurdleRV
    from pymc.logprob.abstract import MeasurableOp
    from pymc.pytensorf import rvs_in_graph

    op = variable.owner and variable.owner.op
    if not isinstance(op, MeasurableOp) or not variable.dtype.startswith("float"):
        return "is not a continuous distribution"
    if isinstance(op, (pm.Censored.rv_type, pm.DiracDelta.rv_type, _HurdleRV)):
        return "has mass on a single point, so it is not a continuous distribution"
    if isinstance(op, (pm.Flat.rv_type, pm.HalfFlat.rv_type)):
        return "is improper"
    if op.ndim_supp:
        return "is multivariate"
    if rvs_in_graph(parameters(variable)):
        return "has random parameters"
    return next(filter(None, map(_fault, components(variable))), None)
