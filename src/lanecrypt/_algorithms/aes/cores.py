"""Which AES core a device gets."""

from __future__ import annotations

from ..._ir.program import Target
from .bitsliced import Bitsliced, Circuit
from .core import Aes
from .instructions import X86, Arm
from .tables import TABLE_SIZE, Tables, table_count

FULL_GROUP, BITSLICED_THREADS = 1024, 256
"""Tables serve a full group. Where the cores mix, its first quarter is bitsliced."""
BITSLICED_ROOM = 3 << 10
"""The shared memory for sliced round keys, and for taking turns."""


def aes_core(target: Target, key_size: int, decrypt: bool, budget: int = 0, own_keys: bool = False) -> Aes:
    """For a few blocks at a time. Tables may take `budget` bytes of shared memory, and they take 32 KiB at least."""
    if "banks" in target.features:
        return Tables(key_size, decrypt, budget, own_keys)
    if "aes" not in target.features:
        return Circuit(target, key_size, decrypt)
    if "neon" in target.features:
        return Arm(key_size, decrypt)
    return X86(key_size, decrypt, target.vector_bits // 8 if "vaes" in target.features else 16)


def message_core(target: Target, key_size: int, decrypt: bool, budget: int) -> Aes:
    """For long runs of blocks under one key."""
    if only_bitsliced(target):
        return Bitsliced(target, key_size, decrypt)
    return aes_core(target, key_size, decrypt, budget)


def only_bitsliced(target: Target) -> bool:
    return not target.features & {"aes", "banks"}


def mixes(target: Target, budget: int) -> bool:
    """Whether some warps should be bitsliced, beside those that use tables.

    Those wait on shared memory, and leave the logic unit idle. With only one table, their rotations keep it busy.
    """
    count = table_count(budget)
    room = count > 1 and count * TABLE_SIZE + BITSLICED_ROOM <= budget
    return room and "banks" in target.features and target.threads >= FULL_GROUP


def aes_path(target: Target) -> str:
    """For `lanecrypt devices`."""
    if "banks" in target.features:
        return "banked tables beside bitsliced warps" if mixes(target, target.shared_size) else "banked tables"
    return "bitsliced" if only_bitsliced(target) else "instructions"
