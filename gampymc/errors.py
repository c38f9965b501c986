"""The root error, the root warning, and the errors that many arguments share."""

import difflib
import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

from gampymc.console import printable


class GAMError(ValueError):
    """Any error that gampymc raises on purpose."""

    def __str__(self) -> str:
        return printable(super().__str__())


class GAMWarning(UserWarning):
    """Any warning that gampymc gives."""


def warn(message: str) -> None:
    """Give a `GAMWarning` that points at the caller's own line."""
    warnings.warn(printable(message), GAMWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def unknown(kind: str, name: object, known: Iterable[object]) -> GAMError:
    """The error for a name that is not among `known`: the nearest choice, then the choices."""
    choices = [str(choice) for choice in known]
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(map(repr, choices[:30])) + (", ..." if len(choices) > 30 else "")
    return GAMError(f"Unknown {kind} {name!r}.{hint} The choices are: {listed or 'none'}.")


def positive_count(name: str, value: object) -> int:
    """The argument `name` as an integer from 1 up."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise GAMError(f"{name} is {value!r}, but it must be a positive integer.")
    return int(value)
