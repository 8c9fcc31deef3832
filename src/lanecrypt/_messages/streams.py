"""Encryption from one file object to another, in bounded memory: Cobblestone, and the raw block modes."""

from __future__ import annotations

from typing import Any

from .._algorithms import openssl
from .._algorithms.block_modes.cipher import BlockStream
from .._algorithms.gcm.aead import Chunks
from .._algorithms.registry import Cipher
from .._errors import AuthenticationError
from .._public import public
from .._runtime import NOTHING, Device, Memory, Queue, of_bytes
from .._runtime.placement import place
from .._runtime.threads import thread_count
from .cobblestone import CHUNK_SIZE, HEADER_SIZE, MAX_CHUNKS, SEALED_CHUNK_SIZE, opened_size, sealed_size
from .pump import check_ends, pump, read_fully, write_fully
from .sealing import DAMAGED, Secret

_CHUNKS_PER_THREAD, _MOST_CHUNKS = 64, 1024


def piece_chunks(device: Device) -> int:
    """The size of a piece, in chunks: on a CPU, enough to occupy every thread and few enough to stay in its caches."""
    return _MOST_CHUNKS if device.space else min(_CHUNKS_PER_THREAD * thread_count(), _MOST_CHUNKS)


@public
def encrypt_stream(source: Any, sink: Any, key: Any, *, context: Any = b"", device: Any = None) -> None:
    """Read a binary file object to its end, and write what `encrypt` would return to another.

    Memory is bounded whatever the size. Neither file needs to seek, and neither is flushed or closed.
    """
    secret = Secret(key, context)
    check_ends(source, sink)
    with place(device, NOTHING).queue() as queue:
        header, chunks = secret.begin(queue)
        write_fully(sink, of_bytes(header))
        _Message(chunks).pump(source, sink)


@public
def decrypt_stream(source: Any, sink: Any, key: Any, *, context: Any = b"", device: Any = None) -> None:
    """Decrypt what `encrypt` or `encrypt_stream` wrote, from one binary file object to another.

    The sink gets only chunks that have been verified. After an AuthenticationError it holds a true but
    incomplete start of the plaintext, perhaps empty.
    """
    secret = Secret(key, context)
    check_ends(source, sink)
    with place(device, NOTHING).queue() as queue:
        header = read_fully(source, queue.host_scratch(HEADER_SIZE))
        if header.size < HEADER_SIZE:
            raise AuthenticationError(f"no ciphertext is {header.size} bytes long; this one was cut short")
        _Message(secret.open(queue, queue.read(header))).pump(source, sink)


class _Message:
    """The chunks that follow a Cobblestone header, in order."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks, self.first, self.count = chunks, 0, piece_chunks(chunks.queue.device)
        self.plain_step, self.sealed_step = self.count * CHUNK_SIZE, self.count * SEALED_CHUNK_SIZE

    def pump(self, source: Any, sink: Any) -> None:
        if self.chunks.decrypt:
            pump(source, sink, self.sealed_step, self.plain_step, self._open)
        else:
            pump(source, sink, self.plain_step, self.sealed_step, self._seal)

    def _seal(self, plain: Memory, room: Memory) -> Memory:
        sealed = room if plain.size == self.plain_step else room[: sealed_size(plain.size) - HEADER_SIZE]
        self._run(plain, sealed)
        return sealed

    def _open(self, sealed: Memory, room: Memory) -> Memory:
        plain = room
        if sealed.size < self.sealed_step:
            total = opened_size(HEADER_SIZE + self.first * SEALED_CHUNK_SIZE + sealed.size)
            plain = room[: total - self.first * CHUNK_SIZE]
        self._run(sealed, plain)
        if not self.chunks.intact():
            raise AuthenticationError(DAMAGED)
        return plain

    def _run(self, source: Memory, sink: Memory) -> None:
        if self.first + self.count > MAX_CHUNKS:
            raise ValueError("a Cobblestone message holds less than 4 PiB")
        queue, mark = self.chunks.queue, self.chunks.queue.mark()
        for given, made in queue.exchange(source, sink):
            plain, sealed = (made, given) if self.chunks.decrypt else (given, made)
            self.chunks.run(plain, sealed, self.first)
        queue.release(mark)
        self.first += self.count


def raw_stream(
    source: Any, sink: Any, cipher: Cipher, key: bytes, iv: bytes, *, decrypt: bool, padded: bool, device: Any = None
) -> None:
    """ECB, CBC or CTR, with nothing authenticated. The key and IV are already checked. CTR ignores `padded`."""
    assert cipher.mode != "gcm" and len(key) == cipher.key_size
    check_ends(source, sink)
    with place(device, NOTHING).queue() as queue:
        blocks = _Blocks(queue, cipher, key, iv, decrypt)
        convert = blocks.run if not padded or cipher.mode == "ctr" else blocks.unpad if decrypt else blocks.pad
        pump(source, sink, blocks.step, blocks.step + cipher.block_size, convert)


class _Blocks:
    """The three ways to convert the pieces of a raw message."""

    def __init__(self, queue: Queue, cipher: Cipher, key: bytes, iv: bytes, decrypt: bool) -> None:
        self.queue, self.cipher, self.step = queue, cipher, piece_chunks(queue.device) * CHUNK_SIZE
        self.stream = BlockStream(queue, cipher, of_bytes(key), iv, decrypt)
        self.block, self.size = queue.host_scratch(cipher.block_size), 0

    def run(self, piece: Memory, room: Memory) -> Memory:
        self.size += piece.size
        if piece.size % self.block.size and self.cipher.mode != "ctr":
            wanted = f"{self.cipher.name} takes whole blocks of {self.block.size} bytes"
            raise ValueError(f"{wanted}, but the input has {self.size} bytes")
        if piece.size:
            mark = self.queue.mark()
            self.stream.run(piece, room[: piece.size])
            self.queue.release(mark)
        return room[: piece.size]

    def pad(self, piece: Memory, room: Memory) -> Memory:
        if piece.size == self.step:
            return self.run(piece, room)
        whole, rest = piece.size - piece.size % self.block.size, piece.size % self.block.size
        self.block.array()[:rest] = piece[whole:].array()
        self.block.array()[rest:] = self.block.size - rest
        self.run(piece[:whole], room)
        self.run(self.block, room[whole:])
        return room[: whole + self.block.size]

    def unpad(self, piece: Memory, room: Memory) -> Memory:
        """Any piece's last block may turn out to be the padding, so it waits and leads the next result."""
        held = self.block if self.size else self.block[:0]
        self.queue.copy(room[: held.size], held)
        result = room[: held.size + self.run(piece, room[held.size :]).size]
        if not result.size:
            raise ValueError("a padded ciphertext has at least one block, but the input is empty")
        whole = result.size - self.block.size
        self.queue.copy(self.block, result[whole:])
        last = b"" if piece.size == self.step else openssl.unpad(self.queue.read(self.block), self.block.size)
        return result[: whole + len(last)]
