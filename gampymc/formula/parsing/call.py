"""One call in a string, such as ``s(x, k=10)``: its variables and its options."""

import ast
from itertools import islice
from typing import Any

from gampymc.data.expression import ArrayMapper
from gampymc.errors import GAMError, unknown
from gampymc.formula.options import OPTIONS
from gampymc.formula.parsing.foreign import instead_of_basis, instead_of_option
from gampymc.formula.parsing.syntax import Side
from gampymc.formula.parsing.variables import Variable, combination, constant


class Call:
    """The variables and the options of one term. An option that is None counts as left out."""

    def __init__(self, side: Side, node: ast.Call) -> None:
        self.function, self.text = str(side.called(node)), side.text(node)
        self.variables = [combination(side, argument) for argument in node.args]
        known = OPTIONS[self.function]
        given: dict[str, Any] = {}
        for keyword in sorted(node.keywords, key=lambda each: side.token(each).text != "bs"):
            name = side.token(keyword).text
            if name not in known and (advice := instead_of_option(f"{self.function}:{name}")):
                raise self.error(f"{name!r} is not an option here. {advice}")
            if name not in known:
                raise unknown(f"{self.function}() option", name, known)
            if name in given:
                raise self.error(f"{name}= is given twice. Remove one")
            column = name == "by" and side.leaf(keyword.value, "name") not in ("NA", "NULL")
            given[name] = (combination if column else constant)(side, keyword.value)
            if name == "bs":  # Before the options that only a basis that is lacking would take.
                self._refuse_lacking(given[name])
        self.options = {name: value for name, value in given.items() if value is not None}
        if len({v.input for v in self.variables}) < len(self.variables):
            raise self.error("a variable is given twice. Remove one")

    def _refuse_lacking(self, bases: Any) -> None:
        for basis in bases if isinstance(bases, tuple) else [bases]:
            if advice := instead_of_basis(str(basis)):
                raise self.error(f"bs={basis!r} is not supported. {advice}")

    def error(self, fault: str) -> GAMError:
        return GAMError(f"In {self.text}, {fault}.")

    def label(self, function: str) -> str:
        """The call without its options, but for ``by``."""
        by = [f"by={self.options['by'].label}"] if "by" in self.options else []
        return f"{function}({', '.join([*(v.label for v in self.variables), *by])})"

    def count(self, fewest: int, most: int, usage: str) -> list[Variable]:
        if not fewest <= len(self.variables) <= most:
            raise self.error(f"the number of variables is wrong. Write {usage}")
        return self.variables

    def numeric(self, *variables: Variable) -> tuple[ArrayMapper, ...]:
        for v in variables:
            if v.role == "factor":
                advice = "Use by=, re(), or a margin with bs='re'"
                raise self.error(f"{v.label} is a factor where numbers are needed. {advice}")
        return tuple(v.input for v in variables)

    def allow(self, *names: str, context: str) -> None:
        for name in self.options:
            if name not in names:
                raise self.error(f"{name}= is not supported {context}. Remove it")

    def get(self, *names: str) -> list[Any]:
        return [self.options.get(name) for name in names]

    def margin_variables(self) -> list[list[Variable]]:
        """The variables of each margin: one each, or as many as ``d`` says."""
        d = self.options.get("d", (1,) * len(self.variables))
        counts = d if isinstance(d, tuple) else (d,)
        if any(count not in (1, 2, 3) for count in counts) or sum(counts) != len(self.variables):
            raise self.error(
                "d gives each margin's number of variables, from 1 to 3, and must add up to "
                f"{len(self.variables)}, as in te(lon, lat, t, d=(2, 1))"
            )
        remaining = iter(self.variables)
        return [list(islice(remaining, int(count))) for count in counts]

    def margins(self, name: str) -> tuple[Any, ...]:
        """An option with one entry for each margin; a single value serves them all."""
        value, count = self.options.get(name), len(self.margin_variables())
        values = value if isinstance(value, tuple) else (value,)
        if len(values) not in (1, count):
            what = "margins of d=" if "d" in self.options else "variables"
            raise self.error(f"{name} needs one entry for each of the {count} {what}")
        return values * (count // len(values))
