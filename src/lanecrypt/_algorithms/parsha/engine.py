"""PARSHA-256. A few launches grow all the trees. One message's chain runs on the host, and those of rows in lanes."""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np

from ..._layouts.rows import Digests, Rows, Window
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._primitives.parsha import IV_BITS, MAX_HEIGHT, Parsha
from ..._primitives.sha2 import SHA256
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_array, of_bytes
from ..backlog import Backlog
from ..batch import Batch
from ..chains.engine import absorb
from ..engine import Allocate, Engine, HashState, spelled
from . import kernels
from .answers import ANSWERS

_WORK = 256
"""The cost of one compression."""
_MOST_LEAVES, _MOST_TREES = 1 << 25, 1 << 18
"""What is grown at once, which bounds the scratch memory. A GPU has room for eight times the trees, of rows."""
_MOST_LINKS = 1 << 14
"""A GPU's thread takes over a microsecond for each, and a launch must stay well under 100 ms."""
_CLIMBS = {False: (1 << 12, kernels.MOST_LEVELS), True: (1 << 20, 4)}
"""On a CPU and on a GPU: the nodes that keep it busy, and the most levels that a launch should climb."""
_ALL = 2**31
"""More rounds than any message has."""


@dataclass(slots=True)
class _Forest:
    """The host's side of `kernels.Forest`."""

    rows: Rows
    order: Memory
    count: int
    leaves: int
    top: int
    before: int = 0
    done: int = 0
    until: int = _ALL
    old: Memory = NOTHING
    new: Memory = NOTHING

    def nodes(self, level: int) -> int:
        return self.count * -(-self.leaves >> level)

    def links(self, queue: Queue, iv_bits: int) -> Memory:
        """Each launch climbs three levels, or more if that still leaves it enough nodes."""
        (busy, most), levels = _CLIMBS[queue.device.target.gpu], [0]
        while len(levels) == 1 or levels[-1] < self.top:
            climb = min(max((self.nodes(levels[-1]) // busy).bit_length() - 1, 3), most)
            levels.append(min(levels[-1] + climb, self.top))
        sizes = [self.nodes(level) * (64 if level == self.top else 32) for level in levels[1:]]
        room, above = queue.scratch(sum(sizes)), NOTHING
        for (low, high), size in zip(pairwise(levels), sizes, strict=True):
            below, above, room = above, room[:size], room[size:]
            _TREES.launch(
                queue, self.nodes(high), _WORK * self.nodes(low) * (1 if low else 2),
                iv_bits=iv_bits, forest=self, low=low, high=high, below=below, above=above,
            )  # fmt: skip
        return above


def _same_shape(
    queue: Queue, algorithm: Parsha, rows: Rows, order: Memory, size: int, out: Memory, as_hex: bool,
    window: int = _MOST_LINKS,
) -> None:  # fmt: skip
    """Hash the rows in `order`, or all rows. They have the shape of a message of `size` bytes."""
    (height, leaves), count = algorithm.shape(size), order.size // 4 or rows.count
    trees = -(-leaves >> height - 1)
    step = max(min(_MOST_LEAVES // leaves, (_MOST_TREES << 3 * queue.device.target.gpu) // trees), 1)
    for at in range(0, count, step):
        mark, some = queue.mark(), order[4 * at : 4 * (at + step)]
        part, place = (rows, out) if order.size else (rows[at : at + step], out[at * 32 << as_hex :])
        forest = _Forest(part, some, min(step, count - at), leaves, height - 1)
        links, work = forest.links(queue, algorithm.iv_bits), _WORK * forest.count * min(trees, window)
        for k in range(0, trees, window):
            _CHAINS.launch(
                queue, forest.count, work, forest=forest, links=links, window=Window(k, k + window),
                out=Digests(place, as_hex),
            )  # fmt: skip
        queue.release(mark)


class _State(HashState):
    """It holds back the bytes that the closing rounds take, so it need not know the length."""

    def __init__(self, algorithm: Parsha, allocate: Allocate) -> None:
        self.algorithm, self.backlog, width = algorithm, Backlog(allocate), 1 << algorithm.height
        self.first_size, self.round_size = width * algorithm.leaf_size, width // 2 * algorithm.step
        self.reserve, self.most_rounds = 32 * (width - 1), min(_MOST_LEAVES * 2 // width, _MOST_TREES)
        self.rounds, self.entries, self.chain = 0, NOTHING, b""

    def _size_of(self, rounds: int) -> int:
        return rounds and self.first_size + (rounds - 1) * self.round_size

    def update(self, queue: Queue, data: Memory) -> None:
        for run in self.backlog.feed(queue, data, self.round_size, self.reserve, 0 if self.rounds else self.first_size):
            while run.size:
                run = self._advance(queue, run)

    def _advance(self, queue: Queue, data: Memory) -> Memory:
        """Run some of the rounds that the data holds, and return what is left of it."""
        if not (self.rounds and queue.owns(self.entries)):
            self._move_entries(queue, 32 << self.algorithm.height)
        mark, rounds = queue.mark(), min(data.size // self.round_size, self.most_rounds)
        size = self._size_of(self.rounds + rounds) - self._size_of(self.rounds)
        self._run(queue, data[:size], size + self.reserve, rounds, new := queue.scratch(self.entries.size))
        queue.copy(self.entries, new)
        queue.release(mark)
        self.rounds += rounds
        return data[size:]

    def _run(self, queue: Queue, data: Memory, size: int, rounds: int, new: Memory, last: bytes = b"") -> None:
        """The next rounds of a message that has `size` more bytes. Trees that the chain has taken are not counted."""
        done = min(self.rounds, self.algorithm.height)
        before, until = self._size_of(done), done + rounds
        height, leaves = self.algorithm.shape(before + size)
        forest = _Forest(Rows.repeated(data), NOTHING, 1, leaves, height - 1, before, done, until, self.entries, new)
        links = forest.links(queue, self.algorithm.iv_bits)[: 64 * max(until - forest.top, 0)]
        if links.size:  # A CPU runs a chain twenty times as fast as a GPU's thread.
            links, state = links if links.device is None else of_bytes(queue.read(links)), queue.host_scratch(64)
            queue.write(state[:32], self.chain or queue.read(links[:32]))
            absorb(queue.host, SHA256, state, links[64:])
            absorb(queue.host, SHA256, state, of_bytes(last))
            self.chain = queue.read(state[:32])

    def _move_entries(self, queue: Queue, size: int) -> None:
        before, self.entries = self.entries, self.backlog.allocate(queue, size)
        queue.copy(self.entries[: before.size], before)

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        twin = copy.copy(self)
        twin.backlog = self.backlog.fork(queue, allocate)
        twin._move_entries(queue, self.entries.size)
        return twin

    def finish(self, queue: Queue) -> bytes:
        return self.finish_with(queue, self.backlog.held(queue))

    def finish_with(self, queue: Queue, data: Memory) -> bytes:
        """The digest, if the rounds so far are followed by this data alone."""
        length = (8 * (self._size_of(self.rounds) + data.size)).to_bytes(64)
        while data.size > (self.most_rounds + 2) * self.round_size:
            data = self._advance(queue, data)
        self._run(queue, data, data.size, _ALL, NOTHING, length)
        return self.chain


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

    def digest(self, queue: Queue, data: Memory, key: Memory | None) -> bytes:
        return _State(self.algorithm, Queue.scratch).finish_with(queue, data)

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


@cache
def _known(algorithm: Parsha, size: int) -> bytes:
    return algorithm.digest(noise(size))


@in_each_layout
def _check_trees(trial: Trial, iv_bits: int) -> None:
    """A stream that leaves off twice, and whose trees take two launches."""
    algorithm = Parsha(5, iv_bits)
    size = 69 * algorithm.step - 37
    state = _State(algorithm, Queue.scratch)
    state.update(trial.queue, trial.place(noise(size)))
    trial.require(state.finish(trial.queue) == _known(algorithm, size))
    _check_rows(trial, iv_bits)


def _check_rows(trial: Trial, iv_bits: int = 256) -> None:
    """The messages end within a leaf, within a node, and after a tree that is not full."""
    algorithm = Parsha(3, iv_bits)
    for i, size in enumerate((algorithm.leaf_size + 5, 2 * algorithm.leaf_size + 5, 15 * algorithm.step - 37)):
        rows, as_hex = trial.rows([noise(size)] * 3)[:3], i == 1
        out = trial.expect(spelled([_known(algorithm, size)] * 3, as_hex))
        _same_shape(trial.queue, algorithm, rows, trial.order(rows), size, out, as_hex, window=3)


_TREES, _CHAINS = Kernel(kernels.parsha_trees, _check_trees), Kernel(kernels.parsha_chains, in_each_layout(_check_rows))
