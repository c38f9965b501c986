"""The algebra's Gaussian processes.

Each evaluates its kernel on `grid`, decomposes it as UΛU', and interpolates the leading columns of
UΛ^½ linearly. Their weights are Normal(0, sd²). Below, d is distance and `sigma` is a variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gampymc.bases.eigenbasis import ENERGY, on_grid
from gampymc.bases.kernels import Kernel, Stationary, UserKernel
from gampymc.data.expression import x
from gampymc.errors import GAMError
from gampymc.formula import options
from gampymc.formula.algebra.constructors import call_text, one_term
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.algebra.priors import AlgebraPrior, Amplitude, Stated
from gampymc.parallel import one_blas_thread
from gampymc.priors import UserPrior, read_prior

LARGEST_GRID = 5_000
"""The most points in a grid, whose kernel matrix is decomposed."""

LARGEST_NU = 30
"""A smoother Matérn kernel is as good as the squared exponential."""

_FIRST_SIZE = 200  # The most functions of a default truncation, until a fit needs more.

type Means = Sequence[Callable[[Any], Any]] | None


def ExpSquared1d(
    grid: ArrayLike,
    corrlen: float,
    sigma: float,
    prior: Any = None,
    mu_basis: Means = None,
    mu_hyper: Any = None,
    energy: float | None = None,
    sd: Any = None,
    name: str | None = None,
) -> Formula:
    """A Gaussian process with the kernel sigma · exp(−d² / (2 corrlen²)).

    Parameters
    ----------
    prior : (mean, precision), optional
        A literal prior for the weights, in place of a learned sd.
    mu_basis : list of callables, optional
        Mean functions, which come first.
    mu_hyper : (mean, precision), optional
        Their prior.
    energy : float, optional
        The share of the kernel's trace that the basis must reach. By default it keeps all that
        matters to the fit, or as many functions as the `prior` has entries.
    sd : number or PyMC distribution, optional
        By default it is learned. ``sd=1`` pins the kernel exactly as written.
    name : str, optional
        The term's label.
    """
    kernel, shown = Stationary("expsquared", corrlen, sigma), {"corrlen": corrlen, "sigma": sigma}
    return _process(
        "ExpSquared1d", kernel, shown, grid, prior, mu_basis, mu_hyper, energy, sd, name
    )


def ExpSineSquared1d(
    grid: ArrayLike,
    corrlen: float,
    sigma: float,
    period: float,
    prior: Any = None,
    mu_basis: Means = None,
    mu_hyper: Any = None,
    energy: float | None = None,
    sd: Any = None,
    name: str | None = None,
) -> Formula:
    """The kernel sigma · exp(−2 sin²(πd / period) / corrlen²), with `ExpSquared1d`'s options."""
    kernel = Stationary("expsquared", corrlen, sigma, period=period)
    shown = {"corrlen": corrlen, "sigma": sigma, "period": period}
    rest = prior, mu_basis, mu_hyper, energy, sd, name
    return _process("ExpSineSquared1d", kernel, shown, grid, *rest)


def RationalQuadratic1d(
    grid: ArrayLike,
    corrlen: float,
    sigma: float,
    alpha: float,
    prior: Any = None,
    mu_basis: Means = None,
    mu_hyper: Any = None,
    energy: float | None = None,
    sd: Any = None,
    name: str | None = None,
) -> Formula:
    """The kernel sigma · (1 + d² / (2 alpha corrlen²))^−alpha, with `ExpSquared1d`'s options."""
    kernel = Stationary("rationalquadratic", corrlen, sigma, alpha)
    shown = {"corrlen": corrlen, "sigma": sigma, "alpha": alpha}
    rest = prior, mu_basis, mu_hyper, energy, sd, name
    return _process("RationalQuadratic1d", kernel, shown, grid, *rest)


def OrnsteinUhlenbeck1d(
    grid: ArrayLike,
    corrlen: float,
    sigma: float,
    prior: Any = None,
    mu_basis: Means = None,
    mu_hyper: Any = None,
    energy: float | None = None,
    sd: Any = None,
    name: str | None = None,
) -> Formula:
    """The kernel sigma · exp(−d / corrlen), with `ExpSquared1d`'s options."""
    kernel, shown = Stationary("matern", corrlen, sigma, 0.5), {"corrlen": corrlen, "sigma": sigma}
    rest = prior, mu_basis, mu_hyper, energy, sd, name
    return _process("OrnsteinUhlenbeck1d", kernel, shown, grid, *rest)


def Matern1d(
    grid: ArrayLike,
    corrlen: float,
    sigma: float,
    nu: float,
    prior: Any = None,
    mu_basis: Means = None,
    mu_hyper: Any = None,
    energy: float | None = None,
    sd: Any = None,
    name: str | None = None,
) -> Formula:
    """The Matérn kernel of order `nu` in √(2 nu) d / corrlen, with `ExpSquared1d`'s options."""
    if options.positive("Matern1d", "nu", nu) > LARGEST_NU:
        raise GAMError(f"Matern1d has nu={nu}, and the limit is {LARGEST_NU}. Use ExpSquared1d.")
    kernel = Stationary("matern", corrlen, sigma, nu)
    shown = {"corrlen": corrlen, "sigma": sigma, "nu": nu}
    return _process("Matern1d", kernel, shown, grid, prior, mu_basis, mu_hyper, energy, sd, name)


def WhiteNoise1d(
    grid: ArrayLike,
    sigma: float,
    prior: Any = None,
    mu_basis: Means = None,
    mu_hyper: Any = None,
    energy: float = 1.0,
    sd: Any = None,
    name: str | None = None,
) -> Formula:
    """The kernel sigma · I, a piecewise linear function, with `ExpSquared1d`'s options."""
    kernel, shown = Stationary("white", 1.0, sigma), {"sigma": sigma}
    return _process(
        "WhiteNoise1d", kernel, shown, grid, prior, mu_basis, mu_hyper, energy, sd, name
    )


def create_from_kernel1d(kernel: Callable[..., Any]) -> Callable[..., Formula]:
    """A constructor like `ExpSquared1d` for your own ``kernel(x1, x2, **options)``.

    The kernel is only ever called on two (m, 1) arrays, and gives the (m, m) covariances.
    """
    if not callable(kernel):
        raise GAMError(f"create_from_kernel1d takes a function, not {kernel!r:.80}.")

    def constructor(
        grid: ArrayLike,
        prior: Any = None,
        mu_basis: Means = None,
        mu_hyper: Any = None,
        energy: float | None = None,
        sd: Any = None,
        name: str | None = None,
        **arguments: Any,
    ) -> Formula:
        own, rest = UserKernel(kernel, arguments), (prior, mu_basis, mu_hyper, energy, sd, name)
        return _process(getattr(kernel, "__name__", "kernel"), own, arguments, grid, *rest)

    return constructor


def _process(
    constructor: str,
    kernel: Kernel,
    arguments: dict[str, Any],
    grid: ArrayLike,
    prior: Any,
    mu_basis: Means,
    mu_hyper: Any,
    energy: float | None,
    sd: Any,
    name: str | None,
) -> Formula:
    if isinstance(kernel, Stationary):
        for argument, value in arguments.items():
            options.positive(constructor, argument, value)
    points = options.increasing(constructor, "grid", grid, 2)
    if len(points) > LARGEST_GRID:
        raise GAMError(
            f"The grid of {constructor} has {len(points):,} points, and the limit is "
            f"{LARGEST_GRID:,}. Use a coarser one."
        )
    if prior is not None and sd is not None:
        raise GAMError(f"{constructor} has both prior and sd. Give one of them.")
    with one_blas_thread():  # On a busy machine, more make the eigensolver many times slower.
        if energy is not None:
            basis = on_grid(x, kernel, points, options.share(constructor, "energy", energy))
        elif count := Stated.length(prior):
            basis = on_grid(x, kernel, points, 1.0, count)
        else:
            basis = replace(on_grid(x, kernel, points, ENERGY, _FIRST_SIZE), automatic=True)

    default: AlgebraPrior = Amplitude()
    stated = None if sd is None else read_prior(f"sd of {constructor}", sd)
    if isinstance(stated, np.ndarray):
        precision = options.positive(constructor, "sd", stated.tolist()) ** -2
        default = Stated(np.zeros(basis.size), precision * np.eye(basis.size))
    if stated is not None:
        arguments = {**arguments, "sd": stated}
    text = call_text(constructor, points, **arguments)
    learned = stated if isinstance(stated, UserPrior) else None
    return one_term(text, basis, default, prior, name, mu_basis, mu_hyper, learned)
