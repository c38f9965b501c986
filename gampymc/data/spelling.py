"""Labels and column names as people type them."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence

from gampymc.errors import GAMError, warn

# White space, a byte-order mark and a zero-width space.
_BLANK = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\u200b"


def tidy[T](label: T) -> T | str:
    """Text without the spaces around it and with its accents composed; anything else as it is."""
    return unicodedata.normalize("NFC", label.strip(_BLANK)) if isinstance(label, str) else label


def matches(name: str, names: Collection[str]) -> list[int]:
    """The positions of `name` among `names`, or failing that, of its other spellings."""
    exact = [j for j, each in enumerate(names) if each == name]
    return exact or [j for j, each in enumerate(names) if tidy(each) == tidy(name)]


def spelled(name: str, names: Iterable[str]) -> str:
    """`name` as `names` spell it, if they have it."""
    known = list(names)
    return next((known[j] for j in matches(name, known)), name)


def in_formula(name: str) -> str:
    """A column's name as a formula writes it."""
    return name if name.isidentifier() else f"`{name}`"


def first_few(levels: Sequence[object]) -> str:
    """Some levels, for a message."""
    return ", ".join(map(repr, levels[:5])) + (", ..." if len(levels) > 5 else "")


def check_levels(
    name: str, levels: Collection[object], plain: bool, known: Iterable[object] = ()
) -> None:
    """Refuse `levels` that differ only in inner spaces, from each other or from `known` ones.

    Case can tell levels apart, as in the genotypes Aa and aa, so `plain` text only gets a warning.
    So it does for a blank, which may be a level or a missing value.
    """

    def key(level: str) -> str:
        return " ".join(tidy(level).split())

    seen = {key(level).casefold(): level for level in known if isinstance(level, str)}
    pairs = [
        (twin, level)
        for level in levels
        if isinstance(level, str)
        and (twin := seen.setdefault(key(level).casefold(), level)) != level
    ]
    for twin, level in pairs:
        if key(twin) == key(level):
            raise GAMError(
                f"Column {name!r} has the levels {twin!r} and {level!r}, which differ only in "
                "spaces between words. Spell them alike, or rename one if they are distinct."
            )
    if plain and "" in levels:
        warn(
            f"Column {name!r} has blank cells, which are taken as a level. Set them to None if "
            "they are missing, or make the column categorical to confirm that level."
        )
    if plain and pairs:
        listed = "; ".join(f"{twin!r} and {level!r}" for twin, level in pairs[:5])
        warn(
            f"Column {name!r} has levels that differ only in case, and are taken as distinct: "
            f"{listed}{'; ...' if len(pairs) > 5 else ''}. Merge them with .str.lower(), or make "
            "the column categorical to confirm that they are distinct."
        )
