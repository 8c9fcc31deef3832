"""Pointers, and the kinds of memory that a kernel can have.

On a GPU an access must be aligned to its size, up to 16 bytes. On a CPU any address will do.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from .program import Node, ParameterKind, current
from .words import Value, Word, constant, wide, word

Secrecy = Literal["secret", "public", "banked"]
"""What a memory holds. A banked table has a bank for each thread of a warp, so secrets may index it."""


def parameter(kind: ParameterKind, secrecy: Secrecy = "public") -> Word:
    """Declare the kernel's next parameter."""
    program = current()
    program.parameters.append(kind)
    return Word(kind, (), 64, 1, (len(program.parameters) - 1, secrecy))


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
        base, size = parameter("pointer", "public" if issubclass(cls, Public) else "secret"), parameter("scalar")
        return cls(base, size, size)

    def slice(self, start: Value, size: Value) -> Self:
        """The `size` bytes from `start`."""
        return replace(self._moved(start), size=wide(size), reach=self.reach - wide(start))

    def _moved(self, by: Value) -> Self:
        if isinstance(by, int):
            return replace(self, displacement=self.displacement + by)
        return replace(self, offset=by if self.offset is None else self.offset.to(64) + by.to(64))

    def _place(self, at: Value) -> tuple[tuple[Node, Node], int]:
        moved = self._moved(at)
        return (self.base, constant(0) if moved.offset is None else moved.offset), moved.displacement

    def address(self, at: Value = 0) -> Word:
        """The address as a number."""
        place, displacement = self._place(at)
        return Word("address", place, 64, 1, displacement)

    # 64-bit lanes travel as pairs of 32, so that C's aliasing rules never see two types at one address.
    def load(self, at: Value, bits: int = 32, lanes: int = 1) -> Word:
        if bits == 64:
            return self.load(at, 32, 2 * lanes).view(64)
        place, displacement = self._place(at)
        return Word("load", place, bits, lanes, displacement)

    def store(self, at: Value, value: Word) -> None:
        place, displacement = self._place(at)
        Node("store", (*place, value.view(32) if value.bits == 64 else value), detail=displacement)

    def fetch_add(self, at: Value, amount: Value) -> Word:
        """Add to a 32-bit word of shared memory atomically, and return what it held."""
        place, displacement = self._place(at)
        return Word("fetch_add", (*place, word(amount)), 32, 1, displacement)

    def xor(self, at: Value, value: Word) -> None:
        """XOR a 32-bit word into memory atomically."""
        place, displacement = self._place(at)
        Node("store_xor", (*place, value), detail=displacement)

    def prefetch(self, at: Value) -> None:
        """Tell a CPU that an address will be read soon. It may lie anywhere."""
        if not current().target.gpu:
            place, displacement = self._place(at)
            Node("prefetch", place, detail=displacement)


class Public(Pointer):
    """A parameter that holds lengths, offsets or verdicts, which branches and addresses may depend on."""


class Keys(Pointer):
    """Secret 32-bit words that come by value. A GPU reads them as operands, at no cost."""

    @classmethod
    def declare(cls) -> Self:
        base, size = parameter("keys", "secret"), parameter("scalar")
        return cls(base, size, size)

    def load(self, at: Value, bits: int = 32, lanes: int = 1) -> Word:
        """A GPU is given the bytes up to the last that a constant offset reads, or up to the end of a slice."""
        end = self.size if isinstance(self.size, int) else at + bits * lanes // 8 if isinstance(at, int) else 0
        sizes, index = current().keys_sizes, self.base.detail[0]
        sizes[index] = max(sizes.get(index, 0), self.displacement + end)
        return super().load(at, bits, lanes)


def shared(size: int, secrecy: Secrecy = "secret") -> Pointer:
    """Memory that the threads of a group have in common."""
    program = current()
    base = Node("shared", detail=((program.shared_size, size), secrecy))
    program.shared_size += -(-size // 128) * 128
    program.resident |= secrecy == "banked"
    return Pointer(base, size, size)


def private(size: int) -> Pointer:
    """Memory of one thread's own."""
    return Pointer(Node("private", detail=(size, "secret")), size, size)


def table(values: Sequence[int]) -> Pointer:
    """Constant 32-bit words."""
    return Pointer(Node("table", detail=(tuple(values), "public")), 4 * len(values), 4 * len(values))


def memory_at(address: Word, size: int) -> Pointer:
    """The bytes at a computed address. Only a CPU has one address space to allow this."""
    return Pointer(Node("anywhere", detail=(None, "secret")), size, size, address)
