"""Matching the names that a user typed against a table's columns."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable, Sequence

_MOST_SHOWN = 12


def lookalikes(name: str, names: Iterable[str]) -> list[str]:
    """The other names that differ from `name` only in case, spacing, punctuation or Unicode form."""
    folded = _fold(name)
    return [other for other in names if other != name and folded and _fold(other) == folded]


def no_such_column(name: str, names: Sequence[str], listed: bool = True) -> str:
    """What to say when `name` is not among `names`."""
    if close := lookalikes(name, names) or difflib.get_close_matches(name, names, 1, 0.75):
        return f"there is no column {name!r}; did you mean {close[0]!r}?"
    if not listed:
        return f"there is no column {name!r}"
    shown = ", ".join(repr(each[:40]) for each in names[:_MOST_SHOWN])
    return f"there is no column {name!r} among {shown}{', ...' if len(names) > _MOST_SHOWN else ''}"


def _fold(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
