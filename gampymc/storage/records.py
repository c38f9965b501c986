"""Objects as JSON, by the types of `schema`, and back again. An object that is shared stays shared.

In the JSON a list is a tuple, and an object has one key, which says what it is:

    {"array": name}         an array, which is named after its place in the tree
    {"same": name}          the record that was first written at that place
    {type: {fields}}        a record
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from gampymc.errors import GAMError
from gampymc.families import FAMILIES, Family, get_family
from gampymc.priors import UserPrior
from gampymc.storage.schema import TYPES

NUMERIC = "fiub"
"""The kinds of array that a file holds."""

_TYPE_OF = {entry.cls: name for name, entry in TYPES.items()}


class Writer:
    """It takes objects apart.

    Attributes
    ----------
    arrays : by name
    functions : list
        What only the user can supply: their functions, and any options of those that are not plain
        data. Records hold positions in it.
    """

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.functions: list[Any] = []
        self._written: dict[int, tuple[Any, Any]] = {}  # Holding the object keeps its id taken.

    def write(self, value: Any, name: str = "fit") -> Any:
        """The JSON for `value`, at the place of this `name`."""
        if isinstance(value, np.generic) and value.dtype.kind in NUMERIC:
            return value.item()
        if isinstance(value, str | int | float | None):
            return value
        if type(value) is tuple or isinstance(value, pd.Index):
            return [self.write(each, f"{name}/{i}") for i, each in enumerate(value)]
        if id(value) in self._written:
            return self._written[id(value)][0]
        if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC:
            self.arrays[name], self._written[id(value)] = value, ({"array": name}, value)
            return {"array": name}
        self._written[id(value)], (kind, fields) = ({"same": name}, value), self._split(value)
        return {kind: {key: self.write(each, _below(name, key)) for key, each in fields.items()}}

    def _split(self, value: Any) -> tuple[str, dict[str, Any]]:
        if isinstance(value, UserPrior) and value.spec is None:
            raise GAMError(
                f"The prior {value} cannot be saved, since it is defined by Python code. Fit with "
                "one of PyMC's standard distributions, or a truncation or mixture of them."
            )
        foreign = isinstance(value, np.ufunc) and value is not vars(np).get(value.__name__)
        if type(value) in _TYPE_OF and not foreign:
            return _TYPE_OF[type(value)], TYPES[_TYPE_OF[type(value)]].split(value)
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return "map", value
        if isinstance(value, Family):
            own = FAMILIES.get(value.name) is not type(value)
            every = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)[1:]}
            # Those that are not plain data come with the family at loading.
            plain = {key: each for key, each in every.items() if not functions_of(each)}
            named = {"name": value.name, "link": value.link_name, "own": own}
            return "family", named | {"settings": plain}
        self.functions.append(value)
        return "function", {"position": len(self.functions) - 1}


class Reader:
    """It puts objects together, with the `functions` and the `family` that the user supplied."""

    def __init__(self, functions: Sequence[Any] = (), family: Any = None) -> None:
        self._functions, self._family = functions, family
        self._read: dict[str, Any] = {}

    def read(self, node: Any, array: Callable[[str], np.ndarray], name: str = "fit") -> Any:
        """The object that some JSON stands for. `array` gives one by its name."""
        if isinstance(node, list):
            return tuple(self.read(each, array, f"{name}/{i}") for i, each in enumerate(node))
        if not isinstance(node, dict):
            return node
        [(kind, body)] = node.items()
        if kind == "array" and body not in self._read:
            self._read[body] = array(body)
        if kind in ("array", "same"):
            return self._read[body]
        fields = {key: self.read(each, array, _below(name, key)) for key, each in body.items()}
        return self._read.setdefault(name, self.join(kind, fields))

    def join(self, kind: str, fields: dict[str, Any]) -> Any:
        """The object of a record whose fields are objects already."""
        match kind:
            case "map":
                return fields
            case "function":
                return self._functions[fields["position"]]
            case "family":
                return self._named_family(**fields)
        return TYPES[kind].join(fields)

    def _named_family(self, name: str, link: str, own: bool, settings: dict[str, Any]) -> Family:
        if own and getattr(self._family, "name", None) != name:
            raise GAMError(
                f"The saved model has your own family, {name!r}, and a file holds no code. Pass "
                "its class, as in gm.load(path, family=MyFamily)."
            )
        return dataclasses.replace(get_family(self._family if own else name, link), **settings)


def functions_of(value: Any) -> list[Any]:
    """What the records of `value` leave out, in the order in which they refer to it."""
    writer = Writer()
    writer.write(value)
    return writer.functions


def _below(name: str, field: str) -> str:
    return f"{name}/{quote(field, safe='(),=', errors='surrogatepass')}"
