"""AES-GCM (SP 800-38D) on chunks: the pieces of one long message, or the messages of a Cobblestone stream.

`gcm_chunks` encrypts and hashes in one pass and leaves partial sums. `gcm_tags` turns those into a tag for
each chunk, or into sums that `gcm_finish` joins into one tag.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, Self

from ..._ir import (
    Keys,
    Pointer,
    Public,
    Target,
    Value,
    Variable,
    Word,
    byteswap,
    constant,
    group_of,
    items,
    join,
    loop,
    minimum,
    otherwise,
    parameter,
    reveal,
    select,
    thread,
    when,
    word,
)
from ..._kernels.access import Tile, available, either, read, write, zero_past, zeros
from ..aes import cores as aes
from ..aes import layout
from ..aes.cores import aes_core
from . import ghash
from .ghash import Field, WarpTables, block_of, element, field_for, hash_key, power, twist

TAG_SIZE, NONCE_SIZE = 16, 12


@dataclass(frozen=True, eq=False)
class Chunks:
    """`total` bytes of plaintext, in chunks of `size` that are numbered from `first`.

    With a `gap` for a tag after each, every chunk is a message, whose nonce has its number added in.
    """

    total: Word
    size: Word
    gap: Word
    first: Word

    @classmethod
    def declare(cls) -> Self:
        return cls(*[parameter("scalar") for _ in range(4)])

    def length(self, chunk: Word) -> Word:
        return minimum(self.total - chunk * self.size, self.size)

    def nonce(self, chunk: Word, keys: Keys) -> Word:
        number = byteswap(select(self.gap != 0, self.first + chunk, 0)).view(32)
        return keys.load(layout.IV, 32, 4) ^ join([0, number, 0])


def lengths(associated: Value, text: Value) -> Word:
    """The element that closes a message."""
    return join([8 * text, 8 * associated], 64)


def differs(a: Word, b: Word) -> Word:
    """The verdict on a tag, which is public."""
    return reveal(reduce(operator.or_, (a ^ b).split()) != 0)


def _cut(vectors: Sequence[Word], count: Value) -> list[Word]:
    size = vectors[0].size
    return [zero_past(x, minimum(count - minimum(count, i * size), size)) for i, x in enumerate(vectors)]


def _absorb(field: Field, keys: Keys, total: Word, vectors: Sequence[Word], count: Value) -> Word:
    """Hash `count` bytes, at most 16 blocks and followed by zeros, each block by its own power of H."""
    elements, blocks = [element(vector) for vector in vectors], vectors[0].size // 16
    elements[0] ^= join([total, *[0] * (elements[0].lanes - 2)], 64)
    highest = (count + 15) // 16
    return field.inner_product(elements, [power(keys, highest - blocks * i, blocks) for i in range(len(vectors))])


def gcm_chunks(
    target: Target, key_size: int, decrypt: bool, public_count: bool, /,
    source: Pointer, sink: Pointer, chunks: Chunks, sums: Pointer, keys: Keys,
) -> None:  # fmt: skip
    """A warp takes a chunk, and each thread leaves the hash of its share of the blocks.

    The count of a 12-byte IV starts at 1. Any other is a hash under the key, and must not steer a branch.
    """
    tabled = target.gpu and target.shared_size >= aes.TABLE_SIZE + ghash.TABLE_SIZE
    group_of(1024 if tabled else 512, team=32)
    core = aes_core(target, key_size, False, target.shared_size - tabled * ghash.TABLE_SIZE)
    core.registers = min(core.registers, 256 // core.register)
    field, tile = field_for(target), Tile(target, core.register, core.registers)
    tables = WarpTables(keys) if tabled else None
    for chunk in items():
        length, sealed_at = chunks.length(chunk), chunk * (chunks.size + chunks.gap)
        given = source.slice(sealed_at if decrypt else chunk * chunks.size, length)
        made = sink.slice(chunk * chunks.size if decrypt else sealed_at, length)
        nonce, total = chunks.nonce(chunk, keys), Variable(constant([0, 0], 64))
        keystream = core.keystream(core.shared_keys(keys), nonce, 15 if public_count else None)
        skipped = select(chunks.gap != 0, 0, (chunks.first + chunk) * (chunks.size >> 4)).to(32)
        count = skipped + (2 if public_count else byteswap(nonce[3]) + 1)

        def step(at: Word, present: Value) -> None:
            blocks = tile.load(given, at, whole=isinstance(present, int))
            # GCM counts in the low 32 bits only (section 6.2), so this carry is dropped on purpose.
            result = [x ^ y for x, y in zip(blocks, keystream(count + (at >> 4).to(32)), strict=True)]
            tile.store(made, at, result, whole=isinstance(present, int))
            raw = blocks if decrypt else result
            sealed = either(present == tile.held, lambda: raw, lambda: _cut(raw, present), raw)
            if target.gpu:
                moved = tables.multiply(total.value) if tables else field.multiply(total.value, power(keys, 32))
                total.value = moved ^ element(sealed[0])
            else:
                total.value = _absorb(field, keys, total.value, sealed, present)

        # A CPU's whole tiles get a loop with no branch in it, so that AES and GHASH overlap.
        whole = word(0, 64) if target.gpu else length & -tile.size
        for at in () if target.gpu else loop(0, whole, tile.size):
            step(at, tile.held)
        for at in loop(whole + tile.start, length, tile.size):
            step(at, minimum(length - at, tile.held).to(32))
        lane = thread().to(64) % target.warp
        if target.gpu:  # Horner's rule has stopped at each thread's last block, which is this far from the end.
            total.value = field.multiply(total.value, power(keys, ((length + 15) // 16 - 1 - lane) % 32 + 1))
        sums.store(16 * (chunk * target.warp + lane), total.value)


def gcm_tags(
    target: Target, key_size: int, result: Literal["write", "verify", "sum"], /,
    sealed: Pointer, chunks: Chunks, sums: Pointer, failed: Public, keys: Keys,
) -> None:  # fmt: skip
    """Write each chunk's tag in `sealed`, or set `failed` if it differs, or write just its sum, end to end."""
    group_of(128)
    core, field = None if result == "sum" else aes_core(target, key_size, False), field_for(target)
    for chunk in items():
        shares = sums.slice(16 * target.warp * chunk, 16 * target.warp)
        total = reduce(operator.xor, [shares.load(16 * lane, 64, 2) for lane in range(target.warp)])
        if core is None:
            sealed.store(16 * chunk, total)
            continue
        length = chunks.length(chunk)
        (mask,) = core.apply([chunks.nonce(chunk, keys)], core.shared_keys(keys))
        tag = block_of(field.multiply(total ^ lengths(0, length), hash_key(keys))) ^ mask
        place = sealed.slice(chunk * (chunks.size + TAG_SIZE) + length, TAG_SIZE)
        if result == "write":
            write(place, 0, tag)
        else:
            with when(differs(tag, read(place, 0, TAG_SIZE))):
                failed.store(0, word(1))


def _hash_bytes(target: Target, keys: Keys, data: Pointer) -> Word:
    total, tile = Variable(constant([0, 0], 64)), Tile(target, 16, 4)
    for at in loop(0, word(data.size), tile.size):
        count = available(data, at, tile.size)
        total.value = _absorb(field_for(target), keys, total.value, _cut(tile.load(data, at), count), count)
    return total.value


def gcm_finish(
    target: Target, key_size: int, /, associated: Pointer, chunks: Chunks, sums: Pointer, tag: Pointer, keys: Keys
) -> None:
    """On a CPU, the tag of one message from the sums of its chunks."""
    core, field = aes_core(target, key_size, False), field_for(target)
    total, step, step_blocks = (
        Variable(_hash_bytes(target, keys, associated)),
        Variable(hash_key(keys)),
        Variable(word(0, 64)),
    )
    for chunk in loop(0, word(sums.size) // 16):
        blocks = (chunks.length(chunk) + 15) // 16
        with when(blocks != step_blocks.value):
            step.value, step_blocks.value = _raise(field, hash_key(keys), blocks), blocks
        total.value = field.multiply(total.value, step.value) ^ sums.load(16 * chunk, 64, 2)
    closed = field.multiply(total.value ^ lengths(associated.size, chunks.total), hash_key(keys))
    tag.store(0, block_of(closed) ^ core.apply([keys.load(layout.IV, 32, 4)], core.shared_keys(keys))[0])


def _raise(field: Field, base: Word, exponent: Word) -> Word:
    """By squaring. The exponent is public and at least 1."""
    result, square = Variable(base), Variable(base)
    for bit in loop(0, word(32, 64)):
        with when(exponent - 1 >> bit != 0):
            with when(exponent - 1 >> bit & 1 != 0):
                result.value = field.multiply(result.value, square.value)
            square.value = field.multiply(square.value, square.value)
    return result.value


def prepare_aes(
    target: Target,
    key_size: int,
    purpose: Literal["encrypt", "decrypt", "gcm"],
    /,
    key: Pointer,
    iv: Pointer,
    keys: Keys,
) -> None:
    """On a CPU, fill in the Keys that the other kernels take."""
    core = aes_core(target, key_size, purpose == "decrypt")
    schedule = core.own_keys([key.load(0, 32, key_size // 4)])
    for round_ in range(core.rounds + 1):
        keys.store(layout.ROUND_KEYS + 16 * round_, schedule(round_))
    keys.store(layout.IV, read(iv, 0, 16))
    if purpose != "gcm":
        return
    field, h = field_for(target), twist(element(core.apply([zeros(16)], schedule)[0]))
    keys.store(layout.H, h)
    end = layout.POWERS + 16 * layout.POWER_COUNT
    keys.store(end - 16, h)
    for known in 1, 2, 4, 8, 16:
        keys.store(end - 32 * known, field.multiply(power(keys, known, known), power(keys, known).repeat(known)))
    with when(iv.size == NONCE_SIZE):
        keys.store(layout.IV + NONCE_SIZE, byteswap(word(1)))
    with otherwise():
        keys.store(layout.IV, block_of(field.multiply(_hash_bytes(target, keys, iv) ^ lengths(0, iv.size), h)))
