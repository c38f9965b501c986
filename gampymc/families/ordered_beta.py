"""Proportions with exact zeros and ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import Parts
from gampymc.families.bounded import Beta
from gampymc.families.custom import Custom, shaped
from gampymc.families.family import Family, Start
from gampymc.families.jet import softplus
from gampymc.families.parameter import Parameter, log_normal
from gampymc.families.response import CLOSED_PROPORTIONS, Response
from gampymc.families.start import Batch

_BETA = Beta()


class OrderedBeta(Family):
    """Kubinec's (2023) model: an ordered logit in η chooses 0, a beta value of mean μ, or 1.

    `zeros` and `ones` are the odds of that value against one in between, where μ is ½. They set
    the cutpoints log(zeros / (1 + ones)) and log((1 + zeros) / ones), which are always in order.
    A row's weight multiplies its log-likelihood.
    """

    name = "ordered_beta"
    links = ("logit",)
    parameters = (*_BETA.parameters, Parameter("zeros"), Parameter("ones"))
    support = CLOSED_PROPORTIONS
    atoms = True

    def log_likelihood(
        self, response: Response, eta: Any, log_kappa: Any, log_zeros: Any, log_ones: Any
    ) -> Any:
        y, (inside, between) = response.y, _between(response)
        lower, upper = log_zeros - softplus(log_ones), softplus(log_zeros) - log_ones
        width = np.log1p(np.exp(log_zeros) + np.exp(log_ones))
        width = width - softplus(log_zeros) - softplus(log_ones)
        # A value in between is above the one cutpoint and below the other, which the width mends.
        ends = softplus((eta - lower) * np.where(y > 0, -1.0, 1.0)) * (y < 1)
        ends = ends + softplus((eta - upper) * np.where(y < 1, 1.0, -1.0)) * (y > 0)
        beta = _BETA.log_likelihood(between, eta, log_kappa)
        return response.weigh(beta * inside + width * inside - ends)

    def log_constant(self, response: Response) -> Floats:
        inside, between = _between(response)
        return response.weigh(_BETA.log_constant(between) * inside)

    def start_from(self, rows: Parts[Batch]) -> Start:
        def masses(part: Batch) -> Floats:
            y = part.response.y
            return np.stack([y == 0, (y > 0) & (y < 1), y == 1]) @ part.response.weights

        start, (zeros, inside, ones) = _BETA.start_from(rows), rows.fold(masses) + 0.5
        values = {"zeros": float(zeros / inside), "ones": float(ones / inside)}
        priors = start.priors | dict.fromkeys(values, log_normal(0.1, 3.0))
        return replace(start, values=start.values | values, priors=priors)

    def distribution(self, eta: Any, kappa: Any, zeros: Any, ones: Any, **_: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(y: Any, low: Any, high: Any, alpha: Any, beta: Any) -> Any:
            inside = pt.switch(pt.eq(y, 0) | pt.eq(y, 1), 0.5, y)
            between = pt.log1mexp(high - low) - pt.softplus(-low) - pt.softplus(high)
            between += pm.logp(pm.Beta.dist(alpha, beta), inside)
            ends = pt.switch(pt.eq(y, 1), -pt.softplus(-high), between)
            return pt.switch(pt.eq(y, 0), -pt.softplus(low), ends)

        def logcdf(y: Any, low: Any, high: Any, alpha: Any, beta: Any) -> Any:
            share = pt.betainc(alpha, beta, pt.switch((y > 0) & (y < 1), y, 0.5)) * (y > 0)
            below = pt.sigmoid(-low) + (pt.sigmoid(low) - pt.sigmoid(high)) * share
            return pt.switch(y < 0, -np.inf, pt.switch(y < 1, pt.log(below), 0.0))

        def draw(low: Any, high: Any, alpha: Any, beta: Any, size: Any) -> Any:
            size = shaped(size, low, high, alpha, beta)
            noise, between = pm.Logistic.dist(size=size), pm.Beta.dist(alpha, beta, size=size)
            return pt.switch(noise > low, 0.0, pt.switch(noise < high, 1.0, between))

        sides = {"low": eta - pt.log(zeros / (1 + ones)), "high": eta - pt.log((1 + zeros) / ones)}
        return Custom("OrderedBeta", logp, draw, logcdf), sides | _BETA.distribution(eta, kappa)[1]

    def mean(self, location: Any, kappa: Any, zeros: Any, ones: Any) -> Any:
        zero, one = _chances(location, zeros, ones)
        return one + (1 - zero - one) * location

    def variance(self, location: Any, kappa: Any, zeros: Any, ones: Any, **_: Any) -> Floats:
        (zero, one), mean = _chances(location, zeros, ones), self.mean(location, kappa, zeros, ones)
        between = _BETA.variance(location, kappa) + (location - mean) ** 2
        return zero * mean**2 + one * (1 - mean) ** 2 + (1 - zero - one) * between

    def random(self, rng: Any, location: Any, kappa: Any, zeros: Any, ones: Any, **_: Any) -> Any:
        location, kappa, zero, one = np.broadcast_arrays(
            location, kappa, *_chances(location, zeros, ones)
        )
        between = np.clip(_BETA.random(rng, location, kappa), 1e-300, 1 - 2.0**-53)
        uniform = rng.random(zero.shape)
        return np.where(uniform < zero, 0.0, np.where(uniform > 1 - one, 1.0, between))

    def cdf(self, y: Any, location: Any, kappa: Any, zeros: Any, ones: Any, **_: Any) -> Floats:
        zero, one = _chances(location, zeros, ones)
        return zero * (y >= 0) + (1 - zero - one) * _BETA.cdf(y, location, kappa) + one * (y >= 1)


def _between(response: Response) -> tuple[Any, Response]:
    """Which rows are strictly between 0 and 1, and unweighted rows with ½ for the others."""
    inside = (response.y > 0) & (response.y < 1)
    return inside, Response(np.where(inside, response.y, 0.5), np.ones(len(inside)))


def _chances(mean: Any, zeros: Any, ones: Any) -> tuple[Any, Any]:
    """Those of an exact 0 and of an exact 1."""
    low, high = zeros * (1 - mean), ones * mean
    return low / (low + (1 + ones) * mean), high / (high + (1 + zeros) * (1 - mean))
