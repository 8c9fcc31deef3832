"""Starting circuits for the AES S-box, from inversion in the tower GF(2) < GF(4) < GF(16) < GF(256).

The inverse of x is its conjugate x^16 over its norm x^17, which lies in GF(16). Let u and v be any two coordinates
of x over GF(16). Then the norm is a multiple of uv plus linear terms, and the S-box is affine in u / x^17 and
v / x^17. Karatsuba's method, applied twice, does each of the three products with nine ANDs of linear forms.

Every linear form is a trace, Tr(g^e x) for a generator g, so a basis is just a choice of exponents.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache, reduce
from itertools import combinations, product
from operator import xor
from random import Random
from typing import NamedTuple

from circuit import AES, ONES, POWERS, Gate

LINEAR = [target ^ ONES * (target & 1) for target in AES.targets]  # the S-box without its constant


@cache
def form(exponent: int, power: int = 1) -> int:
    """The truth table of Tr(g^exponent x^power), a trace from GF(16) if x^power lies there."""
    degree = 4 if power % 17 == 0 else 8
    traces = (reduce(xor, (POWERS[(exponent + power * log << k) % 255] for k in range(degree))) for log in range(255))
    return sum(trace << x for trace, x in zip(traces, POWERS, strict=True))


class Basis(NamedTuple):
    """The exponents of the forms of u, v and the inverse norm are these three, plus each of `offsets`."""

    u: int
    v: int
    norm: int
    points: tuple[int, ...]  # three of the five lines of GF(16) over GF(4)

    def forms(self, start: int, power: int = 1) -> list[int]:
        return [form((start + 17 * point + 85 * k) % 255, power) for point in self.points for k in range(3)]


def bases() -> list[Basis]:
    """All 34,000 bases, up to the order of the forms, with the most promising first."""
    choices = product(combinations(range(17), 2), range(5), range(5), combinations(range(5), 3))
    return sorted((Basis(u, v + 17 * k, 17 * m, points) for (u, v), k, m, points in choices), key=estimate)


def estimate(basis: Basis) -> int:
    """A guide to the size after shrinking: outputs should sum few products, and forms that are inputs are free."""
    forms = basis.forms(basis.u) + basis.forms(basis.v)
    products = [a & b for a, b in zip(forms, 2 * basis.forms(basis.norm, -17), strict=True)]
    return sum(map(len, solve(LINEAR, products))) - 6 * sum(value in AES.inputs for value in forms)


class Builder:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.wires = {value: wire for wire, value in enumerate(AES.inputs)}
        self.gates: list[Gate] = []

    def add(self, table: int, value: int, a: int, b: int) -> int:
        if value not in self.wires:
            self.gates.append((table, self.wires[a], self.wires[b], self.wires[b]))
            self.wires[value] = len(self.wires)
        return value

    def product(self, a: int, b: int) -> int:
        return self.add(0xC0, a & b, a, b)

    def sums(self, wanted: Sequence[int], sources: Sequence[int]) -> list[int]:
        """Add XORs of `sources` that give `wanted`, always taking the pair that most sums share (Paar's method)."""
        rows = solve(wanted, sources)
        while shared := Counter(pair for row in rows for pair in combinations(sorted(row), 2)):
            a, b = max(shared, key=lambda pair: shared[pair] + self.random.random())
            both = self.add(0x3C, a ^ b, a, b)
            rows = [row ^ {a, b} ^ {both} if {a, b} <= row else row for row in rows]
        return list(wanted)


def solve(wanted: Sequence[int], sources: Sequence[int]) -> list[set[int]]:
    """For each of `wanted`, sources whose XOR it is, by Gaussian elimination."""
    pivots: list[tuple[int, set[int]]] = []

    def eliminate(value: int, terms: set[int]) -> tuple[int, set[int]]:
        for pivot, others in pivots:
            if value ^ pivot < value:
                value, terms = value ^ pivot, terms ^ others
        return value, terms

    for source in sources:
        pivots.append(eliminate(source, {source}))
    return [eliminate(value, set())[1] for value in wanted]


def start(basis: Basis, random: Random) -> list[Gate]:
    """A circuit of ANDs and XORs, as gates for `new_nets`."""
    circuit = Builder(random)
    forms = circuit.sums(basis.forms(basis.u) + basis.forms(basis.v), AES.inputs)
    products = list(map(circuit.product, forms[:9], forms[9:]))
    shift = 17 * random.randrange(15)
    norm = circuit.sums([form((shift + e) % 255, 17) for e in (0, 17, 85, 102)], [*products, *forms, *AES.inputs])
    # Inversion in GF(16) has degree 3.
    terms = norm + [circuit.product(a, b) for a, b in combinations(norm, 2)]
    terms += [circuit.product(a & b, c) for a, b, c in combinations(norm, 3)]
    inverse = circuit.sums(basis.forms(basis.norm, -17), terms)
    circuit.sums(LINEAR, list(map(circuit.product, forms, 2 * inverse)))
    wires = [circuit.wires[value] for value in LINEAR]
    return circuit.gates + [(0x0F if t & 1 else 0xF0, w, w, w) for t, w in zip(AES.targets, wires, strict=True)]
