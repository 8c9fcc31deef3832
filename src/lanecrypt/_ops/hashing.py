"""`digest`, `digest_rows` and `hasher`."""

from __future__ import annotations

import copy
import threading
from itertools import pairwise
from typing import Any

from .._containers.data import Output, flat, on_host
from .._containers.recognise import source_of
from .._containers.rows import Rows, Survey
from .._containers.sources import Packed, Source
from .._containers.tensors import describe
from .._devices import CPU, NOTHING, Memory, Queue
from .._devices.threads import in_parallel
from .algorithms import hash_named
from .backlog import for_good, for_now
from .batches import are_few_and_long, batches, keep_nulls, output_for, results_for
from .engine import Engine
from .lazy import lazy_on_dask
from .placement import named_device, place


def _engine_and_key(algorithm: str, key: object) -> tuple[Engine, Memory | None]:
    engine, secret = hash_named(algorithm), None if key is None else on_host(key, "key")
    engine.check_key(secret)
    return engine, secret


def digest(data: Any, algorithm: str, *, key: Any = None, device: Any = None) -> bytes:
    """The digest of one message: the C-order bytes of a buffer or an array, wherever it is."""
    (engine, secret), tensor = _engine_and_key(algorithm, key), describe(data)
    size = tensor.memory.size
    with place(device, tensor.memory, engine.work(size), size, serial=engine.serial).queue(tensor.memory) as queue:
        return engine.digest(queue, flat(queue, tensor), secret)


@lazy_on_dask
def digest_rows(
    rows: Any, algorithm: str, *, key: Any = None, hex: bool = False, out: Any = None, device: Any = None
) -> Any:
    """A digest for each row of a list, an array, a Ragged or a column. Null stays null.

    A list gives a list and a column a column, of str if `hex`. An array or a Ragged gives an (n, width) uint8
    array in the same library and on the same device, or a Ragged if rows can be null.
    """
    (engine, secret), source = _engine_and_key(algorithm, key), source_of(rows)
    output, size = output_for(source, out), source.memory.size
    few = engine.serial and are_few_and_long(source.count, size // (source.count or 1))
    chosen = place(device, source.memory, engine.work(size, source.count), 2 * (size + 32 * source.count), serial=few)
    with chosen.queue(source.memory, output.memory if output else NOTHING) as queue:
        results = (
            _digest_batch(queue, engine, secret, bool(hex), source, source.batch(queue, start, stop), output)
            for start, stop in pairwise(source.cuts())
        )
        return source.collect(queue, results, text=bool(hex))


def _digest_batch(
    queue: Queue, engine: Engine, key: Memory | None, as_hex: bool, source: Source, rows: Rows, output: Output | None
) -> Packed:
    survey, width = Survey(queue, rows), engine.digest_size << as_hex
    sized = Survey(queue, Rows.even(rows.data, rows.count, width))
    result = results_for(queue, source, sized, output, rows.starts, rows.ends, rows.valid)
    write_digests(queue, engine, key, as_hex, survey, result.rows)
    return keep_nulls(queue, source, result, rows.valid)


def write_digests(queue: Queue, engine: Engine, key: Memory | None, as_hex: bool, survey: Survey, out: Rows) -> None:
    """Hash the surveyed rows, wherever they are, into dense rows, wherever those are."""
    if not are_few_and_long(out.count, survey.longest):
        for batch in batches(
            queue, survey, [], [out], most_rows=1 << 26 if engine.serial and not survey.uneven else 1 << 22
        ):
            engine.rows(queue, batch, survey, key, as_hex)
        return
    messages, digests = survey.rows.each(queue), [b""] * out.count

    def hash_one(i: int) -> None:
        with queue.device.queue(messages[i]) as own:
            digests[i] = engine.digest(own, messages[i], key)

    if engine.serial and queue.device.space is survey.rows.data.device is None:
        in_parallel(hash_one, out.count)
    else:
        for i in range(out.count):
            hash_one(i)
    joined = b"".join(digests)
    queue.write(out.data, joined.hex().encode() if as_hex else joined)


class Hasher:
    """A digest in progress, as in hashlib. Its memory is bounded, and each update may be on any device."""

    __module__ = "lanecrypt"

    def __init__(self, algorithm: str, *, key: Any = None, device: Any = None) -> None:
        engine, secret = _engine_and_key(algorithm, key)
        self.name, self.digest_size, self.block_size = engine.name, engine.digest_size, engine.block_size
        self._engine, self._named, self._lock = engine, named_device(device), threading.Lock()
        self._device = self._named or CPU
        self._stream = engine.stream(self._device, secret and _own_copy(secret), for_good)

    def update(self, data: Any) -> None:
        """Append the C-order bytes of a buffer or an array."""
        tensor = describe(data)
        with self._lock:
            self._device = self._named or (not self._engine.serial and tensor.memory.device) or CPU
            with self._device.queue(tensor.memory) as queue:
                for piece in queue.pieces(flat(queue, tensor)):
                    self._stream.update(queue, piece)
                queue.wait()  # The next call may come on another stream.

    def copy(self) -> Hasher:
        with self._lock, self._device.queue() as queue:
            twin = copy.copy(self)
            twin._stream, twin._lock = self._stream.fork(queue, for_good), threading.Lock()
            queue.wait()
        return twin

    def digest(self) -> bytes:
        """The digest of all that came so far. More may follow."""
        with self._lock, self._device.queue() as queue:
            return self._stream.fork(queue, for_now).finish(queue)

    def hexdigest(self) -> str:
        return self.digest().hex()


def _own_copy(key: Memory) -> Memory:
    """The caller may wipe its key while the hasher still needs it."""
    memory = CPU.keep(key.size)
    memory.view()[:] = key.view()
    return memory


def hasher(algorithm: str, *, key: Any = None, device: Any = None) -> Hasher:
    """A digest to be fed piece by piece: `update`, `digest`, `hexdigest` and `copy`, as in hashlib."""
    return Hasher(algorithm, key=key, device=device)
