"""Derive Boolean circuits for the DES S-boxes, and store any that are smaller than those stored."""

from random import Random

from circuit import NAMES, STORE, load, save, targets
from decompose import decompose


def main() -> None:
    random = Random(0)
    best = (
        load() if STORE.exists() else {a: [decompose(targets(b), a, random) for b in range(8)] for a in NAMES}
    )
    for arity, circuits in best.items():
        for box in range(8):
            wanted = targets(box)
            found = [decompose(wanted, arity, random) for _ in range(10)]
            circuits[box] = min(circuits[box], *found, key=lambda circuit: len(circuit.gates))
    save(best)


if __name__ == "__main__":
    main()
