"""lme4's ``(1 + x|g)`` and ``(1 + x||g)``, in which g may be ``a:b`` or ``a/b``."""

import ast
from dataclasses import replace
from functools import partial, reduce
from operator import mul

from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.expansion import atoms, expand
from gampymc.formula.parsing.syntax import Side
from gampymc.formula.parsing.variables import Variable, combination, operand
from gampymc.formula.predictor import Interaction, TermRequest, parametric
from gampymc.formula.term import TermSpec
from gampymc.formula.terms.groups import CorrelatedEffects, RandomEffect
from gampymc.formula.terms.parametric import Parametric


def bar(side: Side, node: ast.BoolOp) -> list[TermRequest]:
    """The effects on the left of the bar, for each group on its right."""
    if isinstance(node.op, ast.And) or len(node.values) != 2:
        linked = " For brms' (x|ID|g), write (x|g): formulas cannot share their correlations."
        linked *= isinstance(node.op, ast.Or) and len(node.values) == 3
        raise GAMError(f"Put logical operations inside I(): I({side.text(node)}).{linked}")
    effects, grouping = node.values
    if node.col_offset == 0 and len(_effects(side, effects)) > 1:
        raise GAMError(
            f"In {side.text(node)[:200]}, it is unclear which terms vary by group. Put them in "
            "brackets with the bar, as in x + (1|g) or x + (x||g)."
        )
    correlated = "||" not in side.between(effects, grouping)
    return [grouped(side, effects, group, correlated) for group in _nested(side, grouping)]


def grouped(side: Side, node: ast.expr, group: Variable, correlated: bool) -> TermRequest:
    """The effects in `node`, for each level of `group`."""
    effects = _effects(side, node)
    read = replace(group, role="factor"), *dict.fromkeys(v for each in effects for v in each)
    return TermRequest(read, partial(_terms, group, effects, correlated), group.input)


def _effects(side: Side, node: ast.expr) -> list[Interaction]:
    """What varies by group: a formula of its own, with an intercept unless it says otherwise."""
    own = replace(side, tree=node)
    found = {atom: operand(own, atom) for atom in atoms(own)}
    variables = list(dict.fromkeys(found.values()))
    products = expand(own, {atom: variables.index(each) for atom, each in found.items()})
    if not products:
        raise GAMError(f"{side.text(node)[:200]!r} leaves nothing to vary by group. Write (1|g).")
    return [tuple(variables[i] for i in product) for product in products]


def _nested(side: Side, node: ast.expr) -> list[Variable]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        outer = _nested(side, node.left)
        return [*outer, outer[-1].crossed(combination(side, node.right))]
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
        raise GAMError(f"{side.text(node)[:200]} is not a group. Write (1|a) + (1|b), or (1|a:b).")
    return [combination(side, node)]


def _terms(
    group: Variable, interactions: list[Interaction], correlated: bool, table: Table
) -> list[TermSpec]:
    """The terms for these data. A lone column has nothing to be correlated with."""
    effects = parametric(interactions, table)
    lone = len(effects) == 1 and all(each.coding == "numeric" for each in effects[0].factors)
    if lone or not correlated:
        return [_independent(group, effect) for effect in effects]
    labels = [effect.label for effect in effects if effect.factors]
    listed = " + ".join(["1" if len(labels) < len(effects) else "0", *labels])
    return [CorrelatedEffects(f"re({group.label}, {listed})", group.input, tuple(effects))]


def _independent(group: Variable, effect: Parametric) -> RandomEffect:
    label = f"re({group.label}, {effect.label})" if effect.factors else f"re({group.label})"
    numbers = [each.input for each in effect.factors if each.coding == "numeric"]
    factors = tuple(each for each in effect.factors if each.coding != "numeric")
    return RandomEffect(label, group.input, reduce(mul, numbers) if numbers else None, factors)
