"""`encrypt` and `decrypt`, and the same between files: authenticated encryption, as Cobblestone or age."""

from __future__ import annotations

from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .._age.armor import armored_size
from .._algorithms.openssl import at_once
from .._interop.arrays.data import Output, exact
from .._interop.arrays.tensors import describe
from .._public import public
from .._runtime import NOTHING, Memory, Queue
from .._runtime.placement import place
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, Native, PathLike, Readable, Writable
from .files import between, write_fully
from .formats import file_outlet, header_and_rest, header_and_whole, outlet, reader_for, writer_for
from .pipeline import Consumer, pipe


def _queue(device: object, source: Memory, out: Memory) -> Queue:
    return place(device, source, 2 * source.size, 2 * source.size, False, out).queue(source, out)


@overload
def encrypt(
    data: bytes, key: EncryptionKey, *, context: Data | str = b"", armor: bool = False, out: None = None,
    device: DeviceLike | None = None,
) -> bytes: ...  # fmt: skip
@overload
def encrypt(
    data: NDArray[Any], key: EncryptionKey, *, context: Data | str = b"", armor: bool = False, out: None = None,
    device: DeviceLike | None = None,
) -> NDArray[np.uint8]: ...  # fmt: skip
@overload
def encrypt(
    data: Data, key: EncryptionKey, *, context: Data | str = b"", armor: bool = False, out: Data | None = None,
    device: DeviceLike | None = None,
) -> Native: ...  # fmt: skip
@public
def encrypt(
    data: Data, key: EncryptionKey, *, context: Data | str = b"", armor: bool = False, out: Data | None = None,
    device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Encrypt and authenticate the bytes of a buffer or an array, where they are.

    A key of 16 or 32 random bytes gives Cobblestone, whose `context` is not stored and must be given again to decrypt.
    Recipients or a passphrase give age, which `armor` makes ASCII. The result is bytes for bytes, and otherwise a 1-D
    uint8 array in the data's library and on its device.
    """
    format_ = writer_for(key, context, armor)
    if type(data) is bytes and not armor and (openssl := at_once(format_.aead, data, out, device)):
        payload = format_.begin()
        return payload.header + payload.at_once(openssl, data, False)
    tensor = describe(data)
    source, output, payload = tensor.memory, Output(out, tensor.library), format_.begin()
    header_size, size = payload.framing.header_size, payload.framing.sealed_size(source.size)
    with _queue(device, source, output.memory) as queue:
        sink, sealer = output.reserve((armored_size(size) if armor else size,), source), payload.sealer(queue)
        if armor:
            with outlet(_Filling(queue, sink).take, payload.header, True) as take:
                pipe(queue, source, sealer, Consumer(take, on_host=True))
        else:
            pipe(queue, source, sealer, sink[header_size:])
            queue.write(sink[:header_size], payload.header)
    return output.result()


class _Filling:
    def __init__(self, queue: Queue, room: Memory) -> None:
        self.queue, self.room = queue, room

    def take(self, piece: Memory) -> None:
        self.queue.copy(self.room[: piece.size], piece)
        self.room = self.room[piece.size :]


@overload
def decrypt(
    data: bytes, key: DecryptionKey, *, context: Data | str = b"", out: None = None,
    device: DeviceLike | None = None,
) -> bytes: ...  # fmt: skip
@overload
def decrypt(
    data: NDArray[Any], key: DecryptionKey, *, context: Data | str = b"", out: None = None,
    device: DeviceLike | None = None,
) -> NDArray[np.uint8]: ...  # fmt: skip
@overload
def decrypt(
    data: Data, key: DecryptionKey, *, context: Data | str = b"", out: Data | None = None,
    device: DeviceLike | None = None,
) -> Native: ...  # fmt: skip
@public
def decrypt(
    data: Data, key: DecryptionKey, *, context: Data | str = b"", out: Data | None = None,
    device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Decrypt what `encrypt` wrote. Any change to it raises AuthenticationError, and leaves no plaintext in `out`."""
    format_ = reader_for(key, context)
    if type(data) is bytes and (openssl := at_once(format_.aead, data, out, device)) and not format_.is_armored(data):
        header = format_.header_of(data, lambda at, size: b"")
        format_.framing_after(header).opened_size(len(data))
        return format_.open(header).at_once(openssl, data[len(header) :], True)
    tensor = exact(data, "data")
    source, output = tensor.memory, Output(out, tensor.library)
    with _queue(device, source, output.memory) as queue:
        header, whole = header_and_whole(queue, format_, source)
        sink = output.reserve((format_.framing_after(header).opened_size(whole.size),), source)
        try:
            pipe(queue, whole[len(header) :], format_.open(header).opener(queue), sink)
        except BaseException:
            queue.wipe(sink)
            raise
    return output.result()


@public
def encrypt_stream(
    source: PathLike | Readable, sink: PathLike | Writable, key: EncryptionKey, *, context: Data | str = b"",
    armor: bool = False, device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Read a file to its end, and write what `encrypt` would return to another, in bounded memory.

    Each is a path, a URL or a binary file object. An object need not seek, and is neither flushed nor closed. A sink
    that is named appears only once it is complete.
    """
    format_, chosen = writer_for(key, context, armor), place(device, NOTHING)
    with between(source, sink) as (reader, file), chosen.queue() as queue:
        sealer = (payload := format_.begin()).sealer(queue)
        with file_outlet(file, payload.header, armor) as take:
            pipe(queue, reader, sealer, Consumer(take, on_host=True))


@public
def decrypt_stream(
    source: PathLike | Readable, sink: PathLike | Writable, key: DecryptionKey, *, context: Data | str = b"",
    device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Decrypt what `encrypt` or `encrypt_stream` wrote, from one file to another.

    The sink gets only chunks that have been verified. After an AuthenticationError, a file object holds those before
    the damage, and a sink that is named is as it was.
    """
    format_, chosen = reader_for(key, context), place(device, NOTHING)
    with between(source, sink) as (reader, file), chosen.queue() as queue:
        header, chunks = header_and_rest(format_, reader)
        opener = format_.open(header).salvager(queue)
        pipe(queue, chunks, opener, Consumer(partial(opener.pass_on, partial(write_fully, file)), on_host=True))
