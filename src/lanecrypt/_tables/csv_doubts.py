"""Cells that a program has written in a way that would change every pseudonym, as the first rows show them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .column_names import places_of
from .plan import Plan


def doubts(plan: Plan, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Warnings. It is an error if a title was matched in spite of its spaces, and its cells have some too."""
    used = {step.name for step in plan.steps if step.action != "drop"} | {plan.aad_column}
    joined = {step.name for step in plan.steps if step.action in ("hash", "hmac", "tokenize")}
    for name in plan.names:
        if name not in used or not (places := places_of(name, titles)):
            continue
        cells, title = [row[places[0]] for row in rows if places[0] < len(row) and row[places[0]]], titles[places[0]]
        spaced, subject = [cell != cell.strip(" \t") for cell in cells], f"the cells of column {title.strip()!r}"
        complaint = f"{subject} have spaces around them; pass --strip-spaces"
        if any(spaced) and title != title.strip() and name == name.strip():
            raise ValueError(f"{complaint} to read the file as one without, or name the column {title!r} to keep them")
        if cells and all(spaced) and name == name.strip():
            yield f"{complaint} if those are not part of the values"
        if cells and name in joined and all(re.fullmatch(r"-?[0-9]+\.0", cell) for cell in cells):
            yield (
                f"{subject} are whole numbers that end in .0, so they will not match integers; if pandas wrote them "
                "beside a null, write them again as Int64"
            )
