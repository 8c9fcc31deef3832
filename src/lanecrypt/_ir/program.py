"""What a trace records: a tree of nodes, and the shape of the launch that runs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

ParameterKind = Literal["scalar", "pointer", "keys"]


@dataclass(frozen=True)
class Target:
    """All that a kernel may know about the machine that it is traced for."""

    gpu: bool
    features: frozenset[str] = frozenset()
    """LLVM's names on a CPU, such as "avx2". On a GPU, "ptx" says that it is NVIDIA's."""
    vector_bits: int = 32
    threads: int = 1
    """The most threads in a group. A CPU's group is one thread."""
    shared_size: int = 0

    @property
    def warp(self) -> int:
        """How many threads should work on neighbouring addresses."""
        return min(32, self.threads)


class Node:
    """One operation. Its value has `lanes` unsigned integers of `bits` bits, or no value if `bits` is 0."""

    __slots__ = ("args", "bits", "body", "detail", "lanes", "number", "op")

    def __init__(self, op: str, args: tuple[Node, ...] = (), bits: int = 0, lanes: int = 1, detail: Any = None) -> None:
        self.op, self.args, self.bits, self.lanes, self.detail = op, args, bits, lanes, detail
        self.body: list[Node] | None = None
        program = current()
        self.number = program.size
        program.size += 1
        if op in DECLARATIONS:
            program.declarations.append(self)
        elif op != "constant":
            program.scope.append(self)


DECLARATIONS = frozenset({"scalar", "pointer", "keys", "shared", "private", "table", "anywhere", "variable"})
"""Nodes that belong to the whole kernel, wherever they were recorded."""


@dataclass
class Program:
    """One traced kernel."""

    name: str
    target: Target
    parameters: list[ParameterKind] = field(default_factory=list)
    declarations: list[Node] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)
    size: int = 0
    threads: int = 1
    """Threads in a group."""
    team: int = 1
    """Threads that share one work item."""
    unit: int = 1
    """How much of a launch's rows or bytes one work item covers."""
    shared_size: int = 0
    keys_sizes: dict[int, int] = field(default_factory=dict)
    """By parameter, the bytes of Keys that it reads. OpenCL promises only 1,024 for all arguments together."""
    resident: bool = False
    """Whether a group has tables to fill, so that it should stay and take many items."""
    narrow: bool = False
    """Whether x86 code must keep to the SSE encoding."""

    def __post_init__(self) -> None:
        self.scope = self.body

    def leave(self, body: list[Node], outer: list[Node]) -> None:
        """End a body. If another is being recorded, a loop inside it never came to its end."""
        if self.scope is not body:
            raise TypeError(f"a traced loop in {self.name} was left by break or return; put the rest of it under when")
        self.scope = outer


def walk(body: list[Node]) -> Iterator[Node]:
    """Every node of a body, nested ones included, in order."""
    for node in body:
        yield node
        if node.body is not None:
            yield from walk(node.body)


TRACING: ContextVar[Program] = ContextVar("tracing")
current = TRACING.get
