"""The options that terms take, and checks that return a value in its plain form."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError

_SMOOTH = "k", "by", "knots", "period", "bs", "m", "id", "fx", "pc", "xt"
OPTIONS = {
    "s": (*_SMOOTH, "shape"),
    "te": (*_SMOOTH, "d"),
    "ti": (*_SMOOTH, "d"),
    "t2": (*_SMOOTH, "d", "full"),
    "gp": ("kernel", "corrlen", "period", "energy", "by"),
    "re": ("by",),
    "ar": ("by",),
    "fs": ("k", "knots", "period", "m"),
    "mrf": ("graph", "mix"),
}
"""Those of each function that makes a term in a string."""


def positive(owner: str | None, name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise GAMError(f"{owner} has {name}={value!r}. Give a positive number.")
    return float(value)


def whole(owner: str | None, name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise GAMError(f"{owner} has {name}={value!r}. Give a whole number, at least {least}.")
    return int(value)


def flag(owner: str | None, name: str, value: Any) -> bool:
    """It is off if left out."""
    if value not in (None, True, False):
        raise GAMError(f"{owner} has {name}={value!r}. Give TRUE or FALSE.")
    return bool(value)


def share(owner: str | None, name: str, value: Any) -> float:
    if positive(owner, name, value) > 1:
        raise GAMError(f"{owner} has {name}={value!r}. Give a share above 0 and at most 1.")
    return float(value)


def numbers(owner: str | None, name: str, value: Any, least: int) -> Floats:
    """A flat list of at least `least` finite numbers."""
    listed = np.asarray(value, dtype=object)
    flat = listed.ravel()
    real = listed.ndim > 0 and len(flat) == len(listed) and all(isinstance(v, Real) for v in flat)
    if not real or len(flat) < least or not np.isfinite(flat.astype(float)).all():
        dates = f" For dates, write {name}=K, and pass constants={{'K': pd.to_datetime([...])}}."
        dates *= name == "knots" and any(isinstance(v, str) for v in flat)
        raise GAMError(
            f"{owner} has {name}={value!r:.80}. Give a list of at least {least} finite numbers."
            + dates
        )
    return flat.astype(float)


def increasing(owner: str | None, name: str, value: Any, least: int) -> Floats:
    """At least `least` distinct numbers, sorted."""
    values = np.sort(numbers(owner, name, value, least))
    repeats = values[1:][np.diff(values) == 0]
    if len(repeats):
        raise GAMError(f"{owner} has {repeats[0]:g} twice in its {name}. Give each value once.")
    return values
