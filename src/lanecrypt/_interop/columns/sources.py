"""The interface between a kind of user rows and the row calls, and its simplest kinds: arrays, Ragged and lists."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import length_hint
from typing import Any

import numpy as np

from ..._first_use import once_property
from ..._layouts.rows import Rows
from ..._layouts.survey import Survey
from ..._runtime import NOTHING, UNKNOWN_STREAM, Memory, Queue, of_array, of_bytes
from ..arrays.libraries import BUFFERS, NUMPY, Library
from ..arrays.tensors import Tensor, c_strides, describe
from .packed import Packed
from .ragged import Ragged
from .typed import advice_for, item_as_text


def may_be_text(role: str) -> bool:
    return role in ("rows", "aad")


class Source(ABC):
    count: int
    library: Library = NUMPY
    memory: Memory = NOTHING
    """The caller's memory that holds the rows, where it is in one piece. It tells their device and stream."""
    wants_views = False
    """Whether its results are given as Arrow's views."""

    def expect_out(self) -> None:
        """Get ready to write the result to `out=`, which only an array can be."""
        raise ValueError("out= is for rows that are an array or a Ragged; a list or a column gives a new one")

    def cuts(self) -> Sequence[int]:
        """Rising positions from 0 to `count`. A call takes the rows between two neighbours as one batch."""
        return 0, self.count

    def take(self, queue: Queue, start: int, stop: int) -> Rows:
        """Any run of rows: it follows the cuts of the call's main source, which may be another."""
        rows = self.batch(queue, start, stop)
        if rows.count != stop - start:
            raise ValueError(f"there were {self.count} rows, but some were removed while they were in use")
        return rows

    @abstractmethod
    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        """What `take` gives, unchecked."""

    @abstractmethod
    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        """The call's result, from one for each batch. `text` says that they are UTF-8."""

    def typed(self, column: Any, dtype: object) -> Any:
        """The call's result, from a chunked Arrow array of the `dtype` that the caller gave."""
        raise NotImplementedError


class ArrayResults(Source):
    """A source of one batch, whose results are an array or a Ragged."""

    nullable = False

    def expect_out(self) -> None:
        pass

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        (result,), finish = results, self.library.finish
        holder = result.output.library if result.output else self.library
        if result.output:
            result.data = result.output.result()
        if result.valid is None and self.nullable:  # With no rows, an empty `valid` looks like none.
            result.valid, _ = self.library.empty((0,), "bool")
        if result.offsets is None and result.valid is None:
            return holder.finish(result.data)
        if result.offsets is None:
            result.offsets, memory = self.library.empty((self.count + 1,), self.library.index_dtype)
            Survey(queue, replace(result.rows, data=memory)).lay_out(queue, memory)
            if UNKNOWN_STREAM in queue.other_streams:
                queue.wait()
            result.data = holder.part(result.data, result.rows.data, (result.rows.data.size,))
        valid = None if result.valid is None else finish(result.valid)
        return Ragged._made(holder.finish(result.data), finish(result.offsets), valid, self.count)


class ArraySource(ArrayResults):
    """A message for each index of the first axis."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.count, self.library, self.memory = tensor, tensor.shape[0], tensor.library, tensor.memory
        self.width = tensor.item_size * math.prod(tensor.shape[1:])

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        tensor = self.tensor
        if tensor.strides:
            stride, inner = tensor.strides[0], tensor.strides[1:]
            rows_are_runs = stride >= 0 and inner == c_strides(tensor.shape[1:], tensor.item_size)
            if rows_are_runs and (extent := self.memory.parts[0]).size == (self.count - 1) * stride + self.width:
                return Rows.even(extent, self.count, self.width, stride)[start:stop]
        return Rows.even(self.memory, self.count, self.width)[start:stop]


class RaggedSource(ArrayResults):
    def __init__(self, ragged: Ragged) -> None:
        data = describe(ragged.data)
        self.ragged, self.count, self.memory = ragged, len(ragged), data.memory
        self.nullable = ragged.valid is not None
        self.library = NUMPY if type(ragged.data) in (bytes, bytearray, memoryview) else data.library

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        return self.ragged._rows(queue)[start:stop]


def _holds_plain_bytes(item: object) -> bool:
    return type(item) is bytearray or (type(item) is memoryview and item.format == "B")


class ListSource(Source):
    _BATCH, _BATCH_SIZE = 1 << 16, 16 << 20
    library = BUFFERS

    def __init__(self, items: Sequence[object], role: str, first: int = 0) -> None:
        """If they are part of a longer column, errors count from `first`."""
        self.items, self.count, self.role, self.first = items, len(items), role, first

    def cuts(self) -> Sequence[int]:
        """A batch is a copy, so both its rows and its bytes are limited. An item that crosses a limit goes alone."""
        cuts = {0}
        for start in range(0, self.count, self._BATCH):
            items = self.items[start : min(start + self._BATCH, self.count)]
            if sum(map(length_hint, items)) > self._BATCH_SIZE:
                fills = np.fromiter(map(length_hint, items), np.int64).cumsum() // self._BATCH_SIZE
                crossing = start + np.flatnonzero(np.diff(fills, prepend=0))
                cuts.update(crossing.tolist(), (crossing + 1).tolist())
            cuts.add(min(start + self._BATCH, self.count))
        return sorted(cuts) if self.count else [0, 0]

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        items, valid = self.items[start:stop], NOTHING
        if len(items) == 1 and _holds_plain_bytes(items[0]):  # A lone item is not copied, nor does join copy one.
            lone = describe(items[0]).memory
            return Rows.packed(lone, of_array(np.array([0, lone.size], np.int64)))
        kinds = set(map(type, items))
        if type(None) in kinds:
            valid = of_array(np.array([item is not None for item in items]))
        messages: Sequence[Any] = items if kinds <= {bytes} else [self._bytes(x, i) for i, x in enumerate(items, start)]
        offsets = np.zeros(len(items) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, messages), np.int64, len(items)), out=offsets[1:])
        return Rows.packed(of_bytes(b"".join(messages)), of_array(offsets), valid=valid)

    def _bytes(self, item: object, index: int) -> bytes:
        index += self.first
        if isinstance(item, str) and may_be_text(self.role):
            try:
                return item.encode()
            except UnicodeEncodeError:
                raise ValueError(f"item {index} of {self.role} has a lone surrogate, so it has no UTF-8") from None
        if isinstance(item, bytes | bytearray | memoryview):
            return bytes(item)
        if item is None:
            return b""
        if (text := item_as_text(item)) and self._is_typed:
            return text.encode()
        kind = type(item).__name__
        fault = "other items are text or bytes" if text else advice_for(kind)
        fault = fault if may_be_text(self.role) else "it must be bytes or None"
        raise TypeError(f"item {index} of {self.role} is {kind}, but {fault}")

    @once_property
    def _is_typed(self) -> bool:
        """A number among strings is more likely a slip than a value."""
        mixed = any(issubclass(kind, str | bytes | bytearray | memoryview) for kind in set(map(type, self.items)))
        return may_be_text(self.role) and not mixed

    def typed(self, column: Any, dtype: object) -> Any:
        return column.to_pylist()

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> list[Any]:
        items: list[Any] = []
        for result in results:
            data, rows = bytes(result.data), result.rows
            offsets = np.arange(rows.count + 1) * rows.width if result.offsets is None else result.offsets
            made: list[Any] = [data[start:stop] for start, stop in pairwise(offsets.tolist())]
            if result.valid is not None:
                made = [item if present else None for item, present in zip(made, result.valid.tolist(), strict=True)]
            items += [None if item is None else item.decode() for item in made] if text else made
        return items
