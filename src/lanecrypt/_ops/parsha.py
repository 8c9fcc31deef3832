"""PARSHA-256.

Short messages and rows go round by round. In a long message, entry 0 of each round is one chain, and all
the other entries form independent trees, so each level of those takes one launch for many rounds at once.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from .._containers.rows import Rows, Survey, pack, sample
from .._devices import NOTHING, PIECE, Device, Kernel, Memory, Queue, of_array, of_bytes
from .._kernels import parsha as kernels
from .._primitives.parsha import Parsha, leaves_by_round
from .._primitives.sha2 import SHA256
from .backlog import Allocate, Backlog
from .batches import Batch
from .engine import Engine, Stream, digests_of
from .merkle_damgard import absorb

_WORK = 256
"""The cost of one compression."""


def _table_size(queue: Queue) -> int:
    """Scratch memory for entries. A GPU wants few launches, and a CPU wants to stay in its cache."""
    return 160 << 20 if queue.device.target.gpu else 32 << 20


@dataclass
class _Rounds:
    """Launches for `count` of the rows at once, whose entries lie `stride` bytes apart."""

    queue: Queue
    algorithm: Parsha
    rows: Rows
    order: Memory
    count: int
    stride: int

    def _launch(self, kernel: Kernel, variant: tuple[int, ...], per_row: int, offset: int, *rest: int | Memory) -> None:
        total = self.count * per_row
        entries = self.rows, self.order, total, per_row, self.stride, offset
        self.queue.launch(kernel.on(self.queue.device, *variant), total, _WORK * total, *entries, *rest)

    def leaves(self, count: int, offset: int, above: Memory) -> None:
        self._launch(_LEAVES, (self.algorithm.iv_bits,), count, offset, above)

    def merge(self, entries: int, offset: int, below: Memory, above: Memory) -> None:
        self._launch(_NODES, (), (entries + 1) // 2, offset, entries // 2, below, above)

    def to_the_end(self, plan: list[int], start: Memory, before: int, out: Memory, as_hex: bool) -> None:
        """Make each round's leaves as planned, merge until one entry is left, and finish."""
        below, above = (self.queue.scratch(self.count * self.stride) for _ in range(2))
        self.queue.copy(below[: start.size], start)
        entries, offset, planned = start.size // 32, 0, iter(plan)
        while (leaves := next(planned, 0)) or entries > 1:
            if entries:
                self.merge(entries, offset, below, above)
                offset, entries = offset + entries // 2 * 32, (entries + 1) // 2
            if leaves:
                self.leaves(leaves, offset, above[32 * entries :])
                offset, entries = offset + leaves * self.algorithm.leaf_size, entries + leaves
            below, above = above, below
        self._launch(_FINISH, (), 1, 0, before, below, out, as_hex)


def _same_shape(
    queue: Queue, algorithm: Parsha, rows: Rows, order: Memory, size: int, out: Memory, as_hex: bool = False
) -> None:
    """Hash the rows in `order`, or all rows. They have the shape of a message of `size` bytes."""
    height, leaves = algorithm.shape(size)
    stride, count = 32 << height, order.size // 4 or rows.count
    step, digest_size = max(_table_size(queue) // (2 * stride), 1), 32 << as_hex
    for at in range(0, count, step):
        mark, some = queue.mark(), order[4 * at : 4 * (at + step)]
        part, place = (rows, out) if order.size else (rows[at : at + step], out[at * digest_size :])
        rounds = _Rounds(queue, algorithm, part, some, min(step, count - at), stride)
        rounds.to_the_end(leaves_by_round(height, leaves), NOTHING, 0, place, as_hex)
        queue.release(mark)


class _Stream(Stream):
    """It holds back the bytes that the closing rounds take, so it need not know the length."""

    def __init__(self, algorithm: Parsha, allocate: Allocate) -> None:
        self.algorithm, self.backlog, self.absorbed = algorithm, Backlog(allocate), 0
        self.width, self.entries = 1 << algorithm.height, NOTHING
        self.round_size, self.reserve = self.width // 2 * algorithm.step, 32 * (self.width - 1)

    def update(self, queue: Queue, data: Memory) -> None:
        first = 0 if self.absorbed else self.width * self.algorithm.leaf_size
        if self.absorbed and not queue.owns(self.entries):
            self._move_entries(queue)
        for run in self.backlog.feed(queue, data, self.round_size, self.reserve, first):
            if self.absorbed:
                step = max(PIECE // 64, 1) * self.round_size
                for at in range(0, run.size, step):
                    self._steady(queue, run[at : at + step])
            else:
                self.entries = self.backlog.allocate(queue, 32 * self.width)
                _Rounds(queue, self.algorithm, Rows.repeated(run), NOTHING, 1, 0).leaves(self.width, 0, self.entries)
            self.absorbed += run.size

    def _move_entries(self, queue: Queue) -> None:
        before, self.entries = self.entries, self.backlog.allocate(queue, self.entries.size)
        queue.copy(self.entries, before)

    def _steady(self, queue: Queue, data: Memory) -> None:
        mark, size, stride, half = queue.mark(), self.round_size, 32 * self.width, self.width // 2
        rounds = Rows.even(data, data.size // size, size)
        step = min(max(_table_size(queue) // stride - 1, 1), rounds.count)
        table, links = queue.scratch((step + 1) * stride), queue.scratch(64 * rounds.count)
        for at in range(0, rounds.count, step):
            some = rounds[at : at + step]
            launch = _Rounds(queue, self.algorithm, some, NOTHING, some.count, stride)
            queue.copy(table[:stride], self.entries)
            launch.leaves(half, 32 * half, table[stride + 32 * half :])
            for level in _halvings(half):
                launch.merge(2 * level, 32 * level, table[64 * level :], table[stride + 32 * level :])
            for place, source, apart in (0, table[32:], stride), (32, some.data, size):
                pack(
                    queue,
                    Rows.even(source, some.count, 32, apart),
                    Rows.even(links[64 * at + place :], some.count, 32, 64),
                )
            queue.copy(self.entries[32:], table[some.count * stride + 32 : (some.count + 1) * stride])
        # The chain is SHA-256's own, on blocks of a tree's root and 32 message bytes. A CPU runs it far faster.
        state, blocks = queue.host_scratch(64), links if links.device is None else of_bytes(queue.read(links))
        queue.copy(state[:32], self.entries[:32])
        with queue.at(state) as host:
            absorb(host, SHA256, state, blocks)
        queue.copy(self.entries[:32], state[:32])
        queue.release(mark)

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        twin = copy.copy(self)
        twin.backlog = self.backlog.fork(queue, allocate)
        twin._move_entries(queue)
        return twin

    def finish(self, queue: Queue) -> bytes:
        rest, out = Rows.repeated(self.backlog.held(queue)), queue.scratch(32)
        if self.absorbed:
            leaves = -((self.reserve - rest.width) // self.algorithm.step)
            rounds = _Rounds(queue, self.algorithm, rest, NOTHING, 1, 32 * self.width)
            rounds.to_the_end([leaves], self.entries, self.absorbed, out, False)
        else:
            _same_shape(queue, self.algorithm, rest, NOTHING, rest.width, out)
        return queue.read(out)


def _halvings(count: int) -> Iterator[int]:
    while count := count // 2:
        yield count


class Parsha256(Engine):
    digest_size, cost = 32, 5

    def __init__(self, algorithm: Parsha) -> None:
        self.algorithm, self.name = algorithm, algorithm.name

    def stream(self, device: Device, key: Memory | None, allocate: Allocate) -> Stream:
        return _Stream(self.algorithm, allocate)

    def rows(self, queue: Queue, batch: Batch, survey: Survey, key: Memory | None, as_hex: bool) -> None:
        algorithm, rows, out = self.algorithm, batch.inputs[0], batch.outputs[0].data
        if algorithm.shape(min(survey.shortest, survey.longest)) == algorithm.shape(survey.longest):
            return _same_shape(queue, algorithm, rows, NOTHING, survey.longest, out, as_hex)
        # A shape can change only where the size passes a leaf's, or the size plus 32 meets a multiple of the step.
        sizes = rows.bounds(queue)[1]
        steps = np.maximum(sizes + 32, 2 * algorithm.step)
        classes = np.where(sizes <= algorithm.leaf_size, 0, steps // algorithm.step - -steps // algorithm.step)
        order = np.argsort(classes).astype(np.uint32)
        local, edges = (
            queue.local(of_array(order)),
            [0, *np.flatnonzero(np.diff(classes[order])) + 1, rows.count],
        )
        for start, stop in pairwise(edges):
            _same_shape(queue, algorithm, rows, local[4 * start : 4 * stop], int(sizes[order[start]]), out, as_hex)


KNOWN_ANSWERS = {
    0: "4d4c2b133e516dc135065779536fd4bf74f98189bc6b2a9210803d3877e3b656",
    128: "e554c47b1538c9db5cbff2192d620fd3ae21d04a5ae6fa50150888ccda6cf783",
    256: "459142c5fcd6eff6839d6740177b54d52e8bc987a7438438a588441a7113e8d3",
}
"""By IV length, the paper's digests of "abcdefgh" 128 times over, at height 3."""


def _check(device: Device, iv_bits: int = 256) -> bool:
    with device.queue() as queue:
        (digest,) = digests_of(Parsha256(Parsha(3, iv_bits)), queue, sample(queue, [b"abcdefgh" * 128]))
    return digest.hex() == KNOWN_ANSWERS[iv_bits]


_LEAVES, _NODES, _FINISH = (
    Kernel(step, _check) for step in (kernels.parsha_leaves, kernels.parsha_nodes, kernels.parsha_finish)
)
