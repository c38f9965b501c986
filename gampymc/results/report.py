"""Paragraphs and tables, as plain text and as HTML."""

from collections.abc import Iterator
from html import escape
from textwrap import fill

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
        parts = []
        for heading, body in self._shown():
            if isinstance(body, str):
                text = "\n".join(
                    fill(printable(line), _WIDTH, subsequent_indent="  ")
                    for line in body.split("\n")
                )
            else:
                with pd.option_context("display.max_colwidth", None):
                    text = body.to_string(float_format=number, na_rep="", max_rows=_MOST_ROWS)
            parts.append(f"{heading}\n{text}")
        return printable("\n\n".join(parts))

    def _repr_html_(self) -> str:
        parts = []
        for heading, body in self._shown():
            if isinstance(body, str):
                html = "<p>" + escape(body).replace("\n", "<br>") + "</p>"
            else:
                with pd.option_context("display.max_colwidth", None):
                    html = body.to_html(
                        float_format=number, na_rep="", max_rows=_MOST_ROWS, border=0
                    )
            parts.append(f"<h4>{escape(heading)}</h4>\n{html}")
        # Between two dollar signs a notebook would typeset mathematics.
        text = "\n".join(parts).replace("$", "&#36;")
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{text}\n</div>'

    def _shown(self) -> Iterator[Section]:
        return ((heading, body) for heading, body in self.sections() if len(body))


def number(value: float) -> str:
    """Four significant digits, or all those before the point."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(probability: float) -> str:
    return f"{100 * probability:g}%"
