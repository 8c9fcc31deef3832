"""Where things lie in the Keys of a cipher kernel."""

ROUND_KEYS = 0
"""AES's round keys in the order of use, or the bytes of a DES key."""
IV = 240
"""The IV, or the counter block."""
WARP_POWER = 256
"""H^32, by which each thread of a warp steps through its share of a message."""
POWER_COUNT = 16
POWERS_END = 272 + 16 * POWER_COUNT
"""H^k lies 16k bytes before this."""
SIZE = 1024
"""A CPU reads a whole vector of powers from any of them, and ignores those past the end."""
