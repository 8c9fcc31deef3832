"""`digest`, `digest_rows` and `hasher`."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NoReturn

from .._algorithms.backlog import for_good, for_now
from .._algorithms.engine import Engine
from .._algorithms.registry import hash_named
from .._errors import Error
from .._interop.arrays.data import Output, flat, on_host
from .._interop.arrays.tensors import Tensor, describe
from .._interop.columns.recognise import source_of
from .._interop.columns.sources import Packed, Source
from .._layouts.rows import Rows
from .._layouts.survey import Survey
from .._models.weights import joined
from .._public import public
from .._rows.batches import are_few_and_long, keep_nulls, output_for, results_for
from .._rows.digests import write_digests
from .._rows.lazy import lazy_on_dask
from .._runtime import CPU, NOTHING, Device, Memory, Queue
from .._runtime.placement import named_device, place

_LARGEST_COPY = 128 << 20
"""A strided array up to this size is gathered whole, and a larger one piece by piece."""


def _engine_and_key(algorithm: str, key: object) -> tuple[Engine, Memory | None]:
    engine, secret = hash_named(algorithm), None if key is None else on_host(key, "key")
    engine.check_key(secret)
    return engine, secret if secret is None or type(key) is bytes else _own_copy(secret)


def _own_copy(key: Memory) -> Memory:
    """The caller's may lie inside `out`, or be wiped while a hasher still needs it."""
    memory = CPU.keep(key.size)
    memory.view()[:] = key.view()
    return memory


@public
def digest(data: Any, algorithm: str, *, key: Any = None, device: Any = None) -> bytes:
    """The digest of one message: the C-order bytes of a buffer or an array, wherever it is."""
    (engine, secret), tensor = _engine_and_key(algorithm, key), describe(data)
    size = tensor.memory.size
    with place(device, tensor.memory, engine.work(size), size, serial=engine.serial).queue(tensor.memory) as queue:
        if tensor.strides and size > _LARGEST_COPY:
            return engine.digest_pieces(queue, _pieces(queue, tensor), secret)
        return engine.digest(queue, flat(queue, tensor), secret)


def _pieces(queue: Queue, tensor: Tensor) -> Iterator[Memory]:
    if tensor.strides and tensor.memory.size > _LARGEST_COPY:
        return joined(queue, [replace(tensor, dtype="bytes")])  # With no numeric dtype, no byte is swapped.
    return queue.pieces(flat(queue, tensor))


@public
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
    chains = CPU if engine.serial and named_device(device) is None else None
    with chosen.queue(source.memory, output.memory if output else NOTHING) as queue:
        batch = partial(_digest_batch, queue, engine, secret, bool(hex), source, output, chains)
        return source.collect(queue, starmap(batch, pairwise(source.cuts())), text=bool(hex))


def _digest_batch(
    queue: Queue,
    engine: Engine,
    key: Memory | None,
    as_hex: bool,
    source: Source,
    output: Output | None,
    chains: Device | None,
    start: int,
    stop: int,
) -> Packed:
    rows = source.take(queue, start, stop)
    survey, width = Survey(queue, rows), engine.digest_size << as_hex
    sized = Survey(queue, Rows.even(rows.data, rows.count, width))
    result = results_for(queue, source, sized, output, rows.starts, rows.ends, rows.valid)
    write_digests(queue, engine, key, as_hex, survey, result.rows, chains)
    return keep_nulls(queue, source, result, rows.valid)


class Hasher:
    """A digest in progress, as in hashlib. Its memory is bounded, and each update may be on any device."""

    __module__ = "lanecrypt"

    def __init__(self, algorithm: str, *, key: Any = None, device: Any = None) -> None:
        engine, secret = _engine_and_key(algorithm, key)
        self.name, self.digest_size, self.block_size = engine.name, engine.digest_size, engine.block_size
        self._engine, self._named, self._lock = engine, named_device(device), threading.Lock()
        self._device, self._torn = self._named or CPU, False
        self._stream = engine.stream(self._device, secret, for_good)

    @public
    def update(self, data: Any) -> None:
        """Append the C-order bytes of a buffer or an array."""
        tensor = describe(data)
        with self._lock:
            self._check_whole()
            self._device = self._named or (not self._engine.serial and tensor.memory.device) or CPU
            with self._device.queue(tensor.memory) as queue:
                queue.refuse_capture("a hasher keeps count on the host")
                for piece in _pieces(queue, tensor):
                    self._torn = True
                    self._stream.update(queue, piece)
                queue.wait()  # The next call may come on another stream.
                self._torn = False

    def _check_whole(self) -> None:
        if self._torn:
            raise Error("an update of this hasher was interrupted, so it holds only part of that data; start a new one")

    @public
    def copy(self) -> Hasher:
        with self._lock, self._device.queue() as queue:
            self._check_whole()
            twin = object.__new__(Hasher)
            vars(twin).update(vars(self))
            twin._stream, twin._lock = self._stream.fork(queue, for_good), threading.Lock()
            queue.wait()
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Hasher:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a hasher cannot be pickled, since its state may hold a key or lie on a GPU")

    @public
    def digest(self) -> bytes:
        """The digest of all that came so far. More may follow."""
        with self._lock, self._device.queue() as queue:
            self._check_whole()
            return self._stream.fork(queue, for_now).finish(queue)

    def hexdigest(self) -> str:
        return self.digest().hex()


@public
def hasher(algorithm: str, *, key: Any = None, device: Any = None) -> Hasher:
    """A digest to be fed piece by piece: `update`, `digest`, `hexdigest` and `copy`, as in hashlib."""
    return Hasher(algorithm, key=key, device=device)
