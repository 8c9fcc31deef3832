"""JSON that every reader takes the same way: UTF-8, with no repeated key and no NaN."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

MOST_PARTS = 1 << 16
"""How many brackets and commas a value may have if it is parsed in one go. Each can take 100 bytes once parsed."""

_SPACE = re.compile(r"[ \t\n\r]*+")
_NEXT_PART = re.compile(r'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.)*+")*+(.)', re.DOTALL)
_DEPTHS = {"[": 1, "{": 1, "]": -1, "}": -1, ",": 0}


def is_text(value: object) -> bool:
    """Whether it is a str that has UTF-8. One with a lone surrogate has none."""
    if not isinstance(value, str):
        return False
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


class ObjectParser:
    """Reads an object a member at a time, so that the caller can refuse one before the next takes any memory.

    Whatever is wrong raises a ValueError that holds none of the text.
    """

    def __init__(self, text: str | bytes, role: str) -> None:
        self._role = role
        try:
            self._text = text if isinstance(text, str) else text.decode()
        except UnicodeDecodeError:
            self._text = ""
        self._go_to(0)

    def document(self) -> Iterator[str]:
        """The `members` of the object that is all of the text."""
        yield from self.members()
        if self._next:
            self._refuse()

    def fields(self) -> dict[str, Any]:
        """The whole `document`, in which an object may have any number of members."""
        return {
            key: {name: self.value() for name in self.members()} if self.at_object() else self.value()
            for key in self.document()
        }

    def at_object(self) -> bool:
        return self._next == "{"

    def members(self) -> Iterator[str]:
        """The keys of the object that comes next. After each, the caller reads its value."""
        seen: set[str] = set()
        if not self._take("{"):
            self._refuse()
        while not self._take("}"):
            separated = not seen or self._take(",")
            if not (separated and self._next == '"' and (key := self.value()) not in seen and self._take(":")):
                self._refuse()
            seen.add(key)
            yield key

    def value(self) -> Any:
        if self._next in ("[", "{") and len(self._text) - self._at > MOST_PARTS:
            self._check_size()
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except (ValueError, RecursionError):
            pass  # Its error holds the text.
        else:
            self._go_to(end)
            return value
        self._refuse()

    def _check_size(self) -> None:
        at, depth = self._at, 0
        for _ in range(MOST_PARTS):
            if not (part := _NEXT_PART.match(self._text, at)) or part[1] not in _DEPTHS:
                self._refuse()
            at, depth = part.end(), depth + _DEPTHS[part[1]]
            if not depth:
                return
        raise ValueError(f"{self._role} has a value of over {MOST_PARTS} parts, which is more than any can need")

    def _go_to(self, at: int) -> None:
        """`_next` is then the first character from there that is not space, or "" at the end."""
        self._at, self._next = at, self._text[at : at + 1]
        if self._next.isspace() and (space := _SPACE.match(self._text, at)):
            self._at, self._next = space.end(), self._text[space.end() : space.end() + 1]

    def _take(self, character: str) -> bool:
        if found := self._next == character:
            self._go_to(self._at + 1)
        return found

    def _refuse(self) -> NoReturn:
        raise ValueError(f"{self._role} is not a JSON object in UTF-8 whose keys are all different")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError
    return fields


def _no_constant(constant: str) -> NoReturn:
    raise ValueError


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_no_constant)
