"""Branches, loops, variables, and the sharing of work items among threads."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from .operations import Op
from .program import Node, Program, current
from .words import Value, Word, alike, minimum, word

T = TypeVar("T")


@contextmanager
def inside(holder: Node | Program) -> Iterator[None]:
    program = current()
    outer = program.scope
    program.scope = holder.body = []
    yield
    if program.scope is not holder.body:  # A loop inside it never came to its end.
        raise TypeError(f"a traced loop in {program.name} was left by break or return; put the rest of it under when")
    program.scope = outer


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the block only if the condition holds. Results leave it through a Variable or memory."""
    with inside(node := Node(Op.WHEN, (word(condition, 1),))):
        yield
    if not node.body:
        raise TypeError("this when block does nothing; continue and return act while tracing, whatever the condition")


def otherwise() -> AbstractContextManager[None]:
    """The other arm of the `when` block that has just ended."""
    return inside(Node(Op.OTHERWISE))


def loop(start: Value, stop: Value, step: Value = 1) -> Iterator[Word]:
    """Like range, but the body is traced once and repeated by the kernel. Int bounds give 32 bits."""
    bounds = alike(start, stop, step)
    index = Word(Op.LOOP, bounds, bounds[0].bits)
    with inside(index):
        yield index


class Variable:
    """A word that branches and loops can replace."""

    def __init__(self, initial: Word) -> None:
        self._slot = Node(Op.VARIABLE, (), initial.bits, initial.lanes)
        self.value = initial

    @property
    def value(self) -> Word:
        if self._set_in is current().scope:
            return self._latest
        return Word(Op.GET, (self._slot,), self._slot.bits, self._slot.lanes)

    @value.setter
    def value(self, new: Value) -> None:
        new = word(new, self._slot.bits)
        self._latest, self._set_in = new.repeat(self._slot.lanes // new.lanes), current().scope
        Node(Op.SET, (self._slot, self._latest))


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


def while_below(variable: Variable, limit: Word) -> Iterator[Word]:
    """On a GPU, repeat the body with what the variable holds, until the body has raised that to the limit."""
    with inside(Node(Op.WHILE_BELOW, (variable._slot, limit))):
        yield variable.value


def group_of(threads: int, *, team: int = 1, turns: int = 1) -> int:
    """Ask for groups of `threads` threads, of which `team` share each item. Returns the size granted.

    Where an item is too little work to start a group for, each team takes several `turns`.
    """
    program = current()
    program.turns = turns
    program.threads = min(threads, program.target.threads)
    program.team = min(team, program.threads)
    return program.threads


def thread() -> Word:
    """This thread's number in its group, in 32 bits."""
    return Word(Op.THREAD, (), 32) if current().target.gpu else word(0)


def barrier() -> None:
    """Wait for the whole group, and see what it wrote."""
    if current().target.gpu:
        Node(Op.BARRIER)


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
    first = start + Word(Op.GROUP, (), 64) * each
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
