"""`encrypt` and `decrypt`, and the same between file objects: authenticated encryption in the Cobblestone format."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .._algorithms.openssl import at_once
from .._errors import AuthenticationError
from .._interop.arrays.data import Output, exact
from .._interop.arrays.tensors import describe
from .._public import public
from .._runtime import NOTHING, Memory, Queue, of_bytes
from .._runtime.placement import place
from ..typing import Data, DeviceLike, KeyLike, Native, Readable, Writable
from .cobblestone import FRAMING, HEADER_SIZE, Cobblestone
from .files import check_ends, pipe_files, read_fully, write_fully
from .pipeline import pipe


def _queue(device: object, source: Memory, out: Memory) -> Queue:
    return place(device, source, 2 * source.size, 2 * source.size, False, out).queue(source, out)


@overload
def encrypt(
    data: bytes, key: KeyLike, *, context: Data | str = b"", out: None = None, device: DeviceLike | None = None
) -> bytes: ...
@overload
def encrypt(
    data: NDArray[Any], key: KeyLike, *, context: Data | str = b"", out: None = None, device: DeviceLike | None = None
) -> NDArray[np.uint8]: ...
@overload
def encrypt(
    data: Data, key: KeyLike, *, context: Data | str = b"", out: Data | None = None, device: DeviceLike | None = None
) -> Native: ...
@public
def encrypt(
    data: Data, key: KeyLike, *, context: Data | str = b"", out: Data | None = None, device: DeviceLike | None = None
) -> Native:
    """Encrypt and authenticate the bytes of a buffer or an array, where they are.

    The key has 16 or 32 random bytes. `context` is not stored, and must be given again to decrypt. The result
    is bytes for bytes, and otherwise a 1-D uint8 array in the data's library and on its device.
    """
    cobblestone = Cobblestone(key, context)
    if type(data) is bytes and (openssl := at_once(cobblestone.aead, data, out, device)):
        return cobblestone.seal_at_once(openssl, data)
    tensor = describe(data)
    source, output = tensor.memory, Output(out, tensor.library)
    with _queue(device, source, output.memory) as queue:
        sink = output.reserve((FRAMING.sealed_size(source.size),), source)
        header, sealer = cobblestone.sealer(queue)
        pipe(queue, source, sealer, sink[HEADER_SIZE:])
        queue.write(sink[:HEADER_SIZE], header)
    return output.result()


@overload
def decrypt(
    data: bytes, key: KeyLike, *, context: Data | str = b"", out: None = None, device: DeviceLike | None = None
) -> bytes: ...
@overload
def decrypt(
    data: NDArray[Any], key: KeyLike, *, context: Data | str = b"", out: None = None, device: DeviceLike | None = None
) -> NDArray[np.uint8]: ...
@overload
def decrypt(
    data: Data, key: KeyLike, *, context: Data | str = b"", out: Data | None = None, device: DeviceLike | None = None
) -> Native: ...
@public
def decrypt(
    data: Data, key: KeyLike, *, context: Data | str = b"", out: Data | None = None, device: DeviceLike | None = None
) -> Native:
    """Decrypt what `encrypt` wrote. Any change to it raises AuthenticationError, and zeroes its part of `out`."""
    cobblestone = Cobblestone(key, context)
    if type(data) is bytes and (openssl := at_once(cobblestone.aead, data, out, device)):
        return cobblestone.open_at_once(openssl, data)
    tensor = exact(data, "data")
    source, output = tensor.memory, Output(out, tensor.library)
    with _queue(device, source, output.memory) as queue:
        sink = output.reserve((FRAMING.opened_size(source.size),), source)
        try:
            pipe(queue, source[HEADER_SIZE:], cobblestone.opener(queue, queue.read(source[:HEADER_SIZE])), sink)
        except BaseException:
            queue.wipe(sink)
            raise
    return output.result()


@public
def encrypt_stream(
    source: Readable, sink: Writable, key: KeyLike, *, context: Data | str = b"", device: DeviceLike | None = None
) -> None:
    """Read a binary file object to its end, and write what `encrypt` would return to another.

    Memory is bounded whatever the size. Neither file needs to seek, and neither is flushed or closed.
    """
    cobblestone = Cobblestone(key, context)
    check_ends(source, sink)
    with place(device, NOTHING).queue() as queue:
        header, sealer = cobblestone.sealer(queue)
        write_fully(sink, of_bytes(header))
        pipe_files(queue, source, sealer, sink)


@public
def decrypt_stream(
    source: Readable, sink: Writable, key: KeyLike, *, context: Data | str = b"", device: DeviceLike | None = None
) -> None:
    """Decrypt what `encrypt` or `encrypt_stream` wrote, from one binary file object to another.

    The sink gets only chunks that have been verified. After an AuthenticationError it holds a true but
    incomplete start of the plaintext, perhaps empty.
    """
    cobblestone = Cobblestone(key, context)
    check_ends(source, sink)
    with place(device, NOTHING).queue() as queue:
        header = read_fully(source, queue.host_scratch(HEADER_SIZE))
        if header.size < HEADER_SIZE:
            raise AuthenticationError(f"no ciphertext is {header.size} bytes long; this one was cut short")
        pipe_files(queue, source, cobblestone.opener(queue, queue.read(header)), sink)
