"""The search for one S-box of DES: annealing, where a move erases most of the outputs and builds them again."""

from random import Random
from typing import NamedTuple

import numpy as np
from chain import LINK, build, erase, scores
from circuit import Box, Circuit
from export import export
from net import Nets, new_nets, new_work, size
from walk import walk

INPUTS, OUTPUTS = 6, 4
LONGEST_CHAIN = 30
ERASED = (2, 3, 3)  # outputs in one move, drawn at random
COFACTOR = 0.15  # the chance that an output is first built for one value of one input bit


class Settings(NamedTuple):
    width: int  # links per level of the beam
    steps: int  # of the walk before each chain
    temperature: float  # a move may grow the circuit by k gates with probability exp(-k / temperature)
    reserve: int  # gates set aside for each output that is yet to be rebuilt


SETTINGS = {3: Settings(150, 300, 0.7, 4), 2: Settings(25, 300, 1.3, 9)}


class Search:
    def __init__(self, box: Box, arity: int, seed: int) -> None:
        self.box, self.settings = box, SETTINGS[arity]
        self.random = Random(f"{box.name} {arity} {seed}")
        self.work = new_work(self.random)
        self.beams = np.zeros((LONGEST_CHAIN, self.settings.width), LINK)
        self.scores = scores()
        self.empty = new_nets(box, arity, [(0, 0, 0, 0)] * OUTPUTS)

    def run(self, moves: int) -> Circuit:
        """The smallest circuit seen in `moves` moves from a fresh start."""
        nets = self.empty.copy()
        while not self.rebuild(nets, OUTPUTS, OUTPUTS * LONGEST_CHAIN):
            nets = self.empty.copy()
        best = nets
        for _ in range(moves):
            trial = nets.copy()
            limit = size(nets) + int(self.random.expovariate(1 / self.settings.temperature))
            if self.rebuild(trial, self.random.choice(ERASED), limit):
                nets = trial
                best = min(nets, best, key=size)
        return export(self.box, best[0], self.random)

    def rebuild(self, nets: Nets, count: int, limit: int) -> bool:
        """Erase `count` outputs and try to build them again within `limit` gates for the whole circuit."""
        outputs = self.random.sample(range(OUTPUTS), count)
        for output in outputs:
            erase(nets[0], self.work, output)
        while outputs:
            walk(nets, self.work, self.settings.steps)
            output = outputs.pop()
            room = limit - self.settings.reserve * len(outputs)
            # A cofactor can serve several outputs, as it does in S4, whose rows are closely related.
            if self.random.random() < COFACTOR:
                half = int(self.random.choice(nets[0]["value"][:INPUTS, 0])) ^ self.random.choice((0, -1))
                if not self.chain(nets, output, half, room):
                    return False
            if not self.chain(nets, output, -1, room):
                return False
        walk(nets, self.work, self.settings.steps)
        return True

    def chain(self, nets: Nets, output: int, care: int, limit: int) -> bool:
        target = int(nets[0]["value"][nets[0]["size"] - OUTPUTS + output, 0])
        on, off = care & target, care & ~target
        return build(nets[0], self.work, output, on, off, limit - size(nets), self.beams, self.scores)
