"""DES, and triple DES with two or three keys."""

from __future__ import annotations

from typing import Any

from ..._first_use import library
from ..._ir.control import group_of
from ..._ir.program import Target
from ..._keys import expanded
from ..._runtime import Memory, Queue
from ..block_modes.cipher import BlockMode
from ..block_modes.core import BlockCipher, Core
from .answers import ANSWERS
from .cores import Des


class DesCipher(BlockCipher):
    block_size, lane_window, timing_safe_in_openssl = 8, 4 << 10, False

    def __init__(self, name: str, key_size: int) -> None:
        self.name, self.key_size, self.cost = name, key_size, 3 if key_size == 8 else 8

    def row_core(self, target: Target, decrypt: bool, own_keys: bool) -> Core:
        group_of(64)
        return Des(target, self.key_size, decrypt)

    def message_cores(self, target: Target, decrypt: bool) -> list[Core]:
        group_of(128, team=32)
        return [Des(target, self.key_size, decrypt)]

    def expand(self, queue: Queue, key: Memory, decrypt: bool) -> Memory:
        """A bitsliced schedule only picks among the key's bits. The copy is safe from an `out` that covers the key."""
        return expanded(queue, key, key.size, _copy)

    def in_openssl(self, key: Any) -> Any:
        """Repeating a key gives single and two-key DES, which OpenSSL no longer offers by their own names."""
        return library("cryptography.hazmat.decrepit.ciphers.algorithms").TripleDES((bytes(key) * 3)[:24])


def _copy(host: Queue, key: Memory, room: Memory) -> None:
    room.view()[:] = key.view()


DES = [DesCipher("des", 8), DesCipher("des-ede", 16), DesCipher("des-ede3", 24)]
CIPHERS = [BlockMode(des, mode, ANSWERS) for des in DES for mode in ("ecb", "cbc")]
