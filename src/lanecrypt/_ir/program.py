"""What a trace records: a tree of nodes, and the shape of the launch that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from .operations import Op, result_type

ParameterKind = Literal["scalar", "pointer", "keys"]
Secrecy = Literal["secret", "public", "banked"]
"""What a memory holds. A banked table has a bank for each thread of a warp, so secrets may index it."""


@dataclass(frozen=True)
class Target:
    """All that a kernel may know about the machine that it is traced for."""

    gpu: bool
    features: frozenset[str] = frozenset()
    """LLVM's names on a CPU, such as "avx2". On a GPU, "ptx" says that it takes NVIDIA's instructions, "clmad" that
    it has a fast carry-less multiply, and "banks" that only conflicts among 32 banks delay a load from shared memory.
    """
    vector_bits: int = 32
    threads: int = 1
    """The most threads in a group. A CPU's group is one thread."""
    shared_size: int = 0

    @property
    def ternary(self) -> bool:
        """Whether any gate with three inputs is one instruction, on a whole vector."""
        return "ptx" in self.features or self.vector_bits == 512


class Node:
    """One operation, whose row in Op says what the fields mean. A word has `lanes` unsigned integers of `bits` bits."""

    __slots__ = ("args", "bits", "body", "holds", "immediate", "lanes", "name", "number", "op", "type", "values")

    def __init__(
        self, op: Op, args: tuple[Node, ...] = (), bits: int = 0, lanes: int = 1,
        immediate: int = 0, values: tuple[int, ...] = (), name: str = "", holds: Secrecy = "secret",
    ) -> None:  # fmt: skip
        self.op, self.args, self.bits, self.lanes = op, args, bits, lanes
        self.immediate, self.values, self.name, self.holds = immediate, values, name, holds
        self.body: list[Node] | None = None
        self.type: str = result_type(op, bits, lanes, *[arg.type for arg in args])
        if op in _NEEDS and not _NEEDS[op][1](self):
            raise TypeError(f"{op} needs {_NEEDS[op][0]}")
        program = current()
        self.number = program.size
        program.size += 1
        if op in DECLARATIONS:
            program.declarations.append(self)
        elif op is not CONSTANT:
            program.scope.append(self)


CONSTANT, SHUFFLE, VIEW = Op.CONSTANT, Op.SHUFFLE, Op.VIEW  # Python 3.11 is slow to look up members; these are hot.
DECLARATIONS = {Op.SCALAR, Op.POINTER, Op.KEYS, Op.SHARED, Op.PRIVATE, Op.TABLE, Op.ANYWHERE, Op.VARIABLE}
"""Nodes that belong to the whole kernel, wherever they were recorded."""
_NEEDS: dict[Op, tuple[str, Callable[[Node], bool]]] = {
    Op.ROTL: ("a count above 0 and below the width", lambda x: 0 < x.immediate < x.bits),
    Op.GATE: ("a table of 8 bits", lambda x: 0 <= x.immediate < 256),
    Op.SELECT: ("one condition, or one for each lane", lambda x: x.args[0].lanes in (1, x.lanes)),
    Op.VIEW: ("the same size before and after", lambda x: x.bits * x.lanes == x.args[0].bits * x.args[0].lanes),
    Op.SHUFFLE: ("indices in range", lambda x: 0 <= min(x.values) <= max(x.values) < sum(a.lanes for a in x.args)),
    Op.OTHERWISE: ("a when just before it", lambda _: [last.op for last in current().scope[-1:]] == [Op.WHEN]),
}
"""What a signature cannot say."""


@dataclass
class Program:
    """One traced kernel."""

    name: str
    target: Target
    parameters: list[ParameterKind] = field(default_factory=list)
    declarations: list[Node] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)
    scope: list[Node] = field(default_factory=list)
    """The body that is being recorded."""
    size: int = 0
    threads: int = 1
    """Threads in a group."""
    team: int = 1
    """Threads that share one work item."""
    turns: int = 1
    """The items that each team of a GPU takes, at least."""
    unit: int = 1
    """How much of a launch's rows or bytes one work item covers."""
    shared_size: int = 0
    keys_sizes: dict[int, int] = field(default_factory=dict)
    """By parameter, the bytes of Keys that it reads. OpenCL promises only 1,024 for all arguments together."""
    resident: bool = False
    """Whether a group has tables to fill, so that it should stay and take many items."""
    narrow: bool = False
    """Whether x86 code must keep to the SSE encoding."""


def walk(body: list[Node]) -> Iterator[Node]:
    """Every node of a body, nested ones included, in order."""
    for node in body:
        yield node
        if node.body is not None:
            yield from walk(node.body)


TRACING: ContextVar[Program] = ContextVar("tracing")
current: Callable[[], Program] = TRACING.get
