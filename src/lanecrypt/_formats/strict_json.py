"""JSON that every reader takes the same way: UTF-8, with no repeated key and no NaN."""

from __future__ import annotations

import json
from typing import Any, NoReturn


def is_text(value: object) -> bool:
    """Whether it is a str that has UTF-8. One with a lone surrogate has none."""
    if not isinstance(value, str):
        return False
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def parse_object(text: str | bytes, role: str) -> dict[str, Any]:
    """Whatever is wrong raises a ValueError that holds none of the text."""
    try:
        decoded = text if isinstance(text, str) else text.decode()
        value = json.loads(decoded, object_pairs_hook=_without_repeats, parse_constant=_refuse)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError(f"{role} is not a JSON object in UTF-8 whose keys are all different")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError
    return fields


def _refuse(constant: str) -> NoReturn:
    raise ValueError
