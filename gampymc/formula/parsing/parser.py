"""A string formula, read into its outcome and its predictor."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from gampymc.data.censoring import FORMS
from gampymc.data.expression import ArrayMapper
from gampymc.data.observations import Outcome
from gampymc.errors import GAMError
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.parsing.bars import bar
from gampymc.formula.parsing.calls import penalised
from gampymc.formula.parsing.expansion import atoms, expand
from gampymc.formula.parsing.syntax import UNSEEN, Side, split
from gampymc.formula.parsing.variables import (
    TERM_FUNCTIONS,
    Variable,
    arguments,
    operand,
    standardised_in,
    stands_for_terms,
    variable,
)
from gampymc.formula.predictor import Predictor, TermRequest


def parse(
    formula: str, constants: Mapping[str, Any] | None = None
) -> tuple[Outcome | None, Predictor]:
    """The left side of a formula, if it has one, and the predictor on its right."""
    left, right = sides(formula, constants or {})
    if left and standardised_in(left):
        raise GAMError(
            "The response cannot be standardised in a formula. Leave scale() out, since the "
            "default priors follow the response's units, or compute that column beforehand."
        )
    return None if left is None else _outcome(left), _predictor(right)


def sides(formula: str, constants: Mapping[str, Any]) -> tuple[Side | None, Side]:
    """Both sides, of which the right may name the constants. One of them may be ``.``."""
    left, right = split(formula, constants.get(".", UNSEEN))
    return left, replace(right, constants=constants)


def algebra_terms(formula: Formula, stem: str, numbered: bool) -> tuple[TermRequest, ...]:
    """A formula of the algebra, whose terms with no name are labelled after `stem`."""
    return tuple(
        TermRequest.of(replace(term, label=term.label or (f"{stem}_{i}" if numbered else stem)))
        for i, term in enumerate(formula.terms)
    )


def _outcome(side: Side) -> Outcome:
    node = side.tree
    if (function := side.called(node)) in ("p", "prop", "proportion", "cbind"):
        successes, other = (variable(side, argument) for argument in arguments(side, node, 2))
        trials = _total(successes.input, other.input) if function == "cbind" else other.input
        return Outcome(successes.label, successes.input, trials)
    if function in FORMS:
        return _censored(side, node, str(function))
    if isinstance(node, ast.Subscript):
        response, number = variable(side, node.value), side.leaf(node.slice, "number")
        event = (
            side.leaf(node.slice, "string", "name", "quoted") if number is None else float(number)
        )
        if event is None:
            raise GAMError(f"In {side.text(node)[:200]}, name one level, as in status['case'].")
        return Outcome(response.label, response.input, event=event)
    if isinstance(node, ast.BoolOp):
        raise GAMError(
            f"The response {side.text(node)[:200]} is not supported. Write p(successes, trials) "
            "for binomial counts, pass weights= to fit, or put logical operations inside I()."
        )
    response = variable(side, node)
    if response.role == "factor":
        raise GAMError(f"In place of {response.label}, name the event, as in status['case'] ~ ...")
    return Outcome(response.label, response.input)


def _censored(side: Side, call: Any, form: str) -> Outcome:
    counts, usage = FORMS[form]
    count = len(call.args) if len(call.args) in counts else counts[0]
    given = [variable(side, node) for node in arguments(side, call, count, f" Write {usage}.")]
    value = given[-2]
    name = side.text(call) if form == "interval" else value.label
    return Outcome(name, value.input, form=form, arguments=tuple(each.input for each in given))


def _total(successes: ArrayMapper, failures: ArrayMapper) -> ArrayMapper:
    """Their sum, less what cancels: the trials of ``cbind(k, m - k)`` do not read k."""
    kept: list[tuple[Any, bool]] = []
    for node, negative in _summands(successes) + _summands(failures):
        if (node, not negative) in kept:
            kept.remove((node, not negative))
        else:
            kept.append((node, negative))
    signed = [ArrayMapper("negative", (node,)) if negative else node for node, negative in kept]
    total = reduce(lambda a, b: a + b, signed or [0.0])
    return total if isinstance(total, ArrayMapper) else ArrayMapper("positive", (total,))


def _summands(node: Any, negative: bool = False) -> list[tuple[Any, bool]]:
    """What an expression adds up, and whether each is subtracted."""
    match node:
        case ArrayMapper("add" | "subtract" as op, (left, right)):
            return _summands(left, negative) + _summands(right, negative != (op == "subtract"))
        case ArrayMapper("negative", (operand,)):
            return _summands(operand, not negative)
    return [(node, negative)]


def _predictor(side: Side) -> Predictor:
    numbers: dict[ast.expr, int] = {}
    variables: dict[int, Variable] = {}
    first_use: dict[Variable, int] = {}
    whole_terms: dict[int, ast.expr] = {}
    for number, node in enumerate(atoms(side)):
        called = side.called(node) in TERM_FUNCTIONS
        if called or isinstance(node, ast.BoolOp) or stands_for_terms(side, node):
            whole_terms[number] = node
        else:
            found = operand(side, node)
            number = first_use.setdefault(replace(found, label=""), number)
            variables.setdefault(number, found)
        numbers[node] = number

    products = expand(side, numbers)
    interactions = [
        tuple(variables[number] for number in product)
        for product in products
        if all(number in variables for number in product)
    ]
    crossed = {number for product in products if len(product) > 1 for number in product}
    requests: list[TermRequest] = []
    offsets = []
    for number, node in whole_terms.items():
        if number in crossed or (number,) not in products:
            raise GAMError(
                f"{side.text(node)[:200]} can only be added to other terms, not crossed with them "
                "or subtracted. For an interaction, write s(x, by=g) or te(a, b)."
            )
        if isinstance(node, ast.BoolOp):
            requests += bar(side, node)
        elif stands_for_terms(side, node):
            formula = side.constants[side.text(node)]
            requests += algebra_terms(formula, side.text(node), numbered=len(formula) > 1)
        elif isinstance(node, ast.Call) and side.called(node) != "offset":
            requests.append(penalised(side, node))
        else:
            offsets.append(variable(side, arguments(side, node, 1)[0]).input)
    if not interactions and not requests:
        raise GAMError(f"{side.text(side.tree)[:200]!r} has no term to fit. Keep the intercept.")
    return Predictor(tuple(interactions), tuple(requests), tuple(dict.fromkeys(offsets)))
