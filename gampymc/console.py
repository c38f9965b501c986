"""Text that any console or log file can take."""

import logging
import re
import sys

# A lone ρ may be a column of the user's, so it is spelled out only within the library's phrases.
_SYMBOLS = re.compile("k̂|ρ̂|(?:(?<=over )|(?<= of ))ρ(?!\\w)|∕|∷")
_SPELLED = {"k̂": "k-hat", "ρ̂": "rho-hat", "ρ": "rho", "∕": "/", "∷": "::"}


def printable(text: str) -> str:
    """The library's symbols spelled out, and whatever else standard output lacks as an escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = _SYMBOLS.sub(lambda symbol: _SPELLED[symbol[0]], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _printable_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


logging.getLogger("gampymc").addFilter(_printable_record)
