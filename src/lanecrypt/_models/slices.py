"""Parts of a stored tensor, by the indices that NumPy takes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

from .._interop.arrays.libraries import Library, Shape
from . import safetensors
from .shards import Stored, Wanted, fill


def load_slice(stored: Stored, index: object, library: Library, device: object) -> Any:
    box, shape = _box(index, stored.entry.shape)
    if stored.entry.dtype == safetensors.PAIRED:
        box[-1], shape = _in_pairs(box[-1], stored), (*shape[:-1], len(box[-1]) // 2)
    array, memory = stored.empty(library, shape)
    fill([Wanted.of(stored, memory, box)], device)
    return library.finish(array)


def _box(index: object, whole: Shape) -> tuple[list[range], Shape]:
    """The indices along each axis, and the shape of the result, which lacks the axes that a number picks from."""
    items: list[Any] = [*index] if isinstance(index, tuple) else [index]
    dots = [at for at, item in enumerate(items) if item is ...]
    if dots[1:] or len(items) - len(dots) > len(whole):
        raise IndexError(f"there are too many indices for a tensor of {len(whole)} dimensions")
    at = dots[0] if dots else len(items)
    items[at : at + 1] = [slice(None)] * (len(whole) - len(items) + len(dots))
    box = [_along(item, size) for item, size in zip(items, whole, strict=True)]
    return box, tuple(len(each) for each, item in zip(box, items, strict=True) if isinstance(item, slice))


def _along(item: Any, size: int) -> range:
    if isinstance(item, slice):
        if (indices := range(size)[item]).step < 0:
            raise ValueError("a slice of a stored tensor cannot run backwards; reverse the result")
        return indices
    if isinstance(item, bool) or not hasattr(item, "__index__") or getattr(item, "shape", ()) != ():
        raise TypeError(f"a stored tensor is indexed by whole numbers, slices and ..., not by {type(item).__name__}")
    if not -size <= (number := operator.index(item)) < size:
        raise IndexError(f"index {number} is out of range for an axis of {size}")
    return range(number % size, number % size + 1)


def _in_pairs(last: range, stored: Stored) -> range:
    if last.step > 1 or last.start % 2 or len(last) % 2:
        raise ValueError(f"tensor {stored.name!r} has two floats in a byte, so its last axis is cut only between pairs")
    return range(stored.shape[-1])[last.start // 2 : last.stop // 2]


def cut(shape: Shape, most: int) -> Iterator[tuple[slice, ...]]:
    """Parts of at most so many elements, which follow one another in C order."""
    if math.prod(shape) <= most:
        yield (slice(None),) * len(shape)
        return
    rows = max(most // math.prod(shape[1:]), 1)
    for at in range(0, shape[0], rows):
        for rest in cut(shape[1:], most):
            yield slice(at, at + rows), *rest
