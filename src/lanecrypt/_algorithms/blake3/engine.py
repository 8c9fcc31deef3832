"""BLAKE3, plain and keyed."""

from __future__ import annotations

import copy
import struct
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..._layouts.rows import Rows
from ..._layouts.survey import Survey
from ..._layouts.trials import Trial, in_each_layout
from ..._primitives.blake3 import CHUNK_SIZE, IV, KEYED_HASH
from ..._rows.batches import Batch
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_array, of_bytes
from ..backlog import Allocate, Backlog
from ..engine import Engine, Stream, spelled
from . import kernels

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


def _lanes(queue: Queue, rows: Rows, order: Memory, key: Memory | None, out: Memory, as_hex: bool, work: int) -> None:
    """The same for rows of at most a tile, each in one lane."""
    arguments = rows, order, KEYED_HASH if key else 0, out, as_hex, key or _NO_KEY
    queue.launch(_ROWS.on(queue.device), rows.count, work, *arguments)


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
        _lanes(queue, rows, batch.order, key, out, as_hex, self.work(batch.size, rows.count))


KNOWN_KEY = b"whats the Elvish word for friend"
KNOWN_ANSWERS = {
    0: (
        "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262",
        "92b2b75604ed3c761f9d6f62392c8a9227ad0ea3f09573e783f1498a4ed60d26",
    ),
    5121: (
        "628bd2cb2004694adaab7bbd778a25df25c47b9d4155a55f8fbd79f2fe154cff",
        "6ccf1c34753e7a044db80798ecd0782a8f76f33563accaddbfbb2e0ea4b2d024",
    ),
    31744: (
        "62b6960e1a44bcc1eb1a611a8d6235b6b4b78f32e7abc4fb4c6cdcce94895c47",
        "efa53b389ab67c593dba624d898d0f7353ab99e4ac9d42302ee64cbf9939a419",
    ),
    278529: (
        "8241d9fa31c1249c6adad6305dec71eee9b5efb6268a4a5ae692a3c3ffd3c57e",
        "3df1219d33f61182b23536a46f7e11d7ecc95d30bcaf0c5b593e14cbc0c7059a",
    ),
}
"""By size, the plain and the keyed digest of a message whose byte i is i mod 251.

They are the BLAKE3 team's vectors, but for the last, which is from their package since theirs all fit in a tile.
"""


def _known(trial: Trial, *sizes: int) -> Iterator[tuple[Rows, Memory | None, Memory, bool]]:
    """Rows of these sizes, with a key, room for their digests and whether those are in hex."""
    chosen = trial.sizes(*sizes)
    rows = trial.rows([(bytes(range(251)) * (size // 251 + 1))[:size] for size in chosen])
    for keyed in False, True:
        digests = [bytes.fromhex(KNOWN_ANSWERS[size][keyed]) for size in (*chosen, 0)[: rows.count]]
        yield rows, of_bytes(KNOWN_KEY) if keyed else None, trial.expect(spelled(digests, keyed)), keyed


@in_each_layout
def _check_tiles(trial: Trial) -> None:
    for case in _known(trial, 278529, 0, 31744, 5121):
        _trees(trial.queue, *case)


@in_each_layout
def _check_rows(trial: Trial) -> None:
    for rows, key, out, as_hex in _known(trial, 31744, 0, 5121):
        _lanes(trial.queue, rows, trial.order(rows), key, out, as_hex, 0)


_TILES, _ROWS = Kernel(kernels.blake3_tiles, _check_tiles), Kernel(kernels.blake3_rows, _check_rows)
