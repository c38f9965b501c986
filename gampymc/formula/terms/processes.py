"""Gaussian-process terms whose grid and truncation follow the data."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import MOST_COEFFICIENTS, Basis, Sums, check_size
from gampymc.bases.eigenbasis import ENERGY
from gampymc.bases.kernels import Stationary
from gampymc.bases.penalties import exchangeable
from gampymc.bases.process import NODES_PER_FUNCTION, covering, lattice, tabulate
from gampymc.bases.shrinkage import Shrinkage
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.formula import options
from gampymc.formula.term import Size, Term
from gampymc.formula.terms.autoregression import exact_process
from gampymc.formula.terms.smooths import PlacedBasis, Smoother, varying_points

LARGEST_PROCESS = 400
LARGEST_LEARNED = 240
"""The most functions in a basis, with the length scale given and with it learned."""


class _KernelRule(NamedTuple):
    profile: str
    shape: float
    density: float  # The functions needed for each length scale along an input.
    size: int  # The starting size for one input.


KERNELS = {
    "expsquared": _KernelRule("expsquared", 1.0, 1.7, 36),
    "periodic": _KernelRule("expsquared", 1.0, 1.7, 25),
    "rationalquadratic": _KernelRule("rationalquadratic", 1.0, 3.0, 48),
    "ou": _KernelRule("matern", 0.5, 12.0, 80),
    "matern32": _KernelRule("matern", 1.5, 7.0, 64),
    "matern52": _KernelRule("matern", 2.5, 4.0, 48),
}
_SURFACE_SIZE = 100
_BOUNDARY = 4  # The functions that an input's two ends take up.


@dataclass(frozen=True)
class GaussianProcess(Smoother):
    """A stationary process with sd as its amplitude. Without `corrlen`, that is learned.

    A `period` makes any kernel repeat, with `corrlen` still in the input's units. The kernel
    "periodic" is "expsquared" made to repeat: exp(−2 sin²(πd / period) / (2π corrlen / period)²).
    """

    inputs: tuple[ArrayMapper, ...]  # type: ignore[misc]
    kernel: str = "expsquared"
    corrlen: float | None = None
    period: float | None = None
    energy: float | None = None
    k: int | None = None

    summable = False

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, str) or self.kernel not in KERNELS:
            raise unknown(f"kernel in {self.label}:", self.kernel, KERNELS)
        for name in ("corrlen", "period"):
            if getattr(self, name) is not None:
                options.positive(self.label, name, getattr(self, name))
        if self.energy is not None:
            options.share(self.label, "energy", self.energy)
        if self.k is not None:
            check_size(self.label, options.whole(self.label, "k", self.k, 3), "Lower k.")
        if self.kernel == "periodic" and self.period is None:
            raise GAMError(f"{self.label} has a periodic kernel but no period. Give period=.")
        if self.period is not None and len(self.inputs) > 1:
            raise GAMError(f"{self.label} has a period, which needs a single input. Use te().")

    @property
    def automatic(self) -> bool:
        return self.energy is None and self.k is None

    def too_small(self, size: Size) -> str:
        if self.k:
            return super().too_small(size)
        return (
            f"The basis of {self.label} is too small for the data: its energy is too low. "
            "Leave out energy so that the basis sizes itself."
        )

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        markov = self.kernel == "ou" and len(self.inputs) == 1 and not (self.period or self.point)
        wanted = markov and self.automatic and size is None
        exact = exact_process(self.label, self.inputs[0], self.corrlen, rows) if wanted else None
        return exact or super().build(rows, size)

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        at = varying_points(self.label, rows, self.inputs).points
        rule, dimensions = KERNELS[self.kernel], len(self.inputs)
        radius = (self.period or 0) / (2 * np.pi)
        # In several dimensions the same accuracy is out of reach for the rough kernels.
        density = rule.density if dimensions == 1 else min(rule.density, 4) * 0.8

        def nodes_for(count: int) -> tuple[Floats, float, float]:
            """The nodes for `count` functions, their step, and the length that they cover."""
            if self.period:
                step = self.period / (NODES_PER_FUNCTION * count)
                nodes = at.min() + step * np.arange(NODES_PER_FUNCTION * count)[:, None]
                return nodes, step, self.period
            nodes, step = lattice(at, NODES_PER_FUNCTION * count)
            return nodes, step, step * len(nodes) ** (1 / dimensions)

        most, size = self.largest(copies), self.k or size
        count = cast(int, size) or min(most, rule.size if dimensions == 1 else _SURFACE_SIZE)
        nodes, step, length = nodes_for(count)
        if self.corrlen and size is None:
            needed = min(most, (density * length / self.corrlen + _BOUNDARY) ** dimensions)
            if needed > count:
                count = math.ceil(needed)
                nodes, step, length = nodes_for(count)

        learned = self.corrlen is None
        across = max(count ** (1 / dimensions) - _BOUNDARY / dimensions, 1)
        corrlen = self.corrlen or density * length / across
        kernel = Stationary(rule.profile, corrlen, 1.0, rule.shape, self.period, radius)
        energy = self.energy or (ENERGY if size is None or learned else 1.0)
        kept = count if self.energy is None else most
        basis = covering(self.inputs, kernel, nodes, step, energy, kept, learned)
        prior = exchangeable(basis.size)
        if learned:
            prior = replace(prior, correlation=tabulate(basis, kernel, length / 4))
        return PlacedBasis(basis, count, prior)

    def sums(self, basis: Basis, table: Table, by: ArrayMapper | None = None) -> tuple[Sums, ...]:
        return super().sums(basis, table) if by is None else ()

    def prior(
        self, placed: PlacedBasis, sums: tuple[Sums, ...], multiplied: bool = False
    ) -> Shrinkage:
        return cast(Shrinkage, placed.prior)

    def centre(self, sums: tuple[Sums, ...]) -> Floats:
        return sums[0].means

    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> int:
        return min(math.ceil(cast(int, size) * growth.max() ** len(growth)), self.largest(copies))

    def largest(self, copies: int) -> int:
        largest = LARGEST_PROCESS if self.corrlen else LARGEST_LEARNED
        return max(8, min(largest, MOST_COEFFICIENTS // copies))
