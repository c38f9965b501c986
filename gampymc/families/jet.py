"""Truncated Taylor arithmetic: exact derivatives of code that is written in NumPy ufuncs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from math import comb, factorial, prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from gampymc.arrays import Floats, Integers
from gampymc.errors import unknown
from gampymc.families import series
from gampymc.families.series import Series

type Monomial = tuple[int, ...]
type Partials = dict[Monomial, Any]


@dataclass(frozen=True, eq=False)
class Jet(NDArrayOperatorsMixin):
    """A value together with its partial derivatives up to `order`, which is at most 4.

    Attributes
    ----------
    partials
        Arrays or numbers, by the sorted indices of the variables: ``()`` is the value, and
        ``(0, 0, 1)`` is ∂³/∂x₀²∂x₁. Zeros are left out, and what is the same for every row stays
        a number, so neither costs a pass over the rows. Jets share arrays: never write to one.
        Variables with negative indices are taken only to the second order, all together.
    """

    partials: Partials
    order: int

    @classmethod
    def variable(cls, value: Floats | float, index: int, order: int) -> Jet:
        """The independent variable number `index`, at `value`."""
        return cls({(): value, (index,): 1.0} if order else {(): value}, order)

    def derivative(self, *indices: int) -> Floats:
        """One mixed partial, in the shape of the value. With no indices, the value."""
        partial = self.partials.get(tuple(sorted(indices)), 0.0)
        shape = np.shape(self.partials[()])
        return partial if np.shape(partial) == shape else np.broadcast_to(partial, shape)

    @property
    def delta(self) -> Jet:
        """This jet less its value."""
        return Jet({key: part for key, part in self.partials.items() if key}, self.order)

    def compose(self, function: Series) -> Jet:
        """f(self) = Σ f⁽ᵏ⁾ δᵏ / k!, where δ is this jet less its value."""
        value, *slopes = function(self.partials[()], self.order)
        result: Partials = {(): value}
        delta = self.delta.partials
        if len(delta) == 1:
            ((monomial, part),) = delta.items()
            if len(monomial) == 1 and _is_one(part):  # a variable, whose series is the answer
                result.update((monomial * k, slope) for k, slope in enumerate(slopes, 1))
                return Jet(result, self.order)
        power = delta
        for k, slope in enumerate(slopes, 1):
            if k > 1:
                power = _product(power, delta, self.order)
            coefficient = _times(slope, 1 / factorial(k))
            for monomial, part in power.items():
                _accumulate(result, monomial, _times(coefficient, part))
        return Jet(result, self.order)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Jet:
        # `a += b` arrives with out=, and rebinds the name to the new jet.
        if method != "__call__" or not all(isinstance(a, Jet) for a in options.pop("out", ())):
            return NotImplemented
        if ufunc not in _RULES:
            known = (rule.__name__ for rule in _RULES)
            raise unknown("function in a log-likelihood", ufunc.__name__, known)
        return _RULES[ufunc](*inputs, **options)


def differentiable(function: Series) -> Callable[[Any], Any]:
    """Turn a series, `function(x, order)`, into a function of arrays and of jets."""

    def apply(x: Any) -> Any:
        return x.compose(function) if isinstance(x, Jet) else function(x, 0)[0]

    apply.__doc__ = function.__doc__
    return apply


def value_of(x: Any) -> Any:
    """An array as it is, or a jet without its derivatives."""
    return x.partials[()] if isinstance(x, Jet) else x


def taylor_terms(derivative: Callable[[Any], Any], *arguments: Any) -> Jet:
    """f(arguments) less its value, where `derivative` takes an order for each. Some are jets."""
    powers = [_scaled_powers(each) for each in arguments]
    order = max(each.order for each in arguments if isinstance(each, Jet))
    total = Jet({(): 0.0}, order)
    for orders in product(*(range(len(own)) for own in powers)):
        if 0 < sum(orders) <= order:
            factors = (own[k] for own, k in zip(powers, orders, strict=True) if k)
            total = total + reduce(_multiply, factors) * derivative(orders)
    return total


def _scaled_powers(x: Any) -> list[Any]:
    """δᵏ / k! from k = 0, for as long as it is not zero, where δ is `x` less its value."""
    found: list[Any] = [1.0]
    while isinstance(x, Jet) and (power := found[-1] * x.delta * (1 / len(found))).partials:
        found.append(power)
    return found


def at_rows(rows: Integers, x: Any) -> Any:
    """An array or a jet at some rows. What is the same for every row stays as it is."""
    if isinstance(x, Jet):
        return Jet({key: at_rows(rows, part) for key, part in x.partials.items()}, x.order)
    return x if np.shape(x)[-1:] in ((), (1,)) else x[..., rows]


def summed_at_rows(terms: Sequence[tuple[Integers, Any]], like: Sequence[Any], n_rows: int) -> Any:
    """The terms, each added in at its rows, in the broadcast shape of their arguments `like`."""
    shape = np.broadcast_shapes(*(np.shape(value_of(each)) for each in like), (n_rows,))
    total: Partials = defaultdict(lambda: np.zeros(shape), {(): np.zeros(shape)})
    for rows, term in terms:
        for monomial, part in (term.partials if isinstance(term, Jet) else {(): term}).items():
            total[monomial][..., rows] += part
    orders = [each.order for each in like if isinstance(each, Jet)]
    return Jet(dict(total), orders[0]) if orders else total[()]


softplus = differentiable(series.softplus)
log1p_ratio = differentiable(series.log1p_ratio)
log_gompertz = differentiable(series.log_gompertz)
stirling = differentiable(series.stirling)


def _is_one(part: Any) -> bool:
    return isinstance(part, float) and part == 1.0


def _times(a: Any, b: Any) -> Any:
    return a if _is_one(b) else b if _is_one(a) else a * b


def _accumulate(partials: Partials, monomial: Monomial, part: Any) -> None:
    partials[monomial] = partials[monomial] + part if monomial in partials else part


@cache
def _leibniz(
    left: Sequence[Monomial], right: Sequence[Monomial], order: int
) -> list[tuple[Monomial, Monomial, Monomial, float]]:
    """The terms of the product rule: two partials, where their product goes, and how often."""
    return [
        (a, b, tuple(sorted(a + b)), float(prod(comb((a + b).count(i), a.count(i)) for i in {*a})))
        for a in left
        for b in right
        if len(a) + len(b) <= order and sum(index < 0 for index in a + b) <= 2
    ]


def _product(left: Partials, right: Partials, order: int) -> Partials:
    result: Partials = {}
    for a, b, monomial, count in _leibniz(tuple(left), tuple(right), order):
        _accumulate(result, monomial, _times(_times(count, left[a]), right[b]))
    return result


def _number(constant: Any) -> Any:
    """A mask as zeros and ones, since NumPy's sum of two masks is their union."""
    return constant * 1.0 if getattr(constant, "dtype", None) == np.bool_ else constant


def _operands(a: Any, b: Any) -> tuple[Partials, Partials, int]:
    left: Partials = a.partials if isinstance(a, Jet) else {(): _number(a)}
    right: Partials = b.partials if isinstance(b, Jet) else {(): _number(b)}
    return left, right, a.order if isinstance(a, Jet) else b.order


def _add(a: Any, b: Any) -> Jet:
    left, right, order = _operands(a, b)
    result = dict(left)
    for monomial, part in right.items():
        _accumulate(result, monomial, part)
    return Jet(result, order)


def _subtract(a: Any, b: Any) -> Jet:
    left, right, order = _operands(a, b)
    result = dict(left)
    for monomial, part in right.items():
        result[monomial] = left[monomial] - part if monomial in left else -part
    return Jet(result, order)


def _multiply(a: Any, b: Any) -> Jet:
    left, right, order = _operands(a, b)
    return Jet(_product(left, right, order), order)


def _power(base: Any, exponent: Any) -> Jet:
    if isinstance(exponent, Jet):
        return np.exp(exponent * np.log(base))
    if np.ndim(exponent) == 0 and exponent in (1, 2, 3, 4):  # exact where the base is zero
        return reduce(_multiply, [base] * int(exponent))
    return base.compose(lambda x, order: series.power(x, order, exponent))


def _logaddexp(a: Any, b: Any) -> Jet:
    return a + softplus(b - a)


def _gammaln(x: Any) -> Jet:
    log_x = np.log(x)
    return (x - 0.5) * log_x - x + series.LOG_ROOT_TWO_PI + stirling(log_x)


_RULES: dict[np.ufunc, Callable[..., Jet]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.divide: lambda a, b: a * b**-1.0,
    np.negative: lambda x: _multiply(x, -1.0),
    np.power: _power,
    np.square: lambda x: x * x,
    np.sqrt: lambda x: x**0.5,
    np.reciprocal: lambda x: x**-1.0,
    np.exp: differentiable(series.exp),
    np.expm1: differentiable(series.expm1),
    np.log: differentiable(series.log),
    np.log1p: differentiable(series.log1p),
    np.sinh: differentiable(series.sinh),
    np.cosh: differentiable(series.cosh),
    np.arcsinh: differentiable(series.arcsinh),
    np.logaddexp: _logaddexp,
    special.expit: lambda x: np.exp(-softplus(-x)),
    special.log_expit: lambda x: -softplus(-x),
    special.ndtr: lambda x: np.exp(special.log_ndtr(x)),
    special.log_ndtr: differentiable(series.log_ndtr),
    special.gammaln: _gammaln,
    special.betaln: lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b),
}
