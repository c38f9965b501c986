"""The user's own functions and families: no file holds code, so they are supplied at loading.

A file holds some of their values instead, by which to tell that the same ones have come back.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.composite import leaves
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.bases.kernels import UserKernel
from gampymc.errors import GAMError
from gampymc.families import FAMILIES
from gampymc.formula.algebra import Formula
from gampymc.results.fitted import Fitted
from gampymc.storage.records import Writer
from gampymc.storage.schema import Record

_PROBES = 16


def functions_of(value: Any) -> list[Any]:
    """What the records of `value` leave out, in the order in which they refer to it."""
    writer = Writer()
    writer.write(value)
    return writer.own


def require(records: Sequence[Record], formula: Any, family: Any) -> list[Any]:
    """The functions that the records need, once it is clear that the user supplied everything."""
    for tag, parts in records:
        if tag == "family" and parts["own"] and getattr(family, "name", None) != parts["name"]:
            raise GAMError(
                f"The saved model has your own family, {parts['name']!r}, and a file holds no "
                "code. Pass its class, as in gm.load(path, family=MyFamily)."
            )
    count = sum(tag == "own" for tag, _ in records)
    functions = functions_of(formula) if count and isinstance(formula, Formula) else []
    if len(functions) != count:
        given = "" if formula is None else f", but the formula given has {len(functions)}"
        raise GAMError(
            f"The saved model has {count} function(s) of your own{given}. A file holds no code: "
            "pass the Formula that was fitted, as in gm.load(path, formula=formula)."
        )
    return functions


def fingerprints(fit: Fitted) -> dict[str, Floats]:
    """Values of the user's code at a few training rows, by the name that errors give it."""
    structure, family = fit.structure, fit.structure.family
    rows = np.unique(np.linspace(0, len(fit.response) - 1, _PROBES).astype(int))
    found = {}
    if FAMILIES.get(family.name) is not type(family):
        eta, logs = np.full(len(rows), 0.4), np.full((len(family.parameters), len(rows)), 0.3)
        with np.errstate(all="ignore"):
            found["The family"] = family.log_likelihood(fit.response.take(rows), eta, *logs)
    for label, term in structure.by_label.items():
        if not functions_of(term.basis):
            continue
        found[f"The term {label!r}"] = term.basis.rows(fit.observations.table.take(rows)).value
        for i, leaf in enumerate(leaves(term.basis)):
            if isinstance(leaf, Eigenbasis) and isinstance(leaf.kernel, UserKernel):
                nodes = leaf.nodes[:: len(leaf.nodes) // _PROBES + 1]
                found[f"The kernel of {label!r} (factor {i})"] = leaf.kernel(nodes, nodes)
    return found


def verify(fit: Fitted, saved: dict[str, Floats]) -> None:
    """Refuse functions or a family that do not give what they gave when the fit was saved."""
    for name, values in fingerprints(fit).items() if saved else ():
        size = np.abs(np.nan_to_num(saved[name], posinf=0, neginf=0)).max(axis=0)
        if not np.allclose(values, saved[name], 1e-6, 1e-9 * size, equal_nan=True):
            raise GAMError(
                f"{name} gives other values than when the fit was saved. Pass the same functions "
                "and family that were fitted."
            )
