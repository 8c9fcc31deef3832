"""The BLAKE3 digests of many messages of any sizes, in a few launches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .._algorithms.batch import Batch
from .._algorithms.blake3.answers import KNOWN_ANSWERS
from .._algorithms.blake3.engine import BLAKE3
from .._algorithms.engine import HashState
from .._layouts.joined import Joined, crossing
from .._layouts.rows import Rows
from .._layouts.survey import Survey
from .._messages.hashing import digest_of
from .._messages.pipeline import Consumer, pipe
from .._runtime import CPU, Device, Memory, Queue, of_array, of_bytes
from .._runtime.placement import place

_SIZE = BLAKE3.digest_size
OF_NOTHING = bytes.fromhex(KNOWN_ANSWERS[0][0])


def digest_anywhere(message: Memory, device: object) -> bytes:
    with place(device, message, BLAKE3.work(message.size), message.size).queue(message) as queue:
        return digest_of(queue, BLAKE3, None, message)


def digests_anywhere(messages: Mapping[str, Memory], device: object) -> dict[str, bytes]:
    """They may lie on any mix of devices."""
    homes: dict[Device | None, dict[str, Memory]] = {}
    for name, memory in messages.items():
        if memory.size:
            homes.setdefault(memory.device, {})[name] = memory
    found = dict.fromkeys(messages, OF_NOTHING)
    for group in homes.values():
        memories = [*group.values()]
        size = sum([memory.size for memory in memories])
        with place(device, memories[0], BLAKE3.work(size), size).queue(*memories) as queue:
            found.update(_digests_on(queue, group))
    return found


def _digests_on(queue: Queue, memories: Mapping[str, Memory]) -> dict[str, bytes]:
    """Where they lie if that can be done, or else as they are gathered."""
    local = {name: each for name, each in memories.items() if queue.device.addressable and queue.owns(each)}
    found = dict(zip(local, _digests_of_local(queue, [*local.values()]), strict=True))
    if len(local) < len(memories):
        rest = {name: each for name, each in memories.items() if name not in local}
        source = Joined([*rest.values()])
        pipe(queue, source, None, Consumer((gathered := SpanDigests(queue, source.spans)).take))
        found.update(zip(rest, gathered.digests, strict=True))
    return found


def digests_of(messages: Sequence[bytes]) -> list[bytes]:
    offsets = np.cumsum([0, *map(len, messages)], dtype=np.int64)
    rows = Rows.packed(of_bytes(b"".join(messages)), of_array(offsets))
    with CPU.queue() as queue:
        return _digests(queue, rows, rows.data.size, max(map(len, messages), default=0))


def _digests_of_local(queue: Queue, messages: Sequence[Memory]) -> list[bytes]:
    """They may lie in any number of allocations, if the device is addressable."""
    if not messages:
        return []
    bounds = np.array([[each.address for each in messages], [each.size for each in messages]], np.int64)
    total, longest = int(bounds[1].sum()), int(bounds[1].max())
    bounds[1] += bounds[0]
    listed, half = queue.local(of_array(bounds)), bounds[0].nbytes
    return _digests(queue, Rows.scattered(listed[:half], listed[half:], messages), total, longest)


class SpanDigests:
    """Of messages that lie at rising spans of one run of bytes, which it takes in local pieces from `at` on."""

    def __init__(self, queue: Queue, spans: Sequence[range], at: int = 0) -> None:
        self.queue, self.spans, self.digests, self._at = queue, spans, [OF_NOTHING] * len(spans), at
        self._open: tuple[int, HashState] | None = None

    def take(self, piece: Memory) -> int:
        """It returns the piece's size."""
        queue, whole = self.queue, {}
        for i, in_span, in_piece in crossing(self.spans, range(self._at, self._at + piece.size)):
            if in_span == slice(0, len(self.spans[i])):
                whole[i] = in_piece
                continue
            mark, state = self._open = self._open or (queue.mark(), BLAKE3.start(queue.device, None, Queue.scratch))
            state.update(queue, piece[in_piece])
            if in_span.stop == len(self.spans[i]):
                self.digests[i], self._open = state.finish(queue), None
                queue.release(mark)
        if parts := [*whole.values()]:
            mark, offsets = queue.mark(), np.array([parts[0].start, *(part.stop for part in parts)], np.int64)
            rows, longest = Rows.packed(piece, queue.local(of_array(offsets))), int(np.diff(offsets).max())
            for i, digest in zip(whole, _digests(queue, rows, piece.size, longest), strict=True):
                self.digests[i] = digest
            queue.release(mark)
        self._at += piece.size
        return piece.size


def _digests(queue: Queue, rows: Rows, total: int, longest: int) -> list[bytes]:
    out = queue.scratch(_SIZE * rows.count)
    BLAKE3.rows(queue, Batch(Survey.known(rows, total, longest), rows, Rows.repeated(out)), None, False)
    joined = queue.read(out)
    return [joined[at : at + _SIZE] for at in range(0, out.size, _SIZE)]
