"""`open`: a binary file object over an encrypted file."""

from __future__ import annotations

import errno
import io
import os
import sys
import threading
import warnings
from contextlib import ExitStack
from typing import Any, Literal, Self, overload

from .._algorithms.backlog import Backlog
from .._errors import Error
from .._files.locations import reading, writing
from .._interop.arrays.tensors import describe
from .._public import public, public_methods
from .._runtime import NOTHING, Device, Memory, Queue, new_bytes, of_bytes
from .._runtime.placement import named_device, place
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, PathLike, Readable, Writable
from .chunked import Format, Payload
from .files import FileReader, can_seek, reader_of
from .formats import file_outlet, header_and_rest, reader_for, writer_for
from .pipeline import Consumer, pipe
from .stored import SealedFile

_AHEAD, _FAR_AHEAD = 256 << 10, 4 << 20
"""What a small read brings with it: from a disk or an object, and over a network."""
_BEHIND = 4 << 20
"""Writes are gathered up to this."""
_FEW = 16 << 10
"""Fewer bytes than this are joined in Python first, since a queue would cost more than they do."""


@overload
def open(
    file: PathLike | Readable, key: DecryptionKey, mode: Literal["rb"] = "rb", *, context: Data | str = b"",
    armor: bool = False, device: DeviceLike | None = None,
) -> io.BufferedReader: ...  # fmt: skip
@overload
def open(
    file: PathLike | Writable, key: EncryptionKey, mode: Literal["wb"], *, context: Data | str = b"",
    armor: bool = False, device: DeviceLike | None = None,
) -> io.BufferedIOBase: ...  # fmt: skip
@public
def open(
    file: PathLike | Readable | Writable, key: EncryptionKey, mode: str = "rb", *, context: Data | str = b"",
    armor: bool = False, device: DeviceLike | None = None,
) -> io.BufferedIOBase:  # fmt: skip
    """Open an encrypted file, by its path, its URL or a binary file object, as a binary file of its plaintext.

    With "rb" it can seek if the file can, and gives only bytes that are verified. With "wb" the file is complete
    only once it is closed with no exception, and until then a path or a URL keeps what it had.
    """
    if mode not in ("rb", "wb"):
        raise ValueError('mode must be "rb" or "wb"; for text, wrap the result in io.TextIOWrapper')
    format_ = reader_for(key, context) if mode == "rb" else writer_for(key, context, armor)
    chosen = named_device(device)
    if mode == "wb":
        return _Writer(file, format_.begin(), armor, chosen)
    with ExitStack() as stack:
        source = stack.enter_context(reading(file))
        raw = (_Seeking if can_seek(source) else _Flowing)(source, format_, chosen)
        raw.files = stack.pop_all()
    return io.BufferedReader(raw, raw.ahead)


def _queue(device: Device | None, memory: Memory) -> Queue:
    return place(device, memory).queue(memory)


@public_methods
class _Plaintext(io.RawIOBase):
    """It has no name and no descriptor, through which a library could reach the ciphertext."""

    mode, ahead, position = "rb", _AHEAD, 0
    files = ExitStack()
    """What `open` opened for it. There is none if making it failed."""

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def close(self) -> None:
        if not self.closed:
            super().close()
            self.files.close()
            vars(self).pop("sealed", None)  # The keys.


@public_methods
class _Seeking(_Plaintext):
    def __init__(self, source: Any, format_: Format, device: Device | None) -> None:
        self.sealed, self.device = SealedFile.open(source, format_), device
        self.ahead = _FAR_AHEAD if self.sealed.chunks.readers > 1 else _AHEAD

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise ValueError("whence must be 0, 1 or 2")
        if (position := (0, self.position, self.sealed.size)[whence] + offset) < 0:
            raise OSError(errno.EINVAL, "cannot seek to before the start of the file")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        return self._fill(describe(buffer).memory[: self._left()])

    def readall(self) -> bytes:
        data, memory = new_bytes(self._left())
        self._fill(memory)
        return data

    def _left(self) -> int:
        return max(self.sealed.size - self.position, 0)

    def _fill(self, target: Memory) -> int:
        with _queue(self.device, target) as queue:
            self.sealed.scatter(queue, [range(self.position, self.position + target.size)], [target])
        self.position += target.size
        return target.size


@public_methods
class _Flowing(_Plaintext):
    """Over a file that cannot seek, such as a pipe. Its end is verified only when it is reached."""

    def __init__(self, source: Any, format_: Format, device: Device | None) -> None:
        header, reader = header_and_rest(format_, reader_of(source))
        self.sealed: tuple[Payload, FileReader] = format_.open(header), reader
        self.device, self.held, self.done, self.ended = device, NOTHING, 0, False

    def readinto(self, buffer: Any) -> int:
        if not (self.held.size or self.ended):
            self._open_more()
        size = min(len(buffer), self.held.size)
        buffer[:size], self.held = self.held[:size].view(), self.held[size:]
        self.position += size
        return size

    def _open_more(self) -> None:
        payload, reader = self.sealed
        count, stride = 4 * _AHEAD // payload.framing.chunk_size, payload.framing.stride
        data = of_bytes(reader.peek(self.done * stride, count * stride + 1))  # One byte more shows whether any follow.
        last, data = data.size <= count * stride, data[: count * stride]
        with _queue(self.device, data) as queue:
            opener = payload.opener(queue, self.done, last)
            pipe(queue, data, opener, held := queue.device.host.keep(opener.size(data.size, True)))
        self.held, self.done, self.ended = held, self.done + count, last


class _Abandoned(Exception):
    pass


@public_methods
class _Writer(io.BufferedIOBase):
    """Only the closing chunk makes a message valid, so it is written only when nothing has gone wrong.

    In a `with` block, the block's end decides that, even if a wrapper closes the file sooner.
    """

    mode = "wb"
    _ends: ExitStack | None = None
    _entered = _failed = False

    def __init__(self, file: Any, payload: Payload, armor: bool, device: Device | None) -> None:
        self._payload, self._device, self._backlog = payload, device, Backlog(Queue.keep)
        self._size, self._chunks, self._few = 0, 0, bytearray()
        self._lock, self._process, self._handled = threading.Lock(), os.getpid(), sys.exception()
        with ExitStack() as stack:
            self._take = stack.enter_context(file_outlet(stack.enter_context(writing(file)), payload.header, armor))
            self._ends = stack.pop_all()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        memory = None if type(data) is bytes and len(data) < _FEW else describe(data).memory
        with self._lock:
            if self._failed or self.closed:
                raise ValueError("the encrypted file is closed" if self.closed else "an earlier write to it failed")
            self._refuse_other_process()
            self._failed, size = True, len(data) if memory is None else memory.size
            if memory is None:
                self._few += data
            if memory is not None or len(self._few) >= 16 * _FEW:
                self._feed(memory or NOTHING)
            self._size, self._failed = self._size + size, False
        return size

    def _feed(self, memory: Memory) -> None:
        """The small writes so far, and then this. The last chunk must wait until it is known to be the last."""
        few, self._few = of_bytes(bytes(self._few)), bytearray()
        for each in (each for each in (few, memory) if each.size):
            with _queue(self._device, each) as queue:
                for run in self._backlog.feed(queue, each, _BEHIND, 1):
                    self._seal(queue, run, False)

    def _seal(self, queue: Queue, run: Memory, closes: bool) -> None:
        first, self._chunks = self._chunks, self._chunks + run.size // self._payload.framing.chunk_size
        pipe(queue, run, self._payload.sealer(queue, first, closes), Consumer(self._take, on_host=True))

    def _refuse_other_process(self) -> None:
        if os.getpid() != self._process:
            raise Error("only the process that opened an encrypted file may write to it, or two would share its nonces")

    def __enter__(self) -> Self:
        self._entered = True
        return super().__enter__()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._entered = False
        self._abandon() if kind else self._complete()

    def close(self) -> None:
        if self._entered:
            super().close()
        elif sys.exception() in (None, self._handled):
            self._complete()
        else:
            self._abandon("closed while an exception was being handled")

    def __del__(self) -> None:
        self._abandon("never closed")

    def _dealloc_warn(self, wrapper: object) -> None:
        """io's wrappers call this when they are collected, just before they close the file."""
        self._failed |= not self._entered

    def _complete(self) -> None:
        with self._lock:
            ends, self._ends = self._ends, None
            super().close()
            if ends is None:
                return
            self._refuse_other_process()
            with ends:
                if self._failed:
                    raise Error("the encrypted file was not completed, since writing to it failed or was given up")
                self._feed(NOTHING)
                with _queue(self._device, self._backlog.room) as queue:
                    self._seal(queue, self._backlog.held(queue), True)
            del self._payload, self._backlog

    def _abandon(self, reason: str = "") -> None:
        ends, self._ends = self._ends, None
        super().close()
        if ends and os.getpid() == self._process:
            del self._payload, self._backlog
            ends.__exit__(_Abandoned, _Abandoned(), None)
            if reason:
                warnings.warn(
                    f"an encrypted file was not completed, since it was {reason}", RuntimeWarning, stacklevel=4
                )
