"""Search for small circuits for the DES S-boxes, and store any that are smaller than those stored.

Needs numba. A result depends only on the S-box, the kind of gate, the seed and the number of moves.
"""

import argparse

from circuit import NAMES, load, save
from search import Search


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/sbox_search", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[0], help="search once with each (default: 0)")
    add("--boxes", type=int, nargs="+", choices=range(1, 9), default=range(1, 9), help="default: all")
    add("--arity", type=int, nargs="+", choices=NAMES, default=NAMES, help="inputs to a gate (default: both)")
    add("--moves", type=positive, default=10000, help="in each search (default: %(default)s)")
    options = parser.parse_args()
    for seed in options.seeds:
        for arity in options.arity:
            for box in options.boxes:
                found = Search(box - 1, arity, seed).run(options.moves)
                stored = load()
                new, old = len(found.gates), len(stored[arity][box - 1].gates)
                print(f"seed {seed}, {NAMES[arity]} S{box}: {new} gates, against {old} stored", flush=True)
                if new < old:
                    stored[arity][box - 1] = found
                    save(stored)


if __name__ == "__main__":
    main()
