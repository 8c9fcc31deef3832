"""Pointers, and the kinds of memory that a kernel can have.

On a GPU an access must be aligned to its size, up to 16 bytes. On a CPU any address will do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from .operations import Op
from .program import Node, ParameterKind, Secrecy, current
from .words import Value, Word, constant, wide, word


def parameter(kind: ParameterKind, secrecy: Secrecy = "public") -> Word:
    """Declare the kernel's next parameter."""
    program = current()
    program.parameters.append(kind)
    return Word(Op(kind), bits=64, immediate=len(program.parameters) - 1, holds=secrecy)


@dataclass(frozen=True, eq=False)
class Pointer:
    """A run of `size` bytes. As a parameter, it is taken to hold secrets."""

    base: Node
    size: Value
    reach: Value
    """How many bytes may be read: more than `size` for a slice of something larger."""
    offset: Word | None = None
    displacement: int = 0
    """The constant part of the offset, kept apart so that it lands in the instruction."""

    @classmethod
    def declare(cls) -> Self:
        kind: ParameterKind = "keys" if issubclass(cls, Keys) else "pointer"
        base, size = parameter(kind, "public" if issubclass(cls, Public) else "secret"), parameter("scalar")
        return cls(base, size, size)

    def slice(self, start: Value, size: Value) -> Self:
        """The `size` bytes from `start`."""
        place = self._moved(start)
        return type(self)(self.base, wide(size), self.reach - wide(start), *place)

    def _moved(self, by: Value) -> tuple[Word | None, int]:
        if isinstance(by, int):
            return self.offset, self.displacement + by
        return by if self.offset is None else self.offset.to(64) + by.to(64), self.displacement

    # 64-bit lanes travel as pairs of 32, so that C's aliasing rules never see two types at one address.
    def _access(self, op: Op, at: Value, *written: Value, bits: int = 0, lanes: int = 1) -> Word:
        offset, displacement = self._moved(at)
        place = self.base, constant(0) if offset is None else offset
        words = [each.view(32) if each.bits == 64 else each for each in map(word, written)]
        return Word(op, (*place, *words), bits, lanes, displacement)

    def address(self, at: Value = 0) -> Word:
        """The address as a number."""
        return self._access(Op.ADDRESS, at, bits=64)

    def load(self, at: Value, bits: int = 32, lanes: int = 1) -> Word:
        if bits == 64:
            return self.load(at, 32, 2 * lanes).view(64)
        return self._access(Op.LOAD, at, bits=bits, lanes=lanes)

    def store(self, at: Value, value: Word) -> None:
        self._access(Op.STORE, at, value)

    def fetch_add(self, at: Value, amount: Value) -> Word:
        """Add to a 32-bit word atomically, and return what it held."""
        return self._access(Op.FETCH_ADD, at, amount, bits=32)

    def xor(self, at: Value, value: Word) -> None:
        """XOR a 32-bit word into memory atomically."""
        self._access(Op.STORE_XOR, at, value)

    def prefetch(self, at: Value) -> None:
        """Tell a CPU that an address will be read soon. It may lie anywhere."""
        if not current().target.gpu:
            self._access(Op.PREFETCH, at)


class Public(Pointer):
    """A parameter that holds lengths, offsets or verdicts, which branches and addresses may depend on."""


class Keys(Pointer):
    """Secret 32-bit words that come by value. A GPU reads them as operands, at no cost."""

    def load(self, at: Value, bits: int = 32, lanes: int = 1) -> Word:
        """A GPU is given the bytes up to the last that a constant offset reads, or up to the end of a slice."""
        end = self.size if isinstance(self.size, int) else at + bits * lanes // 8 if isinstance(at, int) else 0
        sizes, index = current().keys_sizes, self.base.immediate
        sizes[index] = max(sizes.get(index, 0), self.displacement + end)
        return super().load(at, bits, lanes)


def shared(size: int, secrecy: Secrecy = "secret") -> Pointer:
    """Memory that the threads of a group have in common."""
    program = current()
    base = Node(Op.SHARED, lanes=size, immediate=program.shared_size, holds=secrecy)
    program.shared_size += -(-size // 128) * 128
    program.resident |= secrecy == "banked"
    return Pointer(base, size, size)


def private(size: int) -> Pointer:
    """Memory of one thread's own."""
    return Pointer(Node(Op.PRIVATE, lanes=size), size, size)


def table(values: Sequence[int]) -> Pointer:
    """Constant 32-bit words."""
    return Pointer(Node(Op.TABLE, values=tuple(values), holds="public"), 4 * len(values), 4 * len(values))


def memory_at(address: Word, size: int) -> Pointer:
    """The bytes at a computed address. Only a CPU has one address space to allow this."""
    return Pointer(Node(Op.ANYWHERE), size, size, address)
