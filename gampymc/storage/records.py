"""Objects as a flat list of JSON records and one run of bytes, and back again.

A record refers only to those before it, and an object that is shared is written once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gampymc.distribution_spec import DistributionSpec
from gampymc.errors import GAMError
from gampymc.families import FAMILIES, Family, get_family
from gampymc.formula.specification import Specification
from gampymc.priors import StatedPrior
from gampymc.storage.schema import DATACLASSES, Record

_TAGS = {kind: tag for tag, kind in DATACLASSES.items()}
_NUMERIC = "fiub"


class Writer:
    """It takes objects apart.

    Attributes
    ----------
    own : list
        What only the user can supply, such as their functions. Records hold positions in it.
    """

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.own: list[Any] = []
        self._chunks: list[NDArray[np.uint8]] = []
        self._length = 0
        self._written: dict[int, tuple[int, Any]] = {}  # It holds the object, to keep its id taken.

    def bytes(self) -> NDArray[np.uint8]:
        return np.concatenate(self._chunks)

    def write(self, value: Any) -> Any:
        """Record `value`, and give the field that stands for it."""
        if isinstance(value, np.generic) and value.dtype.kind in _NUMERIC:
            return value.item()
        if isinstance(value, str | int | float | None):
            return value
        if type(value) is tuple:
            return list(map(self.write, value))
        if id(value) not in self._written:
            tag, parts = self._split(value)
            self.records.append((tag, {name: self.write(part) for name, part in parts.items()}))
            self._written[id(value)] = len(self.records) - 1, value
        return {"record": self._written[id(value)][0]}

    def _split(self, value: Any) -> Record:
        if type(value) in _TAGS:
            return _TAGS[type(value)], {f.name: getattr(value, f.name) for f in fields(value)}
        match value:
            case np.ndarray() if value.dtype.kind in _NUMERIC:
                return "array", self._array(value)
            case dict() if all(isinstance(key, str) for key in value):
                return "dict", value
            case pd.Categorical():
                levels = tuple(value.categories.tolist())
                return "categorical", {"codes": value.codes, "levels": levels}
            case np.ufunc() if value is vars(np).get(name := value.__name__):
                return "ufunc", {"name": name}
            case Specification():
                return "specification", {"formula": value.formula}
            case Family():
                built_in = FAMILIES.get(value.name) is type(value)
                return "family", {"name": value.name, "link": value.link_name, "own": not built_in}
            case StatedPrior():
                if value.recipe is None:
                    raise GAMError(
                        f"The prior {value} cannot be saved, since it is defined by Python code. "
                        "Fit with one of PyMC's standard distributions, or a truncation or "
                        "mixture of them."
                    )
                return "prior.stated", {"recipe": value.recipe}
        self.own.append(value)
        return "own", {"position": len(self.own) - 1}

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        # The layout is kept because BLAS rounds differently for a transpose.
        by_column = array.ndim > 1 and abs(array.strides[0]) < abs(array.strides[-1])
        order: Any = "F" if by_column and min(array.shape) > 1 else "C"
        self._chunks.append(np.ravel(array, order).view(np.uint8))
        start, self._length = self._length, self._length + array.nbytes
        return {"dtype": array.dtype.str, "shape": array.shape, "order": order, "start": start}


def read(
    records: Sequence[Record], data: NDArray[np.uint8], own: Sequence[Any], family: Any
) -> Any:
    """The object of the last record. `own` and `family` are what the user supplied."""

    def array(dtype: str, shape: tuple[int, ...], order: Any, start: int) -> NDArray[Any]:
        kind = np.dtype(dtype)
        if kind.kind not in _NUMERIC:
            raise TypeError(f"An array has the type {dtype}.")
        flat = np.frombuffer(data, kind, math.prod(shape), start)
        return flat.reshape(shape, order=order).astype(kind.newbyteorder("="))

    builders: dict[str, Callable[..., Any]] = DATACLASSES | {
        "array": array,
        "dict": dict,
        "categorical": lambda codes, levels: pd.Categorical.from_codes(codes, pd.Index(levels)),
        "ufunc": _ufunc,
        "specification": Specification.from_formula,
        "family": lambda name, link, own: get_family(family if own else name, link),
        "prior.stated": lambda recipe: StatedPrior(DistributionSpec.build(recipe)),
        "own": lambda position: own[position],
    }
    objects: list[Any] = []

    def value(field: Any) -> Any:
        if isinstance(field, list):
            return tuple(map(value, field))
        return objects[field["record"]] if isinstance(field, dict) else field

    for tag, parts in records:
        objects.append(builders[tag](**{name: value(part) for name, part in parts.items()}))
    return objects[-1]


def _ufunc(name: str) -> np.ufunc:
    if not isinstance(function := vars(np).get(name), np.ufunc):
        raise TypeError(f"{name} is not a NumPy ufunc.")
    return function
