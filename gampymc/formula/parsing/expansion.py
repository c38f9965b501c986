"""The algebra of ``+ - * / : **`` and the choice of contrasts, both left to formulaic.

formulaic only ever sees names of our own making, such as ``v0 * v1``.
"""

import ast
from functools import lru_cache

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError

from gampymc.errors import GAMError
from gampymc.formula.parsing.syntax import Side, summands

MAX_TERMS = 1000
MAX_ORDER = 6
_MAX_PRODUCTS = 20_000  # Before duplicates are removed.
_MAX_MARGINS = 8 * MAX_TERMS  # An interaction of n factors spans 2ⁿ of them.

type Atoms = tuple[int, ...]


def atoms(side: Side) -> list[ast.expr]:
    """The operands of the algebra, in order. Refuses a side that would expand too far."""
    found: list[ast.expr] = []

    def bound(node: ast.expr, added: bool) -> int:
        """At least as many as the products that expanding `node` makes."""
        if (number := side.leaf(node, "number")) is not None:
            if number not in ("0", "1") or not added:
                raise GAMError(
                    f"The number {number} is not a term: only '+ 1', '- 1' and '0 +' are. Put "
                    "arithmetic inside I(), as in I(2 * x)."
                )
            return 1
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                count = sum(bound(operand, added) for operand in summands(node))
            case ast.UnaryOp(ast.UAdd() | ast.USub(), operand) if added:
                count = bound(operand, added)
            case ast.BinOp(left, ast.Mult() | ast.Div() | ast.MatMult(), right):
                count = (bound(left, False) + 1) * (bound(right, False) + 1) - 1
            case ast.BinOp(left, ast.Pow(), right):
                base, power = bound(left, False), side.leaf(right, "number")
                if base == 1 or power not in [str(order + 1) for order in range(MAX_ORDER)]:
                    raise GAMError(
                        f"In a formula, a power crosses a sum of terms up to {MAX_ORDER} times, "
                        f"as in (a + b + c)**2. For arithmetic, write I({side.text(node)})."
                    )
                count = base ** int(str(power))
            case ast.BinOp() | ast.UnaryOp() | ast.Compare():
                raise GAMError(f"Put arithmetic and comparisons inside I(): I({side.text(node)}).")
            case _:
                found.append(node)
                count = 1
        if count > _MAX_PRODUCTS:
            raise _too_many()
        return count

    bound(side.tree, True)
    if len(found) > 2 * MAX_TERMS:
        raise _too_many()
    return found


def expand(side: Side, numbers: dict[ast.expr, int]) -> tuple[Atoms, ...]:
    """The terms as products of numbered atoms, lowest order first. The intercept is ``()``."""
    skeleton = side.skeleton({node: f"v{number}" for node, number in numbers.items()})
    try:
        terms = formulaic.Formula(skeleton)
    except FormulaicError:
        raise GAMError(
            f"The terms {side.text(side.tree)[:200]!r} cannot be expanded. Check the signs and "
            "brackets, and that nothing is crossed with an empty set of terms."
        ) from None
    products = tuple(
        tuple(int(factor.expr[1:]) for factor in term.factors if factor.expr != "1")
        for term in terms
    )
    if len(products) > MAX_TERMS or any(len(product) > MAX_ORDER for product in products):
        raise _too_many()
    return products


@lru_cache(maxsize=64)
def full_rank(
    products: tuple[Atoms, ...], factors: frozenset[int]
) -> tuple[tuple[dict[int, bool], ...], ...]:
    """Code distinct products so that no column repeats what earlier ones span.

    Returns
    -------
    For each product, the blocks of columns that it adds: each maps its atoms to whether they lose
    their first level.
    """
    if not factors:
        return tuple((dict.fromkeys(product, False),) for product in products)
    if sum(2 ** len(factors.intersection(product)) for product in products) > _MAX_MARGINS:
        raise GAMError(
            f"The interactions of factors span more than {_MAX_MARGINS:,} margins, which is the "
            "limit. Leave out those of high order, or write them as re(a:b)."
        )
    example = pd.DataFrame(
        {
            f"v{atom}": pd.Categorical(["a", "b"]) if atom in factors else [0.0, 1.0]
            for product in products
            for atom in product
        }
    )
    terms = [":".join(f"v{atom}" for atom in product) or "1" for product in products]
    matrix = formulaic.Formula(terms, _ordering="none").get_model_matrix(
        example, context={}, output="numpy"
    )
    return tuple(
        tuple(
            {int(scoped.factor.expr[1:]): scoped.reduced for scoped in block.factors}
            for block in encoded.scoped_terms
        )
        for encoded in matrix.model_spec.structure
    )


def _too_many() -> GAMError:
    return GAMError(
        f"The formula expands too far: the limits are {MAX_TERMS:,} terms and {MAX_ORDER} "
        "variables in an interaction. List the interactions that you need."
    )
