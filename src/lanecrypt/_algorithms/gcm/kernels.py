"""AES-GCM (SP 800-38D) with a warp for each run of blocks, and the small steps that the host does for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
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
from ..._ir.memory import Keys, Pointer, Public, private, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, minimum, select, word
from ..._kernels.access import Tile, available, either, read, zero_past, zeros
from ..._kernels.rows import Rows
from ..._kernels.turns import Turns
from ..aead.kernels import NONCE_SIZE, Chunks, text_segments
from ..aes import tables
from ..aes.bitsliced import KEY_PLANES_SIZE, Bitsliced
from ..aes.cipher import store_schedule
from ..aes.core import Aes
from ..aes.cores import BITSLICED_THREADS, MIXED_THREADS, aes_core, message_core, mixes, only_bitsliced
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
    uses_warp_tables,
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


def _aes_budget(target: Target) -> int:
    return target.shared_size - ghash.TABLE_SIZE * uses_warp_tables(target)


@cache
def room_for_sums(target: Target) -> int:
    """How many chunks' sums fit in shared memory beside the rest. A CPU has none to count, and keeps one."""
    budget = _aes_budget(target)
    taken = 0 if only_bitsliced(target) else tables.table_count(budget) * tables.TABLE_SIZE
    taken += (KEY_PLANES_SIZE + 128) * (only_bitsliced(target) or mixes(target, budget))
    return min((budget - taken) // 128 * 8, _MOST_SUMS) if target.gpu else 1


class _Pass:
    """Encrypts or decrypts a run of blocks and hashes it, in one pass."""

    def __init__(self, target: Target, core: Aes, decrypt: Word, keys: Keys, tables: WarpTables | None) -> None:
        self.gpu, self.decrypt, self.keys, self.field = target.gpu, decrypt != 0, keys, field_for(target)
        self.core, self.round_keys, self.tables = core, core.shared_keys(keys), tables
        self.by_block = target.gpu or isinstance(core, Bitsliced)
        if not self.by_block:
            core.registers = min(core.registers, 256 // core.register)
        self.tile = Tile(target, 16, 1) if self.by_block else Tile(target, core.register, core.registers)

    @classmethod
    def first(cls, target: Target, key_size: int, decrypt: Word, keys: Keys, threads: int = 0) -> _Pass:
        """The one that every kernel has. Integer multiplies need too many registers for a full group."""
        full = uses_warp_tables(target) or {"banks", "clmad"} <= target.features
        group_of(threads or (256 if only_bitsliced(target) else 1024 if full else 512), team=32)
        core = message_core(target, key_size, False, _aes_budget(target))
        return cls(target, core, decrypt, keys, WarpTables(keys) if uses_warp_tables(target) else None)

    def run(
        self, given: Pointer, made: Pointer, start: Word, skipped: Value, public_count: bool, front: Value = False
    ) -> Word:
        """This thread's share of the hash. `start` is J0, and `skipped` blocks came before, and 512 follow a `front`.

        The count of a 12-byte IV starts at 1. Any other is a hash under the key, and must not steer a branch.
        """
        # GCM counts in the low 32 bits only (section 6.2), so their carry is dropped on purpose.
        count = word(skipped + (2 if public_count else byteswap(start[3]) + 1))
        if not self.by_block:
            return self._in_vectors(given, made, self.core.running_keystream(self.round_keys, start, count))
        keystream = self.core.keystream(self.round_keys, start, 15 if public_count else None)
        return self._by_blocks(given, made, lambda at: keystream(count + (at >> 4).to(32)), front)

    def _last(self, given: Pointer, made: Pointer, at: Word, stream: Callable[[], list[Word]]) -> list[Word]:
        """The ciphertext of a tile that may be cut short, and then zeros."""
        blocks, present = self.tile.load(given, at), minimum(given.size - at, self.tile.held).to(32)
        result = xor(blocks, stream())
        self.tile.store(made, at, result)
        sealed = [select(self.decrypt, x, y) for x, y in zip(blocks, result, strict=True)]
        return either(self.gpu and present == self.tile.held, lambda: sealed, lambda: _cut(sealed, present), sealed)

    def _blocks(self, size: Word, stream: Keystream) -> Iterator[tuple[Word, Callable[[], list[Word]]]]:
        """Where each of this thread's blocks lies, and its keystream. A bitsliced core makes that of many at once."""
        step, count = self.tile.size, self.core.registers
        for first in loop(self.tile.start, size, step * count):
            if count == 1:
                yield first, partial(stream, first)
            else:
                made = private(16 * count)
                for i, block in enumerate(stream(first)):
                    made.store(16 * i, block)
                for at in loop(first, minimum(first + step * count, size), step):
                    yield at, partial(list, [made.load((at - first).to(32) // self.tile.team, 32, 4)])

    def _by_blocks(self, given: Pointer, made: Pointer, stream: Keystream, front: Value) -> Word:
        """Each of a team's n threads takes every nth block, by Horner's rule in H^n."""
        total, n, tables = Variable(constant([0, 0], 64)), self.tile.team, self.tables
        for at, keystream in self._blocks(word(given.size), stream):
            (sealed,) = self._last(given, made, at, keystream)
            moved = tables.multiply(total.value) if tables else self.field.multiply(total.value, power(self.keys, n))
            total.value = moved ^ element(sealed)
        last = ((given.size + 15) // 16 - 1 - self.tile.start // 16) % n  # Blocks that follow this thread's last.
        factor = Variable(power(self.keys, last + 1))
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
    decrypt: Word, source: Pointer, sink: Pointer, chunks: Chunks, spare: Pointer, leaving: Word, failed: Public,
    nonce: Keys, keys: Keys,
) -> None:  # fmt: skip
    """A group's warps take a chunk each and add up their threads' shares, and then its threads close a chunk each.

    Where half the warps would idle, a second takes the front of each chunk: all but its last 512 blocks.
    The sums lie in `spare`, 16 bytes for each chunk, only where the tables leave no room in shared memory.
    Bitsliced warps that work beside tables are slow to finish a chunk, so they use tables for the last `leaving`.
    """
    mixed, room = mixes(target, _aes_budget(target)), room_for_sums(target)
    pass_ = _Pass.first(target, key_size, decrypt, keys, MIXED_THREADS * mixed)
    if mixed:
        bitsliced, turns = _Pass(target, Bitsliced(target, key_size, False), decrypt, keys, pass_.tables), Turns()
    (start, stop), (team, team_count), near = share(), teams(), shared(16 * room) if room else None

    def seal(by: _Pass, turn: Word, first: Word, halved: Value, sums: Pointer) -> None:
        i, front = turn >> halved, (turn & halved) != 0 if target.gpu else False
        given, made = chunks.place(source, first + i, decrypt != 0), chunks.place(sink, first + i, decrypt == 0)
        cut = halved * (maximum(given.size + 15 & -16, 16 * HALF_BLOCKS) - 16 * HALF_BLOCKS)
        at, size = select(front, 0, cut), select(front, cut, given.size - cut)
        ends, counter = (given.slice(at, size), made.slice(at, size)), first_counter(chunks.nonce(first + i, nonce))
        add_into(sums, 16 * i, by.run(*ends, counter, word(at >> 4).to(32), True, front))

    for first in loop(start, stop, room or _MOST_SUMS):
        count = minimum(stop - first, room or _MOST_SUMS)
        sums = near or spare.slice(16 * first, 16 * count)
        for i in together(count):
            sums.store(16 * i, zeros(16))
        if mixed:
            turns.start()
        barrier()
        halved = (2 * count <= team_count).to(64) if target.gpu else 0
        if mixed:
            with when(thread() < BITSLICED_THREADS):
                for turn in turns.take(count << halved, leaving):
                    seal(bitsliced, turn, first, halved, sums)
        for turn in turns.take(count << halved) if mixed else loop(team, count << halved, team_count):
            seal(pass_, turn, first, halved, sums)
        barrier()
        for i in together(count):
            length, counter = chunks.length(first + i), first_counter(chunks.nonce(first + i, nonce))
            closed = pass_.field.multiply(sums.load(16 * i, 64, 2) ^ lengths(0, length), hash_key(keys))
            tag = block_of(closed) ^ pass_.core.apply([counter], pass_.round_keys)[0]
            chunks.close(first + i, tag, decrypt, source, sink, failed)


def gcm_segments(
    target: Target, key_size: int, public_count: bool, /,
    decrypt: Word, rows: Rows, out: Rows, ivs: Rows, header: Word, shortest: Word, parts: Word,
    before: Word, after: Word, sums: Pointer, counter: Keys, keys: Keys,
) -> None:  # fmt: skip
    """See `KeyedAead.launch_segments`. Its `counter` is J0."""
    pass_ = _Pass.first(target, key_size, decrypt, keys)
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
