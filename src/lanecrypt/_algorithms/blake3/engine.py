"""BLAKE3, plain and keyed."""

from __future__ import annotations

import copy
import struct
from collections.abc import Iterator
from typing import Self

import numpy as np

from ..._layouts.rows import Digests, Rows
from ..._layouts.trials import Trial, in_each_layout
from ..._primitives.blake3 import CHUNK_SIZE, IV, KEYED_HASH
from ..._runtime import CPU, NOTHING, Device, Kernel, Memory, Queue, of_array, of_bytes
from ..backlog import Backlog
from ..batch import Batch
from ..engine import Allocate, Engine, HashState, spelled
from . import kernels
from .answers import ANSWERS, KNOWN_ANSWERS, KNOWN_KEY, message_of

_TILE = kernels.TILE_NODES * CHUNK_SIZE
_UPPER_TILE = kernels.TILE_NODES * 32
_NO_KEY = of_bytes(struct.pack("<8I", *IV))
_COST = 2
_FEW_ROWS = 512
"""A GPU has a group to spare for each of so many rows, and then needs no second kernel."""


def _tiles(
    queue: Queue, rows: Rows, per_row: int, key: Memory | None, out: Memory, leaves: bool, *,
    firsts: Memory = NOTHING, counter: int = 0, whole: bool = True, as_hex: bool = False,
) -> None:  # fmt: skip
    """One level, with a value in `out` for each tile. Each row has `per_row` of them, or as `firsts` says."""
    total = out.size >> 5 + as_hex
    _TILES.launch(
        queue, total, _COST * min(total * (_TILE if leaves else _UPPER_TILE), rows.data.size), rows=rows, firsts=firsts,
        per_row=per_row, search_steps=rows.count.bit_length(), leaves=leaves, counter=counter, whole=whole,
        mode=KEYED_HASH if key else 0, out=Digests(out, as_hex), keys=key or _NO_KEY,
    )  # fmt: skip


def _trees(queue: Queue, longest: int, rows: Rows, key: Memory | None, out: Memory, as_hex: bool = False) -> None:
    """The digests of local rows, a level at a time."""
    tile, sizes = _TILE, rows.bounds(queue)[1] if longest > _TILE and (rows.index_size or rows.valid.size) else None
    while longest > tile:
        count, leaves = -(-longest // tile), tile == _TILE
        if sizes is None:
            _tiles(queue, rows, count, key, values := queue.scratch(32 * count * rows.count), leaves)
            rows = Rows.even(values, rows.count, 32 * count)
        else:
            counts = np.maximum(-(-sizes // tile), 1)
            edges = np.concatenate([[0], counts.cumsum()])
            values, listed = queue.scratch(32 * int(edges[-1])), queue.local(of_array(np.stack([edges, 32 * edges])))
            _tiles(queue, rows, 1, key, values, leaves, firsts=listed[: edges.nbytes])
            rows, sizes = Rows.packed(values, listed[edges.nbytes :]), 32 * counts
        tile, longest = _UPPER_TILE, 32 * count
    _tiles(queue, rows, 1, key, out, tile == _TILE, as_hex=as_hex)


def _lanes(queue: Queue, rows: Rows, order: Memory, key: Memory | None, out: Memory, as_hex: bool, work: int) -> None:
    """The same for rows of at most a tile, each in one lane."""
    mode, keys = (KEYED_HASH, key) if key else (0, _NO_KEY)
    _ROWS.launch(queue, rows.count, work, rows=rows, order=order, mode=mode, out=Digests(out, as_hex), keys=keys)


class _Level(HashState):
    """A level of tiles, and through `above` all the higher ones. A first tile waits, as it may be the root."""

    def __init__(self, key: Memory | None, allocate: Allocate, leaves: bool = True) -> None:
        self.key, self.leaves, self.backlog, self.done = key, leaves, Backlog(allocate), 0
        self.above: _Level | None = None

    def _reduce(self, queue: Queue, data: Memory, count: int, whole: bool) -> Memory:
        values, counter = queue.scratch(32 * count), self.done * kernels.TILE_NODES
        _tiles(queue, Rows.repeated(data), count, self.key, values, self.leaves, counter=counter, whole=whole)
        self.done += count
        return values

    def update(self, queue: Queue, data: Memory) -> None:
        tile = _TILE if self.leaves else _UPPER_TILE
        may_be_root = not self.done and self.backlog.size + data.size <= tile
        for run in self.backlog.feed(queue, data, tile, reserve=may_be_root):
            self.above = self.above or _Level(self.key, self.backlog.allocate, leaves=False)
            self.above.update(queue, self._reduce(queue, run, run.size // tile, whole=False))

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        twin = copy.copy(self)
        twin.backlog, twin.above = (self.backlog.fork(queue, allocate), self.above and self.above.fork(queue, allocate))
        return twin

    def finish(self, queue: Queue) -> bytes:
        if self.above is None:
            return queue.read(self._reduce(queue, self.backlog.held(queue), 1, whole=True))
        if self.backlog.size:
            self.above.update(queue, self._reduce(queue, self.backlog.held(queue), 1, whole=False))
        return self.above.finish(queue)


class Blake3(Engine):
    name, digest_size, cost = "blake3", 32, _COST
    spreads, answers = True, ANSWERS

    def check_key(self, key: Memory | None) -> None:
        if key is not None and key.size != 32:
            raise ValueError(f"a BLAKE3 key is 32 bytes, but this one is {key.size}")

    def start(self, device: Device, key: Memory | None, allocate: Allocate) -> HashState:
        return _Level(key, allocate)

    def digest(self, queue: Queue, data: Memory, key: Memory | None) -> bytes:
        out = queue.mailbox(32)
        _trees(queue, data.size, Rows.repeated(data), key, out)
        return queue.read(out)

    def rows(self, queue: Queue, batch: Batch, key: Memory | None, as_hex: bool) -> None:
        rows, out = batch.rows, batch.out.data
        if batch.survey.longest > _TILE or (queue.device.target.gpu and rows.count <= _FEW_ROWS):
            return _trees(queue, batch.survey.longest, rows, key, out, as_hex)
        _lanes(queue, rows, batch.lane_order(queue), key, out, as_hex, self.work(batch.size, rows.count))


BLAKE3 = Blake3()


def digest_in_a_lane(message: bytes) -> bytes:
    """On the CPU, for a caller that has rows there too, and so builds no second kernel unless the message is long."""
    with CPU.queue() as queue:
        if len(message) > _TILE:
            return BLAKE3.digest(queue, of_bytes(message), None)
        _lanes(queue, Rows.repeated(of_bytes(message)), NOTHING, None, out := queue.mailbox(32), False, 0)
        return queue.read(out)


def _known(trial: Trial, *sizes: int) -> Iterator[tuple[Rows, Memory | None, Memory, bool]]:
    """Rows of these sizes, with a key, room for their digests and whether those are in hex."""
    chosen = trial.sizes(*sizes)
    rows = trial.rows([*map(message_of, chosen)])
    for keyed in False, True:
        digests = [bytes.fromhex(KNOWN_ANSWERS[size][keyed]) for size in (*chosen, 0)[: rows.count]]
        yield rows, of_bytes(KNOWN_KEY) if keyed else None, trial.expect(spelled(digests, keyed)), keyed


@in_each_layout
def _check_tiles(trial: Trial) -> None:
    for case in _known(trial, 278529, 0, 31744, 5121):
        _trees(trial.queue, 278529, *case)


@in_each_layout
def _check_rows(trial: Trial) -> None:
    for rows, key, out, as_hex in _known(trial, 31744, 0, 5121):
        _lanes(trial.queue, rows, trial.order(rows), key, out, as_hex, 0)


_TILES, _ROWS = Kernel(kernels.blake3_tiles, _check_tiles), Kernel(kernels.blake3_rows, _check_rows)
