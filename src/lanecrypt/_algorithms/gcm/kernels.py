"""AES-GCM (SP 800-38D) with a warp for each run of blocks, and the small steps that the host does for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

from ..._ir.control import (
    Variable,
    Variables,
    barrier,
    group_of,
    interleaved,
    loop,
    otherwise,
    share,
    teams,
    thread,
    together,
    when,
)
from ..._ir.memory import Keys, Pointer, Public, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, minimum, select, word
from ..._kernels.access import Tile, available, either, read, zero_past, zeros
from ..._kernels.rows import Rows
from ..aead.kernels import NONCE_SIZE, Chunks, text_segments
from ..aes import cores
from ..aes.cipher import store_schedule
from ..aes.cores import aes_core
from ..block_modes.core import Keystream, xor
from . import ghash
from .ghash import (
    HALF_BLOCKS,
    Field,
    WarpTables,
    add_into,
    block_of,
    element,
    field_for,
    half_power,
    hash_key,
    power,
    twist,
)

_MOST_SUMS = 1024


def lengths(associated: Value, text: Value) -> Word:
    """The element that closes a message."""
    return join([8 * text, 8 * associated], 64)


def first_counter(nonce: Word) -> Word:
    """J0 for an IV of 12 bytes (section 7.1)."""
    return join([nonce[:3], byteswap(word(1))])


def _cut(vectors: Sequence[Word], count: Value) -> list[Word]:
    size = vectors[0].size
    return [zero_past(x, minimum(count - minimum(count, i * size), size)) for i, x in enumerate(vectors)]


def _absorb(field: Field, keys: Keys, total: Word, vectors: Sequence[Word], count: Value) -> Word:
    """Hash `count` bytes, at most 16 blocks and followed by zeros, each block by its own power of H."""
    elements, blocks = [element(vector) for vector in vectors], vectors[0].size // 16
    elements[0] ^= join([total, *[0] * (elements[0].lanes - 2)], 64)
    highest = (count + 15) // 16
    return field.inner_product(elements, [power(keys, highest - blocks * i, blocks) for i in range(len(vectors))])


def _table_sizes(shared_size: int) -> tuple[int, int]:
    """The shared memory of AES and of GHASH on a GPU."""
    hashing = ghash.TABLE_SIZE * (shared_size >= cores.TABLE_SIZE + ghash.TABLE_SIZE)
    return cores.table_count(shared_size - hashing) * cores.TABLE_SIZE, hashing


@cache
def room_for_sums(shared_size: int) -> int:
    """How many chunks' sums fit in shared memory beside the tables. A CPU has none to count, and keeps one."""
    return min((shared_size - sum(_table_sizes(shared_size))) // 128 * 8, _MOST_SUMS) if shared_size else 1


class _Pass:
    """Encrypts or decrypts a run of blocks and hashes it, in one pass."""

    def __init__(self, target: Target, key_size: int, decrypt: Word, keys: Keys) -> None:
        budget, tabled = _table_sizes(target.shared_size)
        group_of(1024 if tabled else 512, team=32)
        self.gpu, self.decrypt, self.keys, self.field = target.gpu, decrypt != 0, keys, field_for(target)
        core = self.core = aes_core(target, key_size, False, budget)
        core.registers = min(core.registers, 256 // core.register)
        self.tile, self.tables = Tile(target, core.register, core.registers), WarpTables(keys) if tabled else None

    def run(
        self, given: Pointer, made: Pointer, start: Word, skipped: Value, public_count: bool, front: Value = False
    ) -> Word:
        """This thread's share of the hash. `start` is J0, and `skipped` blocks came before, and 512 follow a `front`.

        The count of a 12-byte IV starts at 1. Any other is a hash under the key, and must not steer a branch.
        """
        # GCM counts in the low 32 bits only (section 6.2), so their carry is dropped on purpose.
        count, keys = word(skipped + (2 if public_count else byteswap(start[3]) + 1)), self.core.shared_keys(self.keys)
        if not self.gpu:
            return self._in_vectors(given, made, self.core.running_keystream(keys, start, count))
        keystream = self.core.keystream(keys, start, 15 if public_count else None)
        return self._on_warp(given, made, lambda at: keystream(count + (at >> 4).to(32)), front)

    def _last(self, given: Pointer, made: Pointer, at: Word, stream: Callable[[], list[Word]]) -> list[Word]:
        """The ciphertext of a tile that may be cut short, and then zeros."""
        blocks, present = self.tile.load(given, at), minimum(given.size - at, self.tile.held).to(32)
        result = xor(blocks, stream())
        self.tile.store(made, at, result)
        sealed = [select(self.decrypt, x, y) for x, y in zip(blocks, result, strict=True)]
        return either(self.gpu and present == self.tile.held, lambda: sealed, lambda: _cut(sealed, present), sealed)

    def _on_warp(self, given: Pointer, made: Pointer, stream: Keystream, front: Value) -> Word:
        """Each thread takes every 32nd block, by Horner's rule in H^32."""
        total, lane = Variable(constant([0, 0], 64)), thread().to(64) % 32
        for at in loop(self.tile.start, given.size, self.tile.size):
            (sealed,), tables = self._last(given, made, at, partial(stream, at)), self.tables
            moved = tables.multiply(total.value) if tables else self.field.multiply(total.value, power(self.keys, 32))
            total.value = moved ^ element(sealed)
        factor = Variable(power(self.keys, ((given.size + 15) // 16 - 1 - lane) % 32 + 1))  # By its last block's place.
        for _ in loop(0, select(front, 2, 1)):
            total.value, factor.value = self.field.multiply(total.value, factor.value), half_power(self.keys)
        return total.value

    def _in_vectors(self, given: Pointer, made: Pointer, stream: Callable[[], list[Word]]) -> Word:
        """The same rule for each block of a vector. A tile is hashed while the next one's keystream is made."""
        tile, field, blocks = self.tile, self.field, self.tile.register // 16
        whole, sums = word(given.size) & -tile.size, Variable(zeros(tile.register).view(64))
        powers = [power(self.keys, blocks * i).repeat(blocks) for i in range(tile.registers, 0, -1)]
        ahead = Variables(stream())

        def absorb(sealed: list[Word]) -> list[Word]:
            *others, last = map(element, sealed)
            return [field.sum_of_products([sums.value, *others], powers) ^ last]

        def whole_tiles(decrypt: bool) -> None:
            for at in loop(0, whole, tile.size):
                source = tile.load(given, at, whole=True)
                result = xor(source, ahead.values)
                tile.store(made, at, result, whole=True)
                ahead.values, (sums.value,) = interleaved(stream, partial(absorb, source if decrypt else result))

        with when(self.decrypt):
            whole_tiles(True)
        with otherwise():
            whole_tiles(False)
        total = Variable(field.inner_product([sums.value], [power(self.keys, blocks, blocks)]))
        with when(whole < given.size):
            sealed = self._last(given, made, whole, lambda: ahead.values)
            total.value = _absorb(field, self.keys, total.value, sealed, (given.size - whole).to(32))
        return total.value


def gcm_chunks(
    target: Target, key_size: int, /,
    decrypt: Word, source: Pointer, sink: Pointer, chunks: Chunks, spare: Pointer, failed: Public,
    nonce: Keys, keys: Keys,
) -> None:  # fmt: skip
    """A group's warps take a chunk each and add up their threads' shares, and then its threads close a chunk each.

    Where half the warps would idle, a second takes the front of each chunk: all but its last 512 blocks.
    The sums lie in `spare`, 16 bytes for each chunk, only where the tables leave no room in shared memory.
    """
    pass_, room = _Pass(target, key_size, decrypt, keys), room_for_sums(target.shared_size)
    (start, stop), (team, team_count), near = share(), teams(), shared(16 * room) if room else None
    for first in loop(start, stop, room or _MOST_SUMS):
        count = minimum(stop - first, room or _MOST_SUMS)
        sums = near or spare.slice(16 * first, 16 * count)
        for i in together(count):
            sums.store(16 * i, zeros(16))
        barrier()
        halved = (2 * count <= team_count).to(64) if target.gpu else 0
        for turn in loop(team, count << halved, team_count):
            i, front = turn >> halved, (turn & halved) != 0 if target.gpu else False
            given, made = chunks.place(source, first + i, decrypt != 0), chunks.place(sink, first + i, decrypt == 0)
            cut = halved * (maximum(given.size + 15 & -16, 16 * HALF_BLOCKS) - 16 * HALF_BLOCKS)
            at, size = select(front, 0, cut), select(front, cut, given.size - cut)
            ends, counter = (given.slice(at, size), made.slice(at, size)), first_counter(chunks.nonce(first + i, nonce))
            add_into(sums, 16 * i, pass_.run(*ends, counter, word(at >> 4).to(32), True, front))
        barrier()
        for i in together(count):
            length, counter = chunks.length(first + i), first_counter(chunks.nonce(first + i, nonce))
            closed = pass_.field.multiply(sums.load(16 * i, 64, 2) ^ lengths(0, length), hash_key(keys))
            tag = block_of(closed) ^ pass_.core.apply([counter], pass_.core.shared_keys(keys))[0]
            chunks.close(first + i, tag, decrypt, source, sink, failed)


def gcm_segments(
    target: Target, key_size: int, public_count: bool, /,
    decrypt: Word, rows: Rows, out: Rows, ivs: Rows, header: Word, shortest: Word, parts: Word,
    before: Word, after: Word, sums: Pointer, counter: Keys, keys: Keys,
) -> None:  # fmt: skip
    """See `KeyedAead.launch_segments`. Its `counter` is J0."""
    pass_ = _Pass(target, key_size, decrypt, keys)
    for index, given, made, start, rest in text_segments(decrypt, rows, out, header, shortest, parts):
        (first,) = either(
            ivs.count == 0 if public_count else True,
            lambda: [counter.load(0, 32, 4)],
            lambda: [first_counter(read(ivs.row(index).slice(0, NONCE_SIZE), 0, 16))],
            [zeros(16)],
        )
        total = pass_.run(given, made, first, (before + start >> 4).to(32), public_count)
        add_into(sums, 16 * index, pass_.field.advance(total, hash_key(keys), [(rest + after + 15) // 16]))


def _hash_bytes(target: Target, keys: Keys, data: Pointer) -> Word:
    total, tile = Variable(constant([0, 0], 64)), Tile(target, 16, 4)
    for at in loop(0, word(data.size), tile.size):
        count = available(data, at, tile.size)
        total.value = _absorb(field_for(target), keys, total.value, _cut(tile.load(data, at), count), count)
    return total.value


def gcm_tag(
    target: Target, key_size: int, /, associated: Pointer, size: Word, total: Pointer, counter: Keys, keys: Keys
) -> None:
    """On a CPU, replace the hash of a message's text with its tag."""
    core, field, h = aes_core(target, key_size, False), field_for(target), hash_key(keys)
    leading = field.advance(_hash_bytes(target, keys, associated), h, [(size + 15) // 16])
    closed = field.multiply(leading ^ total.load(0, 64, 2) ^ lengths(associated.size, size), h)
    total.store(0, block_of(closed) ^ core.apply([counter.load(0, 32, 4)], core.shared_keys(keys))[0])


def gcm_counter(target: Target, /, iv: Pointer, counter: Pointer, keys: Keys) -> None:
    """On a CPU, J0 for an IV that is not 12 bytes."""
    closed = field_for(target).multiply(_hash_bytes(target, keys, iv) ^ lengths(0, iv.size), hash_key(keys))
    counter.store(0, block_of(closed))


def gcm_schedule(target: Target, key_size: int, /, key: Pointer, keys: Keys) -> None:
    """On a CPU, fill in the Keys that the other kernels take."""
    core, field, end = aes_core(target, key_size, False), field_for(target), ghash.POWERS + 16 * ghash.POWER_COUNT
    keys.store(end - 16, twist(element(core.apply([zeros(16)], store_schedule(core, key, keys))[0])))
    for known in 1, 2, 4, 8, 16:
        keys.store(end - 32 * known, field.multiply(power(keys, known, known), power(keys, known).repeat(known)))
    half = power(keys, 32)
    for _ in range(4):
        half = field.multiply(half, half)
    keys.store(ghash.POWERS - 16, half)
