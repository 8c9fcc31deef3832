"""The shape of a PARSHA-256 computation (Pal and Sarkar, FSE 2003, section 4).

Every step is SHA-256's compression function on 96 bytes, of which the first 32 are the chaining value:

    leaf(u)       = h(u || IV)
    node(x, y, u) = h(x || y || u)
    finish(w)     = h(w || the message's length in bits, in 64 bytes)

A round merges the previous round's outputs in pairs, with 32 message bytes for each pair, and then makes new
leaves from the bytes that follow. Bytes past the end of the message are zeros.
"""

from __future__ import annotations

from dataclasses import dataclass

MAX_HEIGHT = 20
IV_BITS = 0, 128, 256


@dataclass(frozen=True)
class Parsha:
    height: int
    iv_bits: int

    digest_size = 32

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
            return 0, 1
        padded = max(size + 32, 2 * self.step)
        return min(self.height, (padded // self.step).bit_length() - 1), -(-padded // self.step)


def leaves_by_round(height: int, leaves: int) -> list[int]:
    """How many new leaves each round makes. The rounds after these only merge."""
    if height == 0:
        return [1]
    full, last = divmod(leaves - 2**height, 2 ** (height - 1))
    return [2**height, *[2 ** (height - 1)] * full, last]
