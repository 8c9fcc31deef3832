"""Sharing work among teams that go at different speeds."""

from __future__ import annotations

from collections.abc import Iterator

from .._ir.control import Variable, teams, thread, together, while_below
from .._ir.memory import shared
from .._ir.program import current
from .._ir.words import Value, Word, maximum, word


class Turns:
    """On a GPU, each team of a group starts with its own number, and then takes the lowest that is left.

    Each place in a team has a counter of its own. So every number is taken once in every place, and the threads of a
    team need not tell each other what they drew.
    """

    def __init__(self) -> None:
        self._size = current().team
        self._counters = shared(4 * self._size, "public")

    def start(self) -> None:
        """A barrier must come between this and any taking."""
        team, count = teams()
        self._next = Variable(word(team).to(32))
        for place in together(self._size):
            self._counters.store(4 * place, word(count))

    def take(self, count: Word, leaving: Value = 0) -> Iterator[Word]:
        """This team's numbers below `count`, but for the last `leaving`. A later call goes on from there."""
        for number in while_below(self._next, (maximum(count, leaving) - leaving).to(32)):
            self._next.value = self._counters.fetch_add(4 * (thread() % self._size), 1)
            yield number.to(64)
