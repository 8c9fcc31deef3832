"""The BLAKE3 digests of many messages of any sizes, in a few launches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from .._algorithms.backlog import for_now
from .._algorithms.blake3.engine import KNOWN_ANSWERS
from .._algorithms.registry import HASHES
from .._layouts.rows import Rows
from .._layouts.survey import Survey
from .._messages.spans import crossing
from .._rows.digests import write_digests
from .._runtime import CPU, Memory, Queue, of_array, of_bytes

BLAKE3 = HASHES["blake3"]
_SIZE = BLAKE3.digest_size
OF_NOTHING = bytes.fromhex(KNOWN_ANSWERS[0][0])


def digest_of(message: bytes) -> bytes:
    with CPU.queue() as queue:
        return BLAKE3.digest(queue, of_bytes(message), None)


def digests_of(messages: Sequence[bytes]) -> list[bytes]:
    offsets = np.cumsum([0, *map(len, messages)], dtype=np.int64)
    with CPU.queue() as queue:
        return _digests(queue, Rows.packed(of_bytes(b"".join(messages)), of_array(offsets)))


def digests_in_place(queue: Queue, messages: Sequence[Memory]) -> list[bytes]:
    """Of local messages, in any number of allocations."""
    if not messages:
        return []
    bounds = np.array([[each.address for each in messages], [each.size for each in messages]], np.int64)
    bounds[1] += bounds[0]
    listed, half = queue.local(of_array(bounds)), bounds[0].nbytes
    return _digests(queue, Rows.scattered(listed[:half], listed[half:], messages))


def digests_in_passing(queue: Queue, pieces: Iterable[Memory], spans: Sequence[range]) -> list[bytes]:
    """Of messages that lie end to end in a run of bytes, which comes in local pieces that each replace the last."""
    digests, at = [OF_NOTHING] * len(spans), 0
    for piece in pieces:
        whole: list[tuple[int, slice]] = []
        for i, in_span, in_piece in crossing(spans, range(at, at + piece.size)):
            starts, ends = in_span.start == 0, in_span.stop == len(spans[i])
            if starts and ends:
                whole.append((i, in_piece))
                continue
            if starts:
                mark, stream = queue.mark(), BLAKE3.stream(queue.device, None, for_now)
            stream.update(queue, piece[in_piece])
            if ends:
                digests[i] = stream.finish(queue)
                queue.release(mark)
        for (i, _), digest in zip(whole, _adjacent(queue, piece, [part for _, part in whole]), strict=True):
            digests[i] = digest
        at += piece.size
    return digests


def _adjacent(queue: Queue, data: Memory, parts: Sequence[slice]) -> list[bytes]:
    if not parts:
        return []
    mark, offsets = queue.mark(), np.array([parts[0].start, *(part.stop for part in parts)], np.int64)
    digests = _digests(queue, Rows.packed(data, queue.local(of_array(offsets))))
    queue.release(mark)
    return digests


def _digests(queue: Queue, rows: Rows) -> list[bytes]:
    out = queue.scratch(_SIZE * rows.count)
    write_digests(queue, BLAKE3, None, False, Survey(queue, rows), Rows.even(out, rows.count, _SIZE))
    joined = queue.read(out)
    return [joined[at : at + _SIZE] for at in range(0, out.size, _SIZE)]
