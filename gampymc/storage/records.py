"""Objects as the records of `schema`, and back again. An object that is shared stays shared."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gampymc.errors import GAMError
from gampymc.families import FAMILIES, Family, get_family
from gampymc.priors import UserPrior
from gampymc.storage.archive import NUMERIC, Record
from gampymc.storage.schema import TYPES

_TYPE_OF = {entry.cls: name for name, entry in TYPES.items()}


class Writer:
    """It takes objects apart.

    Attributes
    ----------
    functions : list
        What only the user can supply: their functions, and any options of those that are not plain
        data. Records hold positions in it.
    """

    def __init__(self) -> None:
        self.functions: list[Any] = []
        self._written: dict[int, tuple[Record, Any]] = {}  # Holding the object keeps its id taken.

    def write(self, value: Any) -> Any:
        """The field that stands for `value`."""
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in NUMERIC:
            return value if isinstance(value, np.ndarray) else value.item()
        if isinstance(value, str | int | float | None):
            return value
        if type(value) is tuple or isinstance(value, pd.Index):
            return tuple(map(self.write, value))
        if id(value) not in self._written:
            kind, fields = self._split(value)
            record = Record(kind, {name: self.write(field) for name, field in fields.items()})
            self._written[id(value)] = record, value
        return self._written[id(value)][0]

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
            settings = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)[1:]}
            return "family", {
                "name": value.name,
                "link": value.link_name,
                "own": own,
                "settings": _plain(settings),
            }
        self.functions.append(value)
        return "function", {"position": len(self.functions) - 1}


class Reader:
    """It puts objects together, with the `functions` and the `family` that the user supplied."""

    def __init__(self, functions: Sequence[Any] = (), family: Any = None) -> None:
        self._functions, self._family = functions, family
        self._read: dict[Record, Any] = {}

    def read(self, field: Any) -> Any:
        """The object that `field` stands for."""
        if isinstance(field, tuple):
            return tuple(map(self.read, field))
        if not isinstance(field, Record):
            return field
        if field not in self._read:
            fields = {name: self.read(each) for name, each in field.fields.items()}
            self._read[field] = self._join(field.type, fields)
        return self._read[field]

    def _join(self, kind: str, fields: dict[str, Any]) -> Any:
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


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """A family's settings that are plain data. Any others come with the family at loading."""
    return {name: value for name, value in settings.items() if not functions_of(value)}


def functions_of(value: Any) -> list[Any]:
    """What the records of `value` leave out, in the order in which they refer to it."""
    writer = Writer()
    writer.write(value)
    return writer.functions
