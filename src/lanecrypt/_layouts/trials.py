"""The input and the expected output of a kernel's known-answer check.

A kernel has its own branch for each alignment and each way of finding rows, so a check is run in several layouts.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from .._runtime import NOTHING, Device, Memory, Queue, of_bytes, threads
from .rows import Rows

_MARGIN = b"\xa5" * 16
"""It lies around each output, and under a null."""


@dataclass(frozen=True)
class _Layout:
    shift: int
    """How far past an aligned address the data starts."""
    index_size: int
    """That of the offsets, or 0 for none where the rows have one size."""
    shuffled: bool = False
    """Whether rows end in a null, are taken in an order, and are found by address where the device allows."""
    cut: bool = False
    """Whether a CPU runs several shares, which start past the first item, or one, whose loop takes several turns."""


_LAYOUTS = _Layout(0, 8), _Layout(8, 4, cut=True), _Layout(1, 8, shuffled=True), _Layout(6, 0, cut=True)


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(size << 16 | seed).randbytes(size)


class Trial:
    """One run of a check, which places its input, says what it expects, and launches the kernel."""

    def __init__(self, queue: Queue, layout: _Layout) -> None:
        self.queue, self.device, self._layout = queue, queue.device, layout
        self._expected: list[tuple[Memory, bytes]] = []
        self._failed = False

    def sizes(self, *sizes: int) -> Sequence[int]:
        """These sizes of rows, or in a layout without offsets, the first of them for every row."""
        return sizes if self._layout.index_size else sizes[:1] * len(sizes)

    def messages(self, *sizes: int) -> list[bytes]:
        return [noise(size, seed) for seed, size in enumerate(self.sizes(*sizes))]

    def place(self, data: bytes, aligned: bool = False) -> Memory:
        """A local copy, which ends where its memory does."""
        room, shift = self.queue.scratch(len(data) + 32), 0 if aligned else self._layout.shift
        memory = room[-room.address % 16 + shift :][: len(data)]
        self.queue.copy(memory, of_bytes(data))
        return memory

    def numbers(self, values: Sequence[int], size: int = 8) -> Memory:
        return self.place(np.array(values, f"<u{size}").tobytes(), aligned=True)

    def rows(self, messages: Sequence[bytes]) -> Rows:
        stored = [*messages, *self._if_null(_MARGIN)]
        rows = self._over(self.place(b"".join(stored)), stored)
        if self._layout.shuffled and self.device.addressable:
            rows = self._over(Memory(0, 2**63 - 1, None, self.device.space), stored, rows.data.address)
        return replace(rows, valid=self.place(b"\1" * len(messages) + b"\0")) if self._layout.shuffled else rows

    def order(self, rows: Rows) -> Memory:
        return self.numbers(range(rows.count)[::-1], 4) if self._layout.shuffled else NOTHING

    def expect(self, data: bytes, aligned: bool = False, before: bytes | None = None) -> Memory:
        """Room that must come to hold the data, and nothing beyond it. At first no bit of it is right."""
        wrong = (~np.frombuffer(data, np.uint8)).tobytes() if before is None else before
        room = self.place(_MARGIN + wrong + _MARGIN, aligned)
        self._expected.append((room, _MARGIN + data + _MARGIN))
        return room[len(_MARGIN) : -len(_MARGIN)]

    def expect_each(self, results: Sequence[bytes], null: bytes, aligned: bool = False) -> Memory:
        """Room for a result for each row, end to end."""
        return self.expect(b"".join([*results, *self._if_null(null)]), aligned)

    def expect_rows(self, results: Sequence[bytes], before: Sequence[bytes] | None = None) -> Rows:
        room = self.expect(b"".join(results), before=None if before is None else b"".join(before))
        return self._over(room, [*results, *self._if_null(b"")])

    def expect_flag(self, value: bool) -> Memory:
        return self.expect(bytes([value, 0, 0, 0]), aligned=True, before=bytes(4))

    def require(self, condition: bool) -> None:
        self._failed |= not condition

    def _if_null(self, value: bytes) -> list[bytes]:
        return [value] * self._layout.shuffled

    def _over(self, data: Memory, messages: Sequence[bytes], start: int = 0) -> Rows:
        sizes, index_size = [*map(len, messages)], self._layout.index_size
        if not index_size and len(set(sizes)) == 1:
            return Rows.even(data, len(sizes), sizes[0])
        return Rows.packed(data, self.numbers([*accumulate(sizes, initial=start)], index_size or 8), index_size or 8)

    def _passed(self) -> bool:
        return not self._failed and all(self.queue.read(room) == data for room, data in self._expected)


def in_each_layout(run: Callable[..., None]) -> Callable[..., bool]:
    """Make a Kernel's check from `run(trial, *variant)`."""

    def passes(device: Device, layout: _Layout, *variant: Hashable) -> bool:
        with device.queue() as queue, threads.limited_to(1):
            queue.least_work = 1 << 28 if layout.cut else 0  # So much is cut into shares, even for one thread.
            run(trial := Trial(queue, layout), *variant)
            return trial._passed()

    return lambda device, *variant: all(passes(device, layout, *variant) for layout in _LAYOUTS)
