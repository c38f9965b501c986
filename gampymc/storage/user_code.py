"""The user's own functions and families: no file holds code, so they are supplied at loading.

A file holds some of their values instead, by which to tell that the same ones have come back.
"""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.composite import leaves
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.bases.kernels import UserKernel
from gampymc.errors import GAMError
from gampymc.families import FAMILIES, Response
from gampymc.formula.algebra.formulas import Formula
from gampymc.results.fitted import Fitted
from gampymc.storage.records import functions_of

_PROBES = 16

type Fingerprints = dict[str, Floats]


def require(count: int, formula: Any) -> list[Any]:
    """The `count` functions that a saved model needs, from the formula or the constants given."""
    given = [formula[k] for k in sorted(formula)] if isinstance(formula, Mapping) else [formula]
    functions = functions_of(tuple(each for each in given if count and isinstance(each, Formula)))
    if len(functions) != count:
        found = "" if formula is None else f", but the formula given has {len(functions)}"
        raise GAMError(
            f"The saved model has {count} function(s) of your own{found}. A file holds no code: "
            "pass the Formula that was fitted, as in gm.load(path, formula=formula), or the dict "
            "of constants that held it."
        )
    return functions


def fingerprints(fit: Fitted) -> Fingerprints:
    """Values of the user's code at a few rows of the table, by the name that errors give it."""
    structure, family = fit.structure, fit.structure.family
    table = fit.observations.table
    rows = np.unique(np.linspace(0, len(table) - 1, _PROBES).astype(int))
    found = {}
    if FAMILIES.get(family.name) is not type(family):
        response = fit.response.take(rows) if fit.has_data else _made_up(fit.response)
        eta = np.full(len(response), 0.4)
        linked = np.full((len(family.parameters), len(response)), 0.3)
        with np.errstate(all="ignore"):
            found["The family"] = family.log_likelihood(response, eta, *linked)
    for label, term in structure.by_label.items():
        if not functions_of(term.basis):
            continue
        # A function need not be finite at a made-up row.
        with nullcontext() if fit.has_data else suppress(GAMError):
            found[f"The term {label!r}"] = term.basis.rows(table.take(rows)).value
        for i, leaf in enumerate(leaves(term.basis)):
            if isinstance(leaf, Eigenbasis) and isinstance(leaf.kernel, UserKernel):
                nodes = leaf.nodes[:: len(leaf.nodes) // _PROBES + 1]
                found[f"The kernel of {label!r} (factor {i})"] = leaf.kernel(nodes, nodes)
    return found


def _made_up(like: Response) -> Response:
    """Two observations that almost any family allows."""
    y, ones = np.array([0.0, 1.0] if like.discrete else [0.25, 0.75]), np.ones(2)
    return replace(like, y=y, weights=ones, trials=None if like.trials is None else ones)


def verify(fit: Fitted, saved: Fingerprints) -> None:
    """Refuse functions or a family that do not give what they gave when the fit was saved."""
    found = fingerprints(fit) if saved else {}
    for name, values in saved.items():
        size = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(axis=0)
        if not np.allclose(found.get(name, np.nan), values, 1e-6, 1e-9 * size, equal_nan=True):
            raise GAMError(
                f"{name} gives other values than when the fit was saved. Pass the same functions "
                "and family that were fitted."
            )
