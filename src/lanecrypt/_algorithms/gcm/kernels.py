"""AES-GCM (SP 800-38D) with a warp for each run of blocks, and the small steps that the host does for it."""

from __future__ import annotations

from functools import cache

from ..._ir.control import Variable, barrier, loop, share, teams, thread, together, when
from ..._ir.memory import Keys, Pointer, Public, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, minimum, select, word
from ..._kernels.access import Tile, available, either, read, zeros
from ..._kernels.rows import Rows
from ..._kernels.turns import Turns
from ..aead.kernels import NONCE_SIZE, Chunks, text_segments
from ..aes.cipher import store_schedule
from ..aes.cores import BITSLICED_THREADS, aes_core
from . import ghash
from .ghash import HALF_BLOCKS, add_into, block_of, element, field_for, hash_key, power, twist
from .passes import Pass, absorb, cut, has_second_pass, passes_for, spare_room

_MOST_SUMS = 1024


def lengths(associated: Value, text: Value) -> Word:
    """The element that closes a message."""
    return join([8 * text, 8 * associated], 64)


def first_counter(nonce: Word) -> Word:
    """J0 for an IV of 12 bytes (section 7.1)."""
    return join([nonce[:3], byteswap(word(1))])


@cache
def room_for_sums(target: Target) -> int:
    """How many chunks' sums fit in shared memory beside the rest. A CPU has none to count, and keeps one."""
    return min(spare_room(target) // 128 * 8, _MOST_SUMS) if target.gpu else 1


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
    mixed, room = has_second_pass(target), room_for_sums(target)
    (pass_, *bitsliced), turns = passes_for(target, key_size, decrypt, keys, mixed), Turns() if mixed else None
    (start, stop), (team, team_count), near = share(), teams(), shared(16 * room) if room else None

    def seal(by: Pass, turn: Word, first: Word, halved: Value, sums: Pointer) -> None:
        i, front = turn >> halved, (turn & halved) != 0 if target.gpu else False
        given, made = chunks.place(source, first + i, decrypt != 0), chunks.place(sink, first + i, decrypt == 0)
        edge = halved * (maximum(given.size + 15 & -16, 16 * HALF_BLOCKS) - 16 * HALF_BLOCKS)
        at, size = select(front, 0, edge), select(front, edge, given.size - edge)
        ends, counter = (given.slice(at, size), made.slice(at, size)), first_counter(chunks.nonce(first + i, nonce))
        add_into(sums, 16 * i, by.run(*ends, counter, word(at >> 4).to(32), True, front))

    for first in loop(start, stop, room or _MOST_SUMS):
        count = minimum(stop - first, room or _MOST_SUMS)
        sums = near or spare.slice(16 * first, 16 * count)
        for i in together(count):
            sums.store(16 * i, zeros(16))
        if turns:
            turns.start()
        barrier()
        halved = (2 * count <= team_count).to(64) if target.gpu else 0
        if turns:
            with when(thread() < BITSLICED_THREADS):
                for turn in turns.take(count << halved, leaving):
                    seal(bitsliced[0], turn, first, halved, sums)
        for turn in turns.take(count << halved) if turns else loop(team, count << halved, team_count):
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
    (pass_,) = passes_for(target, key_size, decrypt, keys)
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
        total.value = absorb(field_for(target), keys, total.value, cut(tile.load(data, at), count), count)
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
