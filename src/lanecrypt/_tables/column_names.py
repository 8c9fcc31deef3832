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


def probably_meant(name: str, names: Sequence[str]) -> str | None:
    """The name that `name` is most likely a misspelling of."""
    folded, spellings = _fold(name), {_fold(other): other for other in reversed(names) if _fold(other)}
    shuffled = [each for each in spellings if len(each) == len(folded) and sorted(each) == sorted(folded)]
    close = difflib.get_close_matches(folded, shuffled, 1, 0.5) or difflib.get_close_matches(folded, spellings, 1, 0.75)
    return spellings[close[0]] if close else None


def no_such_column(name: str, names: Sequence[str], listed: bool = True) -> str:
    """What to say when `name` is not among `names`."""
    if meant := probably_meant(name, names):
        return f"there is no column {name!r}; did you mean {meant!r}?"
    if not listed:
        return f"there is no column {name!r}"
    shown = ", ".join(repr(each[:40]) for each in names[:_MOST_SHOWN])
    return f"there is no column {name!r} among {shown}{', ...' if len(names) > _MOST_SHOWN else ''}"


def _fold(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
