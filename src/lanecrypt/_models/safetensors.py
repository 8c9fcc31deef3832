"""The safetensors header (https://github.com/huggingface/safetensors): its length in 8 bytes, then JSON.

The tensors' bytes follow it with no gap and no overlap. Errors quote only names, since a file that turns out not
to be safetensors may be the plaintext of something else.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._files.strict_json import ObjectParser, is_text
from .._interop.arrays.libraries import Shape

MAX_HEADER_SIZE = 100_000_000
"""The safetensors library's own limit."""
MAX_RANK = 64
MAX_ELEMENTS = 2**59
"""This counts a dimension of 0 as 1, so that even the strides of an empty tensor fit in 64 bits."""

_LENGTH_SIZE = 8
METADATA = "__metadata__"

DTYPES = {
    "BOOL": ("bool", 8),
    "U8": ("uint8", 8),
    "U16": ("uint16", 16),
    "U32": ("uint32", 32),
    "U64": ("uint64", 64),
    "I8": ("int8", 8),
    "I16": ("int16", 16),
    "I32": ("int32", 32),
    "I64": ("int64", 64),
    "F16": ("float16", 16),
    "BF16": ("bfloat16", 16),
    "F32": ("float32", 32),
    "F64": ("float64", 64),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F4": ("float4_e2m1fn_x2", 4),
    "F6_E2M3": (None, 6),
    "F6_E3M2": (None, 6),
}
"""Each dtype's name in the array libraries, if any has it, and its bits."""
PAIRED = "F4"
"""An array's element is two of these in a byte, so its last axis is half as long as the header says."""

Form = tuple[str, Shape]
"""A dtype and a shape, as the header has them."""


@dataclass(slots=True)
class Entry:
    dtype: str
    shape: Shape
    span: range
    """Where its bytes are, counted from the end of the header."""


@dataclass(frozen=True)
class Header:
    entries: dict[str, Entry]
    metadata: dict[str, str]
    size: int
    """With its length field."""

    def place_of(self, entry: Entry) -> range:
        """Where a tensor lies in the file."""
        return range(self.size + entry.span.start, self.size + entry.span.stop)


def in_file_order(entries: Mapping[str, Entry]) -> list[str]:
    return sorted(entries, key=lambda name: (entries[name].span.start, entries[name].span.stop))


def lay_out(tensors: Mapping[str, Form]) -> dict[str, Entry]:
    """A place for each dtype and shape. The widest elements go first, which aligns them all."""
    entries, at = {}, 0
    for name, (dtype, shape) in sorted(tensors.items(), key=lambda item: -DTYPES[item[1][0]][1]):
        size = _size(name, dtype, shape)
        entries[name] = Entry(dtype, shape, range(at, at + size))
        at += size
    return {name: entries[name] for name in tensors}


def write_header(entries: Mapping[str, Entry], metadata: Mapping[str, str] | None) -> bytes:
    if METADATA in entries:
        raise ValueError(f"a tensor cannot be named {METADATA}, which safetensors reserves")
    if metadata is not None and not _is_metadata(metadata):
        raise TypeError("metadata must be a mapping from str to str, all of which have UTF-8")
    fields: dict[str, object] = {} if metadata is None else {METADATA: dict(metadata)}
    for name, entry in entries.items():
        fields[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": (entry.span.start, entry.span.stop)}
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_SIZE:
        raise ValueError(f"the names and metadata take {len(text)} bytes, but the limit is {MAX_HEADER_SIZE}")
    return len(text).to_bytes(_LENGTH_SIZE, "little") + text


def looks_plain(start: bytes) -> bool:
    """Whether a file's first 9 bytes are like a header's. A ciphertext's are, once in 2^40."""
    return start[4:9] == b"\0\0\0\0{"


def read_header(read: Callable[[range], bytes], file_size: int) -> Header:
    """Read and check the header of a file whose bytes `read` gives. Whatever is wrong raises ValueError."""
    if file_size < _LENGTH_SIZE:
        raise ValueError("this is too short to be a safetensors file")
    length = int.from_bytes(read(range(_LENGTH_SIZE)), "little")
    size = _LENGTH_SIZE + length
    if size > file_size:
        raise ValueError("this is not a safetensors file, or it was cut short: its header would end past its end")
    if length > MAX_HEADER_SIZE:
        raise ValueError(f"the safetensors header is over the limit of {MAX_HEADER_SIZE} bytes")
    parser, header = ObjectParser(read(range(_LENGTH_SIZE, size)), "the safetensors header"), Header({}, {}, size)
    for name in parser.document():
        if name == METADATA:
            header.metadata.update(_metadata(parser))
        else:
            header.entries[name] = _entry(name, parser.value())
    _check_tiling(header.entries, file_size - size)
    return header


def _metadata(parser: ObjectParser) -> Iterator[tuple[str, str]]:
    complaint = "the safetensors metadata does not map text to text"
    if parser.at_object():
        for key in parser.members():
            if not (is_text(key) and is_text(value := parser.value())):
                raise ValueError(complaint)
            yield key, value
    elif parser.value() is not None:
        raise ValueError(complaint)


def _is_metadata(value: object) -> bool:
    return isinstance(value, Mapping) and all(map(is_text, [*value, *value.values()]))


def _are_counts(value: Any, most: int) -> bool:
    return type(value) is list and len(value) <= most and all(type(n) is int and 0 <= n < 2**63 for n in value)


def _fault(name: str, fault: str) -> ValueError:
    return ValueError(f"tensor {name[:200]!r} {fault}")


def _entry(name: str, fields: object) -> Entry:
    if not is_text(name):
        raise _fault(name, "has a name with no UTF-8")
    if not isinstance(fields, dict):
        raise _fault(name, "is not described by a JSON object")
    dtype, shape, offsets = fields.get("dtype"), fields.get("shape", ()), fields.get("data_offsets", ())
    if not isinstance(dtype, str) or dtype not in DTYPES:
        raise _fault(name, "has no known dtype")
    if not _are_counts(shape, MAX_RANK):
        raise _fault(name, f"needs a shape of at most {MAX_RANK} whole numbers")
    if not _are_counts(offsets, 2) or len(offsets) != 2:
        raise _fault(name, "needs two whole numbers as its data_offsets")
    if offsets[1] - offsets[0] != _size(name, dtype, tuple(shape)):
        raise _fault(name, "has data_offsets that disagree with its dtype and shape")
    return Entry(sys.intern(dtype), tuple(shape), range(*offsets))


def _size(name: str, dtype: str, shape: Shape) -> int:
    if len(shape) > MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise _fault(name, f"is over the limit of {MAX_RANK} dimensions or {MAX_ELEMENTS} elements")
    size, odd_bits = divmod(math.prod(shape) * DTYPES[dtype][1], 8)
    if odd_bits:
        raise _fault(name, "does not end on a whole byte")
    return size


def _check_tiling(entries: Mapping[str, Entry], size: int) -> None:
    at = 0
    for name in in_file_order(entries):
        if entries[name].span.start != at:
            raise _fault(name, "overlaps another, or follows a gap")
        at = entries[name].span.stop
    if at != size:
        raise ValueError(f"the safetensors header describes {at} bytes of tensors, but {size} follow it")
