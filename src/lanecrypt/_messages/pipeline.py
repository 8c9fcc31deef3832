"""The one way that a message's bytes move: from a source, through a transform, to a sink, a piece at a time.

A source is Memory on any device, a View, or a Reader. A sink is Memory, a View, or a Consumer. The pipeline alone
decides how large the pieces are, how many are under way at once, and on which threads, and it wipes their buffers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, cycle, pairwise
from math import inf
from typing import NamedTuple

from .._runtime import NOTHING, PIECE, Memory, Queue, View, threads

_SLACK = 64
"""What a piece's buffer keeps free, for a closing tag or a byte of the next piece."""


class Transform(ABC):
    unit: int
    """Every piece but the last is a multiple of this."""
    in_order = True
    """Whether a piece needs those before it. If not, pieces may be run on several threads and queues at once."""

    @abstractmethod
    def size(self, size: int, last: bool) -> int:
        """How many bytes come of the first `size`, at most. They are the whole message if `last`."""

    @abstractmethod
    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        """Transform the local piece that starts `at` bytes in, and return the part of `sink` that holds its result."""


class Reader(ABC):
    """A source on the host whose size shows only at its end."""

    expected = 0
    """About how many bytes it has, if any thread may read it anywhere. Otherwise only the caller reads, in order."""
    readers = 0
    """As for Memory."""

    @abstractmethod
    def read(self, at: int, room: Memory) -> int:
        """Fill `room`, unless the end comes first, and return how many bytes came. One may be asked for twice."""


class Consumer(NamedTuple):
    """A sink that takes each piece in order, on the caller's thread. The piece is gone when it returns."""

    take: Callable[[Memory], object]
    on_host: bool = False
    """Whether it wants pieces there, and not local to the queue."""


def pipe(
    queue: Queue, source: Memory | Reader, transform: Transform | None, sink: Memory | Consumer,
    spans: Sequence[range] | None = None,
) -> None:  # fmt: skip
    """Move the whole source, or only these rising spans of whole units. Memory gets each result at its own place."""
    if spans is None and isinstance(source, Memory) and queue.owns(source):
        if transform and isinstance(sink, Memory) and queue.owns(sink):
            transform.run(queue, source, sink, 0, True)
            return
        if not transform and isinstance(sink, Consumer) and not sink.on_host:
            sink.take(source)
            return
    _Pipeline(queue, source, transform, sink, spans).run()


class Plan(NamedTuple):
    piece: int
    depth: int = 1
    """How many pieces are under way at once."""
    apart: bool = False
    """Whether each is transformed where it was fetched, and not by the caller."""
    threaded: bool = True
    """If not, only streams keep them under way. Starting threads on pieces can take as long as 50 MB on the bus."""


def plan(queue: Queue, source: Memory | Reader, transform: Transform | None, sink: Memory | Consumer) -> Plan:
    """Pieces are large, since Python's part of each needs the interpreter's lock. A device's buffers fit in 224 MiB."""
    count, size = threads.thread_count(), source.size if isinstance(source, Memory) else source.expected
    to_host = isinstance(sink, Consumer) and sink.on_host
    apart = bool(transform and not transform.in_order) and (to_host or isinstance(sink, Memory))
    if isinstance(source, Reader) and not size:
        return Plan(PIECE // 2 if queue.space else min(count << 20, PIECE // 2))
    if source.readers:  # A network is slow to answer, and a file object keeps the interpreter's lock.
        return Plan(PIECE // 4, source.readers, apart)
    if queue.space is None and apart:  # Each thread reads and seals pieces of its own.
        return Plan(4 << 20 if count > 4 else 1 << 20, min(count, 24) + 2 * to_host, True)
    if queue.space is None:
        return Plan(min(count << 21, PIECE), min(count, 2))
    from_here, to_here = (_lies_on(queue, end) for end in (source, sink))
    if from_here and to_here:
        return Plan(4 * PIECE if sum(isinstance(end, View) for end in (source, sink)) == 1 else 2 * PIECE)
    if isinstance(source, Memory) and source.plain and isinstance(sink, Memory):
        if queue.moves_alone(sink):  # With this size, no power of two ends in a sliver that costs a whole turn.
            return Plan(24 << 20, 2, threaded=False)
        if from_here and size <= 2 * PIECE:  # As one piece, whose staged copy overlaps with the bus by itself.
            return Plan(3 * PIECE)
    if apart and to_here:  # Threads that did more than fetch would leave the file unread and the bus idle meanwhile.
        return Plan(max(min(size // 4, 56 << 20), 4 << 20), 3)
    # On its way over the bus, a piece may have a pinned buffer and two on the device.
    piece = max(min(size // 8, 28 << 20), 4 << 20) if transform else PIECE
    return Plan(piece, 4 if apart else 3, apart)


def _lies_on(queue: Queue, end: Memory | Reader | Consumer) -> bool:
    if isinstance(end, Memory):
        return all(part.device is queue.space for part in end.parts or [end])
    return isinstance(end, Consumer) and not end.on_host


class _Slot:
    """A queue, and the buffers of the piece that it works on."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.rooms = queue, {"source": NOTHING, "sink": NOTHING}

    def room(self, role: str, size: int) -> Memory:
        if self.rooms[role].size < size or self.rooms[role] is NOTHING:
            self.rooms[role] = self.queue.scratch(max(size + _SLACK, min(2 * self.rooms[role].size, PIECE)))
        return self.rooms[role][:size]


class _Piece(NamedTuple):
    data: Memory
    at: int
    last: bool
    """Whether the source ends with it."""
    final: bool
    """Whether the work does."""


_AFTER_THE_END = _Piece(NOTHING, 0, True, True)


class _Pipeline:
    def __init__(
        self, queue: Queue, source: Memory | Reader, transform: Transform | None, sink: Memory | Consumer,
        spans: Sequence[range] | None,
    ) -> None:  # fmt: skip
        self.queue, self.source, self.transform, self.sink = queue, source, transform, sink
        step, self.depth, self.apart, self.threaded = plan(queue, source, transform, sink)
        if transform:
            unit = transform.unit
            step = max((step - _SLACK) // max(unit, transform.size(unit, False)), 1) * unit
        self.step = step
        if isinstance(source, Memory):
            whole = [range(source.size)] if spans is None else spans
            self.spans = [span[at : at + step] for span in whole for at in range(0, len(span) or 1, step)]
            self.depth = min(self.depth, len(self.spans))
        else:
            self.depth = min(self.depth, -(-source.expected // self.step))

    def run(self) -> None:
        own = _Slot(self.queue)
        if self.depth <= 1:
            turn = 0
            while (isinstance(self.source, Reader) or self.spans) and self._deliver(own, self._make(own, turn)):
                turn += 1
            return
        self._wait_for_callers_work()
        if not self.threaded:
            return self._alternate()
        count = threads.thread_count()
        self.share = -(-count // (self.depth - (not self.apart)))  # A piece that the caller has needs none.
        threads.reserve(count * (count > 1))  # With more, one that holds the interpreter's lock waits for a core.
        if self.apart and isinstance(self.source, Memory) and isinstance(self.sink, Memory):
            return threads.in_parallel(partial(self._work, deque(range(len(self.spans)))), self.depth)
        with ExitStack() as stack:
            slots = [_Slot(stack.enter_context(own.queue.sibling())) for _ in range(self.depth)]
            threads.in_order(partial(self._make_ahead, slots), partial(self._deliver_and_wait, own), self.depth)

    def _wait_for_callers_work(self) -> None:
        """Other threads and streams are not ordered after it."""
        self.queue.wait()
        parts = [part for end in (self.source, self.sink) if isinstance(end, Memory) for part in end.parts]
        for part in {(part.device, part.stream): part for part in parts if part.device}.values():
            with self.queue.at(part) as home:
                home.wait()

    def _alternate(self) -> None:
        """On two streams, so that a piece is transformed while the next comes in, or the one before goes out."""
        with self.queue.sibling() as one, self.queue.sibling() as other:
            slots = _Slot(one), _Slot(other)
            pieces = map(self._fetch, cycle(slots), range(len(self.spans)))
            for slot, (piece, _) in zip(cycle(slots), pairwise(chain(pieces, [_AFTER_THE_END]))):
                self._transformed(slot, piece)

    def _work(self, turns: deque[int], worker: int) -> None:
        """Take whole pieces until none is left. Whoever fails leaves none for the others."""
        try:
            with self.queue.sibling() as queue, threads.limited_to(self.share):
                slot = _Slot(queue)
                for turn in threads.taken_from(turns):
                    self._deliver(slot, self._make(slot, turn))
        finally:
            turns.clear()

    def _make_ahead(self, slots: list[_Slot], turn: int) -> _Piece:
        left = len(self.spans) - turn if isinstance(self.source, Memory) else inf
        if left <= 0:
            return _AFTER_THE_END
        slot = slots[turn % len(slots)]
        slot.queue.attach()
        with threads.limited_to(self.share):
            piece = self._make(slot, turn)
            slot.queue.wait()
            if left <= len(slots) and not self.apart:
                slot.queue.unstage()  # This slot fetches no more, and others are still at work.
        return piece

    def _deliver_and_wait(self, slot: _Slot, piece: _Piece) -> bool:
        more = self._deliver(slot, piece)
        slot.queue.wait()  # The piece's buffer is about to be used again.
        return more

    def _make(self, slot: _Slot, turn: int) -> _Piece:
        """The steps that need no other piece."""
        piece = self._fetch(slot, turn)
        return self._transformed(slot, piece) if self.apart else piece

    def _deliver(self, slot: _Slot, piece: _Piece) -> bool:
        """The steps that come in order. It returns whether more pieces follow."""
        data = (piece if self.apart else self._transformed(slot, piece)).data
        if isinstance(self.sink, Consumer):
            self.sink.take(data)
        return not piece.final

    def _fetch(self, slot: _Slot, turn: int) -> _Piece:
        source, queue = self.source, slot.queue
        if isinstance(source, Reader):  # One byte more shows whether another piece follows.
            size = queue.upload(room := slot.room("source", self.step + 1), partial(source.read, turn * self.step))
            if (last := size <= self.step) and not turn:
                slot.rooms["source"].size = size  # A short message leaves little to wipe.
            return _Piece(room[: min(size, self.step)], turn * self.step, last, last)
        span = self.spans[turn]
        data = part = source[span.start : span.stop]
        if not queue.owns(part):
            queue.copy(data := slot.room("source", part.size), part)
        return _Piece(data, span.start, span.stop >= source.size, turn + 1 == len(self.spans))

    def _transformed(self, slot: _Slot, piece: _Piece) -> _Piece:
        """Its result is then in the sink, or where a Consumer wants it."""
        queue, transform, sink, (data, at, last, final) = slot.queue, self.transform, self.sink, piece
        start, stop = at, at + data.size
        if transform:
            start, stop = transform.size(start, False), transform.size(stop, last)
        place = sink[start:stop] if isinstance(sink, Memory) else None
        if transform:
            direct = place is not None and place.size == stop - start and queue.owns(place)
            data = transform.run(queue, data, place if place and direct else slot.room("sink", stop - start), at, last)
            place = None if direct else place
            if not self.threaded and queue is not self.queue:
                queue.wait()  # The next piece, which may need this one, runs on the other stream.
        if place:
            queue.copy(place, data[: place.size])
        return _Piece(queue.download(data) if isinstance(sink, Consumer) and sink.on_host else data, at, last, final)
