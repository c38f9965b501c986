"""Families with extra zeros. A row's weight multiplies its log-likelihood.

As in PyMC, a row is an extra zero with the chance 1 − `psi`, and otherwise comes from a base
family. The link gives the mean of that family, and not that of the response.
"""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.data.parts import Parts
from gampymc.families.bounded import Gamma
from gampymc.families.counts import NegativeBinomial, Poisson
from gampymc.families.family import Family, Start
from gampymc.families.jet import log_gompertz, softplus
from gampymc.families.parameter import Parameter
from gampymc.families.response import AMOUNTS, COUNTS, Response, Support
from gampymc.families.start import Batch

_PSI = Parameter("psi", bounds=(0, 1))


class _ExtraZeros(Family):
    """The methods take the parameters of the `base` family, and then `psi`.

    The base family of a `hurdle` has no zeros of its own.
    """

    links = ("log",)
    support: ClassVar[Support] = COUNTS
    discrete = True
    hurdle: ClassVar[bool] = False
    base: ClassVar[Family]
    _in_pymc: ClassVar[str]

    def log_likelihood(self, response: Response, eta: Any, *linked: Any) -> Any:
        *own, logit = linked
        odds = self.base.log_likelihood(self._for_base(response), eta, *own) + logit
        rows = odds * (response.y > 0) - softplus(logit)
        return response.weigh(rows if self.hurdle else rows + softplus(odds) * (response.y == 0))

    def log_constant(self, response: Response) -> Floats:
        return response.weigh(self.base.log_constant(self._for_base(response)) * (response.y > 0))

    def _for_base(self, response: Response) -> Response:
        """Unweighted rows that the base family can take."""
        y = response.y if self.discrete else np.where(response.y > 0, response.y, 1.0)
        return Response(y, np.ones(len(y)))

    def start_from(self, rows: Parts[Batch]) -> Start:
        """The base family starts from the rows above zero, if there are any."""

        def masses(part: Batch) -> tuple[Any, Any]:
            weights = part.response.weights
            return weights @ (part.response.y > 0), weights.sum()

        def above_zero(part: Batch) -> Batch:
            weights = (part.response.y > 0) * (rows.n_rows / above) * part.response.weights
            return replace(part, response=replace(part.response, weights=weights))

        above, mass = rows.fold(masses)
        start = self.base.start_from(rows.map(above_zero) if above else rows)
        values = start.values | {"psi": float((above + 0.5) / (mass + 1))}
        return replace(start, values=values, priors=start.priors | {"psi": _PSI.default()[1]})

    def mean(self, location: Any, *values: Any) -> Any:
        *own, psi = values
        return self.base.mean(location, *own) * psi

    def variance(self, location: Any, /, *values: Any, **_: Any) -> Floats:
        *own, psi = values
        mean = self.base.mean(location, *own)
        return psi * (self.base.variance(location, *own) + (1 - psi) * mean**2)

    def cdf(self, y: Any, location: Any, /, *values: Any, **_: Any) -> Floats:
        *own, psi = values
        return (1 - psi) * (y >= 0) + psi * self.base.cdf(y, location, *own)

    def random(self, rng: Any, location: Any, /, *values: Any, **_: Any) -> Any:
        location, *own, psi = np.broadcast_arrays(location, *values)
        return np.where(rng.random(psi.shape) < psi, self.base.random(rng, location, *own), 0.0)

    def distribution(self, eta: Any, *values: Any, **_: Any) -> Any:
        import pymc as pm

        arguments = self.base.distribution(eta, *values[:-1])[1]
        return getattr(pm, self._in_pymc), {"psi": values[-1]} | arguments


class ZeroInflatedPoisson(_ExtraZeros):
    """Poisson counts with the chance `psi`, and otherwise zeros (Lambert 1992)."""

    name, _in_pymc = "zero_inflated_poisson", "ZeroInflatedPoisson"
    base = Poisson()
    parameters = (_PSI,)


class ZeroInflatedNegativeBinomial(_ExtraZeros):
    """Negative binomial counts with the chance `psi`, and otherwise zeros."""

    name, _in_pymc = "zero_inflated_negativebinomial", "ZeroInflatedNegativeBinomial"
    base = NegativeBinomial()
    parameters = (*base.parameters, _PSI)


class HurdleGamma(_ExtraZeros):
    """Gamma amounts with the chance `psi`, and otherwise zeros (Cragg 1971)."""

    name, _in_pymc = "hurdle_gamma", "HurdleGamma"
    base = Gamma()
    parameters = (*base.parameters, _PSI)
    support = AMOUNTS
    discrete = False
    atoms = hurdle = True


class _PositivePoisson(Poisson):
    """Poisson counts, given that they are above zero. The link gives the rate."""

    def log_likelihood(self, response: Response, eta: Any) -> Any:
        return super().log_likelihood(response, eta) - response.weigh(log_gompertz(eta))

    def mean(self, rate: Any) -> Any:
        return rate / -np.expm1(-rate)

    def variance(self, rate: Any, /, **_: Any) -> Floats:
        return self.mean(rate) * (1 + rate - self.mean(rate))

    def cdf(self, y: Any, rate: Any, /, **_: Any) -> Floats:
        return np.where(y < 1, 0.0, 1 - special.pdtrc(np.maximum(y, 0), rate) / -np.expm1(-rate))

    def random(self, rng: Any, rate: Any, /, **_: Any) -> Any:
        """The first event of a Poisson process, and those in the time that is left after it."""
        first = -np.log1p(rng.random(rate.shape) * np.expm1(-rate))
        return 1 + super().random(rng, np.maximum(rate - first, 0))


class HurdlePoisson(_ExtraZeros):
    """Poisson counts above zero with the chance `psi`, and otherwise zeros (Mullahy 1986)."""

    name, _in_pymc = "hurdle_poisson", "HurdlePoisson"
    base = _PositivePoisson()
    parameters = (_PSI,)
    hurdle = True
