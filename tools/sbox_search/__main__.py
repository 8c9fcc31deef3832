"""Search for small circuits for the S-boxes of DES and AES, and store any that are smaller than those stored.

Needs numba. A result depends only on the S-box, the kind of gate, the seed and the number of moves or starts.
"""

import argparse
from itertools import product

from aes import race
from circuit import AES, DES
from des import Search
from store import NAMES, load, save

BOXES = {str(number): box for number, box in enumerate(DES, 1)} | {"aes": AES}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/sbox_search", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[0], help="search once with each (default: 0)")
    add("--boxes", nargs="+", choices=BOXES, default=BOXES, help="1 to 8 are those of DES (default: all)")
    add("--arity", type=int, nargs="+", choices=NAMES, default=NAMES, help="inputs to a gate (default: both)")
    add("--moves", type=positive, default=10000, help="in each search for DES (default: %(default)s)")
    add("--starts", type=positive, default=128, help="in each search for AES (default: %(default)s)")
    options = parser.parse_args()
    for seed, arity, name in product(options.seeds, options.arity, options.boxes):
        box = BOXES[name]
        found = race(arity, seed, options.starts) if box is AES else Search(box, arity, seed).run(options.moves)
        new, old = len(found.gates), len(load(box, arity).gates)
        print(f"seed {seed}, {NAMES[arity]} {box.name}: {new} gates, against {old} stored", flush=True)
        if new < old:
            arguments = f"--boxes aes --arity {arity} --starts {options.starts} --seeds {seed}"
            save(box, arity, found, f"{new} gates: {arguments}")


if __name__ == "__main__":
    main()
