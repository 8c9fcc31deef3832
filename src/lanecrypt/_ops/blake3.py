"""BLAKE3, plain and keyed."""

from __future__ import annotations

import copy
import struct
from typing import Any, Self

import numpy as np

from .._containers.rows import Rows, Survey, sample
from .._devices import NOTHING, Device, Kernel, Memory, Queue, of_array, of_bytes
from .._kernels import blake3 as kernels
from .._primitives.blake3 import CHUNK_SIZE, IV, KEYED_HASH
from .backlog import Allocate, Backlog
from .batches import Batch
from .engine import Engine, Stream, digests_of

_TILE = kernels.TILE_NODES * CHUNK_SIZE
_UPPER_TILE = kernels.TILE_NODES * 32
_NO_KEY = of_bytes(struct.pack("<8I", *IV))
_COST = 2


def _tiles(
    queue: Queue, rows: Rows, counts: Any, key: Memory | None, out: Memory, *,
    leaves: bool, counter: int = 0, whole: bool = True, as_hex: bool = False,
) -> None:  # fmt: skip
    """One level. `counts` is how many tiles each row has: an int for all, or an array."""
    if isinstance(counts, int):
        total, lookup = counts * rows.count, (NOTHING, counts, 0)
    else:
        firsts = queue.local(of_array(counts.cumsum() - counts))
        total, lookup = int(counts.sum()), (firsts, 1, rows.count.bit_length())
    work = _COST * min(total * (_TILE if leaves else _UPPER_TILE), rows.data.size)
    arguments = rows, *lookup, leaves, counter, whole, KEYED_HASH if key else 0, out, as_hex, key or _NO_KEY
    queue.launch(_TILES.on(queue.device), total, work, *arguments)


def _trees(queue: Queue, rows: Rows, key: Memory | None, out: Memory, as_hex: bool = False) -> None:
    """The digests of local rows, a level at a time."""
    sizes: Any = rows.bounds(queue)[1] if rows.index_size or rows.valid.size else rows.width
    tile = _TILE
    while True:
        counts = -(-sizes // tile) + (sizes == 0)
        total = counts * rows.count if isinstance(counts, int) else int(counts.sum())
        if total == rows.count:
            return _tiles(queue, rows, 1, key, out, leaves=tile == _TILE, as_hex=as_hex)
        values, sizes = queue.scratch(32 * total), 32 * counts
        _tiles(queue, rows, counts, key, values, leaves=tile == _TILE)
        if isinstance(sizes, int):
            rows = Rows.even(values, rows.count, sizes)
        else:
            rows = Rows.packed(values, queue.local(of_array(np.concatenate([[0], sizes.cumsum()]))))
        tile = _UPPER_TILE


class _Level(Stream):
    """A level of tiles, and through `above` all the higher ones. Its last tile waits, as it may be the root."""

    def __init__(self, key: Memory | None, allocate: Allocate, leaves: bool = True) -> None:
        self.key, self.leaves, self.backlog, self.done = key, leaves, Backlog(allocate), 0
        self.above: _Level | None = None

    def _reduce(self, queue: Queue, data: Memory, count: int, whole: bool) -> Memory:
        values, counter = queue.scratch(32 * count), self.done * kernels.TILE_NODES
        _tiles(queue, Rows.repeated(data), count, self.key, values, leaves=self.leaves, counter=counter, whole=whole)
        self.done += count
        return values

    def update(self, queue: Queue, data: Memory) -> None:
        tile = _TILE if self.leaves else _UPPER_TILE
        for run in self.backlog.feed(queue, data, tile, reserve=1):
            self.above = self.above or _Level(self.key, self.backlog.allocate, leaves=False)
            self.above.update(queue, self._reduce(queue, run, run.size // tile, whole=False))

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        twin = copy.copy(self)
        twin.backlog, twin.above = (self.backlog.fork(queue, allocate), self.above and self.above.fork(queue, allocate))
        return twin

    def finish(self, queue: Queue) -> bytes:
        value = self._reduce(queue, self.backlog.held(queue), 1, whole=self.above is None)
        if self.above is None:
            return queue.read(value)
        self.above.update(queue, value)
        return self.above.finish(queue)


class Blake3(Engine):
    name, digest_size, cost = "blake3", 32, _COST

    def check_key(self, key: Memory | None) -> None:
        if key is not None and key.size != 32:
            raise ValueError(f"a BLAKE3 key is 32 bytes, but this one is {key.size}")

    def stream(self, device: Device, key: Memory | None, allocate: Allocate) -> Stream:
        return _Level(key, allocate)

    def digest(self, queue: Queue, data: Memory, key: Memory | None) -> bytes:
        if not queue.owns(data):
            return super().digest(queue, data, key)
        out = queue.scratch(32)
        _trees(queue, Rows.repeated(data), key, out)
        return queue.read(out)

    def rows(self, queue: Queue, batch: Batch, survey: Survey, key: Memory | None, as_hex: bool) -> None:
        rows, out = batch.inputs[0], batch.outputs[0].data
        if survey.longest > _TILE:
            return _trees(queue, rows, key, out, as_hex)
        arguments = rows, batch.order, KEYED_HASH if key else 0, out, as_hex, key or _NO_KEY
        queue.launch(_ROWS.on(queue.device), rows.count, self.work(batch.size, rows.count), *arguments)


KNOWN_ANSWERS = {
    0: "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262",
    5121: "628bd2cb2004694adaab7bbd778a25df25c47b9d4155a55f8fbd79f2fe154cff",
}
"""From the BLAKE3 team's vectors, in which byte i of a message is i mod 251."""
_MESSAGES = [bytes(i % 251 for i in range(size)) for size in KNOWN_ANSWERS]


def _check_tiles(device: Device) -> bool:
    with device.queue() as queue:
        digests = [Blake3().digest(queue, queue.local(of_bytes(message)), None) for message in _MESSAGES]
    return [digest.hex() for digest in digests] == [*KNOWN_ANSWERS.values()]


def _check_rows(device: Device) -> bool:
    with device.queue() as queue:
        return [digest.hex() for digest in digests_of(Blake3(), queue, sample(queue, _MESSAGES))] == [
            *KNOWN_ANSWERS.values()
        ]


_TILES, _ROWS = Kernel(kernels.blake3_tiles, _check_tiles), Kernel(kernels.blake3_rows, _check_rows)
