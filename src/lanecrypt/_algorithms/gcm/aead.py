"""AES-GCM: the launches for one message and for Cobblestone's chunks. Arguments are already checked."""

from __future__ import annotations

import hmac
from functools import partial

from ..._first_use import library
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._messages.cobblestone import CHUNK_SIZE, SEALED_CHUNK_SIZE
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_bytes
from .. import openssl
from ..registry import CIPHERS, Cipher
from ..schedules import prepare
from . import kernels
from .kernels import NONCE_SIZE, TAG_SIZE

LONGEST_MESSAGE = 2**36 - 32
_MOST_CHUNKS = 1 << 18
"""This bounds the partial sums of one launch, which on a GPU are 512 bytes for each chunk."""
_MOST_SUMS = 1 << 14
"""A long message has about this many chunks at most, since a CPU joins their sums one by one."""


def cipher_for(key_size: int) -> Cipher:
    return CIPHERS[f"aes-{8 * key_size}-gcm"]


def new_flag(queue: Queue) -> Memory:
    flag = queue.scratch(4)
    queue.fill(flag)
    return flag


def is_set(queue: Queue, flag: Memory) -> bool:
    return any(queue.read(flag))


def message(
    queue: Queue,
    key: Memory,
    iv: Memory,
    aad: Memory,
    source: Memory,
    sink: Memory,
    tag: bytes | None,
    own: bool = False,
) -> bytes | None:
    """Encrypt and return the tag. Or, given a tag, decrypt, and return None if it is wrong."""
    cipher, device, decrypt = cipher_for(key.size), queue.device, tag is not None
    if not own and iv.size <= 128 and openssl.takes_over(device, cipher, decrypt):
        return _openssl_message(queue, key, bytes(iv.view()), aad, source, sink, tag)
    keys, warp = prepare(queue, cipher, key, iv), device.target.warp
    size = CHUNK_SIZE << min((source.size // (CHUNK_SIZE * _MOST_SUMS)).bit_length(), 10)
    sums, first = queue.host_scratch(16 * -(-source.size // size) + TAG_SIZE), 0
    for given, made in queue.exchange(source, sink):
        count, chunks = -(-given.size // size), (given.size, size, 0, first)
        kernel, place = (
            _CHUNKS.on(device, key.size, decrypt, iv.size == NONCE_SIZE),
            sums[16 * first : 16 * (first + count)],
        )
        if queue.owns(sums):
            queue.launch(kernel, count, cipher.cost * given.size, given, made, *chunks, place, keys)
        else:
            mark, partial, joined = queue.mark(), queue.scratch(16 * warp * count), queue.scratch(16 * count)
            queue.launch(kernel, count, 0, given, made, *chunks, partial, keys)
            queue.launch(_TAGS.on(device, key.size, "sum"), count, 0, joined, *chunks, partial, NOTHING, keys)
            queue.copy(place, joined)
            queue.release(mark)
        first += count
    with queue.at(sums) as host:
        arguments = aad, source.size, size, 0, 0, sums[:-TAG_SIZE], sums[-TAG_SIZE:], keys
        host.launch(_FINISH.on(device.host, key.size), 1, 0, *arguments)
    computed = queue.read(sums[-TAG_SIZE:])
    return computed if tag is None or hmac.compare_digest(computed, tag) else None


def _openssl_message(
    queue: Queue, key: Memory, iv: bytes, aad: Memory, source: Memory, sink: Memory, tag: bytes | None
) -> bytes | None:
    context = openssl.start(cipher_for(key.size), key.view(), iv, tag is not None)
    context.authenticate_additional_data(aad.view())
    for given, made in queue.exchange(source, sink):
        openssl.feed(context, given, made)
    try:
        context.finalize() if tag is None else context.finalize_with_tag(tag)
    except library("cryptography.exceptions").InvalidTag:
        return None
    return tag or bytes(context.tag)


class Chunks:
    """The chunks of one Cobblestone message, in any order. After decrypting, ask `intact` before using them."""

    def __init__(self, queue: Queue, key: bytes, base_nonce: bytes, decrypt: bool, own: bool = False) -> None:
        self.queue, self.key, self.base_nonce, self.decrypt = queue, of_bytes(key), base_nonce, decrypt
        delegated = not own and openssl.takes_over(queue.device, cipher_for(len(key)), decrypt)
        self.keys = None if delegated else prepare(queue, cipher_for(len(key)), self.key, of_bytes(base_nonce))
        self.failed = new_flag(queue) if decrypt else NOTHING

    def intact(self) -> bool:
        """Whether every chunk so far had the right tag. It waits for them."""
        return not is_set(self.queue, self.failed)

    def run(self, plain: Memory, sealed: Memory, first: int) -> None:
        """Turn one into the other, from chunk number `first`. Both are local, and only the last chunk may be short."""
        for at in range(0, -(-sealed.size // SEALED_CHUNK_SIZE), _MOST_CHUNKS):
            stop = at + _MOST_CHUNKS
            parts = (
                plain[at * CHUNK_SIZE : stop * CHUNK_SIZE],
                sealed[at * SEALED_CHUNK_SIZE : stop * SEALED_CHUNK_SIZE],
            )
            (self._launch if self.keys else self._delegate)(*parts, first + at)

    def _launch(self, plain: Memory, sealed: Memory, first: int) -> None:
        queue, device, key_size, keys = self.queue, self.queue.device, self.key.size, self.keys or NOTHING
        count, chunks, mark = (
            -(-sealed.size // SEALED_CHUNK_SIZE),
            (plain.size, CHUNK_SIZE, TAG_SIZE, first),
            queue.mark(),
        )
        sums, ends = (
            queue.scratch(16 * device.target.warp * count),
            (sealed, plain) if self.decrypt else (plain, sealed),
        )
        queue.launch(
            _CHUNKS.on(device, key_size, self.decrypt, True), count, 2 * plain.size, *ends, *chunks, sums, keys
        )
        kernel = _TAGS.on(device, key_size, "verify" if self.decrypt else "write")
        queue.launch(kernel, count, 256 * count, sealed, *chunks, sums, self.failed, keys)
        queue.release(mark)

    def _delegate(self, plain: Memory, sealed: Memory, first: int) -> None:
        queue = self.queue
        for i, at in enumerate(range(0, sealed.size, SEALED_CHUNK_SIZE)):
            text, chunk = plain[i * CHUNK_SIZE : (i + 1) * CHUNK_SIZE], sealed[at : at + SEALED_CHUNK_SIZE]
            nonce = (int.from_bytes(self.base_nonce) ^ first + i).to_bytes(NONCE_SIZE)
            body, tag = chunk[:-TAG_SIZE], chunk[-TAG_SIZE:]
            if not self.decrypt:
                queue.write(tag, _openssl_message(queue, self.key, nonce, NOTHING, text, body, None) or b"")
            elif not _openssl_message(queue, self.key, nonce, NOTHING, body, text, queue.read(tag)):
                queue.fill(self.failed, 1)


def forgeries(sealed: bytes) -> list[bytes]:
    """For known-answer checks, the message with a different bit wrong in each byte of its tag."""
    return [(int.from_bytes(sealed) ^ 1 << 8 * at + at % 8).to_bytes(len(sealed)) for at in range(TAG_SIZE)]


@in_each_layout
def _check_message(trial: Trial, key_size: int, decrypt: bool = False, public_count: bool = True) -> None:
    key, iv, aad = noise(key_size), noise(NONCE_SIZE if public_count else 20), noise(70)
    plain = noise(2 * CHUNK_SIZE + 999)
    sealed = openssl.reference(cipher_for(key_size), key, iv, plain, aad)
    (given, wanted), tag = (sealed[:-TAG_SIZE], plain)[:: 1 if decrypt else -1], sealed[-TAG_SIZE:]
    arguments = of_bytes(key), of_bytes(iv), of_bytes(aad), trial.place(given), trial.expect(wanted)
    trial.require(message(trial.queue, *arguments, tag if decrypt else None, own=True) == tag)


@in_each_layout
def _check_chunks(trial: Trial, key_size: int, decrypt: bool) -> None:
    """Two chunks from so far along a message that their numbers carry past 32 bits."""
    key, base, first = noise(key_size), noise(NONCE_SIZE), 2**32 - 1
    plain, chunks = [noise(CHUNK_SIZE), noise(999)], Chunks(trial.queue, key, base, decrypt, own=True)
    nonces = [(int.from_bytes(base) ^ first + i).to_bytes(NONCE_SIZE) for i in range(len(plain))]
    sealed = list(map(partial(openssl.reference, cipher_for(key_size), key), nonces, plain))
    if not decrypt:
        return chunks.run(trial.place(b"".join(plain)), trial.expect(b"".join(sealed)), first)
    chunks.run(trial.expect(b"".join(plain)), trial.place(b"".join(sealed)), first)
    trial.require(chunks.intact())
    for forged in forgeries(sealed[1]):
        trial.queue.fill(chunks.failed)
        chunks.run(trial.queue.scratch(len(plain[1])), trial.place(forged), first + 1)
        trial.require(trial.queue.read(chunks.failed) == b"\1\0\0\0")


def _check_tags(device: Device, key_size: int, result: str) -> bool:
    return _check_message(device, key_size) if result == "sum" else _check_chunks(device, key_size, result == "verify")


_CHUNKS, _FINISH = Kernel(kernels.gcm_chunks, _check_message), Kernel(kernels.gcm_finish, _check_message)
_TAGS = Kernel(kernels.gcm_tags, _check_tags)
