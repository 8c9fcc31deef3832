"""Which kind of rows an argument is."""

from __future__ import annotations

from .ragged import Ragged
from .sources import ArraySource, ListSource, RaggedSource, Source
from .tensors import describe


def source_of(value: object, role: str = "rows") -> Source:
    """`role` is "rows" or "aad" for anything that may be text, and "ciphertext", "key" or "iv" for exact bytes."""
    if isinstance(value, list | tuple):
        return ListSource(value, role)
    if isinstance(value, Ragged):
        return RaggedSource(value)
    if isinstance(value, str | bytes | bytearray):
        raise TypeError(f"{role} must hold many messages, but this is one {type(value).__name__}; put it in a list")
    tensor = describe(value, role)
    if len(tensor.shape) < 2:
        raise TypeError(
            f"{role} is a {len(tensor.shape)}-D array of {tensor.dtype}, and engines disagree on a number's bytes; "
            "convert it to strings, or reshape it to (n, 1) for each element's own bytes"
        )
    return ArraySource(tensor)


def is_one_value(value: object) -> bool:
    """Whether a key, IV or aad is one for all rows, rather than rows of its own."""
    if isinstance(value, str | bytes | bytearray):
        return True
    flat_bytes = getattr(value, "ndim", None) == 1 and str(getattr(value, "dtype", "uint8")).endswith("uint8")
    return flat_bytes and not hasattr(value, "to_frame")
