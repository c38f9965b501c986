"""The series of Tweedie's density for PyMC, which has none. It runs under Numba and in Python."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from gampymc.arrays import Floats
from gampymc.families.tweedie_series import with_slopes


class LogSeriesOp(Op):
    """`with_slopes`, of three vectors."""

    __props__ = ()

    def make_node(self, *vectors: Any) -> Apply:
        inputs = [pt.cast(each, "float64") for each in vectors]
        return Apply(self, inputs, [pt.dvector() for _ in range(3)])

    def perform(self, node: Apply, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        for output, found in zip(outputs, with_slopes(*map(np.array, inputs)), strict=True):
            output[0] = found

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1], cotangents[0] * outputs[2], inputs[2].zeros_like()]


@numba_funcify.register(LogSeriesOp)
def _compile(op: LogSeriesOp, **_: Any) -> Any:
    @numba_njit
    def call(level: Floats, log_shape: Floats, wanted: Floats) -> Any:
        return with_slopes(level.copy(), log_shape.copy(), wanted.copy())

    return call


def log_series(level: Any, log_shape: Any, wanted: Any) -> Any:
    """`tweedie_series.log_series`, of tensors."""
    arrays = pt.broadcast_arrays(level, log_shape, wanted)
    value, *_ = LogSeriesOp().make_node(*(each.ravel() for each in arrays)).outputs
    return value.reshape(arrays[0].shape)
