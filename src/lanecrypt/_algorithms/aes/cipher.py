"""AES as a block cipher, and its key schedule, which runs on the host."""

from __future__ import annotations

import struct
from typing import Any

from ..._first_use import library
from ..._ir.control import group_of
from ..._ir.memory import Keys, Pointer
from ..._ir.program import Target
from ..._keys import expanded
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._primitives import aes
from ..._runtime import Kernel, Memory, Queue
from ..block_modes.cipher import BlockMode
from ..block_modes.core import BlockCipher, Core
from .answers import ANSWERS
from .bitsliced import Bitsliced
from .core import Aes, RoundKeys
from .cores import BITSLICED_THREADS, FULL_GROUP, aes_core, message_core, mixes, only_bitsliced

SCHEDULE_SIZE = 240


class AesCipher(BlockCipher):
    block_size, cost, lane_window, timing_safe_in_openssl = 16, 1, 128 << 10, True
    openssl_needs = frozenset({"aes"})

    def __init__(self, key_size: int) -> None:
        self.name, self.key_size = f"aes-{8 * key_size}", key_size

    def row_core(self, target: Target, decrypt: bool, own_keys: bool) -> Core:
        group_of(256)
        return aes_core(target, self.key_size, decrypt, own_keys=own_keys)

    def message_cores(self, target: Target, decrypt: bool) -> list[Core]:
        """Decryption gains nothing from mixing: its last round keeps the logic unit busy."""
        mixed = not decrypt and mixes(target, target.shared_size)
        group_of(BITSLICED_THREADS if only_bitsliced(target) else FULL_GROUP, team=BITSLICED_THREADS if mixed else 32)
        core = message_core(target, self.key_size, decrypt, target.shared_size)
        return [core, Bitsliced(target, self.key_size, decrypt)] if mixed else [core]

    def expand(self, queue: Queue, key: Memory, decrypt: bool) -> Memory:
        return expanded(queue, key, SCHEDULE_SIZE, write_schedule, decrypt)

    def in_openssl(self, key: Any) -> Any:
        return library("cryptography.hazmat.primitives.ciphers.algorithms").AES(key)


def store_schedule(core: Aes, key: Pointer, keys: Keys) -> RoundKeys:
    """Write the round keys in the order of their use."""
    schedule = core.expand([key.load(0, 32, core.key_size // 4)])
    for round_ in range(core.rounds + 1):
        keys.store(16 * round_, schedule(round_))
    return schedule


def aes_schedule(target: Target, key_size: int, decrypt: bool, /, key: Pointer, keys: Keys) -> None:
    store_schedule(aes_core(target, key_size, decrypt), key, keys)


def write_schedule(host: Queue, key: Memory, keys: Memory, decrypt: bool) -> None:
    _SCHEDULE.launch(host, 1, 0, key_size=key.size, decrypt=decrypt, key=key, keys=keys)


def _substitute(column: Any) -> int:
    return int.from_bytes(column.to_bytes(4).translate(bytes(aes.sbox())))


def schedule_on_ints(key: bytes, decrypt: bool) -> bytes:
    """For known-answer checks. The kernels that use a schedule are checked against OpenSSL."""
    w = aes.expand_key(struct.unpack(f"<{len(key) // 4}I", key), _substitute)
    if decrypt:
        rounds = [w[at : at + 4] for at in range(0, len(w), 4)][::-1]
        w = [*rounds[0], *(aes.unmix_column(column) for each in rounds[1:-1] for column in each), *rounds[-1]]
    return struct.pack(f"<{len(w)}I", *w)


@in_each_layout
def _check(trial: Trial, key_size: int, decrypt: bool) -> None:
    key = noise(key_size)
    write_schedule(trial.queue, trial.place(key), trial.expect(schedule_on_ints(key, decrypt)), decrypt)


_SCHEDULE = Kernel(aes_schedule, _check)
AES = [AesCipher(key_size) for key_size in (16, 24, 32)]
CIPHERS = [BlockMode(block, mode, ANSWERS) for block in AES for mode in ("ecb", "cbc", "ctr")]
