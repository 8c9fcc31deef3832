"""`fingerprint`'s `dtype=`: floating tensors are cast a part at a time, each by its own library."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._interop.arrays.libraries import NARROWED, Shape, numpy_dtype
from .._interop.arrays.tensors import describe
from .._messages.hashing import Hasher
from .._runtime import Device
from .safetensors import DTYPES, PAIRED
from .slices import cut

FLOATS = {stored: str(name) for stored, (name, _) in DTYPES.items() if stored[0] in "FB" and name}
del FLOATS["BOOL"], FLOATS[PAIRED]
_AT_A_TIME = 1 << 24
"""Elements."""


def float_named(dtype: Any) -> str:
    """safetensors' name for a dtype of any library, or for its name."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    else:
        name = np.dtype(dtype).name
    for stored, spelled in FLOATS.items():
        if name.lower().replace("fp", "f") in (spelled, stored.lower()):
            return stored
    raise ValueError(f'dtype must be a floating type, such as "bfloat16" or torch.float32, not {name}')


def is_cast(dtype: str, cast: str | None) -> bool:
    return cast is not None and dtype != cast and dtype in FLOATS


def digest_as(dtype: str, shape: Shape, part: Callable[[Any], Any], device: Device | None) -> bytes:
    """Of the bytes of a tensor, once it is cast. `part` gives what an index picks from it."""
    hasher = Hasher("blake3", device=device)
    for index in cut(shape, _AT_A_TIME):
        hasher.update(_cast(part((*index, ...)), FLOATS[dtype]))
    return hasher.digest()


def _cast(array: Any, name: str) -> Any:
    if hasattr(array, "detach"):
        return array.detach().to(getattr(sys.modules["torch"], name))
    with np.errstate(all="ignore"):
        cast = array.astype(numpy_dtype(name))
    if describe(cast).dtype != name:
        raise TypeError(NARROWED.format(name))
    return cast
