"""The algebra's constants, polynomials, hinges and B-splines.

Each takes `prior`, a `(mean, precision)` pair that is taken literally, and `name`, its label.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, check_size
from gampymc.bases.composite import Stack
from gampymc.bases.plain import Constant, Hinges, Powers
from gampymc.bases.spline import Spline
from gampymc.data.expression import x
from gampymc.errors import GAMError
from gampymc.formula import options
from gampymc.formula.algebra.formulas import AlgebraTerm, Formula, functions_of
from gampymc.formula.algebra.priors import AlgebraPrior, Joined, Rough, Stated, Unstated
from gampymc.priors import UserPrior

HIGHEST_ORDER = 10


def Scalar(prior: Any = None, name: str | None = None) -> Formula:
    """A constant. ``Scalar() * x`` is a slope."""
    return one_term("Scalar()", Constant(), Unstated(np.ones(1)), prior, name)


def Function(function: Callable[[Any], Any], prior: Any = None, name: str | None = None) -> Formula:
    """One coefficient times a function of the input."""
    basis = functions_of("The argument of Function", [function])
    text = f"Function({getattr(function, '__name__', function)})"
    return one_term(text, basis, Unstated(), prior, name)


def Polynomial(degrees: Sequence[float], prior: Any = None, name: str | None = None) -> Formula:
    """The input to each of the powers in `degrees`."""
    powers = options.numbers("Polynomial", "degrees", degrees, 1)
    zeros = powers == 0
    default = Unstated(zeros / zeros.sum() if zeros.any() else None)
    text = f"Polynomial([{', '.join(f'{power:g}' for power in powers)}])"
    return one_term(text, Powers(x, powers), default, prior, name)


def ReLU(grid: ArrayLike, prior: Any = None, name: str | None = None) -> Formula:
    """For each inner point c of the grid, c − t where the input t is above c, and 0 elsewhere."""
    points = options.increasing("ReLU", "grid", grid, 3)
    basis = Hinges(x, points[1:-1], -np.inf, 0.0)
    return one_term(call_text("ReLU", points), basis, Unstated(), prior, name)


def FlippedReLU(grid: ArrayLike, prior: Any = None, name: str | None = None) -> Formula:
    """For each inner point c of the grid, c − t where the input t is below c, and 0 elsewhere."""
    points = options.increasing("FlippedReLU", "grid", grid, 3)
    basis = Hinges(x, points[1:-1], 0.0, np.inf)
    return one_term(call_text("FlippedReLU", points), basis, Unstated(), prior, name)


def Lines(grid: ArrayLike, prior: Any = None, name: str | None = None) -> Formula:
    """For each point c of the grid, c − t at the input t."""
    points = options.numbers("Lines", "grid", grid, 1)
    basis = Hinges(x, points, -np.inf, np.inf)
    return one_term(call_text("Lines", points), basis, Unstated(), prior, name)


def BSpline1d(
    grid: ArrayLike,
    order: int = 3,
    extrapolate: bool = True,
    prior: Any = None,
    mu_basis: Sequence[Callable[[Any], Any]] | None = None,
    mu_hyper: Any = None,
    name: str | None = None,
) -> Formula:
    """``len(grid) + order − 2`` B-splines of degree ``order − 1``, with knots at the grid.

    Without a prior they get a roughness penalty whose strength is learned.

    Parameters
    ----------
    extrapolate : bool
        Whether the functions go on as straight lines beyond the grid. If not, they are zero there.
    mu_basis : list of callables, optional
        Further functions, which come first.
    mu_hyper : (mean, precision), optional
        Their prior.
    """
    points = options.increasing("BSpline1d", "grid", grid, 2)
    degree = options.whole("BSpline1d", "order", order, 1) - 1
    if order > HIGHEST_ORDER:
        raise GAMError(f"BSpline1d has order={order}, and the limit is {HIGHEST_ORDER}. Lower it.")
    check_size("BSpline1d", len(points) + degree - 1, "Use a coarser grid.")
    knots = np.pad(points, degree, mode="reflect", reflect_type="odd")
    spline = Spline.on_knots(x, knots, degree, bool(extrapolate))
    default = Rough() if spline.size > 2 else Unstated(np.ones(spline.size))
    text = call_text("BSpline1d", points, order=order)
    return one_term(text, spline, default, prior, name, mu_basis, mu_hyper)


def one_term(
    text: str,
    basis: Basis,
    default: AlgebraPrior,
    prior: Any,
    name: str | None,
    mu_basis: Any = None,
    mu_hyper: Any = None,
    sd: UserPrior | None = None,
) -> Formula:
    """A formula of one basis, after any mean functions."""
    chosen = default if prior is None else Stated.read(text, prior, basis.size)
    if mu_basis:
        means = functions_of(f"The mu_basis of {text}", mu_basis)
        owner = f"the mu_basis of {text}"
        first = Unstated() if mu_hyper is None else Stated.read(owner, mu_hyper, means.size)
        basis, chosen = Stack((means, basis)), Joined((first, chosen))
    elif mu_hyper is not None:
        raise GAMError(f"{text} has mu_hyper but no mu_basis. Give both, or neither.")
    return Formula([AlgebraTerm(name, text, basis, chosen, sd)])


def call_text(constructor: str, grid: Floats, **arguments: Any) -> str:
    """How a term on a grid prints."""
    listed = "".join(f", {name}={value!s:.40}" for name, value in arguments.items())
    return f"{constructor}({len(grid)} points from {grid[0]:g} to {grid[-1]:g}{listed})"
