"""PARSHA-256 (Pal and Sarkar, FSE 2003, section 4).

Every step is SHA-256's compression function on 96 bytes, of which the first 32 are the chaining value:

    leaf(u)       = h(u || IV)
    node(x, y, u) = h(x || y || u)
    finish(w)     = h(w || the message's length in bits, in 64 bytes)

A round merges the previous round's entries in pairs, with 32 message bytes for each pair, and then makes new
leaves from the bytes that follow. Bytes past the end of the message are zeros.
"""

from __future__ import annotations

import io
import struct
from dataclasses import dataclass

from .sha2 import SHA256

MAX_HEIGHT = 20
IV_BITS = 0, 128, 256


@dataclass(frozen=True)
class Parsha:
    height: int
    iv_bits: int

    @property
    def name(self) -> str:
        return f"parsha256-t{self.height}-iv{self.iv_bits}"

    @property
    def leaf_size(self) -> int:
        return 96 - self.iv_bits // 8

    @property
    def step(self) -> int:
        """The message bytes that a leaf and a node take together."""
        return self.leaf_size + 32

    def shape(self, size: int) -> tuple[int, int]:
        """The effective height for a message, and how many leaves it has in all."""
        if size <= self.leaf_size:
            return 1, 1
        padded = max(size + 32, 2 * self.step)
        return min(self.height, (padded // self.step).bit_length() - 1), -(-padded // self.step)

    def digest(self, message: bytes) -> bytes:
        """The definition, round by round, which the kernels are checked against."""
        (height, leaves), source = self.shape(len(message)), io.BytesIO(message)
        iv, z = SHA256.initial_bytes[: self.iv_bits // 8], list[bytes]()

        def take(size: int) -> bytes:
            return source.read(size).ljust(size, b"\0")

        while leaves or len(z) > 1:
            z = [_h(z[j] + z[j + 1] + take(32)) if j + 1 < len(z) else z[j] for j in range(0, len(z), 2)]
            new = min(leaves, 2**height - len(z))
            z += [_h(take(self.leaf_size) + iv) for _ in range(new)]
            leaves -= new
        return _h(z[0] + (8 * len(message)).to_bytes(64))


def _h(data: bytes) -> bytes:
    words = struct.unpack(">24I", data)
    return struct.pack(">8I", *SHA256.compress(words[:8], words[8:]))
