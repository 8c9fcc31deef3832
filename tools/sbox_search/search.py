"""The search for one S-box: a knockout among circuits that each improve by erasing and rebuilding outputs."""

from random import Random
from typing import Any, NamedTuple

import numpy as np
from chain import LINK, build, erase, scores
from circuit import INPUTS, Circuit, targets
from export import export
from net import NET, OUTPUTS, WORK
from walk import walk

# Two NET records: a circuit, and scratch space for the walk.
Nets = Any
LONGEST_CHAIN = 30


class Settings(NamedTuple):
    width: int  # links per level of the beam
    steps: int  # of the walk before each chain
    temperature: float  # a move may grow the circuit by k gates with probability exp(-k / temperature)
    reserve: int  # gates set aside for each output that is yet to be rebuilt
    erased: tuple[int, ...] = (2, 3, 3)
    cofactor: float = 0.15
    alpha: float = 0.7
    heat: int = 100
    margin: int = 1


SETTINGS = {3: Settings(50, 200, 0.3, 3), 2: Settings(20, 300, 0.7, 6)}


def size(nets: Nets) -> int:
    return int(nets[0]["size"]) - len(INPUTS) - OUTPUTS


class Search:
    def __init__(self, box: int, arity: int, seed: int) -> None:
        self.settings = SETTINGS[arity]
        self.random = Random(f"{box} {arity} {seed}")
        self.work = np.zeros(1, WORK)[0]
        self.work["random"] = self.random.getrandbits(63)
        self.beams = np.zeros((LONGEST_CHAIN, self.settings.width), LINK)
        self.scores = scores(self.settings.alpha)
        self.empty = np.zeros(2, NET)
        net = self.empty[0]
        net["arity"], net["size"] = arity, len(INPUTS) + OUTPUTS
        net["value"][: net["size"]] = np.array([*INPUTS, *targets(box)], "u8").view("i8")
        net["target"] = net["value"][len(INPUTS) : net["size"]]

    def knockout(self, entrants: int, moves: int) -> Circuit:
        """Give each entrant `moves` moves, then keep the better half and double the moves, until one is left."""
        field = [self.start() for _ in range(entrants)]
        while True:
            field = sorted((self.improve(nets, moves) for nets in field), key=size)
            if len(field) == 1:
                return export(field[0][0], self.random)
            field, moves = field[: len(field) // 2], 2 * moves

    def start(self) -> Nets:
        while True:
            nets = self.empty.copy()
            if self.rebuild(nets, OUTPUTS, OUTPUTS * LONGEST_CHAIN):
                return nets

    def improve(self, nets: Nets, moves: int) -> Nets:
        """The last of the smallest circuits seen in `moves` moves from `nets`."""
        best = nets
        for _ in range(moves):
            trial = nets.copy()
            limit = size(nets) + int(self.random.expovariate(1 / self.settings.temperature))
            if self.rebuild(trial, self.random.choice(self.settings.erased), limit):
                nets = trial
                best = min(nets, best, key=size)
        return best

    def rebuild(self, nets: Nets, count: int, limit: int) -> bool:
        """Erase `count` outputs and try to build them again within `limit` gates for the whole circuit."""
        outputs = self.random.sample(range(OUTPUTS), count)
        for output in outputs:
            erase(nets[0], self.work, output)
        while outputs:
            self.walk(nets)
            output = outputs.pop()
            room = limit - self.settings.reserve * len(outputs)
            # A circuit for the output on half of the inputs can be a stepping stone to several outputs.
            if self.random.random() < self.settings.cofactor:
                half = int(self.random.choice(nets[0]["value"][: len(INPUTS)])) ^ self.random.choice((0, -1))
                if not self.chain(nets, output, half, room):
                    return False
            if not self.chain(nets, output, -1, room):
                return False
        self.walk(nets)
        return True

    def walk(self, nets: Nets) -> None:
        walk(nets, self.work, self.settings.steps, self.settings.heat, self.settings.margin, 4, 30)

    def chain(self, nets: Nets, output: int, care: int, limit: int) -> bool:
        target = int(nets[0]["target"][output])
        on, off = care & target, care & ~target
        return build(nets[0], self.work, output, on, off, limit - size(nets), self.beams, self.scores)
