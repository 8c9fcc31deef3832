"""The host's side of a chained hash, and of its HMAC (FIPS 198-1)."""

from __future__ import annotations

import copy
import hashlib
import hmac
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from ..._keys import expanded
from ..._layouts.rows import WHOLE, Digests, Rows, Window, windows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._primitives.chained import ChainedHash
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_bytes
from ..answers import Answer
from ..batch import Batch
from ..engine import Allocate, Engine, HashState, spelled
from . import kernels
from .core import CORES, Core, state_size

_LONGEST_LAUNCH = 1 << 20
"""At SHA-2's cost, one GPU thread hashes tens of megabytes a second, and a launch must stay well under 100 ms."""
_WORTH_SPECIALISING = 1 << 18
"""This many rows of like size get a GPU kernel of their own."""
_PADS = 0x36, 0x5C


def _in_hashlib(algorithm: ChainedHash) -> str:
    return algorithm.name.replace("-", "_")


def _bytes_a_launch(algorithm: ChainedHash) -> int:
    size = _LONGEST_LAUNCH * Core.cost(algorithm) // CORES[type(algorithm)].cost(algorithm)
    return size - size % algorithm.block_size


def absorb(
    queue: Queue, algorithm: ChainedHash, state: Memory, data: Memory, before: int = 0, final: bool = False
) -> None:
    """Fold local blocks into a local state. If they are `final`, they may end in part of one."""
    step = _bytes_a_launch(algorithm)
    for at in range(0, data.size or final, step):
        last, part = final and at + step >= data.size, data[at : at + step]
        _CHAIN.launch(queue, 1, 0, algorithm=algorithm, state=state, data=part, before=before + at, final=last)


class _Chain(HashState):
    """Our own kernel. Between calls, the state and the unfinished block are on the host."""

    def __init__(self, algorithm: ChainedHash) -> None:
        self.algorithm, self.tail, self.absorbed = algorithm, b"", 0
        self.state = algorithm.initial_bytes.ljust(state_size(algorithm))

    def _absorb(self, queue: Queue, data: Memory, final: bool = False) -> None:
        if data.size or final:
            mark = queue.mark()
            state = queue.scratch(len(self.state))
            queue.write(state, self.state)
            absorb(queue, self.algorithm, state, queue.local(data), self.absorbed, final)
            self.state, self.absorbed = queue.read(state), self.absorbed + data.size
            queue.release(mark)

    def update(self, queue: Queue, data: Memory) -> None:
        size = self.algorithm.block_size
        wanted = -len(self.tail) % size
        self.tail, data = self.tail + queue.read(data[:wanted]), data[wanted:]
        if len(self.tail) % size == 0:
            whole = data.size - data.size % size
            self._absorb(queue, of_bytes(self.tail))
            self._absorb(queue, data[:whole])
            self.tail = queue.read(data[whole:])

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        return copy.copy(self)

    def finish(self, queue: Queue) -> bytes:
        self._absorb(queue, of_bytes(self.tail), final=True)
        return self.state[: self.algorithm.digest_size]


def _key_blocks(queue: Queue, algorithm: ChainedHash, key: Memory) -> list[Memory]:
    """HMAC's inner and outer blocks, on the host."""
    size = algorithm.block_size
    if key.size > size:
        key = of_bytes(hashlib.new(_in_hashlib(algorithm), key.view()).digest())
    blocks = [queue.host_scratch(size) for _ in _PADS]
    for block, pad in zip(blocks, _PADS, strict=True):
        block.array()[:] = pad
        np.bitwise_xor(key.array(), pad, out=block.array()[: key.size])
    return blocks


class _Hmac(HashState):
    def __init__(self, device: Device, algorithm: ChainedHash, key: Memory) -> None:
        self.inner, self.outer = _Chain(algorithm), _Chain(algorithm)
        with device.host.queue() as queue:
            for chain, block in zip((self.inner, self.outer), _key_blocks(queue, algorithm, key), strict=True):
                chain.update(queue, block)

    def update(self, queue: Queue, data: Memory) -> None:
        self.inner.update(queue, data)

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        twin = copy.copy(self)
        twin.inner, twin.outer = copy.copy(self.inner), copy.copy(self.outer)
        return twin

    def finish(self, queue: Queue) -> bytes:
        self.outer.update(queue, of_bytes(self.inner.finish(queue)))
        return self.outer.finish(queue)


class _OpenSsl(HashState):
    def __init__(self, state: Any) -> None:
        self.state = state

    def update(self, queue: Queue, data: Memory) -> None:
        self.state.update(data.view())

    def fork(self, queue: Queue, allocate: Allocate) -> Self:
        return type(self)(self.state.copy())

    def finish(self, queue: Queue) -> bytes:
        return bytes(self.state.digest())


class Chained(Engine):
    """hashlib must know the algorithm, since it checks each kernel, and takes a CPU's single messages."""

    serial = writes_views = True

    def __init__(self, algorithm: ChainedHash, keyed: bool, answers: Sequence[Answer] = ()) -> None:
        self.algorithm, self.keyed, self.name = algorithm, keyed, "hmac-" * keyed + algorithm.name
        self.digest_size, self.block_size = algorithm.digest_size, algorithm.block_size
        self.core = CORES[type(algorithm)]
        self.cost = self.core.cost(algorithm)
        self.answers = [each for each in answers if each.algorithm == self.name]

    def check_key(self, key: Memory | None) -> None:
        if self.keyed and key is None:
            raise ValueError(f"{self.name} needs key=")
        if not self.keyed and key is not None:
            raise ValueError(f'{self.name} takes no key; for a keyed hash, use "hmac-{self.name}"')

    def start(self, device: Device, key: Memory | None, allocate: Allocate) -> HashState:
        name = _in_hashlib(self.algorithm)
        if device.delegates:
            return _OpenSsl(hashlib.new(name) if key is None else hmac.new(bytes(key.view()), None, name))
        return _Chain(self.algorithm) if key is None else _Hmac(device, self.algorithm, key)

    def shortcut(self, device: Device, key: bytes | None) -> Callable[[bytes], bytes] | None:
        if not device.delegates:
            return None
        name = _in_hashlib(self.algorithm)
        new: Callable[[bytes], Any] = getattr(hashlib, name, None) or partial(hashlib.new, name)
        return lambda message: new(message).digest() if key is None else hmac.digest(key, message, name)

    def rows(self, queue: Queue, batch: Batch, key: Memory | None, as_hex: bool) -> None:
        rows, survey, threads, width = batch.rows, batch.survey, 128, None
        if self.core.unrolled and survey.rows.count >= _WORTH_SPECIALISING and queue.device.target.gpu:
            # Warps that start together on rows of one length stay together, and so share the instruction cache.
            threads = 512 if survey.longest > 4 * self.block_size and not survey.uneven else threads
            width = (
                rows.width if not (rows.index_size or rows.valid.size) and 0 < rows.width <= self.block_size else None
            )
        turns = windows(queue, survey.longest, _bytes_a_launch(self.algorithm))
        self.launch(queue, batch, key, as_hex, threads, width, turns)

    def launch(
        self, queue: Queue, batch: Batch, key: Memory | None, as_hex: bool, threads: int, width: int | None,
        turns: list[Window],
    ) -> None:  # fmt: skip
        rows, order, out = batch.rows, batch.lane_order(queue), Digests(batch.out.data, as_hex)
        size = state_size(self.algorithm)
        keys = NOTHING if key is None else expanded(queue, key, 2 * size, _hmac_states, self.algorithm)
        states = queue.scratch(size * rows.count) if len(turns) > 1 else NOTHING
        work = self.work(min(batch.size, rows.count * turns[0].stop), rows.count * (1 + self.keyed))
        for window in turns:
            _ROWS.launch(
                queue, rows.count, work, algorithm=self.algorithm, hmac=self.keyed, threads=threads, width=width,
                windowed=states is not NOTHING, rows=rows, order=order, window=window, states=states, out=out,
                views=batch.views.data, keys=keys,
            )  # fmt: skip


def _hmac_states(host: Queue, key: Memory, states: Memory, algorithm: ChainedHash) -> None:
    """The states after HMAC's inner and outer blocks."""
    with host.device.queue() as queue:
        for at, block in zip((0, state_size(algorithm)), _key_blocks(queue, algorithm, key), strict=True):
            queue.write(states[at : at + len(algorithm.initial_bytes)], algorithm.initial_bytes)
            absorb(queue, algorithm, states[at:], block)


@in_each_layout
def _check_chain(trial: Trial, algorithm: ChainedHash) -> None:
    chain, message = _Chain(algorithm), noise(5115)  # A GPU takes it in several batches. A length spills over.
    chain.update(trial.queue, trial.place(message))
    trial.require(chain.finish(trial.queue) == hashlib.new(_in_hashlib(algorithm), message).digest())


@in_each_layout
def _check_rows(
    trial: Trial, algorithm: ChainedHash, keyed: bool, threads: int, width: int | None, windowed: bool
) -> None:
    engine, key, name = Chained(algorithm, keyed), noise(20), _in_hashlib(algorithm)
    block = algorithm.block_size
    edges = 0, 1, 2, 3, *(block + by for by in (-17, -16, -10, -9, -8, -2, -1, 0, 1)), 2 * block - 1, 2 * block
    messages = trial.messages(*[width] * (threads + 17)) if width else trial.messages(300, *edges, 200)
    rows = Rows.even(trial.place(b"".join(messages)), len(messages), width) if width else trial.rows(messages)
    digests = [hmac.digest(key, each, name) if keyed else hashlib.new(name, each).digest() for each in (*messages, b"")]
    for as_hex in False, True:
        out = trial.expect(spelled(digests[: rows.count], as_hex))
        batch = Batch.on_trial(trial, rows, Rows.repeated(out))
        if as_hex and not trial.device.target.gpu:
            size, texts = 2 * algorithm.digest_size, [each.hex().encode() for each in digests[: rows.count]]
            views = (struct.pack("<I4s2I", size, text, 0, i * size) for i, text in enumerate(texts))
            batch.views = Rows.repeated(trial.expect(b"".join(views)))
        turns = windows(trial.queue, 300, max(block, 128)) if windowed else [WHOLE]
        engine.launch(trial.queue, batch, of_bytes(key) if keyed else None, as_hex, threads, width, turns)


_CHAIN, _ROWS = Kernel(kernels.chain, _check_chain), Kernel(kernels.hash_rows, _check_rows)
