"""Cutting a stream of updates into whole units."""

from __future__ import annotations

from collections.abc import Iterator

from .._runtime import NOTHING, Memory, Queue
from .engine import Allocate


class Backlog:
    """The bytes of a stream that cannot be processed yet. They wait on the device that was last used."""

    def __init__(self, allocate: Allocate) -> None:
        self.allocate, self.room, self.size = allocate, NOTHING, 0

    def held(self, queue: Queue) -> Memory:
        return queue.local(self.room[: self.size])

    def fork(self, queue: Queue, allocate: Allocate) -> Backlog:
        twin = Backlog(allocate)
        twin._append(queue, self.room[: self.size])
        return twin

    def feed(self, queue: Queue, data: Memory, unit: int, reserve: int, first: int = 0) -> Iterator[Memory]:
        """Runs of whole units, each only once `reserve` more bytes, at most a unit, are known to follow it.

        With `first`, the first run has exactly that size.
        """
        while self.size + data.size >= (size := first or unit) + reserve:
            if self.size:
                wanted = max(size - self.size, 0)
                self._append(queue, data[:wanted])
                yield self.room[:size]
                self.size, data = self.size - size, data[wanted:]
                queue.copy(self.room[: self.size], self.room[size : size + self.size])
            else:
                whole = first or (data.size - reserve) // size * size
                yield data[:whole]
                data = data[whole:]
            first = 0
        self._append(queue, data)

    def _append(self, queue: Queue, data: Memory) -> None:
        size = self.size + data.size
        if size > self.room.size or not queue.owns(self.room):
            before, self.room = self.room[: self.size], self.allocate(queue, max(size, 2 * self.size))
            queue.copy(self.room[: self.size], before)
        queue.copy(self.room[self.size : size], data)
        self.size = size
