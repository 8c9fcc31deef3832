"""Horner's rule over a whole tile: total R^n + m_1 R^(n-1) + ... + m_n in each lane, reduced once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import chain

from ..._ir.control import barrier, thread
from ..._ir.memory import shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, join, select, wide, widening_product, word
from ..._primitives import poly1305
from ..._primitives.poly1305 import Field, Number
from .mac import spread
from .tiles import Tiling


def horner_for(target: Target, field: Field, tiling: Tiling) -> Horner:
    return (_ByDigits if target.gpu else Horner)(field, tiling)


class Horner:
    def __init__(self, field: Field, tiling: Tiling) -> None:
        self.field, self.tiling = field, tiling

    def _powers(self, base: Number) -> list[Number]:
        """From R^n down to R."""
        powers = [base]
        while len(powers) < self.tiling.runs:
            powers = [self.field.multiply(each, powers[0]) for each in powers] + powers
        return powers

    def prepare(self, base: Number) -> None:
        """Take R, for the tiles of one text."""
        self.factors = [*map(self.field.factor, self._powers(base))]

    def step(self, total: Number) -> Number:
        """Each block is read only as its turn comes, so that few registers are needed."""
        last = self.tiling.runs - 1
        return self.field.sum_of_products(
            chain([total], map(self._block, range(last))), self.factors, self._block(last)
        )

    def _block(self, run: int) -> Number:
        return self.field.element(*self.tiling.kept(run), 1)


class _ByDigits(Horner):
    """A block's four digits are multiplied as they are, each by its power of R times its own weight.

    That takes 20 products for 25, and no block is cut into limbs. Each thread works out one of those factors, and
    they wait in shared memory, where a compiler cannot decide to work them out again for every tile.
    """

    def __init__(self, field: Field, tiling: Tiling) -> None:
        super().__init__(field, tiling)
        self.rows, self.highest = shared(8 * 16 * field.count), shared(48)

    def _row(self, run: Value, limb: int) -> Value:
        """Where that limb of the factors of a run's four digits lies. Those of the last run are the padding's."""
        return 16 * (self.field.count * run + limb)

    def prepare(self, base: Number) -> None:
        highest, *powers = self._powers(base)
        run, digit, last = thread() // 4, thread() % 4, len(powers)
        power = reduce(poly1305.add, powers)  # Every block has a 1 above its digits, so those are added as one.
        for i, each in enumerate(powers):
            power = [select(run == i, a, b) for a, b in zip(each, power, strict=True)]
        place = select(run < last, digit, 4)
        weight = [select(place // 2 == i, word(1, 64) << wide(place % 2 * 32), 0) for i in range(3)]
        for i, limb in enumerate(spread(self.field.multiply(power, self.field.element(*weight)), 1)):
            self.rows.store(self._row(run, i) + 4 * digit, limb.to(32))
        self.highest.store(0, join([limb.to(32) for limb in spread([*self.field.factor(highest), 0, 0, 0], 1)]))
        barrier()

    def step(self, total: Number) -> Number:
        field, last = self.field, self.tiling.runs - 1
        padding = [wide(self.rows.load(self._row(last, i))) for i in range(field.count)]
        columns = poly1305.add(self._block(last), padding)
        for run in range(last):
            digits = _widened(join(self.tiling.kept(run)).view(32))
            for i in range(field.count):
                factors = _widened(self.rows.load(self._row(run, i), 32, 4))
                columns[i] = sum(map(widening_product, digits, factors), columns[i])
        return field.sum_of_products([total], [_widened(self.highest.load(0, 32, 12))], columns)


def _widened(words: Word) -> Sequence[Word]:
    return words.to(64).split()
