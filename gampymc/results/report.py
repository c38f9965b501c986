"""Paragraphs and tables, as plain text and as HTML."""

from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from textwrap import fill
from typing import Any

import pandas as pd

from gampymc.console import printable

_WIDTH = 100
_MOST_ROWS = 60

type Section = tuple[str, str | pd.DataFrame]


class Report:
    """Something that shows as headed sections, in a terminal and in a notebook."""

    def sections(self) -> Iterator[Section]:
        """Each heading, with its table, or with its lines of text."""
        raise NotImplementedError

    def __repr__(self) -> str:
        def wrapped(text: str) -> str:
            lines = printable(text).split("\n")
            return "\n".join(fill(line, _WIDTH, subsequent_indent="  ") for line in lines)

        parts = self._rendered(wrapped, pd.DataFrame.to_string)
        return printable("\n\n".join(f"{heading}\n{body}" for heading, body in parts))

    def _repr_html_(self) -> str:
        def paragraph(text: str) -> str:
            return "<p>" + escape(text).replace("\n", "<br>") + "</p>"

        parts = self._rendered(paragraph, partial(pd.DataFrame.to_html, border=0))
        html = "\n".join(f"<h4>{escape(heading)}</h4>\n{body}" for heading, body in parts)
        # Between two dollar signs a notebook would typeset mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{html.replace("$", "&#36;")}\n</div>'

    def _rendered(
        self, text: Callable[[str], str], table: Callable[..., Any]
    ) -> list[tuple[str, str]]:
        """The sections that hold anything."""
        table = partial(table, float_format=number, na_rep="", max_rows=_MOST_ROWS)
        with pd.option_context("display.max_colwidth", None):
            shown = ((heading, body) for heading, body in self.sections() if len(body))
            return [(k, text(body) if isinstance(body, str) else table(body)) for k, body in shown]


def number(value: float) -> str:
    """Four significant digits, or all those before the point."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(probability: float) -> str:
    return f"{100 * probability:g}%"
