"""The text of a formula as a syntax tree. Nothing in it is ever evaluated.

Python's parser sees only operators, brackets and a placeholder for each name, number and string,
so ``Solar.R`` and ``lambda`` are names like any other. Every token is padded to one width, which
lets a node's offset lead back to what the user wrote.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from gampymc.errors import GAMError
from gampymc.formula.parsing.foreign import instead_of_function

MAX_LENGTH = 20_000
MAX_DEPTH = 100

UNSEEN = (".1", ".2")
"""What stands for the columns of ``.`` until there are data."""

_WIDTH = 4
_TOKEN = re.compile(
    r"""(?P<space>\s+|[A-Za-z]\w*::(?=[\w.]+\())  # R's package before a function means nothing
      | (?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)L?
      | (?P<name>(\.|[^\W\d]|[^\x00-\x7f\s])([\w.]|[^\x00-\x7f\s])*)
      | `(?P<quoted>[^`]+)`
      | (?P<string>'[^']*'|"[^"]*")
      | (?P<operator>\*\*|//|%%|%/%|%(?!in%)|[<>=!]=|&&|\|\||[-+*/^:()\[\],=<>&|!~])
      | (?P<other>%in%|.)""",
    re.VERBOSE | re.DOTALL,
)
_AS_PYTHON = {
    "^": "**",
    ":": "@",
    "%%": "%",
    "%/%": "//",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "!": "not",
}
_FIXES = dict.fromkeys("'\"`", "Close the quote.") | {
    "%in%": "Write a:b for nesting, or I(g == 'a' | g == 'b') for some levels."
}


@dataclass(frozen=True)
class Token:
    """A number, name, quoted name, string or operator, and whether a space comes before it."""

    kind: str
    text: str
    spaced: bool


@dataclass(frozen=True)
class Side:
    """One side of a formula: its tokens, their tree, and the constants that it may name."""

    tokens: tuple[Token, ...]
    tree: ast.expr
    constants: Mapping[str, Any] = field(default_factory=dict)

    def token(self, node: ast.expr | ast.keyword) -> Token:
        """The first token of `node`."""
        return self.tokens[node.col_offset // _WIDTH]

    def leaf(self, node: ast.expr, *kinds: str) -> str | None:
        """The text of `node` if it is a single token of one of these kinds."""
        token = self.token(node)
        if not isinstance(node, ast.Name) or token.kind not in kinds:
            return None
        return token.text[1:-1] if token.kind == "string" else token.text

    def called(self, node: ast.expr) -> str | None:
        """The function's name if `node` is a call."""
        return self.leaf(node.func, "name") if isinstance(node, ast.Call) else None

    def text(self, node: ast.expr) -> str:
        """`node` as it was written, without backticks."""
        return "".join(" " * t.spaced + t.text for t in self.tokens[_span(node)]).strip()

    def skeleton(self, names: Mapping[ast.expr, str]) -> str:
        """The text of the tree, with a name in place of each of some nodes."""
        words = [token.text for token in self.tokens]
        for node, name in names.items():
            span = _span(node)
            words[span] = [name] + [""] * (span.stop - span.start - 1)
        return " ".join(word for word in words[_span(self.tree)] if word)

    def between(self, left: ast.expr, right: ast.expr) -> list[str]:
        """The operators and brackets that separate two nodes."""
        return [token.text for token in self.tokens[_span(left).stop : _span(right).start]]


def split(formula: str, others: Sequence[str] = UNSEEN) -> tuple[Side | None, Side]:
    """The left side of a formula, if it has one, and the right, where ``.`` is the `others`."""
    if len(formula) > MAX_LENGTH:
        raise GAMError(f"The formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}.")
    tokens = _tokenize(formula)
    for name, after in pairwise(tokens):  # First, since their arguments may not be readable.
        called = (name.kind, after.kind, after.text) == ("name", "operator", "(")
        if called and (advice := instead_of_function(name.text)):
            raise GAMError(f"The function {name.text!r} is not supported. {advice}")
    tildes = [i for i, t in enumerate(tokens) if (t.kind, t.text) == ("operator", "~")]
    if len(tildes) > 1:
        raise GAMError(f"{_quote(formula)} has several '~'. Give a list of formulas instead.")
    left, right = (tokens[: tildes[0]], tokens[tildes[0] + 1 :]) if tildes else ((), tokens)
    if not right:
        raise GAMError(f"{_quote(formula)} has no terms. Write one such as 'y ~ s(x)' or 'y ~ 1'.")
    return _side(left, formula) if left else None, _side(_dotted(right, others), formula)


def names_in(formula: str) -> set[str]:
    """Every name in a formula that is not in backticks."""
    return {match["name"] for match in _TOKEN.finditer(formula) if match["name"]}


def summands(node: ast.expr) -> list[ast.expr]:
    """The operands of a chain of ``+`` and ``-``, from left to right."""
    operands = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        operands.append(node.right)
        node = node.left
    return [node, *reversed(operands)]


def _tokenize(formula: str) -> tuple[Token, ...]:
    tokens, spaced = [], False
    for match in _TOKEN.finditer(formula):
        kind = str(match.lastgroup)
        if kind == "other":
            fix = _FIXES.get(match[0], "Put odd column names in backticks.")
            raise GAMError(
                f"{_quote(formula)} cannot hold {match[0]!r} (character {match.start() + 1}). {fix}"
            )
        if kind == "name" and ".__" in match[0]:
            raise GAMError(
                f"A formula cannot reach for an attribute, as {match[0]!r} does. If that is a "
                "column's name, put it in backticks."
            )
        if kind != "space":
            tokens.append(Token(kind, match[kind], spaced))
        spaced = kind == "space"
    return tuple(tokens)


def _dotted(tokens: tuple[Token, ...], others: Sequence[str]) -> tuple[Token, ...]:
    """The tokens, with the sum of the `others` in place of each dot."""
    plus, opening, closing = (Token("operator", text, text == "+") for text in "+()")
    total = [token for name in others for token in (plus, Token("quoted", name, True))][1:]
    found: list[Token] = []
    in_call: list[bool] = []
    for token in tokens:
        if (token.kind, token.text) == ("operator", "("):
            in_call.append(bool(found) and found[-1].kind == "name")
        elif (token.kind, token.text) == ("operator", ")"):
            del in_call[-1:]
        if (token.kind, token.text) != ("name", "."):
            found.append(token)
        elif any(in_call):
            raise GAMError("'.' for every other column cannot go inside a call. List the terms.")
        elif not others:
            raise GAMError("'.' stands for every other column, but the data have no other.")
        else:
            found += [opening, *total, closing]
    return tuple(found)


def _side(tokens: tuple[Token, ...], formula: str) -> Side:
    words = (_AS_PYTHON.get(t.text, t.text) if t.kind == "operator" else "_" for t in tokens)
    too_deep = f"{_quote(formula)} nests or chains too many operations; the limit is {MAX_DEPTH}."
    try:
        tree = ast.parse("".join(word.ljust(_WIDTH) for word in words), mode="eval").body
    except SyntaxError as error:
        near = min(((error.offset or 0) - 1) // _WIDTH, len(tokens) - 1)
        raise GAMError(
            f"{_quote(formula)} cannot be read near {tokens[near].text!r}. Check its brackets, "
            "commas and operators, and put column names that hold spaces in backticks."
        ) from None
    except (RecursionError, MemoryError):
        raise GAMError(too_deep) from None
    level: list[ast.AST] = [*summands(tree)]
    for _ in range(MAX_DEPTH + 2):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return Side(tokens, tree)
    raise GAMError(too_deep)


def _span(node: ast.expr) -> slice:
    return slice(node.col_offset // _WIDTH, (node.end_col_offset or 0) // _WIDTH + 1)


def _quote(formula: str) -> str:
    return f"The formula {formula if len(formula) <= 200 else formula[:200] + '...'!r}"
