"""Families for events, one at a time or counted among trials."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.errors import GAMError
from gampymc.families.family import Family
from gampymc.families.jet import softplus
from gampymc.families.response import BINARY, Response, ResponseSource, is_count


class _Events(Family):
    links = ("logit", "probit", "cloglog", "log", "identity")
    support = BINARY
    discrete = True

    def log_likelihood(self, response: Response, eta: Any) -> Any:
        y, link = response.y, self.link
        if link.name == "logit":
            return response.weigh(y * eta - softplus(eta))
        if link.name == "probit" and response.trials is None:
            return response.weigh(link.log_mean((2 * y - 1) * eta))
        return response.weigh(y * link.log_mean(eta) + (1 - y) * link.log_complement(eta))


class Bernoulli(_Events):
    """One event or none. A row's weight multiplies its log-likelihood."""

    name = "bernoulli"

    def _read(
        self, values: Any, trials: Floats | None, weights: Floats, source: ResponseSource
    ) -> Response:
        y, event = source.events(values)
        return replace(super()._read(y, trials, weights, source), event=event)

    def distribution(self, eta: Any, **_: Any) -> Any:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": self.link.log_odds_tensor(eta)}

    def variance(self, mean: Any, **_: Any) -> Floats:
        return mean * (1 - mean)

    def random(self, rng: Any, mean: Any, **_: Any) -> Any:
        return (rng.random(np.shape(mean)) < mean).astype(np.float64)

    def cdf(self, y: Any, mean: Any, **_: Any) -> Floats:
        return np.where(y < 0, 0.0, np.where(y < 1, 1 - mean, 1.0))


class Binomial(_Events):
    """Successes among trials; the mean is the probability of one.

    Without `trials`, the weights are the trials. With them, a weight multiplies the
    log-likelihood, as do weights on a 0/1 response that are not all whole numbers.
    """

    name = "binomial"

    def _read(
        self, values: Any, trials: Floats | None, weights: Floats, source: ResponseSource
    ) -> Response:
        if trials is not None:
            successes = source.numbers(values)
            source.require(
                is_count(successes) & is_count(trials) & (successes <= trials),
                "whole numbers, with successes from 0 up to the trials: p(successes, trials).",
                ("is", successes),
                ("out of", trials),
            )
            source.require(trials.any(keepdims=True), "some trials.", ("is out of", trials))
            return Response(successes / np.maximum(trials, 1), weights * trials, trials, None, True)
        y, event = source.events(values)
        if BINARY.contains(y).all():
            trials = weights if is_count(weights).all() else np.ones(len(y))
            return Response(y, weights, trials, event, True)
        successes = np.rint(y * weights)
        whole = np.abs(y * weights - successes) <= 2e-3 + 1e-7 * weights  # y may have been rounded
        source.require(
            (y >= 0) & (y <= 1) & is_count(weights) & whole,
            "0 or 1, or a proportion of whole successes with the trials as weights=. For counts, "
            "write p(successes, trials) ~. For a proportion without trials, use family='beta'.",
            ("is", y),
            ("with the weight", weights),
        )
        return Response(successes / np.maximum(weights, 1), weights, weights, None, True)

    def log_constant(self, response: Response) -> Floats:
        trials, successes = _trials(response.weights, response.trials), response.observed
        ways = -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)
        return response.repeats * ways

    def distribution(self, eta: Any, *, weights: Any = 1.0, trials: Any = None) -> Any:
        import pymc as pm

        return pm.Binomial, {
            "n": _trials(weights, trials),
            "logit_p": self.link.log_odds_tensor(eta),
        }

    def variance(self, mean: Any, *, weights: Any = 1.0, trials: Any = None) -> Floats:
        return _trials(weights, trials) * mean * (1 - mean)

    def random(self, rng: Any, mean: Any, *, weights: Any = 1.0, trials: Any = None) -> Any:
        return np.asarray(rng.binomial(_trials(weights, trials), mean), dtype=np.float64)

    def cdf(self, y: Any, mean: Any, *, weights: Any = 1.0, trials: Any = None) -> Floats:
        count, n = np.floor(y), _trials(weights, trials)
        below = special.betainc(np.maximum(n - count, 1), np.maximum(count, 0) + 1, 1 - mean)
        return np.where(count < 0, 0.0, np.where(count < n, below, 1.0))


def _trials(weights: Any, trials: Any) -> Any:
    """Each observation's trials, as integers."""
    counts = np.asarray(weights if trials is None else trials)
    if not (valid := is_count(counts)).all():
        raise GAMError(
            f"A binomial observation needs a whole number of trials, but its "
            f"{'weight' if trials is None else 'number of trials'} is {counts[~valid][0]:g}. "
            "Give whole numbers: 1 for a single event."
        )
    return counts.astype(np.int64)
