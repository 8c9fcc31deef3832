"""Finding rows that two stray quotes have swallowed.

Many programs write cells as they are. If one cell starts with a quote and a later one ends with a quote, RFC 4180
reads all that lies between as a single cell, whose secrets would pass through untouched.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .csv_headers import Record

_PUNCTUATION = ",;"


def first_swallowing(columns: Sequence[pa.Array], header: Record) -> tuple[int, int] | None:
    """The row and the column of the first cell that holds what looks like a row."""
    found = [(row, column) for column, cells in enumerate(columns) if (row := _first(cells, column, header)) >= 0]
    return min(found, default=None)


def _first(cells: pa.Array, column: int, header: Record) -> int:
    """The index of the first such cell in a column, or -1."""
    text = bytes(cells.buffers()[2] or b"")
    if b"\n" not in text and b"\r" not in text:
        return -1
    delimiter, per_row = rf"\x{ord(header.delimiter):02x}", len(header.cells) - 1
    # In prose, white space follows every comma. In rows it does only if the header is spaced out too.
    in_prose = header.delimiter in _PUNCTUATION and not any(name.startswith(" ") for name in header.cells)
    splits = rf"{delimiter}(\S|$)" if in_prose else delimiter
    suspects = pc.indices_nonzero(pc.match_substring_regex(cells, rf"(?s)[\r\n].*{splits}|{splits}.*[\r\n]"))
    mark, splitting = header.delimiter.encode(), re.compile(splits.encode())

    def is_row(line: bytes) -> bool:
        return line.count(mark) == per_row and bool(line.strip(b' "' + mark) and splitting.search(line))

    for index, cell in zip(suspects.to_pylist(), cells.take(suspects).cast(pa.binary()).to_pylist(), strict=True):
        lines = (cell + b'"').splitlines()
        completes_both_rows = (lines[0].count(mark), lines[-1].count(mark)) == (per_row - column, column)
        if completes_both_rows or any(map(is_row, lines)):
            return int(index)
    return -1
