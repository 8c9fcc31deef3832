"""The shapes of rows that the cases take."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanecrypt as lc

from .job import LOOP_ROWS, MIB, Setting
from .stock import read

SHAPES = {
    "55": "rows of 55 bytes",
    "4096": "rows of 4 KiB",
    "strings": "a Ragged of 10 to 40 bytes a row",
    "log-uniform": "a Ragged of 1 byte to 64 KiB a row, shuffled",
}


@dataclass(frozen=True)
class Table:
    """Rows as a call takes them, and the same rows on the host."""

    rows: Any
    data: NDArray[np.uint8]
    offsets: NDArray[np.int64] | range

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    def pick(self, indices: Iterable[int]) -> list[bytes]:
        return [self.data[self.offsets[i] : self.offsets[i + 1]].tobytes() for i in indices]

    def first_few(self) -> list[bytes]:
        """As many rows as a Python loop gets through quickly."""
        return self.pick(i for i in range(min(self.count, LOOP_ROWS)) if self.offsets[i] < 16 * MIB)


def table(setting: Setting, shape: str) -> Table:
    """About `setting.size` bytes of random rows, and one row at least."""
    home = setting.home
    if shape.isdecimal():
        width = int(shape)
        count = max(setting.size // width, 1)
        return Table(home.noise(count, width), home.stock.noise(count * width), range(0, count * width + 1, width))
    offsets = ragged_offsets(setting, shape)
    size = int(offsets[-1])
    return Table(lc.Ragged(home.noise(size), home.put(offsets)), home.stock.noise(size), offsets)


def ragged_offsets(setting: Setting, shape: str) -> NDArray[np.int64]:
    def make() -> NDArray[np.int64]:
        generator = np.random.default_rng(0)
        if shape == "strings":
            sizes: NDArray[Any] = generator.integers(10, 41, setting.size // 25 + 1, np.uint8)
        elif shape.endswith("-uneven"):
            half = int(shape.removesuffix("-uneven")) // 2
            sizes = generator.integers(half, 3 * half + 1, setting.size // half + 1)
        else:
            sizes = np.exp2(16 * generator.random(setting.size // 5000 + 1)).astype(np.int64)
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
        return offsets[: max(int(offsets.searchsorted(setting.size, "right")), 2)]

    return setting.home.stock.once((shape, setting.size), make)


def row_of(rows: Any, index: int) -> bytes:
    """From a Ragged or a 2-D array of bytes."""
    if not isinstance(rows, lc.Ragged):
        return read(rows, index * rows.shape[1], rows.shape[1])
    start, stop = np.frombuffer(read(rows.offsets, 8 * index, 16), np.int64).tolist()
    return read(rows.data, start, stop - start)
