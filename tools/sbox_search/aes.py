"""The search for the S-box of AES: a race between walks from many tower fields.

The basis matters more than the length of the walk, but only a walk shows how good a basis is.
"""

from random import Random

from circuit import AES, Circuit
from export import export
from net import new_nets, new_work, size
from schedule import schedule
from tower import bases, start
from walk import walk

STRIDE = 20000  # steps, after which a walk goes back to the last of its smallest circuits


def race(arity: int, seed: int, starts: int) -> Circuit:
    """Walk from the best `starts` bases. Each round drops the larger half, and walks the rest twice as far."""
    random = Random(f"AES {arity} {seed}")
    work = new_work(random)
    field, strides = [new_nets(AES, arity, start(basis, random)) for basis in bases()[:starts]], 1
    while True:
        for nets in field:
            for _ in range(strides):
                walk(nets, work, STRIDE)
        field.sort(key=size)
        print(f"  the best of {len(field)}:", *map(size, field[:16]), flush=True)
        if len(field) <= 4:
            break
        field, strides = field[: len(field) // 2], 2 * strides
    # Inverters count only now, so the order may change.
    best = min((export(AES, nets[0], random) for nets in field), key=lambda circuit: len(circuit.gates))
    return schedule(best, len(AES.inputs), random)
