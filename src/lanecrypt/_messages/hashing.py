"""`digest` and `hasher`."""

from __future__ import annotations

import threading
from functools import partial
from typing import NoReturn

from .._algorithms import hash_named
from .._algorithms.engine import Engine
from .._errors import Error
from .._interop.arrays.tensors import describe
from .._keys import key_memory, own_copy
from .._public import public
from .._runtime import CPU, Memory, Queue
from .._runtime.placement import named_device, place
from ..typing import Data, DeviceLike, KeyLike
from .pipeline import Consumer, pipe

_AT_ONCE = 1 << 20
"""So much is simply copied to where it is hashed."""


def engine_and_key(algorithm: str, key: object) -> tuple[Engine, Memory | None]:
    """The caller's key may lie inside `out`, or be wiped while a hasher still needs it."""
    engine, secret = hash_named(algorithm), None if key is None else key_memory(key)
    engine.check_key(secret)
    return engine, secret if secret is None or type(key) is bytes else own_copy(secret)


@public
def digest(data: Data, algorithm: str, *, key: KeyLike | None = None, device: DeviceLike | None = None) -> bytes:
    """The digest of one message: the C-order bytes of a buffer or an array, wherever it is."""
    (engine, secret), source = engine_and_key(algorithm, key), describe(data).memory
    with place(device, source, engine.work(source.size), source.size, serial=engine.serial).queue(source) as queue:
        return digest_of(queue, engine, secret, source)


def digest_of(queue: Queue, engine: Engine, key: Memory | None, source: Memory) -> bytes:
    if source.size <= _AT_ONCE or queue.owns(source):
        return engine.digest(queue, queue.local(source), key)
    state = engine.start(queue.device, key, Queue.scratch)
    pipe(queue, source, None, Consumer(partial(state.update, queue)))
    return state.finish(queue)


class Hasher:
    """A digest in progress, as in hashlib. Its memory is bounded, and each update may be on any device."""

    __module__ = "lanecrypt"

    def __init__(self, algorithm: str, *, key: KeyLike | None = None, device: DeviceLike | None = None) -> None:
        engine, secret = engine_and_key(algorithm, key)
        self.name, self.digest_size, self.block_size = engine.name, engine.digest_size, engine.block_size
        self._engine, self._named, self._lock = engine, named_device(device), threading.Lock()
        self._device, self._torn = self._named or CPU, False
        self._state = engine.start(self._device, secret, Queue.keep)

    @public
    def update(self, data: Data) -> None:
        """Append the C-order bytes of a buffer or an array."""
        tensor = describe(data)
        with self._lock:
            self._check_whole()
            self._device = self._named or (not self._engine.serial and tensor.memory.device) or CPU
            with self._device.queue(tensor.memory) as queue:
                queue.refuse_capture("a hasher keeps count on the host")
                pipe(queue, tensor.memory, None, Consumer(partial(self._take, queue)))
                queue.wait()  # The next call may come on another stream.
                self._torn = False

    def _take(self, queue: Queue, piece: Memory) -> None:
        self._torn = True
        self._state.update(queue, piece)

    def _check_whole(self) -> None:
        if self._torn:
            raise Error("an update of this hasher was interrupted, so it holds only part of that data; start a new one")

    @public
    def copy(self) -> Hasher:
        with self._lock, self._device.queue() as queue:
            self._check_whole()
            twin = object.__new__(Hasher)
            vars(twin).update(vars(self))
            twin._state, twin._lock = self._state.fork(queue, Queue.keep), threading.Lock()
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
            return self._state.fork(queue, Queue.scratch).finish(queue)

    def hexdigest(self) -> str:
        return self.digest().hex()


@public
def hasher(algorithm: str, *, key: KeyLike | None = None, device: DeviceLike | None = None) -> Hasher:
    """A digest to be fed piece by piece: `update`, `digest`, `hexdigest` and `copy`, as in hashlib."""
    return Hasher(algorithm, key=key, device=device)
