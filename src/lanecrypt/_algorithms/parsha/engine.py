"""PARSHA-256.

Short messages and rows go round by round. In a long message, entry 0 of each round is one chain, and all
the other entries form independent trees, so each level of those takes one launch for many rounds at once.
"""

from __future__ import annotations

import copy
import re
import struct
from dataclasses import dataclass, replace
from itertools import pairwise
from types import SimpleNamespace
from typing import Self

import numpy as np

from ..._layouts.rows import Digests, Rows
from ..._layouts.survey import pack
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._primitives.parsha import IV_BITS, MAX_HEIGHT, Parsha, leaves_by_round
from ..._primitives.sha2 import SHA256
from ..._runtime import NOTHING, PIECE, Device, Kernel, Memory, Queue, of_array, of_bytes
from ..backlog import Backlog
from ..batch import Batch
from ..chains.engine import absorb
from ..engine import Allocate, Engine, HashState, spelled
from . import kernels
from .answers import ANSWERS, KNOWN_ANSWERS

_WORK = 256
"""The cost of one compression."""
_LEVELS_IN_A_TABLE = 5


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

    def _launch(self, kernel: Kernel, per_row: int, offset: int, **others: object) -> None:
        total = self.count * per_row
        entries = SimpleNamespace(
            rows=self.rows, order=self.order, count=total, per_row=per_row, stride=self.stride, offset=offset
        )
        kernel.launch(self.queue, total, _WORK * total, entries=entries, **others)

    def leaves(self, count: int, offset: int, above: Memory) -> None:
        self._launch(_LEAVES, count, offset, iv_bits=self.algorithm.iv_bits, above=above)

    def merge(self, entries: int, offset: int, below: Memory, above: Memory, below_stride: int = 0) -> None:
        pairs, stride = entries // 2, below_stride or self.stride
        self._launch(_NODES, entries - pairs, offset, pairs=pairs, below=below, below_stride=stride, above=above)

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
        self._launch(_FINISH, 1, 0, before=before, below=below, out=Digests(out, as_hex))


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


class _State(HashState):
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
                step = PIECE // 64 * self.round_size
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
        """Entry 0 is SHA-256's own chain, on blocks of the last round's entry 1 and 32 message bytes."""
        mark, rounds = queue.mark(), Rows.even(data, data.size // self.round_size, self.round_size)
        blocks, state = queue.scratch(64 * (rounds.count + 1)), queue.host_scratch(64)
        queue.copy(blocks[:32], self.entries[32:64])
        self._level(queue, rounds, 1, blocks[64:], 64)
        queue.copy(self.entries[32:64], blocks[-64:-32])
        pack(queue, replace(rounds, width=32), Rows.even(blocks[32:], rounds.count, 32, 64), 256 * rounds.count)
        queue.copy(state[:32], self.entries[:32])
        links = blocks[:-64] if blocks.device is None else of_bytes(queue.read(blocks[:-64]))
        with queue.at(state) as host:  # A CPU runs a chain twenty times as fast as a GPU's thread.
            absorb(host, SHA256, state, links)
        queue.copy(self.entries[:32], state[:32])
        queue.release(mark)

    def _level(self, queue: Queue, rounds: Rows, first: int, out: Memory, out_stride: int) -> None:
        """Write entries `first` to 2 * first - 1 of each round, from the level below in the round before.

        The next few levels below are kept in a table with a row for each round, after one for the round before
        these. The nearer the root, the narrower a table is, and the more rounds one launch can take.
        """
        algorithm, half = self.algorithm, self.width // 2
        if first == half:
            return _Rounds(queue, algorithm, rounds, NOTHING, rounds.count, out_stride).leaves(half, 32 * half, out)
        mark, lowest = queue.mark(), min(first << _LEVELS_IN_A_TABLE, half)
        stride, kept = 64 * lowest, slice(64 * first, 64 * lowest)
        step = max(_table_size(queue) // stride // (1 if lowest == half else 4) - 1, 1)
        table = queue.scratch((min(step, rounds.count) + 1) * stride)
        queue.copy(table[kept], self.entries[kept])
        for at in range(0, rounds.count, step):
            some = rounds[at : at + step]
            self._level(queue, some, lowest, table[stride + 32 * lowest :], stride)
            within, level = _Rounds(queue, algorithm, some, NOTHING, some.count, stride), lowest
            while (level := level // 2) > first:
                within.merge(2 * level, 32 * level, table[64 * level :], table[stride + 32 * level :])
            replace(within, stride=out_stride).merge(
                2 * first, 32 * first, table[kept.start :], out[at * out_stride :], stride
            )
            queue.copy(table[kept], table[some.count * stride :][kept])
        queue.copy(self.entries[kept], table[kept])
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


class Parsha256(Engine):
    title, digest_size, cost, answers = "parsha256", 32, 10, ANSWERS

    def __init__(self, algorithm: Parsha) -> None:
        self.algorithm, self.name = algorithm, algorithm.name

    def named(self, name: str) -> Engine | None:
        if not (match := re.fullmatch(r"parsha256-t([0-9]{1,9})-iv([0-9]{1,9})", name)):
            return super().named(name)
        height, iv_bits = map(int, match.groups())
        if not 1 <= height <= MAX_HEIGHT or iv_bits not in IV_BITS:
            raise ValueError(f"PARSHA-256 has heights 1 to 20 and IVs of 0, 128 or 256 bits, so there is no {name!r}")
        return Parsha256(Parsha(height, iv_bits))

    def start(self, device: Device, key: Memory | None, allocate: Allocate) -> HashState:
        return _State(self.algorithm, allocate)

    def rows(self, queue: Queue, batch: Batch, key: Memory | None, as_hex: bool) -> None:
        algorithm, rows, out, survey = self.algorithm, batch.rows, batch.out.data, batch.survey
        if algorithm.shape(min(survey.shortest, survey.longest)) == algorithm.shape(survey.longest):
            return _same_shape(queue, algorithm, rows, NOTHING, survey.longest, out, as_hex)
        # A shape can change only where the size passes a leaf's, or the size plus 32 meets a multiple of the step.
        sizes = rows.bounds(queue)[1]
        steps = np.maximum(sizes + 32, 2 * algorithm.step)
        classes = np.where(sizes <= algorithm.leaf_size, 0, steps // algorithm.step - -steps // algorithm.step)
        order = np.argsort(classes).astype(np.uint32)
        local, edges = queue.local(of_array(order)), [0, *np.flatnonzero(np.diff(classes[order])) + 1, rows.count]
        for start, stop in pairwise(edges):
            _same_shape(queue, algorithm, rows, local[4 * start : 4 * stop], int(sizes[order[start]]), out, as_hex)


PARSHA256 = Parsha256(Parsha(16, 256))


def _of_two_leaves(algorithm: Parsha, message: bytes) -> bytes:
    """The definition on ints, for messages that end within a leaf or a node. The paper's ends with one."""

    def h(data: bytes) -> bytes:
        words = struct.unpack(">24I", data)
        return struct.pack(">8I", *SHA256.compress(words[:8], words[8:]))

    size, iv = algorithm.leaf_size, SHA256.initial_bytes[: algorithm.iv_bits // 8]
    padded = message.ljust(2 * size + 32, b"\0")
    root = h(h(padded[:size] + iv) + h(padded[size : 2 * size] + iv) + padded[2 * size :])
    return h(root + (8 * len(message)).to_bytes(64))


@in_each_layout
def _check(trial: Trial, iv_bits: int = 256) -> None:
    algorithm = Parsha(3, iv_bits)
    answers = {b"abcdefgh" * 128: bytes.fromhex(KNOWN_ANSWERS[iv_bits])}
    answers |= {text: _of_two_leaves(algorithm, text) for text in (noise(n * algorithm.leaf_size + 5) for n in (1, 2))}
    for i, (message, digest) in enumerate(answers.items()):
        rows, as_hex = trial.rows([message] * 3)[:3], i == 1
        out = trial.expect(spelled([digest] * 3, as_hex))
        _same_shape(trial.queue, algorithm, rows, trial.order(rows), len(message), out, as_hex)


_LEAVES, _NODES, _FINISH = (
    Kernel(step, _check) for step in (kernels.parsha_leaves, kernels.parsha_nodes, kernels.parsha_finish)
)
