"""Results for a response in categories, whose expectation is a probability for each."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gampymc.data.source import is_dask
from gampymc.families.categories import Categories
from gampymc.results.fitted import Fitted
from gampymc.results.request import beside, seed_of


def of_category[F: Fitted](fit: F, position: int) -> F:
    """The fit in which the expected response is the probability of one category."""
    family = fit.structure.family
    assert isinstance(family, Categories)
    return replace(fit, structure=replace(fit.structure, family=replace(family, chosen=position)))


def by_category[M: Callable[..., Any]](
    argument: str, *values: str, long: bool = False
) -> Callable[[M], M]:
    """Make a method of `Fit` answer for each category, when its `argument` has one of the `values`.

    Draws get the dimension "category". A frame gets a second level of columns, or if it is `long`
    a column "category" and more rows.
    """

    def decorate(method: Any) -> Any:
        signature = inspect.signature(method)

        @wraps(method)
        def each(fit: Fitted, *args: Any, **options: Any) -> Any:
            family = fit.structure.family
            if not isinstance(family, Categories) or family.chosen is not None:
                return method(fit, *args, **options)
            call = signature.bind(fit, *args, **options)
            call.apply_defaults()
            given = call.arguments
            if given[argument] not in values or is_dask(given.get("data")):
                return method(fit, *args, **options)
            # Every category must see the same effect for a new group.
            seeded = given.get("options", given)
            if not isinstance(seeded.get("random_seed", 0), Integral):
                seeded["random_seed"] = seed_of(seeded["random_seed"])
            views = (of_category(fit, k) for k in range(len(family.levels)))
            parts = [method(view, *call.args[1:], **call.kwargs) for view in views]
            return _joined(parts, pd.Index(family.levels, name="category"), long)

        return each

    return decorate


def _joined(parts: list[Any], levels: pd.Index, long: bool) -> Any:
    first = parts[0]
    if not isinstance(first, pd.DataFrame):
        import xarray

        return xarray.concat(parts, levels, coords="minimal", compat="override").transpose(
            ..., "category"
        )
    if long:
        whole = pd.concat(parts, ignore_index=True)
        codes = np.repeat(np.arange(len(levels)), len(first))
        frame = beside(whole, pd.DataFrame({"category": pd.Categorical.from_codes(codes, levels)}))
    else:
        frame = pd.concat(parts, axis=1, keys=levels).swaplevel(axis=1)
        frame = frame[[(name, level) for name in first for level in levels]]
    frame.attrs = first.attrs
    return frame
