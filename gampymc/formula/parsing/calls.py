"""The penalised terms of a string formula: s, te, ti, t2, gp, re, fs, ar and mrf."""

import ast
from dataclasses import replace
from functools import partial

import pandas as pd

from gampymc.data.representative_rows import FEW_INTEGERS
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.bars import grouped
from gampymc.formula.parsing.call import Call
from gampymc.formula.parsing.smooth_calls import (
    factor_smooth,
    group_tensor,
    has_group_margin,
    smoother,
    sum_to_zero,
)
from gampymc.formula.parsing.syntax import Side, summands
from gampymc.formula.parsing.variables import Variable, combination
from gampymc.formula.predictor import TermRequest
from gampymc.formula.terms.autoregression import autoregression
from gampymc.formula.terms.groups import RandomEffect
from gampymc.formula.terms.processes import GaussianProcess
from gampymc.formula.terms.regions import region_effect
from gampymc.formula.terms.smooths import Smoother
from gampymc.formula.terms.summation import require_plain
from gampymc.formula.terms.varying import By

_AMBIGUOUS = range(3, FEW_INTEGERS + 1)  # So many distinct integers may well be codes for groups.


def penalised(side: Side, node: ast.Call) -> TermRequest:
    """What a call of one of the functions in `options.OPTIONS` asks for."""
    if side.called(node) == "re" and len(node.args) == 2 and _states_intercept(side, node.args[1]):
        if node.keywords:
            raise GAMError(f"In {side.text(node)}, correlated effects take no options.")
        return grouped(side, node.args[1], combination(side, node.args[0]), correlated=True)
    call = Call(side, node)
    basis, by = call.get("bs", "by")
    function = basis if call.function == "s" and basis in ("re", "fs", "sz") else call.function
    groups = {"re": _random_effect, "fs": factor_smooth, "sz": sum_to_zero}
    if read := (groups | {"mrf": region_effect, "ar": autoregression}).get(function):
        return read(call)
    if has_group_margin(call):
        return group_tensor(call)
    term = _process(call) if function == "gp" else smoother(call)
    if by is None:
        return TermRequest.of(term)
    return TermRequest((*call.variables, by), partial(_by, term, by))


def _states_intercept(side: Side, node: ast.expr) -> bool:
    """Whether it is a sum that starts with 0 or 1, as in the label ``re(g, 1 + x)``."""
    return isinstance(node, ast.BinOp) and side.leaf(summands(node)[0], "number") in ("0", "1")


def _by(term: Smoother, by: Variable, table: Table) -> list[By]:
    """A smooth with a ``by=`` variable, which the data make a factor or a multiplier."""
    if table.width(by.input) > 1:
        return [By(term.label, term, by.input, by.role == "factor")]
    ordered = by.ordered or table.is_ordered(by.input)
    return [By(term.label, term, by.input, _chooses_level(term.label, by, table), ordered)]


def _chooses_level(label: str, by: Variable, table: Table) -> bool:
    require_plain([by.input], table)
    factor = by.is_factor(table)
    if by.role is None and not factor and table.kind(by.input) == "integer":
        count = len(pd.unique(table.numbers(by.input)))
        if count in _AMBIGUOUS:
            raise GAMError(
                f"{label} is ambiguous: {by.label!r} holds {count} distinct integers. Write "
                f"by=C({by.label}) for one curve a level, or by=I({by.label}) to multiply one "
                "curve by it."
            )
    return factor


def _random_effect(call: Call) -> TermRequest:
    group, *slope = call.count(1, 2, "re(g) for intercepts or re(g, x) for slopes")
    (by,) = call.get("by")
    if call.function == "s":  # As in mgcv, the levels decide k.
        call.allow("bs", "k", *([] if slope else ["by"]), context="with bs='re'")
        if slope:
            return TermRequest((group, *slope), partial(_random_pair, group, slope[0]))
        if by:
            return TermRequest((replace(group, role="factor"), by), partial(_random_by, group, by))
        return TermRequest((group,), partial(_random_alone, group), group.input)
    multiplier = call.numeric(*slope)[0] if slope else None
    effect = RandomEffect(call.label("re"), group.input, multiplier)
    request = TermRequest.of(effect, group.input)
    if by is None:
        return request
    if by.role == "number" or by.input == group.input:
        raise call.error("by= takes another factor, and gives each of its levels an sd")
    variables = *request.variables, replace(by, role="factor")
    return TermRequest(variables, partial(_sd_by_level, effect, by), group.input)


def _sd_by_level(effect: RandomEffect, by: Variable, table: Table) -> list[RandomEffect]:
    if by.role is None and table.kind(by.input) == "number":
        raise GAMError(
            f"{effect.label} has one sd for each level of {by.label}, which holds fractions. For a "
            f"slope, write re({effect.group}, {by.label}). For levels, write by=C({by.label})."
        )
    return [replace(effect, by=by.input)]


def _random_alone(group: Variable, table: Table) -> list[RandomEffect]:
    """mgcv's ``s(g, bs="re")``. There a number gets one slope, which must not become levels."""
    if not group.is_factor(table, group=True) and table.kind(group.input) == "number":
        raise GAMError(
            f"In s({group.label}, bs='re'), {group.label} holds fractions. For its slope, write "
            f"{group.label}, with a prior in priors=. For levels, write re({group.label})."
        )
    return [RandomEffect(f"re({group.label})", group.input)]


def _random_by(group: Variable, by: Variable, table: Table) -> list[RandomEffect]:
    """mgcv's ``s(g, bs="re", by=h)``: an sd for each level of a factor, or slopes on a number."""
    label = f"re({group.label}, by={by.label})"
    if _chooses_level(label, by, table):
        return [RandomEffect(label, group.input, by=by.input)]
    return [RandomEffect(f"re({group.label}, {by.label})", group.input, by.input)]


def _random_pair(a: Variable, b: Variable, table: Table) -> list[RandomEffect]:
    """mgcv's ``s(a, b, bs="re")``, where either variable, or both, may be the group."""
    if a.is_factor(table, group=True) and b.is_factor(table, group=True):
        both = a.crossed(b)
        return [RandomEffect(f"re({both.label})", both.input)]
    for group, slope in ((a, b), (b, a)):
        if group.is_factor(table, group=True):
            return [RandomEffect(f"re({group.label}, {slope.label})", group.input, slope.input)]
    raise GAMError(
        f"In s({a.label}, {b.label}, bs='re'), neither variable is a factor. Write "
        "re(group, slope) instead."
    )


def _process(call: Call) -> Smoother:
    inputs = call.numeric(*call.count(1, 4, "gp(x) or gp(a, b), with at most 4 variables"))
    label, kernel = call.label("gp"), call.options.get("kernel", "expsquared")
    return GaussianProcess(label, inputs, kernel, *call.get("corrlen", "period", "energy"))
