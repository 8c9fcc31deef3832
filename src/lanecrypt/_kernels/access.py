"""Reading and writing bytes at any address, up to any end.

Bytes travel as vectors of little-endian 32-bit lanes. A read gives arbitrary bytes past the pointer's size,
and a write drops them. A CPU reads nothing beyond the pointer's reach. A GPU reads only aligned words that
hold at least one wanted byte, and such a word cannot straddle an allocation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise

from .._ir.control import Variable, Variables, loop, otherwise, thread, when
from .._ir.memory import Pointer, memory_at, private, table
from .._ir.program import Target, current
from .._ir.words import Value, Word, constant, join, minimum, pick_bytes, select, wide, word

PREFETCH_DISTANCE = 4096


def zeros(size: int) -> Word:
    return constant([0] * (size // 4))


def narrow(value: Value) -> Value:
    return value if isinstance(value, int) else value.to(32)


def available(data: Pointer, at: Value, size: int) -> Value:
    """How many of the `size` bytes from `at` exist, in 32 bits."""
    return narrow(minimum(data.size - minimum(wide(at), data.size), size))


def either(
    condition: Value, chosen: Callable[[], list[Word]], other: Callable[[], list[Word]], like: list[Word]
) -> list[Word]:
    """Like select, but only one side runs."""
    if isinstance(condition, int):
        return chosen() if condition else other()
    result = Variables(like)
    with when(condition):
        result.values = chosen()
    with otherwise():
        result.values = other()
    return result.values


def zero_past(value: Word, count: Value) -> Word:
    """The first `count` bytes, which must be at most all of them, and then zeros."""
    if not current().target.gpu:
        masks = table([0xFFFFFFFF] * value.lanes + [0] * value.lanes)
        return value & masks.load(value.size - count, 32, value.lanes)
    lane, whole = constant(range(value.lanes)), count >> 2
    return select(lane < whole, value, select(lane == whole, value & (1 << 8 * (count & 3)) - 1, 0))


class LaneReader:
    """Reads several messages at the same offset, with one test of their bounds."""

    def __init__(self, messages: Sequence[Pointer]) -> None:
        self.messages = messages
        if not current().target.gpu:
            self.reach = reduce(minimum, [message.reach for message in messages])
            self.addresses = [message.address() for message in messages]

    def read(self, at: Value, size: int) -> list[Word]:
        if current().target.gpu:
            return [_gpu_read(message, at, size) for message in self.messages]
        at, moved = wide(at), Variables(self.addresses)
        with when(at + size > self.reach):
            moved.values = [self._stand_in(message, at, size) for message in self.messages]
        sources = [memory_at(address + at, size) for address in moved.values]
        return [join([source.load(i, 32, min(size - i, 16) // 4) for i in range(0, size, 16)]) for source in sources]

    @staticmethod
    def _stand_in(message: Pointer, at: Value, size: int) -> Word:
        """An address for the message such that `size` bytes can be read at `at`."""
        address = Variable(message.address())
        with when(at + size > message.reach):
            spare = private(size)
            for i in loop(0, word(wide(available(message, at, size)), 64)):
                spare.store(i, message.load(at + i, 8))
            address.value = spare.address() - at
        return address.value


def read(data: Pointer, at: Value, size: int) -> Word:
    return LaneReader([data]).read(at, size)[0]


def write(data: Pointer, at: Value, value: Word) -> None:
    """On a CPU, a value that may be cut short is at most 16 bytes."""
    count = available(data, at, value.size)
    if current().target.gpu:
        _gpu_write(data, at, value, count)
    elif isinstance(count, int) and count == value.size:
        data.store(at, value)
    else:
        _cpu_write(data.address(at), value, word(count).to(64))


def _cpu_write(address: Word, value: Word, count: Word) -> None:
    """One store for each bit of the count. Those not wanted go to a bin, so there is no branch to mispredict."""
    spare, bin_ = private(2 * value.size), private(value.size)
    spare.store(0, value)
    done: Value = 0
    for size in (size for size in (16, 8, 4, 2, 1) if size <= value.size):
        part = spare.load(done, min(8 * size, 32), max(size // 4, 1))
        memory_at(select((count & size) != 0, address + done, bin_.address()), size).store(0, part)
        done = done + (count & size)


def _alignments(size: int) -> list[int]:
    """The alignments that have a fast path. Cobblestone's 56-byte header makes 8 as common as 16."""
    return [16, 8] if size % 16 == 0 else [8] if size % 8 == 0 else [4]


def funnel(low: Word, high: Word, skip: Word) -> Word:
    """The four bytes of high:low that follow the first `skip`."""
    if "ptx" in current().target.features:
        return word(pick_bytes(low, high, 0x3210 + 0x1111 * skip))
    return (join([low, high]).view(64) >> (8 * skip).to(64)).to(32)


def _gpu_read(data: Pointer, at: Value, size: int) -> Word:
    count, address = available(data, at, size), data.address(at).to(32)
    source = data.slice(at, size)

    def by_words() -> list[Word]:
        skip = address & 3
        aligned, end, words = source.slice(-skip.to(64), size + 4), select(count == 0, 0, skip + count), []
        for i in range(0, size + 4, 4):
            wanted = i < count if isinstance(count, int) and not count <= i < count + 3 else i < end
            words += either(wanted, lambda i=i: [aligned.load(i)], lambda: [word(0)], [word(0)])  # type: ignore[misc]
        return [join([funnel(low, high, skip) for low, high in pairwise(words)])]

    def by(alignments: list[int]) -> list[Word]:
        if not alignments or (isinstance(count, int) and count < size):
            return by_words()
        step = alignments[0]
        return either(
            (count == size) & ((address & step - 1) == 0),
            lambda: [join([source.load(i, 32, step // 4) for i in range(0, size, step)])],
            lambda: by(alignments[1:]),
            [zeros(size)],
        )

    return by(_alignments(size))[0]


def _gpu_write(data: Pointer, at: Value, value: Word, count: Value) -> None:
    sink, address = data.slice(at, value.size), data.address(at).to(32)

    def under_four(source: Word, start: Value, how_many: Word) -> None:
        """From an even address."""
        with when(how_many & 2 != 0):
            sink.store(start, source.to(16))
        with when(how_many & 1 != 0):
            sink.store(start + (how_many & 2), (source >> 8 * (how_many & 2)).to(8))

    def by_words() -> None:
        head, lanes = minimum(-address & 3, count), [*value.split(), word(0)]
        odd, rest, last = minimum(address & 1, count), count - head, word(0)
        with when(odd != 0):
            sink.store(0, lanes[0].to(8))
        under_four(lanes[0] >> 8 * odd, odd, head - odd)
        for i in range(value.lanes):
            shifted = funnel(lanes[i], lanes[i + 1], head)
            last = select(i == rest >> 2, shifted, last)
            with when(i < rest >> 2):
                sink.slice(head, rest).store(4 * i, shifted)
        under_four(last, head + (rest & ~3), rest & 3)

    def by(alignments: list[int]) -> None:
        if not alignments:
            return by_words()
        with when((count == value.size) & ((address & alignments[0] - 1) == 0)):
            for i, part in enumerate(value.split(alignments[0] // 4)):
                sink.store(i * part.size, part)
        with otherwise():
            by(alignments[1:])

    by(_alignments(value.size))


class Tile:
    """The bytes that a team takes in one step. Each of its threads holds `registers` vectors of `register` bytes.

    A thread's vectors lie a whole team apart, so that every access of a warp is contiguous.
    """

    def __init__(self, target: Target, register: int, registers: int) -> None:
        self.gpu, self.register, self.registers = target.gpu, register, registers
        self.held, self.team = register * registers, current().team
        self.size = self.team * self.held
        self.start: Value = (thread() % self.team).to(64) * 16 if target.gpu else 0
        """Where this thread's first vector lies in the tile."""

    def _plain(self, data: Pointer, at: Word) -> Word:
        """Whether plain loads and stores will do. An offset below zero is taken to be past the end."""
        inside = (at < data.size) & (at - self.start + self.size <= data.size)
        return inside & ((data.address(at) & 15) == 0) if self.gpu else inside

    def _prefetch(self, data: Pointer, at: Word) -> None:
        for line in range(0, min(self.held, 512), 64):
            data.slice(at, 0).prefetch(line + PREFETCH_DISTANCE)

    def load(self, data: Pointer, at: Word, whole: bool = False) -> list[Word]:
        """`at` is the tile's offset plus `start`. `whole` promises that plain loads will do."""
        if self.held == 16 and not whole:
            return [read(data, at, 16)]
        self._prefetch(data, at)

        def get(source: Pointer, stride: int) -> list[Word]:
            return [source.load(i * stride, 32, self.register // 4) for i in range(self.registers)]

        def piecemeal() -> list[Word]:
            stage = private(self.held)
            for i in loop(0, self.held, 16):
                piece = at + i.to(64) * self.team
                stage.store(i, read(data.slice(minimum(piece, data.size), available(data, piece, 16)), 0, 16))
            return get(stage, self.register)

        plain, like = True if whole else self._plain(data, at), [zeros(self.register)] * self.registers
        return either(plain, lambda: get(data.slice(at, 0), self.team * self.register), piecemeal, like)

    def load_beside(
        self, work: Callable[[], list[Word]], data: Pointer, at: Word, whole: bool
    ) -> tuple[list[Word], list[Word]]:
        """The tile, and the work's result. The load starts first, unless a GPU's work needs the registers."""
        if self.registers == 1 or not self.gpu:
            return self.load(data, at, whole), work()
        result = work()
        return self.load(data, at, whole), result

    def store(self, data: Pointer, at: Word, vectors: list[Word], whole: bool = False) -> None:
        if self.held == 16 and not whole:
            return write(data, at, vectors[0])
        self._prefetch(data, at)

        def put(sink: Pointer, stride: int) -> list[Word]:
            for i, vector in enumerate(vectors):
                sink.store(i * stride, vector)
            return []

        def piecemeal() -> list[Word]:
            stage = private(self.held)
            put(stage, self.register)
            for i in loop(0, self.held, 16):
                write(data, at + i.to(64) * self.team, stage.load(i, 32, 4))
            return []

        plain = True if whole else self._plain(data, at)
        either(plain, lambda: put(data.slice(at, 0), self.team * self.register), piecemeal, [])
