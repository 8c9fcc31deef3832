"""Base64 (RFC 4648, section 4) of whole Arrow columns.

Once every row is filled to a whole number of groups, the rows can be converted together as one string.
"""

from __future__ import annotations

import binascii
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_WELL_FORMED = r"\A(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\z"


def encode(column: pa.Array) -> pa.Array:
    """Each row as one line of base64. Null stays null."""
    rows = column.cast(pa.large_binary()).fill_null(b"")
    missing = -pc.binary_length(rows).to_numpy() % 3
    fillers = pa.array([b"", b"\0", b"\0\0"], pa.large_binary())
    data, offsets = packed(pc.binary_join_element_wise(rows, fillers.take(missing), fillers[0]))
    text, offsets = np.frombuffer(bytearray(binascii.b2a_base64(data, newline=False)), np.uint8), offsets // 3 * 4
    text[_last_bytes(offsets, missing)] = ord("=")
    return _column(pa.large_string(), text, offsets, column.is_valid())


def decode(column: pa.Array) -> pa.Array:
    """Each row's bytes, or null if it is not base64. White space is ignored, since Spark and MySQL wrap lines."""
    rows = column.cast(pa.large_binary())
    valid = pc.match_substring_regex(rows, _WELL_FORMED)
    if valid.false_count:
        rows = pc.replace_substring_regex(rows, r"\s+", "")
        valid = pc.match_substring_regex(rows, _WELL_FORMED)
    valid = valid.fill_null(False)
    rows = pc.if_else(valid, rows, b"")
    missing = sum(pc.ends_with(rows, end).cast(pa.int64()).to_numpy() for end in ("=", "=="))
    text, offsets = packed(rows)
    data, offsets = np.frombuffer(binascii.a2b_base64(bytes(text).replace(b"=", b"A")), np.uint8), offsets // 4 * 3
    data = np.delete(data, _last_bytes(offsets, missing))
    offsets[1:] -= np.cumsum(missing)
    return _column(pa.large_binary(), data, offsets, valid)


def packed(rows: pa.Array) -> tuple[memoryview, NDArray[np.int64]]:
    """The bytes of a large string or large binary array, and where in them its rows start and end."""
    _, offsets, data = rows.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(rows) + 1, 8 * rows.offset)
    return memoryview(data or b"")[bounds[0] : bounds[-1]], bounds - bounds[0]


def _last_bytes(offsets: NDArray[np.int64], counts: Any) -> NDArray[np.int64]:
    """The positions of the last 0, 1 or 2 bytes of each row."""
    ends = offsets[1:]
    return np.concatenate([ends[counts >= 1] - 1, ends[counts == 2] - 2])


def _column(kind: pa.DataType, data: NDArray[np.uint8], offsets: NDArray[np.int64], valid: pa.Array) -> pa.Array:
    bitmap = np.packbits(valid.to_numpy(zero_copy_only=False), bitorder="little")
    return pa.Array.from_buffers(kind, len(valid), [pa.py_buffer(each) for each in (bitmap, offsets, data)])
