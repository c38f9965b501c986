"""A MkDocs hook. Links out of docs/ work only in the repository, so the site shows their text."""

import logging
import re
from pathlib import Path
from typing import Any


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    def text(link: re.Match[str]) -> str:
        if not (Path(page.file.abs_src_path).parent / link[2]).exists():
            logging.getLogger("mkdocs.hooks").warning("%s: no %s", page.file.src_uri, link[2])
        return link[1]

    return re.sub(r"\[([^\]]+)\]\((\.\./[^)#]*)[^)]*\)", text, markdown)
