"""Peers that only move the bytes, and so are the limit for a call that has to move them too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from .._interop.arrays.tensors import describe
from .._runtime.threads import thread_count
from .clocks import Lap
from .job import MIB, Peer, Setting

_Worker = Callable[[Any, Iterator[int]], None]
"""One thread's work. It takes the target and the offsets of the pieces, both of which all threads share."""


def copies(setting: Setting, size: int) -> list[Callable[[], Peer]]:
    """A copy within the device, if the data is resident."""

    def peer() -> Peer:
        source, target = home.noise(size), home.room(size)
        if home.framework == "torch":
            return Peer("copy_", partial(target.copy_, source), size, waits=True)
        queue = setting.cleanup.enter_context(home.device.queue())
        return Peer("copy_", partial(queue.copy, describe(target).memory, describe(source).memory), size, waits=True)

    home = setting.home
    return [peer] * home.resident


def pinned_copy(target: Any, source: Any, size: int) -> Peer:
    return Peer("pinned copy", partial(target[:size].copy_, source[:size], non_blocking=True), size, waits=True)


def anew(path: Path, write: Callable[[], object]) -> Lap:
    """Write a file that does not exist yet. Deleting the last one is no part of the time."""
    path.unlink(missing_ok=True)
    start = perf_counter()
    write()
    return Lap(perf_counter() - start, path)


def writing(setting: Setting, path: Path, size: int) -> Peer:
    data = setting.home.stock.noise(size).data
    return Peer("plain write", partial(anew, path, lambda: path.write_bytes(data)), size)


def reads(setting: Setting, path: Path, *, keep: bool) -> list[Callable[[], Peer]]:
    """Threads read a file in pieces of a few sizes. If they `keep` it, it ends up whole where the data is to be."""
    pieces = (2 * MIB, 4 * MIB, 8 * MIB) if keep else (MIB // 4, MIB, 4 * MIB)
    return [partial(_reading, setting, path, keep, piece) for piece in pieces]


def _reading(setting: Setting, path: Path, keep: bool, piece: int) -> Peer:
    from os import preadv  # Windows has none, and so no such peer.

    home, size, threads = setting.home, path.stat().st_size, thread_count()
    descriptor = setting.cleanup.enter_context(path.open("rb")).fileno()
    pool = setting.cleanup.enter_context(ThreadPoolExecutor(threads))

    def on_host() -> _Worker:
        buffer = np.empty(piece, np.uint8)

        def reader(target: Any, starts: Iterator[int]) -> None:
            for at in starts:
                preadv(descriptor, [target[at : at + piece] if keep else buffer.data], at)

        return reader

    def to_gpu() -> _Worker:
        cuda = home.torch().cuda
        stream, buffers = cuda.Stream(home.device.id), (home.pinned(piece), home.pinned(piece))
        slots = [(buffer, buffer.numpy(), cuda.Event()) for buffer in buffers]

        def reader(target: Any, starts: Iterator[int]) -> None:
            with cuda.stream(stream):
                for at, (buffer, view, copied) in zip(starts, cycle(slots)):
                    copied.synchronize()
                    count = preadv(descriptor, [view], at)
                    target[at : at + count].copy_(buffer[:count], non_blocking=True)
                    copied.record(stream)
            stream.synchronize()  # Waiting for the default stream does not cover PyTorch's others.

        return reader

    readers = [(to_gpu if home.resident else on_host)() for _ in range(threads)]
    room = home.room(size) if home.resident else None

    def call() -> Any:
        target = np.empty(size, np.uint8) if keep and room is None else room
        starts = iter(range(0, size, piece))
        list(pool.map(lambda reader: reader(target, starts), readers))
        return target

    return Peer("plain threaded read" + " to the GPU" * home.resident, call, size, threads=threads)
