"""Rows of different sizes in plain arrays, on the host or a GPU."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._layouts.rows import Rows
from ..._layouts.survey import Survey
from ..._public import public
from ..._runtime import CPU, NOTHING, Memory, Queue
from ..arrays.data import exact
from ..arrays.protocols import Data
from ..arrays.tensors import Tensor, describe


class Ragged:
    """Row i is the bytes of `data` from offsets[i] to offsets[i + 1], or null where valid[i] is false.

    `offsets` has one more entry than there are rows, as 32- or 64-bit integers. They count bytes, and are
    checked here and by each call. The arrays are kept, not copied.
    """

    __module__ = "lanecrypt"

    def __init__(self, data: Data, offsets: Data | Sequence[int], valid: Data | Sequence[bool] | None = None) -> None:
        self._data = data
        self._offsets = np.array(offsets) if isinstance(offsets, list | tuple | range) else offsets
        self._valid = np.array(valid, bool) if isinstance(valid, list | tuple) else valid
        if (tensor := self._check()).item_size > 1:
            advice = f"multiply offsets that count elements by {tensor.item_size}, and view the data as uint8"
            warnings.warn(f"a Ragged's offsets count bytes, not elements of {tensor.dtype}; {advice}", stacklevel=2)

    @public
    def _check(self) -> Tensor:
        """Check the offsets, count the rows, and describe the data."""
        tensor = describe(self.data)
        with (tensor.memory.device or CPU).queue(tensor.memory) as queue:
            rows = self._rows(queue)
            Survey(queue, rows, role="the Ragged")
        self._count = rows.count
        return tensor

    @classmethod
    def _made(cls, data: Any, offsets: Any, valid: Any, count: int) -> Ragged:
        """A result, which needs no check."""
        ragged = cls.__new__(cls)
        ragged._data, ragged._offsets, ragged._valid, ragged._count = data, offsets, valid, count
        return ragged

    @property
    def data(self) -> Any:
        return self._data

    @property
    def offsets(self) -> Any:
        return self._offsets

    @property
    def valid(self) -> Any:
        return self._valid

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<lanecrypt.Ragged of {len(self)} rows>"

    @public
    def tolist(self) -> list[bytes | None]:
        """The rows as bytes on the host, with None for a null."""
        with CPU.queue() as queue:
            rows = Survey(queue, self._rows(queue), role="the Ragged").rows
            starts, sizes = rows.bounds(queue)
            first, end = int(starts.min(initial=rows.data.size)), int((starts + sizes).max(initial=0))
            data = queue.read(rows.data[first:end])
            each = zip((starts - first).tolist(), sizes.tolist(), rows.present(queue).tolist(), strict=True)
            return [data[start : start + size] if present else None for start, size, present in each]

    def _rows(self, queue: Queue) -> Rows:
        data, offsets = exact(self.data, "data").memory, describe(self.offsets, "offsets")
        if len(offsets.shape) != 1 or not offsets.shape[0]:
            raise ValueError(f"offsets must be 1-D with one entry more than the rows, but its shape is {offsets.shape}")
        if offsets.dtype not in ("int32", "int64", "uint32", "uint64"):
            raise TypeError(f"offsets must be 32- or 64-bit integers, not {offsets.dtype}")
        if offsets.dtype == "int32":  # Kernels read offsets as unsigned, and a negative one must not find data there.
            data = data[: 2**31 - 1]
        valid = NOTHING
        if self.valid is not None:
            flags, count = describe(self.valid, "valid"), offsets.shape[0] - 1
            if flags.dtype not in ("bool", "uint8", "int8"):
                raise TypeError(f"valid must be a bool array, not {flags.dtype}")
            if flags.shape != (count,):
                raise ValueError(f"valid must have one entry for each of {count} rows, but its shape is {flags.shape}")
            valid = _beside(queue, flags, data)
        return Rows.packed(data, _beside(queue, offsets, data), offsets.item_size, valid)


def _beside(queue: Queue, tensor: Tensor, data: Memory) -> Memory:
    """The tensor's bytes, aligned, and ready on the device and the stream of `data`."""
    memory = tensor.memory
    in_step = memory.device is data.device and (memory.device is None or memory.stream == data.stream)
    if in_step and memory.plain and memory.address % tensor.item_size == 0:
        return memory
    moved = queue.scratch(memory.size) if data.device is queue.space else (data.device or CPU).keep(memory.size)
    with (memory.device or CPU).queue(memory) as producer:
        producer.wait()
    queue.copy(moved, memory)
    return moved
