"""Distributions that PyMC lacks, in the form that `Family.distribution` returns."""

from collections.abc import Callable
from typing import Any


class Custom:
    """A stand-in for a PyMC distribution's class, whose arguments are given by name and in order.

    `logp(value, *arguments)` and `draw(*arguments, size)` are as for `pm.CustomDist`, as is
    `logcdf`, which censoring needs.
    """

    def __init__(
        self,
        name: str,
        logp: Callable[..., Any],
        draw: Callable[..., Any],
        logcdf: Callable[..., Any] | None = None,
    ) -> None:
        self.__name__ = name
        self._options = {"class_name": name, "logp": logp, "dist": draw, "logcdf": logcdf}

    def __call__(self, name: str, observed: Any = None, dims: Any = None, **arguments: Any) -> Any:
        import pymc as pm

        inputs = arguments.values()
        return pm.CustomDist(name, *inputs, observed=observed, dims=dims, **self._options)

    def dist(self, size: Any = None, **arguments: Any) -> Any:
        import pymc as pm

        return pm.CustomDist.dist(*arguments.values(), size=size, **self._options)


def shaped(size: Any, *arguments: Any) -> Any:
    """The size of a draw: the one asked for, or else that of the broadcast arguments."""
    import pytensor.tensor as pt
    from pymc.distributions.shape_utils import rv_size_is_none

    return pt.broadcast_shape(*arguments) if rv_size_is_none(size) else size
