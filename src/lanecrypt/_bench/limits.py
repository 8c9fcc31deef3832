"""What a device can do at best, measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._ir.words import Value
from .._runtime import PIECE, Device, Kernel, Queue
from . import limit_kernels as kernels
from .clocks import timed

_BUDGET = 0.03
_THREADS, _MOST_THREADS, _TURNS = 1 << 12, 1 << 24, 32


@dataclass(frozen=True)
class Limits:
    """Each is a rate for one second. A CPU has only the first."""

    copied_bytes: float
    """Every byte is both read and written."""
    uploaded_bytes: float | None = None
    logic_operations: float | None = None
    """Three-input operations on 32-bit words."""
    table_lookups: float | None = None
    """Loads of 32-bit words from shared memory, without bank conflicts."""


def limits_of(device: Device) -> Limits:
    with device.queue() as queue:
        if not device.target.gpu:
            return Limits(_copying(queue, 256 << 20))
        copying = _copying(queue, 512 << 20)
        return Limits(copying, _uploading(queue), _operations(queue, LOGIC), _operations(queue, _LOOKUPS))


def _copying(queue: Queue, size: int) -> float:
    source, sink = queue.scratch(size), queue.scratch(size)
    queue.fill(source, 1)
    seconds = timed(lambda: queue.transfer(sink, source), queue.wait, _BUDGET).seconds
    queue.release()
    return size / seconds


def _uploading(queue: Queue, pieces: int = 6) -> float:
    """Nothing fills the staging buffers, so only the bus is timed."""
    room = queue.scratch(PIECE)
    timing = timed(lambda: [queue.upload(room, lambda host: host.size) for _ in range(pieces)], queue.wait, _BUDGET)
    return pieces * PIECE / timing.seconds


def _operations(queue: Queue, kernel: Kernel) -> float:
    """Launches grow until one is long enough to hide the cost of starting it."""
    threads = _THREADS
    while True:
        out = queue.scratch(4 * threads)
        seconds = timed(partial(kernel.launch, queue, threads, 0, turns=_TURNS, out=out), queue.wait, 0).seconds
        if seconds > _BUDGET / 6 or threads >= _MOST_THREADS:
            return threads * _TURNS * kernels.STEPS / seconds
        threads *= 4


def _agrees(device: Device, kernel: Kernel, expected: Callable[[int], Value], count: int = 40) -> bool:
    with device.queue() as queue:
        out = queue.scratch(4 * count)
        kernel.launch(queue, count, 0, turns=2, out=out)
        return bool(np.frombuffer(queue.read(out), np.uint32).tolist() == [expected(i) % 2**32 for i in range(count)])


def _check_logic(device: Device) -> bool:
    return _agrees(device, LOGIC, lambda item: sum(kernels.stir(kernels.stir(kernels.seeds(item)))))


def _check_lookups(device: Device) -> bool:
    def last_row(row: Value) -> Value:
        for _ in range(2 * kernels.UNROLL):
            row = kernels.next_row(row)
        return row

    return _agrees(device, _LOOKUPS, lambda item: sum(last_row(item + chain) for chain in range(kernels.CHAINS)))


LOGIC, _LOOKUPS = Kernel(kernels.logic_operations, _check_logic), Kernel(kernels.table_lookups, _check_lookups)
