"""ChaCha20-Poly1305 (RFC 8439, section 2.8), with a team for each long text and a lane for each short one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from ..._ir.control import Variables, barrier, group_of, items, loop, thread, when
from ..._ir.memory import Keys, Pointer, Public
from ..._ir.program import Target
from ..._ir.words import Value, Word, alike, join, maximum, minimum, select, word
from ..._kernels.access import LaneReader, available, either, read, write, zero_past, zeros
from ..._kernels.lanes import Lanes
from ..._kernels.rows import Order, Rows
from ..._primitives import chacha20
from ..._primitives.chacha20 import BLOCK_SIZE
from ..._primitives.poly1305 import Field, Number
from ..aead.kernels import NONCE_SIZE, Chunks, SealedLanes, text_segments
from .horner import horner_for
from .mac import SUM_SIZE, Mac, add_into, field_for, halves, looped_rounds, small_block, spread, times_power
from .tiles import tiling_for

KEY_SIZE = 32

State = Callable[[Value], chacha20.State]
"""ChaCha20's input for a block's number. Block 0 makes Poly1305's key, and the text starts at 1."""


def _state(key: Sequence[Value], nonce: Sequence[Value]) -> State:
    return lambda counter: chacha20.initial(key, counter, nonce[:3])


def _blocks(size: Value) -> Value:
    return size + 15 >> 4


class _Pass:
    """Encrypts or decrypts a text and finds its polynomial, in one pass."""

    def __init__(self, target: Target, decrypt: Word) -> None:
        self.field, self.tiling = field_for(target), tiling_for(target, decrypt)
        self.horner = horner_for(target, self.field, self.tiling)
        self.rounds = chacha20.double_rounds if "ptx" in target.features else looped_rounds

    def run(self, given: Pointer, made: Pointer, state: State, one_time_key: Sequence[Word], before: Value) -> Number:
        """The digits of the polynomial of a text that starts so many bytes into its message.

        A lane takes every `width`-th block, by Horner's rule in r^width, and then owes a power of r for the blocks
        that follow its last.
        """
        field, tiling, size = self.field, self.tiling, word(given.size)
        mac, following = Mac(field, one_time_key, tiling.lanes), (_blocks(size) - 1 - tiling.places) % tiling.width
        bits = word(tiling.width.bit_length() - 1, 64)
        owed, stride = times_power(field, field.element(1, 0, 0), mac.r, word(following), bits)
        self.horner.prepare(stride)
        start, started = (spread(each, tiling.counts.lanes, 32) for each in (state(0), chacha20.head_start(state(0))))
        for at in loop(0, size, tiling.size):
            counter = ((before + at) // BLOCK_SIZE + 1).to(32) + tiling.counts
            tiling.xor(given, made, at, alike(*chacha20.block(start, started, counter, self.rounds)))
            with when(at + tiling.size <= size):
                mac.total = self.horner.step(mac.total)
        rest, run_size = (size % tiling.size).to(32), 16 * tiling.width
        for at in loop(0, rest, run_size):
            count = minimum(rest - at, run_size)
            mac.absorb(tiling.kept(at // run_size, count), 16 * tiling.places < count.to(64), field.factor(stride))
        return field.digits(tiling.total(spread(field.multiply(mac.total, owed), tiling.lanes)))


def chacha_chunks(
    target: Target, /,
    decrypt: Word, source: Pointer, sink: Pointer, chunks: Chunks, failed: Public, nonce: Keys, key: Keys,
) -> None:  # fmt: skip
    """A team takes each chunk, and its first thread closes it."""
    pass_ = _Pass(target, decrypt)
    for chunk in items():
        state = _state(key.load(0, 32, 8).split(), chunks.nonce(chunk, nonce).split())
        given, made = chunks.place(source, chunk, decrypt != 0), chunks.place(sink, chunk, decrypt == 0)
        digits = pass_.run(given, made, state, one_time_key := small_block(state(0)), 0)
        with when(thread() == 0):
            mac = Mac(Field(), one_time_key)
            mac.add(digits)
            chunks.close(chunk, join(mac.tag(0, given.size)), decrypt, source, sink, failed)
        barrier()  # After the branch, or PoCL would take the first thread's for all.


def chacha_segments(
    target: Target, /,
    decrypt: Word, rows: Rows, out: Rows, ivs: Rows, key_rows: Rows, header: Word, shortest: Word, parts: Word,
    before: Word, after: Word, sums: Pointer, own_keys: Word, counter: Keys, key: Keys,
) -> None:  # fmt: skip
    """See `KeyedAead.launch_segments`. Its `counter` is the nonce."""
    pass_ = _Pass(target, decrypt)

    def own_or_common(own: Word, listed: Rows, common: Keys, size: int) -> list[Word]:
        (both,) = either(
            own, lambda: [read(listed.row(index), 0, size)], lambda: [common.load(0, 32, size // 4)], [zeros(size)]
        )
        return both.split()

    for index, given, made, start, rest in text_segments(decrypt, rows, out, header, shortest, parts):
        nonce = own_or_common(ivs.count != 0, ivs, counter, NONCE_SIZE)
        state = _state(own_or_common(own_keys != 0, key_rows, key, KEY_SIZE), nonce)
        digits = pass_.run(given, made, state, one_time_key := small_block(state(0)), before + start)
        with when(thread() == 0):
            mac, following = Mac(Field(), one_time_key), word(_blocks(rest + after))
            mac.add(digits)
            mac.advance(following, following)
            add_into(sums.slice(SUM_SIZE * index, SUM_SIZE), mac.digits())
        barrier()


def chacha_tag(target: Target, /, associated: Pointer, size: Word, total: Pointer, counter: Keys, key: Keys) -> None:
    """See `KeyedAead.launch_tag`."""
    mac = Mac(Field(), small_block(_state(key.load(0, 32, 8).split(), counter.load(0, 32, 3).split())(0)))
    for at in loop(0, word(associated.size), 16):
        mac.absorb(zero_past(read(associated, at, 16), available(associated, at, 16)).view(64).split())
    mac.advance(word(_blocks(size)), word(_blocks(size)))
    mac.add(total.load(0, 32, SUM_SIZE // 4).split())
    total.store(0, join(mac.tag(associated.size, size)))


def chacha_rows(
    target: Target, decrypt: bool, /,
    rows: Rows, out: Rows, ivs: Rows, aads: Rows, key_rows: Rows, order: Order, header: Word, long: Word,
    sums: Pointer, verdicts: Public, failed: Public, own_keys: Word, key: Keys,
) -> None:  # fmt: skip
    """See `KeyedAead.launch_rows`. Texts are summed if there are `sums`."""
    width = 1 if target.gpu else max(target.vector_bits // 64, 4)
    lanes = Lanes(32, width)
    group_of(128)

    def absorb(words: Sequence[Word], sizes: Word, at: Word) -> None:
        count = minimum(sizes - minimum(sizes, at), 16).to(32)
        mac.absorb(halves(lanes.cut(words, count)), count != 0)

    for first in items(width):
        indices = order.batch(first, width, rows.count)
        sealed, associated = SealedLanes(decrypt, indices, rows, out, ivs, header), aads.locate(indices)
        common = lanes.broadcast(key.load(0, 32, 8))
        own = lambda: lanes.gather(LaneReader(key_rows.locate(indices)).read(0, KEY_SIZE))  # noqa: E731
        state = _state(either(own_keys != 0, own, lambda: common, common), lanes.gather(sealed.nonces))
        stream = Variables(small_block(state(0)))
        mac, aad_sizes = Mac(field_for(target), stream.values, width), join([each.size for each in associated])

        reader = LaneReader(associated)
        for at in loop(0, reduce(maximum, aad_sizes.split()), 16):
            absorb(lanes.gather(reader.read(at, 16)), aad_sizes, at)

        sizes = join(sealed.sizes)
        left = select((sizes < long) | (sums.size == 0), sizes, 0)
        with when(sums.size != 0):
            done = select(aad_sizes == 0, 0, word(_blocks(sizes - left)))
            mac.advance(done, reduce(maximum, done.split()))
            mac.add([join([sums.load(SUM_SIZE * index + i) for index in indices]) for i in range(0, SUM_SIZE, 4)])

        reader = LaneReader(sealed.sources)
        for at in loop(0, reduce(maximum, left.split()), 16):
            with when(at % BLOCK_SIZE == 0):
                stream.values = small_block(state((at // BLOCK_SIZE + 1).to(32)))
            words, source = stream.values, lanes.gather(reader.read(at, 16))
            result, stream.values = [x ^ y for x, y in zip(source, words, strict=False)], words[4:] + words[:4]
            for sink, block in zip(sealed.sinks, lanes.scatter(result), strict=True):
                write(sink, at, block)
            absorb(source if decrypt else result, left, at)
        sealed.close(lanes.scatter(mac.tag(aad_sizes, sizes)), verdicts, failed)
