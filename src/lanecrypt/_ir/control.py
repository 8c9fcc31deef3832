"""Branches, loops, variables, and the sharing of work items among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from .program import Node, current
from .words import Value, Word, alike, minimum, word

T = TypeVar("T")


@contextmanager
def _inside(node: Node) -> Iterator[None]:
    program = current()
    outer = program.scope
    program.scope = node.body = []
    yield
    program.leave(node.body, outer)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the block only if the condition holds. Results leave it through a Variable or memory."""
    with _inside(node := Node("when", (word(condition, 1),))):
        yield
    if not node.body:
        raise TypeError("this when block does nothing; continue and return act while tracing, whatever the condition")


@contextmanager
def otherwise() -> Iterator[None]:
    """The other arm of the `when` block that has just ended."""
    assert current().scope[-1].op == "when"
    with _inside(Node("otherwise")):
        yield


def loop(start: Value, stop: Value, step: Value = 1) -> Iterator[Word]:
    """Like range, but the body is traced once and repeated by the kernel. Int bounds give 32 bits."""
    if not any(isinstance(bound, Word) for bound in (start, stop, step)):
        start = word(start)
    bounds = alike(start, stop, step)
    index = Word("loop", bounds, bounds[0].bits)
    with _inside(index):
        yield index


class Variable:
    """A word that branches and loops can replace."""

    def __init__(self, initial: Word) -> None:
        self._slot = Node("variable", (), initial.bits, initial.lanes)
        self.value = initial

    @property
    def value(self) -> Word:
        if self._set_in is current().scope:
            return self._latest
        return Word("get", (self._slot,), self._slot.bits, self._slot.lanes)

    @value.setter
    def value(self, new: Value) -> None:
        new = word(new, self._slot.bits)
        assert new.bits == self._slot.bits
        self._latest, self._set_in = new.repeat(self._slot.lanes // new.lanes), current().scope
        Node("set", (self._slot, self._latest))


class Variables:
    """A list of variables that change together."""

    def __init__(self, initial: list[Word]) -> None:
        self._each = [Variable(value) for value in initial]

    @property
    def values(self) -> list[Word]:
        return [variable.value for variable in self._each]

    @values.setter
    def values(self, new: list[Word]) -> None:
        for variable, value in zip(self._each, new, strict=True):
            variable.value = value


def group_of(threads: int, *, team: int = 1) -> int:
    """Ask for groups of `threads` threads, of which `team` share each item. Returns the size granted."""
    program = current()
    program.threads = min(threads, program.target.threads)
    program.team = min(team, program.threads)
    return program.threads


def thread() -> Word:
    """This thread's number in its group, in 32 bits."""
    return Word("thread", (), 32) if current().target.gpu else word(0)


def barrier() -> None:
    """Wait for the whole group, and see what it wrote."""
    if current().target.gpu:
        Node("barrier")


def together(count: Value) -> Iterator[Word]:
    """Share the numbers below `count` among the threads of the group."""
    return loop(thread().to(count.bits if isinstance(count, Word) else 32), count, current().threads)


def teams() -> tuple[Value, int]:
    """The number of this thread's team, in 64 bits, and how many teams a group has."""
    program = current()
    count = program.threads // program.team
    return 0 if count == 1 else (thread() // program.team).to(64), count


def share() -> tuple[Word, Word]:
    """The first of this group's items and their end. Each group has one contiguous share of a launch."""
    start, stop, each = (node for node in current().declarations[:3] if isinstance(node, Word))
    first = start + Word("group", (), 64) * each
    return first, minimum(first + each, stop)


def items(unit: int = 1) -> Iterator[Word]:
    """Cut the launch's rows or bytes into items of `unit`, and give the start of each that this team takes.

    The teams of a group take turns along its share.
    """
    (first, stop), (team, count) = share(), teams()
    current().unit = unit
    return loop((first + team) * unit, stop * unit, count * unit)


def interleaved(*tasks: Callable[[], T]) -> list[T]:
    """The results of tasks that do not depend on each other, whose operations are recorded evenly mixed.

    A CPU looks only so far ahead for work, so units that should be busy at once need theirs side by side.
    """
    program, results, placed = current(), [], []
    outer = program.scope
    for task in tasks:
        body = program.scope = []
        results.append(task())
        placed += [(i / len(body), node) for i, node in enumerate(body)]
    program.scope = outer
    outer += [node for _, node in sorted(placed, key=lambda pair: pair[0])]
    return results
